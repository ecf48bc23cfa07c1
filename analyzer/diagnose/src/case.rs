//! An open episode, with the latest state of the objects that it is about.

use std::ops::Deref;
use std::sync::Arc;

use mountwatch_proto::object::State;
use mountwatch_proto::{self as proto, Attachment, Claim, Object, Pod, Volume};

use crate::wording::pasteable;

/// An object of one kind. It dereferences to its state.
#[derive(Debug)]
pub struct Known<T>(Arc<(Object, T)>);

/// Text is empty where it is unknown. It has the words of the `episodes` view.
#[derive(Debug, Default)]
pub struct Case {
    pub operation: &'static str,
    pub cause: String,
    pub message: String,
    pub namespace: String,
    pub node: String,
    pub driver: String,
    pub held_by: String,
    pub holder_state: &'static str,
    pub pod: Option<Known<Pod>>,
    /// The episode's own or, while its pod is being scheduled, all of that pod's.
    pub storage: Vec<Storage>,
    /// That of its volume on its node.
    pub attachment: Option<Known<Attachment>>,
}

#[derive(Debug)]
pub struct Storage {
    pub claim: Known<Claim>,
    /// The one that the claim names, though it may be another's.
    pub volume: Option<Known<Volume>>,
    /// The pods that name the claim and still exist.
    pub users: Vec<Known<Pod>>,
}

impl Case {
    /// The claim that waits for a volume, if that is what the episode is about.
    pub(crate) fn unbound(&self) -> Option<&Storage> {
        self.storage.first().filter(|it| ["provision", "bind"].contains(&self.operation) && it.claim.phase == "Pending")
    }

    /// Whether nothing has answered, as opposed to an answer that gives another reason.
    pub(crate) fn is_unanswered(&self) -> bool {
        ["", "driver_unavailable", "deadline_exceeded", "mount_timeout"].contains(&self.cause.as_str())
    }
}

pub trait ObjectState: Sized {
    const KIND: &'static str;

    fn of(state: State) -> Option<Self>;
}

macro_rules! kinds {
    ($($state:ident = $kind:literal,)*) => {$(
        impl ObjectState for proto::$state {
            const KIND: &'static str = $kind;

            fn of(state: State) -> Option<Self> {
                if let State::$state(state) = state { Some(state) } else { None }
            }
        }
    )*};
}

kinds! {
    Attachment = "VolumeAttachment",
    Claim = "PersistentVolumeClaim",
    CsiDriver = "CSIDriver",
    CsiNode = "CSINode",
    DaemonSet = "DaemonSet",
    Deployment = "Deployment",
    Node = "Node",
    Pod = "Pod",
    Quota = "ResourceQuota",
    Snapshot = "VolumeSnapshot",
    StorageClass = "StorageClass",
    Volume = "PersistentVolume",
}

impl<T: ObjectState> Known<T> {
    /// `None` if the record is of anything else.
    pub fn decode(record: &[u8]) -> Option<Self> {
        let proto::record::Body::Object(mut object) = <proto::Record as prost::Message>::decode(record).ok()?.body?
        else {
            return None;
        };
        let state = T::of(object.state.take()?)?;
        Some(Self(Arc::new((object, state))))
    }

    /// `Kind/name` or `Kind/namespace/name`.
    pub(crate) fn reference(&self) -> String {
        reference(T::KIND, &self.meta().namespace, self.name())
    }
}

pub(crate) fn reference(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() { format!("{kind}/{name}") } else { format!("{kind}/{namespace}/{name}") }
}

impl<T> Known<T> {
    pub(crate) fn meta(&self) -> &Object {
        &self.0.0
    }

    pub(crate) fn name(&self) -> &str {
        &self.meta().name
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.meta().deleting_micros.is_some()
    }

    /// As kubectl takes it: its name and any namespace.
    pub(crate) fn argument(&self) -> String {
        argument(&self.meta().namespace, self.name())
    }
}

pub(crate) fn argument(namespace: &str, name: &str) -> String {
    match namespace {
        "" => pasteable(name, "<name>").to_owned(),
        _ => format!("{} -n {}", pasteable(name, "<name>"), pasteable(namespace, "<namespace>")),
    }
}

impl Known<Pod> {
    /// The kind and name of what makes such pods, or else its own.
    pub(crate) fn workload(&self) -> (&str, &str) {
        match self.owner_kind.as_str() {
            "ReplicaSet" => {
                ("Deployment", self.owner_name.rsplit_once('-').map_or(self.owner_name.as_str(), |(name, _)| name))
            }
            kind @ ("StatefulSet" | "DaemonSet") => (kind, &self.owner_name),
            _ => ("Pod", self.name()),
        }
    }

    pub(crate) fn has_finished(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.phase.as_str())
    }

    pub(crate) fn holds_volumes(&self) -> bool {
        !self.node.is_empty() && !self.has_finished()
    }
}

impl<T> Clone for Known<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Known<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}
