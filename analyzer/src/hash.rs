use std::hash::{Hash, Hasher};

/// Collects bytes for one hash call: XXH3's streaming state is slow to set up for short keys.
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}

/// A hash for use within one process. The standard library may feed it differently in another build.
pub(crate) fn hash_of(value: impl Hash) -> u64 {
    let mut bytes = Bytes(Vec::with_capacity(256));
    value.hash(&mut bytes);
    bytes.finish()
}

/// An id that users see and that every release derives alike.
pub(crate) fn stable_id(parts: &[&str]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes()))
}
