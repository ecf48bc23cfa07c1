//! One cluster's facts, in groups that share a name. A group that is on disk takes 32 bytes of
//! memory, and each of its names about 25.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::compressed::Compressed;
use super::packing;
use super::unpacking::Packed;
use crate::identity::names::Name;
use crate::spill::{Chunk, Spill};

pub(super) type GroupId = u32;

/// Less than this is not worth a file.
const LEAST_SPILLED_BYTES: usize = 64 * 1024;
/// Beyond this, a cluster's facts go to disk. Fresh memory costs more than compressing them does.
const MOST_BYTES: usize = 8 * 1024 * 1024;
/// A group's part goes to disk once it has this much, so that it can be read back by itself.
const PART_BYTES: usize = if cfg!(test) { 1024 } else { 1024 * 1024 };
/// No more of a group than this is read back at once.
const BYTES_AT_HAND: usize = 4 * PART_BYTES;

#[derive(Serialize, Deserialize)]
struct Group {
    /// The latest time in it.
    newest: i64,
    /// A cut may find something to take.
    is_uncut: bool,
    #[serde(skip)]
    spilled: Chunk,
    /// The group that it has been joined to, or itself.
    parent: GroupId,
}

/// A group's newest part. On disk, `earlier` comes first and `packed` follows compressed.
#[derive(Default)]
pub(super) struct Part {
    /// The other parts that belong to the group.
    earlier: Vec<Chunk>,
    packed: Vec<u8>,
}

