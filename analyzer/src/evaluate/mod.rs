//! Turns records into a snapshot that can be queried: once in memory, or continuously in a store.

mod ages;
mod background;
mod detection;
mod evaluator;
mod imports;
pub(crate) mod leader;
mod memory;
mod pod_starts;
mod purging;
mod recalls;
mod repairs;
mod state;
mod stored;
mod survey;
mod upkeep;
mod users_detectors;

pub(crate) use self::evaluator::Evaluator;
pub(crate) use self::memory::{EncodedRecords, Fold};
pub(crate) use self::state::State;
pub(crate) use self::stored::{as_stored, read_store};
pub(crate) use self::upkeep::Retention;
pub(crate) use self::users_detectors::DetectorLimits;

use mountwatch_episodes::Coverage;
use mountwatch_episodes::time;

/// The time to judge at if the user names none: now, if collectors should be reporting, else the newest in the data.
pub(crate) fn default_time(coverage: &Coverage) -> i64 {
    let newest = coverage
        .clusters
        .values()
        .map(|watermark| if watermark.is_live && !watermark.is_retired { time::now() } else { watermark.time })
        .max();
    newest.unwrap_or_else(time::now)
}

/// The same for a store, where a clock that runs a little ahead must not make other clusters look silent.
pub(crate) fn stored_time(coverage: &Coverage) -> i64 {
    default_time(coverage).min(time::now())
}
