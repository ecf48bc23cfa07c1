//! The snapshot that a claim restores has failed, or does not exist.

use mountwatch_proto::Snapshot;

use super::Outcome;
use crate::case::{argument, reference};
use crate::wording::last_words;
use crate::{Case, Kind, Present};

pub(super) fn check(case: &Case, present: &Present) -> Option<Outcome> {
    let claim = Some(&case.unbound()?.claim).filter(|it| !it.snapshot.is_empty())?;
    let (namespace, name) = (&claim.meta().namespace, &claim.snapshot);
    let snapshot = present.get::<Snapshot>(Kind::Snapshot, namespace, name);
    let state = match &snapshot {
        Some(snapshot) if snapshot.ready => return Some(Outcome::RuledOut),
        // It may be done at any moment.
        Some(snapshot) if snapshot.error.is_empty() => return None,
        Some(snapshot) => format!("has failed: {}", last_words(&snapshot.error, 20)),
        None if present.is_listed(Kind::Snapshot) => "does not exist in its namespace".to_owned(),
        None => return Some(Outcome::Unchecked(Kind::Snapshot)),
    };
    let proof = Outcome::proved(
        reference("VolumeSnapshot", namespace, name),
        format!("Claim {} restores VolumeSnapshot {name}, which {state}.", claim.name()),
        format!(
            "Mend that until kubectl get volumesnapshot {} shows it ready, or make the claim anew from another.",
            argument(namespace, name)
        ),
    )?;
    if snapshot.is_some() { Some(proof) } else { proof.by_absence(present) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixtures::*;

    #[test]
    fn a_snapshot_is_blamed_if_it_failed_or_is_missing_and_not_while_it_is_taken() {
        let case = binding(&with(
            pending_claim(Some("fast")),
            "/spec/dataSource",
            json!({"kind": "VolumeSnapshot", "name": "monday"}),
        ));
        let snapshot = |path, status| [object("VolumeSnapshot", path, json!({}), status)];
        blames(
            &case,
            &snapshot("shop/monday", json!({"error": {"message": "no room"}})),
            "VolumeSnapshot/shop/monday",
            &["no room"],
        );
        blames(
            &case,
            &snapshot("bank/monday", json!({"readyToUse": true})),
            "VolumeSnapshot/shop/monday",
            &["does not exist"],
        );
        blames_nothing(&case, &snapshot("shop/monday", json!({"readyToUse": false})));
        blames_nothing(&case, &[]);
    }
}
