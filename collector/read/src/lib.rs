//! Turns Kubernetes objects, `kubectl` output and logs into records, filtered and with their credentials masked.
//!
//! It is part of `mountwatch-collector`, whose documented items are the stable ones.

pub mod clock;
mod files;
mod filter;
pub mod kubernetes;
pub mod logs;
mod multiline;
mod pattern;
mod redact;
mod text;

pub use self::files::{ReadOptions, ReadSummary, read, read_message};
pub use self::text::clean;
