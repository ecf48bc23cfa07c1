//! The names by which facts refer to the same pod, claim or volume.
//!
//! Sharing a group is always safe. So namespaces, which many sources omit, are left out, and a short
//! hash stands for the name.

use mountwatch_proto::{Object, object::State};

use super::fact::Source;
use super::message::Message;
use crate::classify::{Depth, Operation, Reading, Role};
use crate::hash::hash_of;
use crate::time::MINUTE;

pub(super) type Name = u32;

#[derive(Clone, Copy)]
enum Kind {
    Pod,
    Claim,
    Storage,
    Unnamed,
}

fn add(names: &mut Vec<Name>, kind: Kind, texts: &[&str]) {
    let given = texts.iter().filter(|text| !text.is_empty());
    names.extend(given.map(|text| xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), kind as u64) as Name));
}

pub(super) fn of_message(Message { time, reading, sighting, .. }: &Message, names: &mut Vec<Name>) {
    let Reading { subject, operation, diagnosis, .. } = reading;
    // In a mount, "data" or "config" is one pod's own word for a volume.
    let is_global = !subject.names_pod() || !subject.handle.is_empty() || !operation.is_some_and(Operation::is_on_node);
    let volume = if is_global || subject.volume.starts_with("pvc-") { subject.volume.as_str() } else { "" };
    add(names, Kind::Pod, &[&subject.pod, &subject.pod_uid]);
    add(names, Kind::Claim, &[&subject.claim, &subject.claim_uid]);
    add(names, Kind::Storage, &[volume, short_handle(&subject.handle), &subject.attachment]);
    if subject.is_empty() {
        let text = diagnosis.as_ref().map_or(&*sighting.message, |it| &it.signature);
        // A kubelet logs some lines at every retry of every pod. They start no episode, so they need not
        // be one group, which would grow for ever and be folded again at every evaluation.
        let goes_by_minute = sighting.source == Source::Log && reading.depth() != Some(Depth::Symptom);
        // A line of any role has this name, since a copy that lacks the header has another role.
        names.extend(goes_by_minute.then(|| hash_of((text, time / MINUTE)) as Name));
        if !goes_by_minute || reading.role != Role::Step {
            add(names, Kind::Unnamed, &[text]);
        }
    }
}

pub(super) fn of_object(object: &Object, names: &mut Vec<Name>) {
    match &object.state {
        Some(State::Pod(pod)) => {
            add(names, Kind::Pod, &[&object.name, &object.uid]);
            pod.volumes.iter().for_each(|volume| add(names, Kind::Claim, &[&volume.claim]));
        }
        Some(State::Claim(claim)) => {
            add(names, Kind::Claim, &[&object.name, &object.uid]);
            add(names, Kind::Storage, &[&claim.volume]);
        }
        Some(State::Volume(volume)) => {
            add(names, Kind::Storage, &[&object.name, short_handle(&volume.handle)]);
            add(names, Kind::Claim, &[&volume.claim_name]);
        }
        Some(State::Attachment(attachment)) => {
            add(names, Kind::Storage, &[&object.name, short_handle(&attachment.volume)]);
        }
        _ => {}
    }
}

/// Compares as the name does. On some processors libc takes many times as long over empty text, whose pointer dangles.
pub(super) fn comparable(name: &str) -> Option<&str> {
    Some(name).filter(|name| !name.is_empty())
}

/// In-tree EBS volumes are `aws://zone/vol-1` in some places and `vol-1` in others.
pub(super) fn short_handle(handle: &str) -> &str {
    if handle.starts_with("aws://") { handle.rsplit('/').next().unwrap_or(handle) } else { handle }
}
