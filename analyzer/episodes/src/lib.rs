//! Folds records into episodes. The result is a function of the set of records: their order, their batching and
//! any repeats change nothing.
//!
//! Each record is classified ([`classify`]), and the facts that share a name form a group (`state`). A group's
//! objects and aliases are resolved (`identity`), and it is folded into rows by itself (`fold`).
//!
//! ```
//! use mountwatch_episodes::classify::Rules;
//! use mountwatch_episodes::{Arrival, FoldState, Rows, Table, time};
//! use mountwatch_proto::{LogLine, Record, record::Body};
//! use prost::Message;
//!
//! let now = time::now();
//! let message = r#"MountVolume.SetUp failed for volume "tls" (UID: "1") pod "web-0" : secret "web-tls" not found"#;
//! let failure = |time| Record::new(time, Body::Log(LogLine { message: message.into(), ..LogLine::default() }));
//! let records = [failure(now - time::MINUTE), failure(now)].map(|record| record.encode_to_vec());
//!
//! // Add records as they come, from any thread.
//! let mut state = FoldState::new(Rules::load(&[])?.into(), None);
//! state.add(records.iter().map(|encoded| ("eu-1", &encoded[..])), Arrival::at(now))?;
//!
//! // Fold what they changed. A row that has settled is handed out once, to be stored.
//! let mut settled = Vec::new();
//! while let Some(changes) = state.fold_some(|rows| Rows::batches(&[&rows]))? {
//!     settled.extend(changes.settled.into_flattened());
//! }
//! assert!(settled.iter().all(|(_, batch)| batch.num_rows() == 0));
//!
//! // The mount still fails, so its rows may yet change: one episode, and an observation for each try.
//! let working = state.working_rows(Rows::batches).into_flattened();
//! let count = |table| working.iter().filter(|(own, _)| *own == table).map(|(_, it)| it.num_rows()).sum::<usize>();
//! assert_eq!((count(Table::Episodes), count(Table::Observations)), (1, 2));
//! # anyhow::Ok(())
//! ```
//!
//! An evaluator also [cuts](FoldState::cut) the state to keep it small, [recalls](FoldState::recall) what a late record
//! needs, [lends](FoldState::lend) a long recall to another thread, and [saves](FoldState::save) it.
//! `src/tests/evaluator.rs` shows that whole loop.
//!
//! It is part of `mountwatch`, and free to change in any release.

mod arrival;
pub mod classify;
mod coverage;
mod fold;
mod hash;
mod identity;
mod purge;
mod rows;
pub mod spill;
mod state;
mod tables;
pub mod time;

pub use self::arrival::{Arrival, CLOCK_SKEW};
pub use self::coverage::{Coverage, Watermark};
pub use self::hash::{fold_hash, layout, repeat_id, stable_id};
pub use self::purge::{Purge, Sieve};
pub use self::rows::{RowId, Rows};
pub use self::state::{ArchiveKey, Changes, ClusterObjects, FoldState, Forgotten, SavedBulk, SavedCluster, StateError};
pub use self::tables::{Table, Tabular};

#[cfg(test)]
mod tests;
