//! Keeps bytes on disk that are too many for memory. The file is anonymous and dies with the process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const FLUSH_BYTES: usize = 1024 * 1024;

/// Where some bytes lie. Packed, because there is one for every group.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub struct Chunk {
    offset: u64,
    length: u32,
}

impl Chunk {
    pub fn is_empty(self) -> bool {
        self.length == 0
    }
}

#[derive(Debug, Default)]
pub struct Spill {
    file: Option<File>,
    written: u64,
    buffer: Vec<u8>,
}

impl Spill {
    /// Keeps what `fill` appends. The chunk can be read after the next [`Self::finish`].
    pub(crate) fn write(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Chunk> {
        if self.buffer.len() > FLUSH_BYTES {
            self.flush()?;
        }
        let start = self.buffer.len();
        fill(&mut self.buffer)?;
        Ok(Chunk { offset: self.written + start as u64, length: (self.buffer.len() - start).try_into()? })
    }

    fn flush(&mut self) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        if !buffer.is_empty() {
            self.write_now(&buffer)?;
        }
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    /// For one that is not written to in any other way.
    pub fn write_now(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile().context("cannot create a temporary file; set TMPDIR")?,
        };
        let chunk = Chunk { offset: self.written, length: bytes.len().try_into()? };
        self.file
            .insert(file)
            .write_all_at(bytes, chunk.offset)
            .context("cannot write a temporary file; set TMPDIR")?;
        self.written += bytes.len() as u64;
        Ok(chunk)
    }

    /// Flushes, and frees the buffer of one that will rest for a while.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.flush().map(|()| self.buffer = Vec::new())
    }

    pub fn read(&self, chunk: Chunk) -> Result<Vec<u8>> {
        let mut bytes = vec![0; chunk.length as usize];
        self.file.as_ref().context("nothing was spilled")?.read_exact_at(&mut bytes, chunk.offset)?;
        Ok(bytes)
    }
}
