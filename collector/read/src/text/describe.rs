//! The part of `kubectl describe` above the events.
//!
//! Lines are run together before they are read, so text that lost its indentation or line breaks
//! takes the same path as clean text.

use mountwatch_proto::{
    Attachment, AttachmentError, Claim, Condition, Node, Object, Pod, PodVolume, Record, Reference, Volume,
    object::State, record::Body,
};

use super::Found;
use crate::clock::{Basis, Draft};
use crate::kubernetes::{is_multi_node, most_telling, node_labels, node_taints, parse_quantity, zones_in};
use crate::pattern::{group, pattern};
use crate::redact;

const MAX_HELD_BYTES: usize = 256 * 1024;

/// A described object, as the events below it need it.
pub(super) struct Subject {
    pub(super) object: Reference,
    pub(super) start: Option<i64>,
}

/// Holds the lines since a description may have begun.
#[derive(Default)]
pub(super) struct Descriptions {
    words: String,
}

pub(super) fn starts_description(line: &str) -> bool {
    line.trim_start_matches(['`', '>']).starts_with("Name:")
}

impl Descriptions {
    pub(super) fn push(&mut self, line: &str, found: &mut Found) {
        if self.words.len() > MAX_HELD_BYTES || (starts_description(line) && self.words.ends_with("Events: <none> ")) {
            self.flush(found);
        }
        // People often paste the command and the events, and leave out what lies between.
        if let Some(command) = line
            .contains(" describe ")
            .then(|| pattern!(r" describe (?:-n [^ ]+ )?(?:pods?|po|pvc)[ /]([a-z0-9][a-z0-9.-]*)").captures(line))
            .flatten()
        {
            let namespace = pattern!(r" (?:-n|--namespace)[ =]([a-z0-9-]+)").captures(line);
            self.flush(found);
            self.words = format!(
                "Name: {} {} ",
                &command[1],
                namespace.map_or("Labels:".to_owned(), |it| format!("Namespace: {}", &it[1]))
            );
        } else if !self.words.is_empty() || line.contains("Name:") {
            line.split_whitespace().for_each(|word| self.words.extend([word, " "]));
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.words.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.words.clear();
    }

    /// Emits the objects described so far, and returns the last.
    pub(super) fn flush(&mut self, found: &mut Found) -> Option<Subject> {
        let words = std::mem::take(&mut self.words);
        if words.is_empty() {
            return None;
        }
        let opening = pattern!(r"(?:^|[ `])Name: ([^ ]+) (?:(?:Namespace: )?Labels:|Namespace: ([^ ]+)|Roles?:)");
        let openings: Vec<_> = opening.captures_iter(&words).collect();
        let ends = openings.iter().skip(1).map(|next| next.get_match().start()).chain([words.len()]);
        let mut last = None;
        for (opening, end) in openings.iter().zip(ends) {
            let text = &words[opening.get_match().start()..end];
            let (kind, state) = state(text, &opening[1]).unzip();
            found.recognised += u64::from(state.is_some());
            let start = pattern!(r" (?:Start Time|CreationTimestamp): ([A-Za-z]{3}, [^ ]+ [^ ]+ [^ ]+ [^ ]+ [^ ]+)");
            let start = mail_time(start, text).or_else(|| iso_time(field(text, "Creation Timestamp")));
            let deleting_micros = iso_time(field(text, "Deletion Timestamp"));
            let errors = state.iter().flat_map(|state| match state {
                State::Attachment(it) => [&it.attach_error, &it.detach_error].map(|error| error.as_ref()?.time_micros),
                _ => [None; 2],
            });
            let newest = errors.chain([start, deleting_micros]).max().flatten();
            let (namespace, name) = (group(opening, 2).to_owned(), opening[1].to_owned());
            if state.is_some() {
                let object = Object {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    created_micros: start,
                    deleting_micros,
                    state,
                    ..Object::default()
                };
                let basis = if newest.is_some() { Basis::Exact } else { Basis::Age { printed_by: None } };
                found.drafts.push(Draft { record: Record::new(newest.unwrap_or(0), Body::Object(object)), basis });
            }
            let object = Reference { kind: kind.unwrap_or("Other").to_owned(), namespace, name, uid: String::new() };
            last = Some(Subject { object, start: start.filter(|_| kind == Some("Pod")) });
        }
        last
    }
}

/// The word after `key`, unless the value is blank and that word is the next key.
fn field<'a>(text: &'a str, key: &str) -> &'a str {
    let rest = text.split_once(&format!(" {key}: ")).map_or("", |(_, rest)| rest);
    let word = rest.split(' ').next().unwrap_or("");
    if word.ends_with(':') || word.starts_with('<') { "" } else { word }
}

