//! The names by which facts refer to the same pod, claim or volume.
//!
//! Sharing a group is always safe, only slow, so a short hash stands for a name.

use mountwatch_proto::{Object, object::State};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fact::Source;
use super::message::Message;
use crate::classify::{Classification, Depth, Operation, Role};
use crate::hash::hash_of;
use crate::time::MINUTE;

pub(crate) type Name = u32;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Pod,
    Claim,
    Storage,
    Unnamed,
}

#[derive(Clone, Copy)]
pub(crate) enum Mention {
    /// Means one thing in the whole cluster.
    Global(Name),
    /// A pod's or claim's name, which every namespace may use, and what the fact has to tell it from the others.
    Local { name: u64, namespace: Option<u32>, uid: Option<Name> },
}

pub(crate) fn hash(kind: Kind, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), kind as u64)
}

fn add_global(mentions: &mut Vec<Mention>, kind: Kind, texts: &[&str]) {
    let given = texts.iter().filter(|text| !text.is_empty());
    mentions.extend(given.map(|text| Mention::Global(hash(kind, text) as Name)));
}

fn add_local(mentions: &mut Vec<Mention>, kind: Kind, namespace: &str, name: &str, uid: &str) {
    add_global(mentions, kind, &[uid]);
    let short = |text| comparable(text).map(|text| hash(kind, text) as u32);
    let local = |name| Mention::Local { name: hash(kind, name), namespace: short(namespace), uid: short(uid) };
    mentions.extend(comparable(name).map(local));
}

/// The volume that a message names, unless that may be "data" or "config": one pod's own word for it.
pub(crate) fn global_volume(Classification { subject, operation, .. }: &Classification) -> &str {
    let is_local = subject.is_pod_scoped || (subject.names_pod() && operation.is_some_and(Operation::is_on_node));
    if is_local && !subject.volume.starts_with("pvc-") { "" } else { &subject.volume }
}

pub(crate) fn of_message(Message { time, classification, occurrence, .. }: &Message, mentions: &mut Vec<Mention>) {
    let Classification { subject, diagnosis, .. } = classification;
    add_local(mentions, Kind::Pod, &subject.namespace, &subject.pod, &subject.pod_uid);
    add_local(mentions, Kind::Claim, &subject.namespace, &subject.claim, &subject.claim_uid);
    add_global(
        mentions,
        Kind::Storage,
        &[global_volume(classification), short_handle(&subject.handle), &subject.attachment],
    );
    if subject.is_empty() {
        let text = diagnosis.as_ref().map_or(&*occurrence.message, |it| &it.signature);
        // A kubelet logs some lines at every retry of every pod. They start no episode, so they need not
        // be one group, which would grow for ever and be folded again at every evaluation.
        let goes_by_minute = occurrence.source == Source::Log && classification.depth() != Some(Depth::Symptom);
        // A line of any role has this name, since a copy that lacks the header has another role.
        mentions.extend(goes_by_minute.then(|| Mention::Global(hash_of((text, time / MINUTE)) as Name)));
        if !goes_by_minute || classification.role != Role::Step {
            add_global(mentions, Kind::Unnamed, &[text]);
        }
    }
}

pub(crate) fn of_object(Object { namespace, name, uid, state, .. }: &Object, mentions: &mut Vec<Mention>) {
    match state {
        Some(State::Pod(pod)) => {
            add_local(mentions, Kind::Pod, namespace, name, uid);
            pod.volumes.iter().for_each(|volume| add_local(mentions, Kind::Claim, namespace, &volume.claim, ""));
        }
        Some(State::Claim(claim)) => {
            add_local(mentions, Kind::Claim, namespace, name, uid);
            add_global(mentions, Kind::Storage, &[&claim.volume]);
        }
        Some(State::Volume(volume)) => {
            add_global(mentions, Kind::Storage, &[name, short_handle(&volume.handle)]);
            add_local(mentions, Kind::Claim, &volume.claim_namespace, &volume.claim_name, "");
        }
        Some(State::Attachment(attachment)) => {
            add_global(mentions, Kind::Storage, &[name, short_handle(&attachment.volume)]);
        }
        _ => {}
    }
}

/// Compares as the name does. On some processors libc takes many times as long over empty text, whose pointer dangles.
pub(crate) fn comparable(name: &str) -> Option<&str> {
    Some(name).filter(|name| !name.is_empty())
}

/// In-tree EBS volumes are `aws://zone/vol-1` in some places and `vol-1` in others.
pub(crate) fn short_handle(handle: &str) -> &str {
    if handle.starts_with("aws://") { handle.rsplit('/').next().unwrap_or(handle) } else { handle }
}
