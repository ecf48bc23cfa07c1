//! One cluster's facts, in groups that share a name. A group that is on disk takes 24 bytes of
//! memory, and each of its names about 13.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;

use crate::identity::names::Name;
use crate::spill::{Chunk, Spill};

pub(super) type GroupId = u32;

struct Group {
    /// The latest time in it.
    newest: i64,
    spilled: Chunk,
    /// The group that it has been joined to, or itself.
    parent: GroupId,
}

/// A group's newest part. On disk, `earlier` comes first and `packed` follows as it is.
#[derive(Default)]
struct Part {
    /// The other parts that belong to the group.
    earlier: Vec<Chunk>,
    packed: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Groups {
    all: Vec<Group>,
    by_name: HashMap<Name, GroupId>,
    in_memory: HashMap<GroupId, Part>,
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
        let id = target.unwrap_or(self.all.len() as GroupId);
        if target.is_none() {
            self.all.push(Group { newest: time, spilled: Chunk::default(), parent: id });
        }
        if has_new_name {
            self.by_name.extend(names.iter().map(|&name| (name, id)));
        }
        self.append(id, time, packed);
        id
    }

    pub(super) fn append(&mut self, id: GroupId, time: i64, packed: &[u8]) {
        let group = &mut self.all[id as usize];
        group.newest = group.newest.max(time);
        if !packed.is_empty() {
            self.in_memory.entry(id).or_default().packed.extend_from_slice(packed);
        }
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

    /// Moves the one with less in memory into the other, and returns that.
    fn join(&mut self, one: GroupId, other: GroupId) -> GroupId {
        let size = |id| self.in_memory.get(&id).map_or(0, |part| part.packed.len());
        let (kept, moved) = if size(one) >= size(other) { (one, other) } else { (other, one) };
        self.all[moved as usize].parent = kept;
        let Part { mut earlier, packed } = self.in_memory.remove(&moved).unwrap_or_default();
        earlier.extend(self.spilled(moved));
        self.in_memory.entry(kept).or_default().earlier.extend(earlier);
        self.append(kept, self.newest(moved), &packed);
        self.joined.push(moved);
        kept
    }

    fn spilled(&self, id: GroupId) -> Option<Chunk> {
        Some(self.all[id as usize].spilled).filter(|chunk| !chunk.is_empty())
    }

    pub(super) fn exists(&self, id: GroupId) -> bool {
        self.all[id as usize].parent == id
    }

    pub(super) fn newest(&self, id: GroupId) -> i64 {
        self.all[id as usize].newest
    }

    pub(super) fn active_since(&self, time: i64) -> impl Iterator<Item = GroupId> {
        (0..self.all.len() as GroupId).filter(move |&id| self.newest(id) >= time && self.exists(id))
    }

    /// All of a group, from memory and disk.
    pub(super) fn packed(&self, id: GroupId, spill: &Spill) -> Result<Cow<'_, [u8]>> {
        let newest = self.in_memory.get(&id);
        let mut all = Cow::from(newest.map_or(&[][..], |part| &part.packed));
        let mut chunks: Vec<_> =
            newest.iter().flat_map(|part| &part.earlier).copied().chain(self.spilled(id)).collect();
        while let Some(chunk) = chunks.pop() {
            let bytes = spill.read(chunk)?;
            let (earlier, packed) = postcard::take_from_bytes::<Vec<Chunk>>(&bytes)?;
            chunks.extend(earlier);
            all.to_mut().extend_from_slice(packed);
        }
        Ok(all)
    }

    /// Lets the rows of later groups have the memory of one that will not be folded again.
    pub(super) fn free(&mut self, id: GroupId) {
        self.in_memory.remove(&id);
    }

    pub(super) fn spill(&mut self, spill: &mut Spill) -> Result<()> {
        for (id, Part { mut earlier, packed }) in std::mem::take(&mut self.in_memory) {
            earlier.extend(self.spilled(id));
            self.all[id as usize].spilled = spill.write(|bytes| {
                postcard::to_io(&earlier, &mut *bytes)?;
                bytes.extend_from_slice(&packed);
                Ok(())
            })?;
        }
        Ok(())
    }
}
