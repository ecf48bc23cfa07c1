//! Notices changed bytes. Parquet's writer adds no checksum, and a changed value often decodes.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A query reads only parts of a file, and must be able to verify those alone.
const BLOCK_BYTES: u64 = 64 * 1024;
const DIGITS: usize = 8;

/// Some hexadecimal digits for each block of a Parquet file. Files of earlier releases have none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checksums(String);

impl Checksums {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let digits = |block| format!("{:0DIGITS$x}", xxh3_64(block) as u32);
        Self(bytes.chunks(BLOCK_BYTES as usize).map(digits).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn hold_for_file(&self, bytes: &[u8]) -> bool {
        self.is_empty() || self.0 == Self::of(bytes).0
    }

    /// `bytes` are whole blocks, from `offset` on.
    pub(super) fn hold_for_blocks(&self, offset: u64, bytes: &[u8]) -> bool {
        let theirs = self.0.get((offset / BLOCK_BYTES) as usize * DIGITS..);
        self.is_empty() || theirs.is_some_and(|digits| digits.starts_with(&Self::of(bytes).0))
    }
}

/// The runs of whole blocks that hold these ranges of a file, in order and each block once.
pub(super) fn blocks_around(ranges: &[Range<u64>], file_bytes: u64) -> Vec<Range<u64>> {
    let widened = |range: &Range<u64>| {
        range.start / BLOCK_BYTES * BLOCK_BYTES..range.end.next_multiple_of(BLOCK_BYTES).min(file_bytes)
    };
    let mut runs: Vec<_> = ranges.iter().map(widened).collect();
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    runs
}

/// A JSON file ends with its checksum, as a space or a tab for each bit. So any JSON reader takes the file, and
/// a tool that writes it anew leaves no stale checksum behind.
fn seal(json: &[u8]) -> [u8; 64] {
    let hash = xxh3_64(json);
    std::array::from_fn(|bit| if (hash >> bit) & 1 == 0 { b' ' } else { b'\t' })
}

pub(super) fn to_sealed_json(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut json = serde_json::to_vec(value)?;
    json.extend(seal(&json));
    Ok(json)
}

/// `None` if it is damaged.
pub(super) fn from_sealed_json<T: serde::de::DeserializeOwned>(file: &[u8]) -> Option<T> {
    let sealed = file.split_last_chunk::<64>().filter(|(_, end)| end.iter().all(|byte| b" \t".contains(byte)));
    let is_whole = sealed.is_none_or(|(json, end)| seal(json) == *end);
    is_whole.then(|| serde_json::from_slice(file).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_byte_fails_its_own_block_alone() {
        let mut file: Vec<_> = (0..200_000u32).map(|it| (it % 251) as u8).collect();
        let checksums = Checksums::of(&file);
        file[70_000] ^= 1;
        let runs = blocks_around(&[199_000..199_001, 10..20, 69_000..69_001, 30..40], 200_000);
        assert_eq!(runs, [0..65_536, 65_536..131_072, 196_608..200_000]);
        let holds =
            |run: &Range<u64>| checksums.hold_for_blocks(run.start, &file[run.start as usize..run.end as usize]);
        assert_eq!(runs.iter().map(holds).collect::<Vec<_>>(), [true, false, true]);
        assert!(!checksums.hold_for_file(&file));
    }

    #[test]
    fn json_with_a_changed_digit_is_damaged_and_json_with_no_seal_is_not() {
        let mut file = to_sealed_json(&[10, 20]).unwrap();
        assert_eq!(from_sealed_json(&file), Some([10, 20]));
        file[1] = b'7';
        assert_eq!(from_sealed_json::<[u8; 2]>(&file), None);
        assert_eq!(from_sealed_json(b"[70,20]\n"), Some([70, 20]));
    }
}
