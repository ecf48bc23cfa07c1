//! Reads a store without changing it.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::{Fold, State};
use crate::cli::input::StoreUse;
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time;
use mountwatch_query::{Acknowledgement, Data, Snapshot};
use mountwatch_store::{Derived, Files, Records, Store, StoreError};

/// Up to this size, folding all records again takes a few seconds at most.
const QUICK_REPLAY_BYTES: i64 = 32 * 1024 * 1024;

pub(crate) fn as_stored(store: &Store, files: Files, state: &State) -> Snapshot {
    let tables = files.into_iter().map(|(table, files)| (table, Data::Files(files))).collect();
    Snapshot {
        tables,
        coverage: state.coverage.clone(),
        store: Some(store.clone()),
        served_since: state.served_since,
        ..Snapshot::default()
    }
}

fn with_remedy(error: StoreError) -> anyhow::Error {
    match error {
        StoreError::Unusable(error) => anyhow!("{error}; `mountwatch serve` or `mountwatch rebuild` mends it"),
        StoreError::Failed(error) => error,
    }
}

/// The derived tables if they are current, else the records folded anew if that is allowed and feasible.
pub(crate) async fn read_store(
    store: &Store,
    rules: Arc<Rules>,
    at: Option<i64>,
    StoreUse { may_fold, judges_risks, .. }: StoreUse,
    notes: &mut Vec<String>,
) -> Result<Snapshot> {
    // The tables are opened after the stamp is read, so that they are never older than it says.
    let state = State::load(store).await?;
    let (records, files) = tokio::join!(Records::open(store), Derived::stored_files(store, &state.tables));
    let Some(mut records) = records.map_err(with_remedy)? else { return Ok(Snapshot::default()) };
    notes.extend(state.repairs.recent().map(|damage| format!("in the last hour it was found that {damage}")));
    let files = match files {
        Err(StoreError::Unusable(error)) if may_fold && state.expired_before.is_none() => {
            notes.push(format!("{error}, so the records were read instead; `mountwatch rebuild` mends it"));
            None
        }
        files => Some(files.map_err(with_remedy)),
    };
    let (earlier, acknowledgements) =
        (Arc::new(state.tracker.assessment()), Acknowledgement::all_in_force(store).await?);
    let has_same_rules = state.rules_hash == rules.hash();
    let is_current = has_same_rules && records.are_all_in(state.records_version).await;
    let is_quick = state.expired_before.is_none() && records.bytes()? < QUICK_REPLAY_BYTES;
    ensure!(may_fold || state.records_version.is_some(), "the store has no episodes yet; run `mountwatch rebuild`");
    let uses_tables = at.is_none() && state.records_version.is_some() && (is_current || !is_quick || !may_fold);
    if let Some(files) = files.filter(|_| uses_tables) {
        if !has_same_rules {
            notes.push("the stored episodes were made with other rules; `mountwatch rebuild` applies these".to_owned());
        } else if !is_current && state.lease_until < time::now() {
            let age = time::spoken(time::now() - state.evaluated_at);
            notes.push(format!("the store was last evaluated {age} ago and has newer records; run `mountwatch serve` or `mountwatch rebuild`"));
        }
        let served_clusters = state.served_clusters();
        return Ok(Snapshot { earlier, served_clusters, acknowledgements, ..as_stored(store, files?, &state) });
    }
    if let Some(expired) = state.expired_before {
        notes.push(format!(
            "this answer is from the raw records, and those from before {} have expired",
            time::timestamp(expired)
        ));
    }
    let fold = Fold::new(rules, at);
    let mut unread = records.files_since(None).await?;
    while records.read_day(&mut unread, &fold.0).await?.is_some() {}
    // What the evaluator has tracked is of the present, and no part of an earlier time.
    let snapshot = fold.finish(judges_risks)?;
    Ok(if at.is_some() {
        snapshot
    } else {
        Snapshot { earlier, acknowledgements, store: Some(store.clone()), served_since: state.served_since, ..snapshot }
    })
}
