//! All that is known of a group, as bytes: a run of entries whose order does not matter. So groups
//! join by concatenation.

use anyhow::Result;
use foldhash::HashSet;
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize, Serializer};

use crate::identity::message::Message;
use crate::identity::names::Name;
use crate::rows::RowId;

#[derive(Serialize, Deserialize)]
pub(super) enum Entry<'a> {
    Message {
        time: i64,
        #[serde(with = "postcard::fixint::le")]
        id: u64,
        count: u32,
        /// Its classification and provenance, packed by themselves so that a retry's are known without unpacking them.
        #[serde(serialize_with = "at_once")]
        content: &'a [u8],
        /// Not `str`, which would be checked whether or not it is read.
        #[serde(serialize_with = "at_once")]
        message: &'a [u8],
        #[serde(serialize_with = "at_once")]
        evidence: &'a [u8],
    },
    /// The record as it arrived.
    Object(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// A row was handed out as settled (1), or taken back (-1).
    Row(RowId, i8),
    Cut(Cut),
    /// The facts that this cut took are back.
    Recalled(Name),
}

/// What a group keeps in place of the facts that a cut took.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cut {
    /// The number of the archive that has the facts.
    pub(super) archive: u32,
    /// A name that only the two parts have, and by which they join again.
    pub(super) anchor: Name,
    /// Where the past ends.
    pub(super) until: i64,
    /// Of the past, as what stays gives it.
    pub(super) digest: u64,
    pub(super) spent_ids: Vec<(String, i64)>,
}

/// serde would write a slice byte by byte.
pub(super) fn at_once<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

#[derive(Default)]
pub(super) struct Packer {
    pub(super) bytes: Vec<u8>,
    part: Vec<u8>,
}

struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    /// Most parts are a one-byte length or empty text, for which a call to libc is slow.
    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            [] => {}
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(super) fn pack(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    Ok(postcard::serialize_with_flavor(value, Appender(bytes))?)
}

impl Packer {
    pub(super) fn message(&mut self, message: &Message, with_words: bool) -> Result<()> {
        let &Message { time, id, count, ref classified, ref provenance } = message;
        self.part.clear();
        pack(&(&classified.classification, provenance), &mut self.part)?;
        let [message, evidence] =
            [if with_words { classified.message } else { "" }, classified.evidence].map(str::as_bytes);
        pack(&Entry::Message { time, id, count, content: &self.part, message, evidence }, &mut self.bytes)
    }

    pub(super) fn object(&mut self, record: &[u8]) -> Result<()> {
        pack(&Entry::Object(record), &mut self.bytes)
    }

    /// A set, because equal rows are retracted as one.
    pub(super) fn settled(&mut self, rows: &HashSet<RowId>) -> Result<()> {
        rows.iter().try_for_each(|&row| pack(&Entry::Row(row, 1), &mut self.bytes))
    }

    pub(super) fn cut(&mut self, cut: Cut) -> Result<()> {
        pack(&Entry::Cut(cut), &mut self.bytes)
    }

    pub(super) fn recalled(&mut self, anchor: Name) -> Result<()> {
        pack(&Entry::Recalled(anchor), &mut self.bytes)
    }

    pub(super) fn retracted(&mut self, rows: &HashSet<RowId>) -> Result<()> {
        rows.iter().try_for_each(|&row| pack(&Entry::Row(row, -1), &mut self.bytes))
    }
}