fn mail_time(place: &regex::Regex, text: &str) -> Option<i64> {
    Some(jiff::fmt::rfc2822::parse(&place.captures(text)?[1]).ok()?.timestamp().as_microsecond())
}

fn iso_time(word: &str) -> Option<i64> {
    Some(word.parse::<jiff::Timestamp>().ok()?.as_microsecond())
}

fn error(text: &str, operation: &str) -> Option<AttachmentError> {
    let (_, rest) = text.rsplit_once(&format!(" {operation} Error: Message: "))?;
    let found = pattern!(r"^(.*?)(?: Time: ([0-9]{4}-[^ ]+)| Attached: | Events: |$)").captures(rest)?;
    Some(AttachmentError {
        time_micros: iso_time(group(&found, 2)),
        message: redact::scrub(found[1].trim().to_owned()),
    })
}

fn labels(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let rest = text.split_once(" Labels: ").map_or("", |(_, rest)| rest);
    rest.split([' ', ',']).map_while(|label| label.split_once('='))
}

fn state(text: &str, name: &str) -> Option<(&'static str, State)> {
    let owned = |key: &str| field(text, key).to_owned();
    let has = |key: &str| text.contains(&format!(" {key}: "));
    Some(if has("Kubelet Version") || has("Roles") {
        let os_image = pattern!(r" OS Image: (.*?) (?:Operating System|Container Runtime Version):").captures(text);
        let node = Node {
            labels: node_labels(labels(text).map(|(key, value)| (key.to_owned(), value.to_owned()))),
            kubelet_version: owned("Kubelet Version"),
            os_image: os_image.map(|found| found[1].to_owned()).unwrap_or_default(),
            kernel_version: owned("Kernel Version"),
            runtime_version: owned("Container Runtime Version"),
            ready: pattern!(r" Ready (True|False|Unknown) ")
                .captures(text)
                .map(|it| it[1].to_owned())
                .unwrap_or_default(),
            // The second time in its row is that of the last transition.
            ready_since_micros: mail_time(pattern!(r" Ready [A-Za-z]+ .{25} [+-][0-9]{4} (.{25} [+-][0-9]{4})"), text),
            taints: node_taints(|key| text.contains(key)),
            admission: None,
        };
        ("Node", State::Node(node))
    } else if has("Attacher") {
        let attachment = Attachment {
            driver: owned("Attacher"),
            node: owned("Node Name"),
            volume: owned("Persistent Volume Name"),
            attached: field(text, "Attached") == "true",
            attach_error: error(text, "Attach"),
            detach_error: error(text, "Detach"),
        };
        ("VolumeAttachment", State::Attachment(attachment))
    } else if has("Node") {
        ("Pod", State::Pod(pod(text, name)))
    } else if has("Reclaim Policy") {
        let (claim_namespace, claim_name) = field(text, "Claim").split_once('/').unwrap_or_default();
        let affinity = pattern!(r"([^ ]+zone) in \[([^\]]*)\]");
        let required = affinity
            .captures_iter(text)
            .flat_map(|it| group(&it, 2).split(", ").map(move |zone| (group(&it, 1), zone)));
        let volume = Volume {
            source: source_name(field(text, "Type")),
            driver: owned("Driver"),
            handle: [owned("VolumeHandle"), owned("VolumeID"), owned("PDName")].concat(),
            storage_class: owned("StorageClass"),
            size_bytes: parse_quantity(field(text, "Capacity")),
            zones: zones_in(labels(text).chain(required)),
            phase: owned("Status"),
            claim_namespace: claim_namespace.to_owned(),
            claim_name: claim_name.to_owned(),
            claim_uid: String::new(),
            multi_node: is_multi_node(field(text, "Access Modes")),
            reclaim_policy: owned("Reclaim Policy"),
            ..Volume::default()
        };
        ("PersistentVolume", State::Volume(volume))
    } else if has("Volume") && has("Status") {
        let claim = Claim {
            volume: owned("Volume"),
            phase: owned("Status"),
            storage_class: owned("StorageClass"),
            size_bytes: parse_quantity(field(text, "Capacity")),
            provisioner: owned("volume.kubernetes.io/storage-provisioner"),
            conditions: claim_conditions(text),
            ..Claim::default()
        };
        ("PersistentVolumeClaim", State::Claim(claim))
    } else {
        return None;
    })
}

