//! A pod's volumes are in zones that have nothing in common.

use super::Outcome;
use crate::{Case, Present};

pub(super) fn check(case: &Case, _: &Present) -> Option<Outcome> {
    let pod = case.pod.as_ref().filter(|_| case.operation == "schedule")?;
    let zonal: Vec<_> = case
        .storage
        .iter()
        .filter_map(|it| Some((it.claim.name(), &it.volume.as_ref()?.zones)))
        .filter(|it| !it.1.is_empty())
        .collect();
    let (first, zones) = zonal.first().filter(|_| zonal.len() > 1)?;
    let Some((second, others)) = zonal.iter().find(|(_, others)| others.iter().all(|zone| !zones.contains(zone)))
    else {
        return Some(Outcome::RuledOut);
    };
    let (zones, others) = (zones.join(","), others.join(","));
    Outcome::proved(
        pod.reference(),
        format!("Claim {first} is in {zones} and claim {second} in {others}, so no node can ever have both."),
        format!("Take a snapshot of {second} first, restore it to a new claim in {zones}, and give the pod that one."),
    )?
    .with_caution("Deleting a claim destroys its data unless its volume is retained.")
}

#[cfg(test)]
mod tests {

    use crate::Case;
    use crate::fixtures::*;

    #[test]
    fn two_zones_are_blamed_and_one_is_not() {
        let case = |zone| {
            let storage =
                [bound("data", "a"), bound("logs", zone)].map(|[claim, volume]| storage(&claim, Some(&volume), &[]));
            Case { pod: known(&pod("db", "")), storage: storage.into(), ..case("schedule", "zone_mismatch") }
        };
        blames(&case("b"), &[], "Pod/shop/db", &["data is in a", "logs in b", "snapshot"]);
        blames_nothing(&case("a"), &[]);
    }
}
