//! The bytes of one cluster's groups. Each has its newest part in memory, and the earlier ones on disk.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;

use super::compressed::Compressed;
use super::packing;
use super::unpacking::Packed;
use crate::spill::{Chunk, Spill};

pub(super) type GroupId = u32;

/// Less than this is not worth a file.
pub(super) const LEAST_SPILLED_BYTES: usize = 64 * 1024;
/// However few clusters share the memory. Fresh memory costs more than compressing does.
const MOST_BYTES: usize = 8 * 1024 * 1024;
/// A part goes to disk once it has this much, so that it can be read back by itself. Tests' groups are small.
const PART_BYTES: usize = if cfg!(test) { 1024 } else { 1024 * 1024 };
/// Parts are read back together up to this much. A cut or a restart makes one part of a whole group.
const BYTES_AT_HAND: usize = 4 * PART_BYTES;

/// On disk, `earlier` comes first and `packed` follows compressed.
#[derive(Default)]
pub(super) struct Part {
    /// Parts on disk that belong to the group, besides the one that it spilled last.
    earlier: Vec<Chunk>,
    packed: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Parts {
    in_memory: HashMap<GroupId, Part>,
    bytes_in_memory: usize,
    /// Groups whose part may have grown too large.
    overgrown: Vec<GroupId>,
    /// By group, the part that it spilled last.
    spilled: Vec<Chunk>,
    spill: Spill,
}

impl Parts {
    pub(super) fn append(&mut self, id: GroupId, packed: &[u8]) {
        if !packed.is_empty() {
            let part = &mut self.in_memory.entry(id).or_default().packed;
            part.extend_from_slice(packed);
            self.overgrown.extend((part.len() > PART_BYTES).then_some(id));
            self.bytes_in_memory += packed.len();
        }
    }

    pub(super) fn join(&mut self, kept: GroupId, moved: GroupId) {
        let (mut larger, mut smaller) = (self.take(kept), self.take(moved));
        if larger.packed.len() < smaller.packed.len() {
            std::mem::swap(&mut larger, &mut smaller);
        }
        larger.earlier.extend(smaller.earlier.into_iter().chain(self.spilled(moved)));
        self.bytes_in_memory += larger.packed.len();
        self.in_memory.insert(kept, larger);
        self.append(kept, &smaller.packed);
    }

    pub(super) fn replace(&mut self, id: GroupId, packed: &[u8]) {
        self.take(id);
        self.spilled.get_mut(id as usize).map(std::mem::take);
        self.append(id, packed);
    }

    /// Takes what a group has in memory.
    pub(super) fn take(&mut self, id: GroupId) -> Part {
        let part = self.in_memory.remove(&id).unwrap_or_default();
        self.bytes_in_memory -= part.packed.len();
        part
    }

    fn in_memory(&self, id: GroupId) -> &[u8] {
        self.in_memory.get(&id).map_or(&[], |part| &part.packed)
    }

    fn earlier(&self, id: GroupId) -> &[Chunk] {
        self.in_memory.get(&id).map_or(&[], |part| &part.earlier)
    }

    fn spilled(&self, id: GroupId) -> Option<Chunk> {
        self.spilled.get(id as usize).copied().filter(|chunk| !chunk.is_empty())
    }

    /// All of a group, from memory and disk.
    pub(super) fn packed(&self, id: GroupId) -> Result<Packed<'_>> {
        self.with_disk(id, self.earlier(id), self.in_memory(id).into())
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

    pub(super) fn compressed(&self, id: GroupId) -> Result<Compressed<'static>> {
        let mut all = Compressed::of(self.in_memory(id))?;
        self.for_each_on_disk(id, self.earlier(id), |_, part| all.append(part))?;
        Ok(all)
    }

    /// Gives a new group the bytes of one of `old`.
    pub(super) fn copy(&mut self, id: GroupId, old: &Self, old_id: GroupId) -> Result<()> {
        if old.spilled(old_id).is_some() || !old.earlier(old_id).is_empty() {
            return self.write(id, &[], &old.compressed(old_id)?);
        }
        self.append(id, old.in_memory(old_id));
        self.spill_if_large()
    }

    pub(super) fn spill_if_large(&mut self) -> Result<()> {
        if self.bytes_in_memory < LEAST_SPILLED_BYTES { Ok(()) } else { self.spill() }
    }

    pub(super) fn spill(&mut self) -> Result<()> {
        for id in Vec::from_iter(self.in_memory.keys().copied()) {
            self.spill_part(id)?;
        }
        self.in_memory.shrink_to_fit();
        self.flush()
    }

    /// Keeps to this many bytes of memory, and to parts that can be read back by themselves.
    pub(super) fn spill_beyond(&mut self, bytes: usize) -> Result<()> {
        if self.bytes_in_memory > bytes.clamp(LEAST_SPILLED_BYTES, MOST_BYTES) {
            self.spill()?;
        }
        while let Some(id) = self.overgrown.pop() {
            if self.in_memory(id).len() > PART_BYTES {
                self.spill_part(id)?;
            }
        }
        Ok(())
    }

    /// If the disk fails it, nothing is lost.
    fn spill_part(&mut self, id: GroupId) -> Result<()> {
        let Part { mut earlier, packed } = self.take(id);
        earlier.extend(self.spilled(id));
        self.write(id, &earlier, &Compressed::of(&packed)?)
    }

    pub(super) fn write(&mut self, id: GroupId, earlier: &[Chunk], part: &Compressed) -> Result<()> {
        self.spilled.resize(self.spilled.len().max(id as usize + 1), Chunk::default());
        self.spilled[id as usize] = self.spill.write(|bytes| packing::pack(&(earlier, part), bytes))?;
        self.spill.flush_if_large()
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.spill.flush()
    }
}
