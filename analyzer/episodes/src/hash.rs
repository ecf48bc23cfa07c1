use std::hash::{BuildHasher, Hash};

/// A hash for use within one process. Another build may give another.
pub(crate) fn hash_of(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// An id that users see and that every release derives alike.
pub fn stable_id(parts: &[&str]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes()))
}

/// The id of an episode whose key an earlier one had, which has the id `first`.
pub fn repeat_id(first: &str, start: i64) -> String {
    stable_id(&[first, &start.to_string()])
}
