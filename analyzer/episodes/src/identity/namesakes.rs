//! Looks up pods and claims that a fact names without a namespace or a UID.
//!
//! A bare name links facts only while one namespace alone is known to use it. Groups that it linked before a
//! second one turned up stay together, which does no harm: a fold asks here before it takes a name as enough.

use foldhash::HashMap;

use super::names::{self, Kind, Mention, Name};
use crate::hash::hash_of;

#[derive(Default)]
struct Usage {
    /// The first that was seen.
    namespace: Option<u32>,
    is_ambiguous: bool,
    /// A fact without a UID has this name, and so must meet the others that have it.
    is_sought: bool,
}

#[derive(Default)]
pub(crate) struct Namesakes {
    usages: HashMap<u64, Usage>,
    /// The UIDs that came with a name and no namespace, until the name is sought or ambiguous.
    unplaced: HashMap<u64, Vec<Name>>,
    /// Names that linked facts and turned out not to be enough, since the caller last took them.
    pub(crate) doubted: Vec<Name>,
}

impl Namesakes {
    /// Adds the names of the groups that a fact with this mention belongs to.
    pub(crate) fn link(&mut self, mention: Mention, groups: &mut Vec<Name>) {
        let (name, namespace, uid) = match mention {
            Mention::Global(name) => return groups.push(name),
            Mention::Local { name, namespace, uid } => (name, namespace, uid),
        };
        let (usage, within) = (self.usages.entry(name).or_default(), |namespace| hash_of((name, namespace)) as Name);
        groups.extend(namespace.map(within));
        if !usage.is_ambiguous && namespace.is_some_and(|it| it != *usage.namespace.get_or_insert(it)) {
            usage.is_ambiguous = true;
            self.unplaced.remove(&name);
            self.doubted.extend(usage.is_sought.then_some(name as Name));
        }
        if usage.is_ambiguous {
            groups.extend((namespace.is_none() && uid.is_none()).then_some(name as Name));
        } else if usage.is_sought {
            groups.push(name as Name);
        } else if let Some(uid) = uid {
            if namespace.is_none() {
                let uids = self.unplaced.entry(name).or_default();
                uids.extend((!uids.contains(&uid)).then_some(uid));
            }
        } else {
            usage.is_sought = true;
            groups.extend(usage.namespace.map(within).into_iter().chain([name as Name]));
            groups.extend(self.unplaced.remove(&name).into_iter().flatten());
        }
    }

    pub(crate) fn is_ambiguous(&self, kind: Kind, name: &str) -> bool {
        self.usages.get(&names::hash(kind, name)).is_some_and(|usage| usage.is_ambiguous)
    }

    /// Whether two mentions of a name, with these namespaces, can be taken to mean the same.
    pub(crate) fn agree(&self, kind: Kind, name: &str, one: &str, other: &str) -> bool {
        one == other || ((one.is_empty() || other.is_empty()) && !self.is_ambiguous(kind, name))
    }
}
