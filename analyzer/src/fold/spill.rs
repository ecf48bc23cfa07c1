//! Keeps facts on disk once there are too many for memory. The file is anonymous and dies with the process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

use super::fact::Fact;

/// Where some of a group's facts lie.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    offset: u64,
    length: u32,
}

#[derive(Default)]
pub(super) struct Spill {
    file: Option<File>,
    written: u64,
    buffer: Vec<u8>,
}

impl Spill {
    /// The chunk can be read after the next [`Self::flush`].
    pub(super) fn write(&mut self, facts: &[Fact]) -> Result<Chunk> {
        const FLUSH_BYTES: usize = 4 * 1024 * 1024;
        if self.buffer.len() > FLUSH_BYTES {
            self.flush()?;
        }
        let start = self.buffer.len();
        postcard::to_io(facts, &mut self.buffer)?;
        Ok(Chunk { offset: self.written + start as u64, length: (self.buffer.len() - start).try_into()? })
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile().context("cannot create a temporary file; set TMPDIR")?,
        };
        self.file
            .insert(file)
            .write_all_at(&self.buffer, self.written)
            .context("cannot write a temporary file; set TMPDIR")?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub(super) fn read(&self, chunk: Chunk) -> Result<Vec<Fact>> {
        let mut bytes = vec![0; chunk.length as usize];
        self.file.as_ref().context("nothing was spilled")?.read_exact_at(&mut bytes, chunk.offset)?;
        Ok(postcard::from_bytes(&bytes)?)
    }
}
