//! Holds the facts in groups, and folds again only the groups that something has changed for. What is long over goes
//! to archives, and the rest can be saved as a checkpoint.
//!
//! A file imports only from those that are named after it here.
//!
//! | Files | Job |
//! |---|---|
//! | `finish`, `folding`, `diagnosing`, `risks`, `eviction`, `lending`, `checkpoint` | One kind of work each, on all clusters |
//! | `fold_state`, `shards` | Take records in, and hand each to its cluster |
//! | `cluster` | Knows which of one cluster's groups must be folded again |
//! | `intake`, `repeats`, `progress`, `journal`, `archives`, `groups` | The parts of those |
//! | `cut`, `parts` | Split a group in two; keep groups' bytes in memory or on disk |
//! | `unpacking`, `compressed`, `packing`, `error` | A group as bytes |

mod archives;
mod checkpoint;
mod cluster;
mod compressed;
mod cut;
mod diagnosing;
mod error;
mod eviction;
mod finish;
mod fold_state;
mod folding;
mod groups;
mod intake;
mod journal;
mod lending;
mod packing;
mod parts;
mod progress;
mod repeats;
mod risks;
mod shards;
mod unpacking;

pub use self::archives::ArchiveKey;
pub use self::checkpoint::{SavedBulk, SavedCluster};
pub use self::error::StateError;
pub use self::eviction::Forgotten;
pub use self::fold_state::FoldState;
pub use self::folding::Changes;
pub use self::risks::ClusterObjects;
