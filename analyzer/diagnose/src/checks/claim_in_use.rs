//! A claim stays Terminating for as long as a pod names it, even one that has finished.

use super::Outcome;
use crate::{Case, Present};

pub(super) fn check(case: &Case, _: &Present) -> Option<Outcome> {
    let storage = case.storage.first().filter(|it| case.operation == "delete" && it.claim.is_terminating())?;
    let Some(pod) = storage.users.iter().find(|pod| !pod.node.is_empty() && !pod.is_terminating()) else {
        return Some(Outcome::RuledOut);
    };
    let state = if pod.holds_volumes() { "still uses it" } else { "has finished, and still names it" };
    let summary = format!(
        "Claim {} is being deleted, and stays Terminating because pod {} {state}.",
        storage.claim.name(),
        pod.name()
    );
    let finish = format!("To finish the deletion, run kubectl delete pod {}", pod.argument());
    let Some(volume) = storage.volume.as_ref().filter(|it| it.reclaim_policy != "Retain") else {
        return Outcome::proved(pod.reference(), summary, finish);
    };
    let retain = format!(
        r#"kubectl patch pv {} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#,
        volume.argument()
    );
    Outcome::proved(
        pod.reference(),
        summary,
        format!("To keep the data, first run {retain} to retain its volume. {finish}"),
    )?
    .with_caution("The volume and its data are deleted as soon as that pod is gone, however it goes.")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Case;
    use crate::fixtures::*;

    #[test]
    fn the_pod_that_holds_a_claim_is_named_and_the_data_is_kept_first() {
        let [claim, volume] = bound("data", "a");
        let held_by = |pod| Case {
            storage: vec![storage(&terminating(claim.clone()), Some(&volume), &[pod])],
            ..case("delete", "")
        };
        let finished = with(pod("backup", "n1"), "/status/phase", json!("Succeeded"));
        blames(
            &held_by(finished),
            &[],
            "Pod/shop/backup",
            &["has finished", "first run kubectl patch pv pv-data", "Retain"],
        );
        blames_nothing(&held_by(pod("unscheduled", "")), &[]);
        blames_nothing(&held_by(terminating(pod("leaving", "n1"))), &[]);
    }
}
