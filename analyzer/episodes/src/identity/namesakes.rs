//! Looks up pods and claims that a fact names without a namespace or a UID.
//!
//! A bare name links facts only while one namespace alone is known to use it. Groups that it linked before a
//! second one turned up stay together, which does no harm: a fold asks here before it takes a name as enough.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::names::{self, Kind, Mention, Name};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// The first that was seen.
    namespace: Option<u32>,
    is_ambiguous: bool,
    /// A fact without a UID has this name, and so must meet the others that have it.
    is_sought: bool,
    /// The oldest and the newest archive in which a fact has this name, and [nothing gives it a namespace](names::unplaced).
    /// The rows of no other archived fact can change when the name becomes sought or ambiguous.
    archives_with_unplaced: Option<(u32, u32)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Namesakes {
    usages: HashMap<Name, Usage>,
    /// The UIDs that came with a name and no namespace, until the name is sought or ambiguous.
    unplaced: HashMap<Name, Vec<Name>>,
    /// Names that linked facts and turned out not to be enough, since the caller last took them.
    pub(crate) doubted: Vec<Name>,
}

impl Namesakes {
    /// Adds the names of the groups that a fact with this mention belongs to. `evicted` is asked about a name that is new here.
    pub(crate) fn link(&mut self, mention: Mention, evicted: impl Fn(Name) -> Option<Usage>, groups: &mut Vec<Name>) {
        let (name, namespace, uid) = match mention {
            Mention::Global(name) | Mention::Attachment(name) => return groups.push(name),
            Mention::Local { name, namespace, uid } => (name, namespace, uid),
        };
        let usage = self.usages.entry(name).or_insert_with(|| evicted(name).unwrap_or_default());
        let within = |namespace| names::within(name, namespace);
        groups.extend(namespace.map(within));
        if !usage.is_ambiguous && namespace.is_some_and(|it| it != *usage.namespace.get_or_insert(it)) {
            usage.is_ambiguous = true;
            self.unplaced.remove(&name);
            self.doubted.extend(usage.is_sought.then_some(name));
        }
        if usage.is_ambiguous {
            groups.extend((namespace.is_none() && uid.is_none()).then_some(name));
        } else if let Some(uid) = uid.filter(|_| !usage.is_sought) {
            if namespace.is_none() {
                let uids = self.unplaced.entry(name).or_default();
                uids.extend((!uids.contains(&uid)).then_some(uid));
            }
        } else {
            groups.push(name);
            if namespace.is_none() {
                groups.extend(usage.namespace.map(within));
            }
            if !usage.is_sought {
                usage.is_sought = true;
                groups.extend(self.unplaced.remove(&name).into_iter().flatten());
            }
        }
    }

    pub(crate) fn note_unplaced_in_archive(&mut self, name: Name, archive: u32) {
        if let Some(usage) = self.usages.get_mut(&name) {
            usage.archives_with_unplaced.get_or_insert((archive, archive)).1 = archive;
        }
    }

    /// For a caller that will recall them.
    pub(crate) fn take_archives_with_unplaced(&mut self, name: Name) -> Option<(u32, u32)> {
        self.usages.get_mut(&name)?.archives_with_unplaced.take()
    }

    /// Keeps the names that are `in_use`, and returns the others.
    pub(crate) fn evict(&mut self, in_use: &HashSet<Name>) -> Vec<(Name, Usage)> {
        self.unplaced.retain(|name, uids| {
            uids.retain(|uid| in_use.contains(uid));
            in_use.contains(name)
        });
        self.usages.extract_if(|name, _| !in_use.contains(name)).collect()
    }

    /// Takes back what was evicted, unless a later state of it is known.
    pub(crate) fn restore(&mut self, name: Name, usage: Usage) {
        self.usages.entry(name).or_insert(usage);
    }

    pub(crate) fn is_ambiguous(&self, kind: Kind, name: &str) -> bool {
        self.usages.get(&names::hash(kind, name)).is_some_and(|usage| usage.is_ambiguous)
    }

    /// Whether two mentions of a name, with these namespaces, can be taken to mean the same.
    pub(crate) fn agree(&self, kind: Kind, name: &str, one: &str, other: &str) -> bool {
        one == other || ((one.is_empty() || other.is_empty()) && !self.is_ambiguous(kind, name))
    }
}
