//! Keeps bytes on disk that are too many for memory. The file is anonymous and dies with the process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Until there is this much, no file is needed.
const FLUSH_BYTES: usize = 2 * 1024 * 1024;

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
    /// Keeps what `fill` appends. It stays in memory until a flush succeeds.
    pub(crate) fn write(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Chunk> {
        let start = self.buffer.len();
        fill(&mut self.buffer)?;
        Ok(Chunk { offset: self.written + start as u64, length: (self.buffer.len() - start).try_into()? })
    }

    pub(crate) fn flush_if_large(&mut self) -> Result<()> {
        if self.buffer.len() > FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        if buffer.is_empty() { Ok(()) } else { self.write_now(&buffer).map(drop).inspect_err(|_| self.buffer = buffer) }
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

    pub fn read(&self, chunk: Chunk) -> Result<Vec<u8>> {
        if let Some(start) = chunk.offset.checked_sub(self.written) {
            return Ok(self.buffer[start as usize..][..chunk.length as usize].to_vec());
        }
        let mut bytes = vec![0; chunk.length as usize];
        self.file.as_ref().context("nothing was spilled")?.read_exact_at(&mut bytes, chunk.offset)?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_flush_loses_nothing() {
        let mut spill = Spill { file: File::open("/dev/null").ok(), ..Spill::default() };
        let first = spill.write(|bytes| Ok(bytes.write_all(b"first")?)).unwrap();
        assert!(spill.flush().is_err());
        assert_eq!(spill.read(first).unwrap(), b"first");
        spill.file = None;
        let second = spill.write(|bytes| Ok(bytes.write_all(b"second")?)).unwrap();
        spill.flush().unwrap();
        assert_eq!([first, second].map(|chunk| spill.read(chunk).unwrap()), [&b"first"[..], b"second"]);
    }
}
