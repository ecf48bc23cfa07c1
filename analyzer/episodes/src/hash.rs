use std::hash::{BuildHasher, Hash, Hasher};

use compact_str::CompactString;

/// Raise it when a checkpoint, an archive or what is hashed for them changes its form.
const LAYOUT: u32 = 7;

/// A build can take up the checkpoints of those that have the same layout.
pub fn layout() -> String {
    format!("{LAYOUT}-{:016x}", hash_of((1u8, 1u32, 1usize, Some("short"), "long".repeat(100))))
}

/// Changes with the code that makes rows of records.
pub fn fold_hash() -> &'static str {
    env!("FOLD_HASH")
}

/// A row is dozens of short fields, and xxh3 is quicker on them all at once.
struct Gathered(Vec<u8>);

impl Hasher for Gathered {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}

/// xxh3 never changes, but the bytes that Rust gives it for a value may, and [`layout`] then does too.
pub(crate) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = Gathered(Vec::with_capacity(512));
    value.hash(&mut hasher);
    hasher.finish()
}

/// An id that users see and that every release derives alike.
pub fn stable_id(parts: &[&str]) -> String {
    inline_id(parts).into()
}

/// [`stable_id`], with nothing on the heap.
pub(crate) fn inline_id(parts: &[&str]) -> CompactString {
    let hash = xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes());
    let digits: [u8; 16] = std::array::from_fn(|at| b"0123456789abcdef"[(hash >> (60 - 4 * at)) as usize % 16]);
    CompactString::from_utf8(digits).expect("digits are text")
}

/// The id of an episode whose key an earlier one had, which has the id `first`.
pub fn repeat_id(first: &str, start: i64) -> String {
    stable_id(&[first, &start.to_string()])
}

/// Quicker than [`hash_of`], for what is never stored and decides no order.
pub(crate) fn transient_hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
