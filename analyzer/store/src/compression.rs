//! The form of checkpoints' and archives' files.

use std::io::Write;

use bytes::Bytes;

use super::error::{Result, StoreError};

pub(super) fn compress(content: &[u8]) -> anyhow::Result<Bytes> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(content.len() as u64))?;
    encoder.write_all(content)?;
    Ok(encoder.finish()?.into())
}

pub(super) fn decompress(name: &str, file: &[u8]) -> Result<Vec<u8>> {
    zstd::decode_all(file).map_err(|_| StoreError::damaged(name))
}
