//! No provisioner serves a claim, and the nearest free volume differs from what it asks for.

use mountwatch_proto::{Claim, Volume};

use super::Outcome;
use crate::placement::holds;
use crate::wording::{is_misspelling, quantity};
use crate::{Case, Kind, Known, Present};

pub(super) fn check(case: &Case, present: &Present) -> Option<Outcome> {
    let claim = &case.unbound()?.claim;
    let class = present.class(&claim.storage_class);
    let is_provisioned = !claim.provisioner.is_empty()
        || class.as_ref().is_some_and(|it| it.provisioner != "kubernetes.io/no-provisioner");
    if is_provisioned {
        return None;
    }
    if !present.is_listed(Kind::Volume) {
        return Some(Outcome::Unchecked(Kind::Volume));
    }
    let is_misspelt =
        class.is_none() && present.classes().iter().any(|it| is_misspelling(&claim.storage_class, it.name()));
    // One of another class is a near miss only if nothing else is wrong with it, and was made by hand.
    let is_candidate = |(volume, differences): &(&Known<Volume>, Vec<String>)| match claim.volume.as_str() {
        "" => {
            volume.storage_class == claim.storage_class
                || (differences.len() == 1 && !is_misspelt && !volume.name().starts_with("pvc-"))
        }
        named => volume.name() == named,
    };
    // What another namespace has reserved or left behind is not this one's to take, or to know of.
    let is_open =
        |volume: &&Known<Volume>| volume.claim_name.is_empty() || volume.claim_namespace == claim.meta().namespace;
    let compared = present.free_volumes().iter().filter(is_open).map(|volume| (volume, differences(claim, volume)));
    let rank = |(volume, differences): &(&Known<Volume>, Vec<String>)| {
        (differences.len(), volume.storage_class != claim.storage_class)
    };
    let (volume, differences) = compared.filter(is_candidate).min_by_key(rank)?;
    if differences.is_empty() {
        return Some(Outcome::RuledOut);
    }
    let caution =
        if volume.claim_name.is_empty() { "" } else { "The volume has, or is kept for, that other claim's data." };
    Outcome::proved(
        volume.reference(),
        format!(
            "No volume fits claim {}. The nearest, {}, {}.",
            claim.name(),
            volume.name(),
            differences.join(", and ")
        ),
        format!("Correct it with kubectl edit pv {}, or make the claim anew to fit it.", volume.argument()),
    )?
    .with_caution(caution)
}

/// Each follows the volume's name in a sentence.
fn differences(claim: &Known<Claim>, volume: &Volume) -> Vec<String> {
    let mut differences = Vec::new();
    let mut differs =
        |has: String, wanted: String| differences.push(format!("{has} where the claim asks for {wanted}"));
    let class = |name: &str| if name.is_empty() { "no class".to_owned() } else { format!("class {name}") };
    let mode = |is_block| if is_block { "Block" } else { "Filesystem" }.to_owned();
    if volume.storage_class != claim.storage_class {
        differs(format!("has {}", class(&volume.storage_class)), class(&claim.storage_class));
    }
    if let Some((has, wanted)) = volume.size_bytes.zip(claim.size_bytes).filter(|(has, wanted)| has < wanted) {
        differs(format!("holds {}", quantity(has)), quantity(wanted));
    }
    if !volume.access_modes.is_empty() && claim.access_modes.iter().any(|it| !volume.access_modes.contains(it)) {
        differs(format!("offers only {}", volume.access_modes.join(",")), claim.access_modes.join(","));
    }
    if volume.block != claim.block {
        differs(format!("has volumeMode {}", mode(volume.block)), mode(claim.block));
    }
    if let Some(unmet) = claim.selector.iter().find(|it| !holds(it, volume.labels.get(&it.key).map(String::as_str))) {
        differences.push(format!("does not meet the claim's selector on {}", unmet.key));
    }
    let is_own = (&volume.claim_namespace, volume.claim_name.as_str()) == (&claim.meta().namespace, claim.name());
    if !volume.claim_name.is_empty() && (!is_own || volume.phase != "Available") {
        differences.push(format!("is {} with a claimRef to another claim", volume.phase));
    }
    differences
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixtures::*;

    #[test]
    fn the_field_that_differs_is_named_with_both_values() {
        let (case, fitting) = (binding(&pending_claim(Some("manual"))), free_volume("near", "10Gi"));
        let far = with(free_volume("far", "1Gi"), "/spec/volumeMode", json!("Block"));
        for (path, value, words) in [
            ("/spec/capacity/storage", json!("10G"), "holds 10G where the claim asks for 10Gi"),
            ("/spec/accessModes", json!(["ReadOnlyMany"]), "offers only ReadOnlyMany"),
            ("/spec/volumeMode", json!("Block"), "volumeMode Block"),
            ("/spec/storageClassName", json!("other"), "has class other"),
            ("/spec/claimRef", json!({"namespace": "shop", "name": "other"}), "claimRef to another claim"),
        ] {
            blames(&case, &[far.clone(), with(fitting.clone(), path, value)], "PersistentVolume/near", &[words]);
        }
        let choosy = binding(&with(pending_claim(Some("manual")), "/spec/selector/matchLabels/tier", json!("gold")));
        blames(&choosy, std::slice::from_ref(&fitting), "PersistentVolume/near", &["selector on tier"]);
        blames_nothing(
            &case,
            &[with(fitting.clone(), "/spec/claimRef", json!({"namespace": "bank", "name": "theirs"}))],
        );
        let misspelt =
            [with(fitting.clone(), "/spec/storageClassName", json!("other")), class("manuel", DRIVER, "Immediate")];
        blames(&case, &misspelt, "PersistentVolumeClaim/shop/data", &["manuel"]);
        blames_nothing(&case, &[far.clone(), fitting]);
        blames_nothing(&case, &[far, class("manual", DRIVER, "Immediate")]);
    }
}
