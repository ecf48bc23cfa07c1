//! Packed facts as they lie on disk and in a checkpoint. They are decompressed only when their group is folded.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Cursor;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use super::packing::at_once;
use crate::spill::Chunk;

/// Below zero, zstd builds no Huffman table, which costs more than all else for so few bytes. A checkpoint is
/// compressed again as a whole.
const LEVEL: i32 = -1;

thread_local! {
    // Setting one up costs more than a group does.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A run of zstd frames. Like packed facts, two join by concatenation.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Compressed<'a> {
    pub(super) plain_length: usize,
    #[serde(borrow, serialize_with = "at_once")]
    frames: Cow<'a, [u8]>,
}

impl<'a> Compressed<'a> {
    /// A spilled part: the other parts of its group, and its own facts.
    pub(super) fn in_chunk(bytes: &'a [u8]) -> Result<(Vec<Chunk>, Self)> {
        Ok(postcard::from_bytes(bytes)?)
    }

    pub(super) fn of(packed: &[u8]) -> Result<Self> {
        if packed.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self { plain_length: packed.len(), frames: COMPRESSOR.with_borrow_mut(|it| it.compress(packed))?.into() })
    }

    pub(super) fn append(&mut self, other: &Compressed) {
        self.plain_length += other.plain_length;
        self.frames.to_mut().extend_from_slice(&other.frames);
    }

    /// Its facts, after those of `packed`.
    pub(super) fn after<'p>(&self, packed: Cow<'p, [u8]>) -> Result<Cow<'p, [u8]>> {
        if self.frames.is_empty() {
            return Ok(packed);
        }
        let mut all = Cursor::new(Vec::with_capacity(packed.len() + self.plain_length));
        all.get_mut().extend_from_slice(&packed);
        all.set_position(packed.len() as u64);
        let length = DECOMPRESSOR.with_borrow_mut(|it| it.decompress_to_buffer(&self.frames, &mut all))?;
        ensure!(length == self.plain_length, "a group is cut short");
        Ok(all.into_inner().into())
    }
}
