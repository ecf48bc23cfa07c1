//! Brings a store's derived tables up to date, for a command that has changed it while no server runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::print_notes;
use crate::evaluate::{Evaluator, State};
use mountwatch_episodes::classify::Rules;
use mountwatch_query::History;
use mountwatch_store::{Store, StoreError};

const TRIES: u32 = 3;
/// Others wait this long after a purge is killed.
const PURGE_LEASE: Duration = Duration::from_secs(10);
const LEASE_POLL: Duration = Duration::from_millis(200);

/// The server that holds the store. If a command does, this waits until it is done.
pub(super) async fn server_of(store: &Store) -> Result<Option<String>> {
    loop {
        let state = State::load_to_take(store, "").await?;
        if !state.is_leased_to_another("") {
            return Ok(None);
        } else if state.is_a_servers() {
            return Ok(Some(state.owner));
        }
        tokio::time::sleep(LEASE_POLL).await;
    }
}

/// A running evaluator finds new records by itself.
pub(super) async fn evaluate_unless_served(store: &Store, rules: Arc<Rules>) -> Result<()> {
    if server_of(store).await?.is_some() { Ok(()) } else { evaluate(store, rules, false).await }
}

/// It shows only at a terminal.
pub(super) fn progress_bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")?;
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}

pub(super) async fn evaluate(store: &Store, rules: Arc<Rules>, mut must_rebuild: bool) -> Result<()> {
    // Another import may be deriving the same tables, and only one commit can win.
    for _ in 1..TRIES {
        let Err(error) = claim_and_evaluate(store, &rules, must_rebuild).await else { return Ok(()) };
        if let StoreError::Unusable(unusable) = error {
            print_notes(&Vec::from_iter(unusable.damage().map(|it| format!("{it}, so the episodes are derived anew"))));
            must_rebuild = true;
        }
        server_of(store).await?;
    }
    Ok(claim_and_evaluate(store, &rules, must_rebuild).await?)
}

/// Only a purge takes a lease, so that a killed import holds nobody up.
async fn claim_and_evaluate(store: &Store, rules: &Arc<Rules>, must_rebuild: bool) -> Result<(), StoreError> {
    if store.pending_purges().await?.is_empty() {
        return evaluate_once(store, State::claim(store, "", Duration::ZERO).await?, rules, must_rebuild).await;
    }
    let owner = State::name_for_a_command();
    let claimed = State::claim(store, &owner, PURGE_LEASE).await?;
    let outcome = State::holding_lease(store, &owner, PURGE_LEASE, evaluate_once(store, claimed, rules, true)).await;
    let released = State::renew(store, &owner, Duration::ZERO).await;
    outcome.and(released)
}

async fn evaluate_once(
    store: &Store,
    claimed: State,
    rules: &Arc<Rules>,
    must_rebuild: bool,
) -> Result<(), StoreError> {
    let mut evaluator = Evaluator::resume(store, claimed, must_rebuild, rules.clone()).await?;
    if evaluator.is_outdated(rules) {
        evaluator = Evaluator::rebuild(store, evaluator.state, rules.clone()).await?;
    }
    if must_rebuild {
        evaluator.renew_records().await?;
    }
    let progress = progress_bar()?;
    evaluator.prepare(|activity| progress.set_message(activity)).await?;
    // Whoever takes the store after this check will commit on top of the tables as they were opened, or fail.
    evaluator.state.ensure_still_owned(store).await?;
    evaluator.catch_up().await?;
    evaluator.save(Duration::ZERO).await?;
    progress.set_message("saving a checkpoint");
    if evaluator.is_purging() {
        evaluator.forget_purged(rules);
    }
    evaluator.cut().await?;
    evaluator.checkpoint().await?;
    if evaluator.is_purging() {
        evaluator.finish_purges(rules).await?;
    }
    progress.finish_and_clear();
    let State { repairs, clock_faults, .. } = &evaluator.state;
    print_notes(&repairs.recent().chain(clock_faults.recent()).map(str::to_owned).collect::<Vec<_>>());
    History(store).clean(i64::MIN).await?;
    evaluator.clean().await
}
