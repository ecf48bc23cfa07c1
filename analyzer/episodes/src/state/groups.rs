//! One cluster's facts, in groups that share a name. A group that is on disk takes 28 bytes of
//! memory, and each of its names about 25.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::compressed::Compressed;
use super::error::StateError;
use super::packing;
use super::parts::{GroupId, LEAST_SPILLED_BYTES, Parts};
use crate::identity::names::Name;

#[derive(Serialize, Deserialize)]
struct Group {
    /// The latest time in it.
    newest: i64,
    /// A cut may find something to take.
    is_uncut: bool,
    /// The group that it has been joined to, or itself.
    parent: GroupId,
}

/// The groups' bytes are saved apart from the rest.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Groups {
    all: Vec<Group>,
    by_name: HashMap<Name, GroupId>,
    #[serde(skip)]
    pub(super) parts: Parts,
    /// Groups that have ceased to be, since the caller last took them.
    pub(super) joined: Vec<GroupId>,
}

impl Groups {
    /// Adds a packed fact to the group of its names, and returns that.
    pub(super) fn add(&mut self, names: &[Name], time: i64, packed: &[u8]) -> GroupId {
        let (mut target, mut has_new_name) = (None, false);
        for name in names {
            match (self.named(*name), target) {
                (Some(found), Some(other)) if found != other => target = Some(self.join(found, other)),
                (Some(found), _) => target = Some(found),
                (None, _) => has_new_name = true,
            }
        }
        let id = target.unwrap_or_else(|| self.push(time, true));
        if has_new_name {
            self.by_name.extend(names.iter().map(|&name| (name, id)));
        }
        self.all[id as usize].is_uncut = true;
        self.append(id, time, packed);
        id
    }

    pub(super) fn append(&mut self, id: GroupId, time: i64, packed: &[u8]) {
        let group = &mut self.all[id as usize];
        group.newest = group.newest.max(time);
        self.parts.append(id, packed);
    }

    pub(super) fn knows(&self, name: Name) -> bool {
        self.by_name.contains_key(&name)
    }

    pub(super) fn named(&mut self, name: Name) -> Option<GroupId> {
        self.by_name.get(&name).copied().map(|id| self.root(id))
    }

    /// Shortens the path as it goes, so that none grows long.
    fn root(&mut self, mut id: GroupId) -> GroupId {
        while !self.exists(id) {
            let grandparent = self.all[self.all[id as usize].parent as usize].parent;
            self.all[id as usize].parent = grandparent;
            id = grandparent;
        }
        id
    }

    /// Moves the later one into the earlier, and returns that.
    fn join(&mut self, one: GroupId, other: GroupId) -> GroupId {
        let (kept, moved) = (one.min(other), one.max(other));
        self.all[moved as usize].parent = kept;
        self.parts.join(kept, moved);
        self.append(kept, self.newest(moved), &[]);
        self.joined.push(moved);
        kept
    }

    pub(super) fn exists(&self, id: GroupId) -> bool {
        self.all[id as usize].parent == id
    }

    pub(super) fn newest(&self, id: GroupId) -> i64 {
        self.all[id as usize].newest
    }

    pub(super) fn is_uncut(&self, id: GroupId) -> bool {
        self.all[id as usize].is_uncut
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = GroupId> {
        (0..self.all.len() as GroupId).filter(|&id| self.exists(id))
    }

    /// Adds a group that has no names or bytes yet.
    pub(super) fn push(&mut self, newest: i64, is_uncut: bool) -> GroupId {
        let id = self.all.len() as GroupId;
        self.all.push(Group { newest, is_uncut, parent: id });
        id
    }

    pub(super) fn name(&mut self, name: Name, id: GroupId) {
        self.by_name.insert(name, id);
    }

    /// Takes over the names of `old` that are still in use.
    pub(super) fn inherit_names(&mut self, mut old: Self, successor: impl Fn(Name, GroupId) -> Option<GroupId>) {
        let names = std::mem::take(&mut old.by_name).into_iter();
        self.by_name = names.filter_map(|(name, id)| Some((name, successor(name, old.root(id))?))).collect();
    }

    pub(super) fn save_bytes(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        for id in self.ids() {
            packing::pack(&self.parts.compressed(id)?, &mut bytes)?;
        }
        Ok(bytes)
    }

    pub(super) fn restore_bytes(&mut self, mut bytes: &[u8]) -> Result<(), StateError> {
        let is_large = bytes.len() >= LEAST_SPILLED_BYTES;
        for id in self.ids().collect::<Vec<_>>() {
            let all: Compressed;
            (all, bytes) = postcard::take_from_bytes(bytes).map_err(StateError::unreadable)?;
            if is_large {
                self.parts.write(id, &[], &all).map_err(StateError::TemporaryFile)?;
            } else {
                self.parts.append(id, &all.after(Cow::default()).map_err(StateError::Unreadable)?);
            }
        }
        self.parts.flush().map_err(StateError::TemporaryFile)
    }
}
