//! A claim names a volume that is, or was, another claim's.

use super::Outcome;
use crate::wording::pasteable;
use crate::{Case, Present};

pub(super) fn check(case: &Case, _: &Present) -> Option<Outcome> {
    let storage = case.unbound()?;
    let (claim, volume) = (&storage.claim, storage.volume.as_ref()?);
    let is_namesake = (&volume.claim_namespace, volume.claim_name.as_str()) == (&claim.meta().namespace, claim.name());
    let is_own = is_namesake && (volume.claim_uid.is_empty() || volume.claim_uid == claim.meta().uid);
    if volume.claim_name.is_empty() || is_own {
        return Some(Outcome::RuledOut);
    }
    let holder = match volume.claim_namespace == claim.meta().namespace {
        true if is_namesake => "an earlier claim of the same name".to_owned(),
        true => format!("claim {}", volume.claim_name),
        false => "a claim of another namespace".to_owned(),
    };
    let summary = format!(
        "The claim asks for PersistentVolume {}, which is {}: its claimRef names {holder}.",
        volume.name(),
        volume.phase
    );
    // Only its owner can give another namespace's data away.
    if volume.phase != "Released" || volume.claim_namespace != claim.meta().namespace {
        return Outcome::proved(
            claim.reference(),
            summary,
            "Make the claim anew, with another volumeName or none.".to_owned(),
        );
    }
    // With claimRef cleared, any waiting claim could take the data, and under Delete the volume could go first.
    let claim_ref = format!(r#"{{"name":"{}","uid":null,"resourceVersion":null}}"#, pasteable(claim.name(), "NAME"));
    let patch = format!(r#"{{"spec":{{"persistentVolumeReclaimPolicy":"Retain","claimRef":{claim_ref}}}}}"#);
    let fix = format!("Give it to this claim, with its data: kubectl patch pv {} -p '{patch}'", volume.argument());
    Outcome::proved(volume.reference(), summary, fix)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Case;
    use crate::fixtures::*;

    #[test]
    fn a_released_volume_keeps_its_old_claims_uid() {
        let case = |namespace: &str, uid: &str| {
            let volume = with(
                free_volume("kept", "10Gi"),
                "/spec/claimRef",
                json!({"namespace": namespace, "name": "data", "uid": uid}),
            );
            let (claim, volume) = (
                with(pending_claim(Some("manual")), "/spec/volumeName", json!("kept")),
                with(volume, "/status/phase", json!("Released")),
            );
            Case { storage: vec![storage(&claim, Some(&volume), &[])], ..binding(&claim) }
        };
        blames(&case("shop", "old"), &[], "PersistentVolume/kept", &["earlier claim", "kubectl patch pv kept"]);
        let foreign = format!("{:?}", verdict(&case("bank", "old"), &[]).diagnosis.unwrap());
        assert!(!foreign.contains("bank") && !foreign.contains("kubectl"), "{foreign}");
        blames_nothing(&case("shop", "shop/data"), &[]);
    }
}
