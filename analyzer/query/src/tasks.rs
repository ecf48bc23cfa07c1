//! Runs statements side by side. Most of a small one's time is planning, which has one thread.

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, stream};
use tracing::Instrument;

/// More would only take more memory.
const AT_ONCE: usize = 2;

/// The outcomes are in the order of the work. Dropping it stops all.
pub async fn side_by_side<T: Send + 'static>(work: Vec<impl Future<Output = T> + Send + 'static>) -> Vec<T> {
    let spawn = |(index, one)| async move {
        let outcome = SpawnedTask::spawn(Instrument::in_current_span(one)).join_unwind().await;
        // A task that is neither done nor has panicked belongs to a runtime that is shutting down.
        let Ok(outcome) = outcome else { return std::future::pending().await };
        (index, outcome)
    };
    let tasks: Vec<_> = work.into_iter().enumerate().map(spawn).collect();
    let mut outcomes: Vec<(usize, T)> = stream::iter(tasks).buffer_unordered(AT_ONCE).collect().await;
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
