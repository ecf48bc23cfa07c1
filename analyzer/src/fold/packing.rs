//! All that is known of a group, as bytes: a run of entries whose order does not matter. So groups
//! join by concatenation, and any part can move to disk and leave an entry that points to it.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use mountwatch_proto::Object;
use prost::Message;
use serde::{Deserialize, Serialize, Serializer};

use super::fact::{Content, Fact, Sighting};
use super::rows::RowId;
use crate::spill::{Chunk, Spill};

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    Message(i64, u64, Box<Sighting>),
    Object(i64, #[serde(serialize_with = "at_once")] &'a [u8]),
    /// A row was handed out as settled (1), or taken back (-1).
    Row(RowId, i8),
    Spilled(Chunk),
}

/// serde would write a slice byte by byte.
fn at_once<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn pack(entry: &Entry, bytes: &mut Vec<u8>) -> Result<()> {
    Ok(postcard::to_io(entry, bytes).map(drop)?)
}

pub(super) fn pack_fact(Fact { time, id, content }: Fact, bytes: &mut Vec<u8>) -> Result<()> {
    match content {
        Content::Message(sighting) => pack(&Entry::Message(time, id, sighting), bytes),
        Content::Object(object) => pack_object(time, &object, bytes),
    }
}

pub(super) fn pack_object(time: i64, object: &Object, bytes: &mut Vec<u8>) -> Result<()> {
    pack(&Entry::Object(time, &object.encode_to_vec()), bytes)
}

/// A set, because equal rows are retracted as one.
pub(super) fn pack_settled(rows: HashSet<RowId>, bytes: &mut Vec<u8>) -> Result<()> {
    rows.into_iter().try_for_each(|row| pack(&Entry::Row(row, 1), bytes))
}

pub(super) fn pack_retracted(rows: &HashSet<RowId>, bytes: &mut Vec<u8>) -> Result<()> {
    rows.iter().try_for_each(|&row| pack(&Entry::Row(row, -1), bytes))
}

pub(super) fn pack_spilled(chunk: Chunk, bytes: &mut Vec<u8>) -> Result<()> {
    pack(&Entry::Spilled(chunk), bytes)
}

/// A group's facts, and those of its rows that stand as settled.
pub(super) fn unpack(in_memory: &[u8], spilled: Option<Chunk>, spill: &Spill) -> Result<(Vec<Fact>, HashSet<RowId>)> {
    let (mut facts, mut rows, mut chunks) = (Vec::new(), HashMap::<RowId, i32>::default(), Vec::from_iter(spilled));
    let mut read = |mut bytes: &[u8], chunks: &mut Vec<Chunk>| {
        while !bytes.is_empty() {
            let (entry, rest) = postcard::take_from_bytes(bytes)?;
            match entry {
                Entry::Message(time, id, sighting) => {
                    facts.push(Fact { time, id, content: Content::Message(sighting) })
                }
                Entry::Object(time, encoded) => facts.push(Fact {
                    time,
                    id: xxhash_rust::xxh3::xxh3_64(encoded),
                    content: Content::Object(Box::new(Object::decode(encoded)?)),
                }),
                Entry::Row(row, change) => *rows.entry(row).or_default() += i32::from(change),
                Entry::Spilled(chunk) => chunks.push(chunk),
            }
            bytes = rest;
        }
        anyhow::Ok(())
    };
    read(in_memory, &mut chunks)?;
    while let Some(chunk) = chunks.pop() {
        read(&spill.read(chunk)?, &mut chunks)?;
    }
    Ok((facts, rows.into_iter().filter_map(|(row, balance)| (balance > 0).then_some(row)).collect()))
}
