//! Says what one record means: which operation, how it went, why, and whom it concerns.

mod diagnosis;
mod matcher;
mod rules;
mod subject;
mod vocabulary;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use mountwatch_proto::{Event, LogLine};
use regex::Regex;
use serde::{Deserialize, Serialize};

pub(crate) use self::diagnosis::Diagnosis;
use self::rules::Meaning;
pub(crate) use self::rules::Rules;
pub(crate) use self::subject::Subject;
pub(crate) use self::vocabulary::{Depth, Milestone, Operation, Outcome, Role};

/// The meaning of one message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub(crate) operation: Option<Operation>,
    pub(crate) outcome: Outcome,
    pub(crate) role: Role,
    /// Set for failures.
    pub(crate) diagnosis: Option<Arc<Diagnosis>>,
    pub(crate) milestone: Option<Milestone>,
    pub(crate) backoff_micros: Option<i64>,
    /// Set for events and for their copies in logs.
    pub(crate) reason: String,
    pub(crate) subject: Subject,
    pub(crate) message: String,
}

impl Rules {
    pub(crate) fn read_event(&self, event: Event) -> Reading {
        let subject = Subject::of(event.object.unwrap_or_default());
        self.read(event.message, event.reason, subject, event.warning)
    }

    pub(crate) fn read_log(&self, log: LogLine) -> Reading {
        if let Some(event) = subject::event_in_log(&log) {
            return self.read_event(event);
        }
        let subject = Subject::from_attributes(&log.attributes);
        let mut message = log.message;
        if let Some(error) = log.attributes.iter().find(|it| it.key == "err" || it.key == "error") {
            message.extend([": ", &error.value]);
        }
        let mut reading = self.read(message, String::new(), subject, log.error);
        // A line with no header was quoted by someone who thought it mattered.
        if log.caller.is_empty() && reading.outcome == Outcome::Failure {
            reading.role = Role::Whole;
        }
        reading
    }

    /// An error from a VolumeAttachment's status.
    pub(crate) fn read_error(&self, operation: Operation, message: String, subject: Subject) -> Reading {
        let diagnosis = Some(self.diagnose(operation, &subject::unescape(&message)));
        Reading {
            operation: Some(operation),
            outcome: Outcome::Failure,
            diagnosis,
            subject,
            message,
            ..Reading::default()
        }
    }

    fn read(&self, message: String, reason: String, mut subject: Subject, alarmed: bool) -> Reading {
        let text = subject::unescape(&message);
        let mut reading = Reading::default();
        if let Some(milestone) = Milestone::of(&reason, &text) {
            subject.read_milestone(&text);
            reading.milestone = Some(milestone);
        } else {
            let (backoff_micros, text) = split_retry_notice(&text);
            if let Some((meaning, detail)) = self.meaning(text, &reason, alarmed, &mut subject) {
                subject.read_mentions(text);
                let diagnosis = meaning
                    .operation
                    .filter(|_| meaning.outcome == Outcome::Failure)
                    .map(|it| self.diagnose(it, detail));
                // The scheduler has many reasons to refuse a pod that have nothing to do with storage.
                let is_other_refusal = meaning.operation == Some(Operation::Schedule)
                    && diagnosis
                        .as_ref()
                        .is_some_and(|it| it.cause == "unknown" && !detail.to_lowercase().contains("volume"));
                if !is_other_refusal {
                    let Meaning { operation, outcome, role, .. } = meaning;
                    let is_aside = reason.is_empty() && subject.is_empty() && operation == Some(Operation::Schedule);
                    // Whatever the kubelet backs off from is a failed try, however it is worded.
                    let role = if is_aside {
                        Role::Step
                    } else if backoff_micros.is_some() {
                        Role::Whole
                    } else {
                        role
                    };
                    reading = Reading { operation, outcome, role, diagnosis, backoff_micros, ..reading };
                }
            }
        }
        Reading { reason, subject, message, ..reading }
    }

    /// What the text states, and the part of it in which to seek the cause.
    fn meaning<'t>(
        &self,
        text: &'t str,
        reason: &str,
        alarmed: bool,
        subject: &mut Subject,
    ) -> Option<(Meaning, &'t str)> {
        let by_reason = self.reasons.get(reason).copied();
        match self.statement_in(text) {
            Some((meaning, end)) if meaning.outcome != Outcome::Unrelated => {
                let rest = subject.read_names(&text[end..]);
                Some((meaning, if meaning.wraps { rest } else { text }))
            }
            Some(_) => Some((by_reason?, text)),
            None => Some((by_reason.or_else(|| self.unfamiliar_failure(text, alarmed, subject))?, text)),
        }
    }

    /// Drivers word their logs freely. A line counts if it is about storage and reads as a failure.
    fn unfamiliar_failure(&self, text: &str, alarmed: bool, subject: &mut Subject) -> Option<Meaning> {
        static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i-u)fail|error\b|err=|cannot|can't|could not|couldn't|unable|refused|denied|timed out|not found|exceed|throttl|unbound|conflict",
            )
        });
        if !names_storage(text) || !(alarmed || FAILURE.is_match(text)) {
            return None;
        }
        let operation = Operation::named_in(text);
        if let Some(names) = text.find(" for volume \"") {
            subject.read_names(&text[names..]);
        }
        subject.read_mentions(text);
        // A container's runtime errors mention its mounts; only a volume's own fault counts.
        let is_about_container =
            ["StartContainer", "RunContainer", "CreateContainer"].iter().any(|it| text.contains(it));
        if is_about_container && (subject.volume.is_empty() || self.diagnose(operation, text).depth != Depth::Specific)
        {
            return None;
        }
        let stands_alone = text.contains("rpc error") && !subject.names_pod();
        let role =
            if stands_alone || subject.names_pod() && !subject.volume.is_empty() { Role::Whole } else { Role::Step };
        Some(Meaning { operation: Some(operation), outcome: Outcome::Failure, role, wraps: false })
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a valid literal")
}

fn names_storage(text: &str) -> bool {
    static STORAGE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i-u)volume|(?:^|[\x00-@b-z\[-`])mount|[ae]tt?ach|provision|pvc|csi|disk|rbd|storageclass|grpc error|file share",
        )
    });
    STORAGE.is_match(text)
}

/// Splits `Operation for … (durationBeforeRetry 2m2s). Error: …` into the backoff and the error.
fn split_retry_notice(text: &str) -> (Option<i64>, &str) {
    let notice = text.split_once("(durationBeforeRetry ").and_then(|(_, rest)| rest.split_once(')'));
    let Some((backoff, rest)) = notice else { return (None, text) };
    let error = rest.split_once("Error: ").map_or(rest, |(_, error)| error);
    (humantime::parse_duration(backoff).ok().map(crate::time::micros), error.trim_start_matches('"'))
}

impl Reading {
    pub(crate) fn cause(&self) -> Option<&str> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.cause.as_str())
    }

    pub(crate) fn depth(&self) -> Option<Depth> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.depth)
    }

    /// The volume as the message names it.
    pub(crate) fn volume(&self) -> Cow<'_, str> {
        match &self.subject {
            Subject { volume, .. } if !volume.is_empty() => volume.into(),
            Subject { waiting_for, handle, .. } => waiting_for.first().unwrap_or(handle).into(),
        }
    }
}

#[cfg(test)]
mod tests;
