//! From an error's text to its cause, the provider's code, a signature and a line of evidence.

use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use bumpalo::Bump;
use foldhash::HashMap;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Depth, Operation, Rules, pattern};
use crate::hash::hash_of;

/// Room for the identity, action and resource that a cloud's refusal names, which the advice sends people to read.
const EVIDENCE_BYTES: usize = 400;
/// The most of it that comes before the match.
const LEAD_BYTES: usize = 160;
const SIGNATURE_BYTES: usize = 240;
const MOST_CACHED: usize = 7_000;

/// What the retries of one failure have in common, however their ids differ.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Diagnosis<Text> {
    pub cause: Text,
    pub(crate) depth: Depth,
    pub(crate) is_precondition: bool,
    /// The kubelet says that it does not know an object of the pod's.
    pub(crate) is_unregistered: bool,
    pub error_code: Text,
    /// The text with what varies masked, so that the same failure groups even if no rule knows it.
    pub signature: Text,
}

/// All that an error's text tells.
pub(super) struct Diagnosed<Text> {
    pub(super) diagnosis: Diagnosis<Text>,
    /// The stretch of the text that names the cause.
    pub(super) evidence: Text,
    pub(super) driver: Text,
}

impl Diagnosed<String> {
    fn copy_to<'a>(&self, arena: &'a Bump) -> Diagnosed<&'a str> {
        let Diagnosis { ref cause, depth, is_precondition, is_unregistered, ref error_code, ref signature } =
            self.diagnosis;
        let [cause, error_code, signature, evidence, driver] =
            [cause, error_code, signature, &self.evidence, &self.driver].map(|text| &*arena.alloc_str(text));
        let diagnosis = Diagnosis { cause, depth, is_precondition, is_unregistered, error_code, signature };
        Diagnosed { diagnosis, evidence, driver }
    }
}

/// A stuck volume repeats the same text hundreds of times.
#[derive(Default)]
pub(super) struct Cache(RwLock<HashMap<u64, Diagnosed<String>>>);

impl Rules {
    pub(super) fn diagnose<'a>(&self, operation: Operation, detail: &str, arena: &'a Bump) -> Diagnosed<&'a str> {
        let key = hash_of((operation, detail));
        if let Some(known) = self.cache.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return known.copy_to(arena);
        }
        let text = normalised(detail);
        let best = self.matcher().best(&text, |rule| rule.names_cause && rule.applies_to(operation.word()));
        let (cause, place) = best.map_or(("unknown", text.len()..text.len()), |(rule, place)| (&rule.cause, place));
        let evidence = evidence(&text, place);
        let diagnosis = Diagnosis {
            cause: cause.to_owned(),
            depth: self.cause(cause).map_or(Depth::Generic, |cause| cause.depth),
            is_precondition: self.cause(cause).is_some_and(|cause| cause.precondition),
            is_unregistered: evidence.contains("\" not registered"),
            error_code: error_code(&text).to_owned(),
            signature: signature(&text),
        };
        let diagnosed = Diagnosed { diagnosis, evidence, driver: super::subject::driver_in(detail).to_owned() };
        let mut cache = self.cache.0.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MOST_CACHED {
            cache.clear();
        }
        cache.entry(key).or_insert(diagnosed).copy_to(arena)
    }
}

/// The text as patterns see it.
pub(super) fn normalised(text: &str) -> String {
    without_arguments(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Mount options come in random order, and may hold any word.
fn without_arguments(text: &str) -> String {
    let Some((before, rest)) = text.split_once("ounting arguments:") else { return text.to_owned() };
    let after = rest.find("Output:").or_else(|| rest.find('\n')).map_or("", |end| &rest[end..]);
    format!("{}{after}", before.trim_end_matches(char::is_alphabetic))
}

fn error_code(text: &str) -> &str {
    static FORMS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            // AWS SDK 2, Azure and Oracle.
            r#"(?:api error |Service error:|(?:Code|CODE|"code")(?:=|: ?)"?)([A-Z][A-Za-z0-9]*[a-z][A-Za-z0-9_.]*[A-Za-z0-9])"#,
            // AWS SDK 2 with a modelled error.
            r"RequestID: [0-9a-f-]+, ([A-Z][A-Za-z.]+):",
            // AWS SDK 1.
            r#"(?:^|[ "])((?:Invalid[A-Za-z]+|Client)\.[A-Z][A-Za-z]+)|[ "]([A-Z][a-z]+(?:[A-Z][a-z]+)+): .*(?:status code: [0-9]| vol-[0-9a-f])"#,
            // Google Cloud, as an operation's code or an HTTP error's reason.
            r#"(?:^|[ ("])((?:[A-Z]{3,}_)+[A-Z_]{2,})(?:[):"]| - )"#,
            r"googleapi: Error [0-9]+: .*, ([a-z]+(?:[A-Z][a-z]+)*)$",
        ]
        .map(pattern)
    });
    let found = FORMS.iter().find_map(|form| form.captures(text));
    found.and_then(|found| found.get(1).or(found.get(2))).map_or("", |code| code.as_str())
}

fn signature(text: &str) -> String {
    static LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[^\[\]]*\]"));
    let is_edge = |c: char| "\"'(),:;.{}".contains(c);
    let (mut signature, mut is_status) = (String::new(), false);
    for word in LIST.replace_all(text, "[…]").split(' ') {
        let core = word.trim_matches(is_edge);
        // Status numbers tell failures apart; other numbers and names tell only instances apart.
        let is_errno = core.starts_with("error(") || core.starts_with("StatusCode=");
        let has_digit = core.bytes().any(|byte| byte.is_ascii_digit()) && core != "EC2";
        let is_quoted_name = word.starts_with(['"', '\'']) && word[1..].contains(['"', '\'']) && !word.ends_with("\":");
        let varies = (has_digit && !is_errno && !(is_status && core.len() <= 3))
            || is_quoted_name
            || (core.contains('/') && !core.starts_with("kubernetes.io/") && core.len() > 5)
            || core.contains('@');
        let masked = if varies && !core.is_empty() { word.replacen(core, "*", 1) } else { word.to_owned() };
        signature.extend([&masked, " "]);
        is_status = ["tatus", "ode", "rror", "errno"].iter().any(|ending| core.ends_with(ending));
    }
    let signature = signature.trim_end();
    if signature.len() <= SIGNATURE_BYTES {
        return signature.to_owned();
    }
    let (head, tail) = (
        signature.floor_char_boundary(SIGNATURE_BYTES / 3),
        signature.ceil_char_boundary(signature.len() - 2 * SIGNATURE_BYTES / 3),
    );
    format!("{}…{}", &signature[..head], &signature[tail..])
}

/// The text if it is short, else the match with the clauses before it and what follows it.
pub(crate) fn evidence(text: &str, place: Range<usize>) -> String {
    if text.len() <= EVIDENCE_BYTES {
        return text.to_owned();
    }
    let earliest = text.ceil_char_boundary(place.start.saturating_sub(LEAD_BYTES).min(text.len() - EVIDENCE_BYTES));
    let after = |separator: &str| text[earliest..place.start].find(separator).map(|at| earliest + at + separator.len());
    let clause = [": ", ", ", ". "].into_iter().filter_map(after).min();
    let start = clause.or_else(|| after(" ")).filter(|_| earliest > 0).unwrap_or(earliest);
    let end = text.floor_char_boundary(start + EVIDENCE_BYTES);
    format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
}
