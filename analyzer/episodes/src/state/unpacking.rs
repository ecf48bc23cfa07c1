//! Reads a group's bytes. Of one that has many parts on disk, only some are in memory at a time.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::hash_map;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use mountwatch_proto::view::{Body, Record};

use super::compressed::Compressed;
use super::packing::{Cut, Entry};
use crate::identity::fact::{self, Content, Fact, Position, Wordings};
use crate::identity::names::Name;
use crate::rows::RowId;
use crate::spill::{Chunk, Spill};

#[derive(Default)]
pub(super) struct Packed<'a> {
    /// The first segment.
    at_hand: Cow<'a, [u8]>,
    /// The others.
    on_disk: Vec<(&'a Spill, Chunk)>,
    /// The one of those that was last read, and its bytes.
    open: RefCell<(u32, Vec<u8>)>,
    /// What their facts borrow.
    copies: Bump,
}

pub(super) struct Unpacked<'a> {
    pub(super) packed: &'a Packed<'a>,
    /// Oldest first, and each once.
    pub(super) facts: Vec<Fact<'a>>,
    /// The rows that stand as settled.
    pub(super) settled: HashSet<RowId>,
    /// The latest cut, or one for each of the groups that have joined since.
    pub(super) cuts: Vec<Cut>,
}

impl Unpacked<'_> {
    pub(super) fn spent_ids(&self) -> Vec<&str> {
        self.cuts.iter().flat_map(|cut| &cut.spent_ids).map(|(id, _)| id.as_str()).collect()
    }
}

impl<'a> Packed<'a> {
    pub(super) fn new(at_hand: Cow<'a, [u8]>, on_disk: Vec<(&'a Spill, Chunk)>) -> Self {
        Self { at_hand, on_disk, ..Self::default() }
    }

    pub(super) fn unpack(&self) -> Result<Unpacked<'_>> {
        let mut unpacker = Unpacker::default();
        unpacker.read(0, &self.at_hand, |bytes| bytes)?;
        for segment in 1..=self.on_disk.len() as u32 {
            self.with_segment(segment, |all| unpacker.read(segment, all, |bytes| self.copies.alloc_slice_copy(bytes)))?;
        }
        let Unpacker { mut facts, rows, mut cuts, recalled, .. } = unpacker;
        fact::put_in_order(&mut facts);
        cuts.retain(|cut| !recalled.contains(&cut.anchor));
        let settled = rows.into_iter().filter_map(|(row, balance)| (balance > 0).then_some(row)).collect();
        Ok(Unpacked { packed: self, facts, settled, cuts })
    }

    fn with_segment<T>(&self, segment: u32, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let Some(index) = segment.checked_sub(1) else { return read(&self.at_hand) };
        let (open, (spill, chunk)) = (&mut *self.open.borrow_mut(), self.on_disk[index as usize]);
        if open.0 != segment {
            let stored = spill.read(chunk)?;
            *open = (segment, Compressed::in_chunk(&stored)?.1.after(Cow::default())?.into_owned());
        }
        read(&open.1)
    }

    /// Gives `read` the fact's entry, and the bytes of that.
    fn with_entry<T>(&self, fact: &Fact, read: impl FnOnce(Entry, &[u8]) -> T) -> Result<T> {
        self.with_segment(fact.packed_at.segment, |bytes| {
            let bytes = &bytes[fact.packed_at.offset as usize..];
            let (entry, rest) = postcard::take_from_bytes(bytes)?;
            Ok(read(entry, &bytes[..bytes.len() - rest.len()]))
        })
    }

    /// Appends these of its facts to `bytes`.
    pub(super) fn copy(&self, facts: &[Fact], bytes: &mut Vec<u8>) -> Result<()> {
        let mut facts: Vec<_> = facts.iter().collect();
        facts.sort_by_key(|fact| fact.packed_at.segment);
        facts.iter().try_for_each(|fact| self.with_entry(fact, |_, entry| bytes.extend_from_slice(entry)))
    }

    fn text(&self, fact: &Fact, pick: fn(Entry<'_>) -> &[u8]) -> Result<String> {
        let text = self.with_entry(fact, |entry, _| smoothutf8::from_utf8(pick(entry)).map(str::to_owned))?;
        text.context("a packed message is no text")
    }
}

impl Wordings for Packed<'_> {
    fn message(&self, fact: &Fact) -> Result<String> {
        self.text(fact, |entry| if let Entry::Message { message, .. } = entry { message } else { &[] })
    }

    fn evidence(&self, fact: &Fact) -> Result<String> {
        self.text(fact, |entry| if let Entry::Message { evidence, .. } = entry { evidence } else { &[] })
    }
}

#[derive(Default)]
struct Unpacker<'a> {
    facts: Vec<Fact<'a>>,
    /// By the hash of their bytes.
    contents: HashMap<u128, Rc<Content<'a>>>,
    rows: HashMap<RowId, i32>,
    cuts: Vec<Cut>,
    recalled: HashSet<Name>,
}

impl<'a> Unpacker<'a> {
    /// `keep` makes a part of `bytes` last.
    fn read<'b>(&mut self, segment: u32, bytes: &'b [u8], keep: impl Fn(&'b [u8]) -> &'a [u8]) -> Result<()> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let (entry, packed_at);
            packed_at = Position { segment, offset: (bytes.len() - rest.len()).try_into()? };
            (entry, rest) = postcard::take_from_bytes(rest)?;
            match entry {
                Entry::Message { time, id, count, content, .. } => {
                    let content = match self.contents.entry(xxhash_rust::xxh3::xxh3_128(content)) {
                        hash_map::Entry::Occupied(known) => known.into_mut(),
                        hash_map::Entry::Vacant(new) => {
                            let (classification, provenance) = postcard::from_bytes(keep(content))?;
                            new.insert(Rc::new(Content::Message(classification, provenance)))
                        }
                    };
                    self.facts.push(Fact { time, id, count, content: content.clone(), packed_at });
                }
                Entry::Object(encoded) => {
                    let encoded = keep(encoded);
                    let Record { time_micros: time, body: Some(Body::Object(object)) } = Record::decode(encoded)?
                    else {
                        bail!("a packed object is none");
                    };
                    let (id, content) =
                        (xxhash_rust::xxh3::xxh3_64(encoded), Rc::new(Content::Object(object, encoded)));
                    self.facts.push(Fact { time, id, count: 1, content, packed_at });
                }
                Entry::Row(row, change) => *self.rows.entry(row).or_default() += i32::from(change),
                Entry::Cut(cut) => self.cuts.push(cut),
                Entry::Recalled(anchor) => drop(self.recalled.insert(anchor)),
            }
        }
        Ok(())
    }
}