/// The groups' bytes are saved apart from the rest.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Groups {
    all: Vec<Group>,
    by_name: HashMap<Name, GroupId>,
    #[serde(skip)]
    in_memory: HashMap<GroupId, Part>,
    #[serde(skip)]
    pub(super) bytes_in_memory: usize,
    /// Groups whose part may have grown too large.
    #[serde(skip)]
    overgrown: Vec<GroupId>,
    #[serde(skip)]
    spill: Spill,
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
            self.all.push(Group { newest: time, is_uncut: true, spilled: Chunk::default(), parent: id });
        }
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
        if !packed.is_empty() {
            let part = &mut self.in_memory.entry(id).or_default().packed;
            part.extend_from_slice(packed);
            self.overgrown.extend((part.len() > PART_BYTES).then_some(id));
            self.bytes_in_memory += packed.len();
        }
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

    /// Moves the one with less in memory into the other, and returns that.
    fn join(&mut self, one: GroupId, other: GroupId) -> GroupId {
        let size = |id| self.in_memory(id).len();
        let (kept, moved) = if size(one) >= size(other) { (one, other) } else { (other, one) };
        self.all[moved as usize].parent = kept;
        let Part { mut earlier, packed } = self.in_memory.remove(&moved).unwrap_or_default();
        earlier.extend(self.spilled(moved));
        self.in_memory.entry(kept).or_default().earlier.extend(earlier);
        self.bytes_in_memory -= packed.len();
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

    pub(super) fn is_uncut(&self, id: GroupId) -> bool {
        self.all[id as usize].is_uncut
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = GroupId> {
        (0..self.all.len() as GroupId).filter(|&id| self.exists(id))
    }

    /// All of a group, from memory and disk.
    pub(super) fn packed(&self, id: GroupId) -> Result<Packed<'_>> {
        self.with_disk(id, self.earlier(id), self.in_memory(id).into())
    }

    /// Takes what a group has in memory, so that it is freed as soon as the group has been folded for the last time.
    pub(super) fn take(&mut self, id: GroupId) -> Part {
        let part = self.in_memory.remove(&id).unwrap_or_default();
        self.bytes_in_memory -= part.packed.len();
        part
    }

    /// As [`Self::packed`], for a group whose part was taken.
    pub(super) fn packed_with(&self, id: GroupId, part: Part) -> Result<Packed<'_>> {
        self.with_disk(id, &part.earlier, part.packed.into())
    }

    fn with_disk<'a>(&'a self, id: GroupId, earlier: &[Chunk], in_memory: Cow<'a, [u8]>) -> Result<Packed<'a>> {
        let (mut at_hand, mut left) = (Compressed::default(), Vec::new());
        self.for_each_on_disk(id, earlier, |chunk, part| match at_hand.plain_length < BYTES_AT_HAND {
            true => at_hand.append(part),
            false => left.push((&self.spill, chunk)),
        })?;
        Ok(Packed::new(at_hand.after(in_memory)?, left))
    }

    fn in_memory(&self, id: GroupId) -> &[u8] {
        self.in_memory.get(&id).map_or(&[], |part| &part.packed)
    }

    fn earlier(&self, id: GroupId) -> &[Chunk] {
        self.in_memory.get(&id).map_or(&[], |part| &part.earlier)
    }

    fn for_each_on_disk(&self, id: GroupId, earlier: &[Chunk], mut take: impl FnMut(Chunk, &Compressed)) -> Result<()> {
        let mut chunks: Vec<_> = earlier.iter().copied().chain(self.spilled(id)).collect();
        while let Some(chunk) = chunks.pop() {
            let bytes = self.spill.read(chunk)?;
            let (earlier, part) = Compressed::in_chunk(&bytes)?;
            chunks.extend(earlier);
            take(chunk, &part);
        }
        Ok(())
    }

    fn compressed(&self, id: GroupId) -> Result<Compressed<'static>> {
        let mut all = Compressed::of(self.in_memory(id))?;
        self.for_each_on_disk(id, self.earlier(id), |_, part| all.append(part))?;
        Ok(all)
    }

    pub(super) fn replace(&mut self, id: GroupId, packed: &[u8]) {
        self.take(id);
        self.all[id as usize].spilled = Chunk::default();
        self.append(id, i64::MIN, packed);
    }

    pub(super) fn spill_if_large(&mut self) -> Result<()> {
        if self.bytes_in_memory < LEAST_SPILLED_BYTES { Ok(()) } else { self.spill() }
    }

    pub(super) fn spill(&mut self) -> Result<()> {
        std::mem::take(&mut self.in_memory).into_iter().try_for_each(|(id, part)| self.spill_part(id, part))?;
        self.bytes_in_memory = 0;
        self.spill.finish()
    }

    pub(super) fn spill_overgrown(&mut self) -> Result<()> {
        if self.bytes_in_memory > MOST_BYTES {
            self.spill()?;
        }
        while let Some(id) = self.overgrown.pop() {
            if self.in_memory(id).len() > PART_BYTES {
                let part = self.take(id);
                self.spill_part(id, part)?;
                self.spill.finish()?;
            }
        }
        Ok(())
    }

    fn spill_part(&mut self, id: GroupId, Part { mut earlier, packed }: Part) -> Result<()> {
        earlier.extend(self.spilled(id));
        self.write(id, &earlier, &Compressed::of(&packed)?)
    }

    fn write(&mut self, id: GroupId, earlier: &[Chunk], part: &Compressed) -> Result<()> {
        self.all[id as usize].spilled = self.spill.write(|bytes| packing::pack(&(earlier, part), bytes))?;
        Ok(())
    }

    /// Adds a group that has no names yet.
    pub(super) fn push(&mut self, newest: i64, is_uncut: bool, packed: &[u8]) -> Result<GroupId> {
        let id = self.all.len() as GroupId;
        self.all.push(Group { newest, is_uncut, spilled: Chunk::default(), parent: id });
        self.append(id, newest, packed);
        self.spill_if_large().map(|()| id)
    }

    /// Adds one of `old` as it is. It can be read after the next [`Self::flush`].
    pub(super) fn push_from(&mut self, old: &Self, id: GroupId, is_uncut: bool) -> Result<GroupId> {
        if old.spilled(id).is_none() && old.earlier(id).is_empty() {
            return self.push(old.newest(id), is_uncut, old.in_memory(id));
        }
        let new = self.push(old.newest(id), is_uncut, &[])?;
        self.write(new, &[], &old.compressed(id)?).map(|()| new)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.spill.finish()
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
            packing::pack(&self.compressed(id)?, &mut bytes)?;
        }
        Ok(bytes)
    }

    pub(super) fn restore_bytes(&mut self, mut bytes: &[u8]) -> Result<()> {
        let is_large = bytes.len() >= LEAST_SPILLED_BYTES;
        for id in self.ids().collect::<Vec<_>>() {
            let all: Compressed;
            (all, bytes) = postcard::take_from_bytes(bytes)?;
            if is_large { self.write(id, &[], &all)? } else { self.append(id, i64::MIN, &all.after(Cow::default())?) }
        }
        self.flush()
    }
}
