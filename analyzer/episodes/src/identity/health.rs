//! Whether a node answers, which decides what Kubernetes does about the volumes on it.

use mountwatch_proto::Node;
use serde::{Deserialize, Serialize};

use super::first_seen::FirstSeen;
use crate::time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Health {
    Alive,
    /// Alive, under a name that another machine had at the time in question.
    Replaced,
    /// Alive, and tainted as out of service all the same.
    Tainted,
    NotReady,
    Unreachable,
    OutOfService,
    /// The input has other nodes, and not this one. Only a listing shows that those are all.
    Absent,
    Deleted,
}

impl Health {
    fn of(node: &Node) -> Option<Self> {
        let has_taint =
            |name: &str| node.taints.iter().any(|key| key.strip_prefix("node.kubernetes.io/") == Some(name));
        Some(match node.ready.as_str() {
            "True" if has_taint("out-of-service") => Self::Tainted,
            _ if has_taint("out-of-service") => Self::OutOfService,
            "True" => Self::Alive,
            ready if ready == "Unknown" || has_taint("unreachable") => Self::Unreachable,
            "False" => Self::NotReady,
            _ => return None,
        })
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Alive => "alive",
            Self::Replaced => "replaced",
            Self::NotReady => "not_ready",
            Self::Unreachable => "unreachable",
            Self::Tainted | Self::OutOfService => "out_of_service",
            Self::Absent => "absent",
            Self::Deleted => "deleted",
        }
    }

    /// Whether its kubelet cannot be counted on to stop a pod.
    pub(crate) fn is_lost(self) -> bool {
        self >= Self::NotReady
    }
}

/// A table shows how a node is, and not since when.
pub(crate) const UNDATED: i64 = i64::MIN;

/// By resource version, the earliest time at which a node is known to have had each health.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HealthHistory(FirstSeen<(u64, Health)>);

impl HealthHistory {
    pub(crate) fn add(&mut self, seen: i64, resource_version: u64, node: &Node) {
        let Some(health) = Health::of(node) else { return };
        // A taint has no time of its own.
        let began = node.ready_since_micros.filter(|&it| time::is_plausible(it));
        let since =
            if matches!(health, Health::Tainted | Health::OutOfService) { seen } else { began.unwrap_or(UNDATED) };
        self.0.add((resource_version, health), since);
    }

    pub(crate) fn forget_repeats(&mut self) {
        let mut last = None;
        self.0.retain(|&((_, health), _)| last.replace(health) != Some(health));
    }

    /// Each health with the time that it began, oldest first.
    pub(crate) fn changes(&self, deleted: Option<i64>) -> Vec<(i64, Health)> {
        let mut changes: Vec<_> = self.0.iter().map(|&((_, health), since)| (since, health)).collect();
        changes.dedup_by_key(|(_, health)| *health);
        changes.extend(deleted.map(|time| (time, Health::Deleted)));
        changes
    }
}