fn pod(text: &str, name: &str) -> Pod {
    let listed = text.split_once(" Volumes: ").map_or("", |(_, listed)| listed);
    let entry = pattern!(
        r"([a-z0-9][a-z0-9.-]*): Type: ([A-Za-z]+)(?: \([^:]*\))?(?: ClaimName: ([^ ]+)| Driver: ([^ ]+)| (?:VolumeID|PDName): ([^ ]+))?"
    );
    let volumes = entry.captures_iter(listed).map(|it| PodVolume {
        name: it[1].to_owned(),
        source: source_name(&it[2]),
        claim: if &it[2] == "EphemeralVolume" { format!("{name}-{}", &it[1]) } else { group(&it, 3).to_owned() },
        driver: group(&it, 4).to_owned(),
        handle: group(&it, 5).to_owned(),
    });
    let (owner_kind, owner_name) = field(text, "Controlled By").split_once('/').unwrap_or_default();
    let phase = field(text, "Status");
    let if_false = |name: &str| text.contains(&format!(" {name} False ")).then(Condition::default);
    let waits = pattern!(r" State: Waiting Reason: ([A-Za-z]+)").captures_iter(text).map(|it| it[1].to_owned());
    Pod {
        node: field(text, "Node").split('/').next().unwrap_or("").to_owned(),
        phase: phase.to_owned(),
        owner_kind: owner_kind.to_owned(),
        owner_name: owner_name.to_owned(),
        volumes: volumes.collect(),
        started: matches!(phase, "Running" | "Succeeded") || text.contains(" PodReadyToStartContainers True "),
        unscheduled: if_false("PodScheduled"),
        no_sandbox: if_false("PodReadyToStartContainers"),
        container_wait: most_telling(waits.map(|reason| Condition { reason, ..Condition::default() })),
        ..Pod::default()
    }
}

/// The rows of a claim's table of conditions, where the second time is that of the last transition.
fn claim_conditions(text: &str) -> Vec<Condition> {
    let row = pattern!(r" ([A-Za-z]*(?:Resiz|Modify)[A-Za-z]*) True .{25} [+-][0-9]{4} (.{25} [+-][0-9]{4}) ");
    let rows: Vec<_> = row.captures_iter(text).collect();
    let end = text.rfind(" Events: ").unwrap_or(text.len());
    let ends = rows.iter().skip(1).map(|next| next.get_match().start()).chain([end]);
    let condition = |(row, end): (&regex::Captures, usize)| Condition {
        name: row[1].to_owned(),
        since_micros: jiff::fmt::rfc2822::parse(&row[2]).ok().map(|it| it.timestamp().as_microsecond()),
        reason: String::new(),
        message: redact::scrub(text.get(row.get_match().end()..end).unwrap_or("").trim().to_owned()),
    };
    rows.iter().zip(ends).map(condition).collect()
}

/// From the name that `describe` prints for a volume source to the API's.
fn source_name(printed: &str) -> String {
    let capitals = printed.chars().take_while(char::is_ascii_uppercase).count();
    let lowered = if capitals > 1 && capitals < printed.len() && printed != "ISCSI" { capitals - 1 } else { capitals };
    printed[..lowered].to_lowercase() + &printed[lowered..]
}
