//! What a tenant writes changes and shows nothing of another's, and an episode belongs to the claim of its own time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tenant::*;
use super::*;

const BANK: Tenant = Tenant("bank");
const SHOP: Tenant = Tenant("shop");

/// The bank's volume runs on node-a, and then fails to be attached on node-b. Its names are not the shop's.
fn bank() -> Vec<Record> {
    let (old, mut records) = BANK.running();
    let new = BANK.stay(1, "node-b", HOUR);
    records.extend([old.removed(HOUR - MINUTE), old.detached(HOUR - MINUTE, HOUR - SECOND), new.scheduled()]);
    let failure = "AttachVolume.Attach failed {volume} : AttachmentLimitExceeded, says the bank";
    records
        .extend([new.attach_failed(HOUR + MINUTE, BACKEND), new.event(HOUR + MINUTE, "FailedAttachVolume", failure)]);
    records.push(heartbeat(2 * HOUR));
    records
}

/// Anything that the `edit` role allows in the shop's namespace, with all of the bank's names.
fn forgery() -> impl Strategy<Value = Vec<Record>> {
    let messages = prop::sample::select(vec![
        ("FailedAttachVolume", "AttachVolume.Attach failed for volume \"disk-of-bank\" : InvalidVolume.NotFound"),
        ("FailedAttachVolume", "AttachVolume.Attach failed for volume \"h-bank\" from node \"node-b\" : throttled"),
        ("FailedAttachVolume", "Multi-Attach error for volume \"disk-of-bank\" Volume is already used by pod(s) db-0"),
        ("SuccessfulAttachVolume", "AttachVolume.Attach succeeded for volume \"disk-of-bank\" from node \"node-b\""),
        ("FailedMount", "MountVolume.SetUp failed for volume \"disk-of-bank\" : permission denied"),
        (
            "FailedMount",
            "MountVolume.SetUp failed for volume \"mine\" (UniqueName: \"kubernetes.io/csi/d^disk-of-bank\") : no",
        ),
        (
            "FailedMount",
            "DetachVolume.Detach failed for volume \"disk-of-bank\" on node \"node-a\" : permission denied",
        ),
        (
            "FailedMount",
            "Unable to attach or mount volumes: unmounted volumes=[disk-of-bank]: timed out waiting for the condition",
        ),
        ("VolumeResizeFailed", "resize volume \"disk-of-bank\" failed: quota exceeded"),
        ("VolumeFailedDelete", "rpc error: code = Internal desc = no"),
        ("Pulled", "Successfully pulled image"),
    ]);
    (messages, 0..7usize, 0..120i64, any::<bool>()).prop_map(|((reason, message), subject, minute, is_on_b)| {
        let (own, theirs) =
            (SHOP.stay(0, ["node-a", "node-b"][usize::from(is_on_b)], 0), BANK.stay(1, "", 0).pod_uid());
        let (kind, namespace, name, uid) = [
            ("Pod", "shop", "db-0", own.pod_uid()),
            ("Pod", "shop", "db-0", theirs.clone()),
            ("Pod", "bank", "db-0", theirs.clone()),
            ("Pod", "", "db-0", theirs),
            ("PersistentVolumeClaim", "shop", "data-db-0", "claim-bank".to_owned()),
            ("PersistentVolume", "shop", "disk-of-bank", String::new()),
            ("PersistentVolume", "", "disk-of-bank", String::new()),
        ][subject]
            .clone();
        let mut record = own.event(minute * MINUTE, reason, message);
        let Some(Body::Event(event)) = &mut record.body else { unreachable!() };
        event.namespace = "shop".into();
        event.object =
            Some(proto::Reference { kind: kind.into(), namespace: namespace.into(), name: name.into(), uid });
        let claim = proto::Claim { volume: BANK.volume(), phase: "Pending".into(), ..Default::default() };
        let claim = proto::Object { namespace: "shop".into(), ..object(0, "data-db-0", "wish", State::Claim(claim)) };
        let inline = proto::PodVolume { name: BANK.volume(), source: "nfs".into(), ..Default::default() };
        vec![record, at(0, claim), own.pod(0, |pod| pod.volumes.push(inline))]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_tenant_changes_and_learns_nothing_of_another(forgeries in prop::collection::vec(forgery(), 1..5)) {
        let (own, others): (Vec<_>, Vec<_>) =
            episodes([bank(), forgeries.concat()].concat()).into_iter().partition(|it| it.namespace == "shop");
        prop_assert_eq!(format!("{others:#?}"), format!("{:#?}", episodes(bank())));
        for episode in own {
            let learnt = [&*episode.volume, &episode.held_by, &episode.blocked_by, &episode.note, &episode.storage_class];
            prop_assert!(learnt.iter().all(|it| ["", "mine"].contains(it)), "{episode:#?}");
            prop_assert!(!episode.message.contains("says the bank"), "{episode:#?}");
        }
    }
}

#[test]
fn kubernetes_own_events_about_a_volume_count_for_its_claim() {
    let mut record = BANK.stay(0, "", 0).event(HOUR, "VolumeFailedDelete", BACKEND);
    let Some(Body::Event(event)) = &mut record.body else { unreachable!() };
    event.namespace = "default".into();
    event.object =
        Some(proto::Reference { kind: "PersistentVolume".into(), name: BANK.volume(), ..Default::default() });
    let [episode] = &later([BANK.storage(), vec![record]].concat())[..] else { panic!() };
    assert_eq!([&episode.namespace, &episode.volume], ["bank", "disk-of-bank"]);
}

/// The shop's claim, and the bank's volume once that is bound to it.
fn rebound(time: i64, watched: bool) -> Vec<Record> {
    let [claim, volume] = <[Record; 2]>::try_from(SHOP.storage()).unwrap();
    let claim = edit(claim, |it| {
        let Some(State::Claim(claim)) = &mut it.state else { unreachable!() };
        (claim.volume, it.created_micros) = (BANK.volume(), Some(START + time));
    });
    let volume = edit(volume, |it| {
        let Some(State::Volume(volume)) = &mut it.state else { unreachable!() };
        (volume.handle, volume.claim_uid) = ("h-bank".into(), "claim-shop".into());
        (it.name, it.uid, it.resource_version, it.watched) = (BANK.volume(), BANK.volume(), 99, watched);
    });
    let seen = START + time + if watched { 0 } else { HOUR };
    [claim, volume].map(|record| Record { time_micros: seen, ..record }).into()
}

#[test]
fn a_failing_detach_stays_with_the_team_that_used_the_volume() {
    let (old, running) = BANK.running();
    let whose = |records: Vec<Record>| {
        let detach = episodes(records).into_iter().find(|it| it.operation == "detach").unwrap();
        (detach.state, detach.namespace.to_string())
    };
    // It may be asked for only after the volume has changed hands.
    for (asked_at, watched) in [(HOUR, true), (3 * HOUR, true), (HOUR, false), (4 * HOUR, false)] {
        let failing = vec![old.removed(HOUR), old.detaching(asked_at, 4 * HOUR, BACKEND)];
        assert_eq!(whose([running.clone(), failing, rebound(2 * HOUR, watched)].concat()), ("failing", "bank".into()));
    }
    let snapshot = [vec![old.detaching(HOUR, 4 * HOUR, BACKEND)], rebound(2 * HOUR, false)].concat();
    assert_eq!(whose(snapshot), ("failing", String::new()));
}

#[test]
fn the_old_team_sees_its_volume_released() {
    let mut state = FoldState::new(RULES.clone(), None);
    add(&state, &[BANK.storage(), rebound(HOUR, true)].concat());
    let phases = |rows: &mut Rows| {
        Ok(rows.volumes.iter().map(|it| format!("{} {}", it.namespace, it.phase)).collect::<Vec<_>>())
    };
    assert_eq!(state.finish(phases).unwrap().concat(), ["bank Bound", "bank Released", "shop Bound"]);
}

#[test]
fn two_teams_volumes_for_one_share_stay_apart() {
    let mut records = Vec::new();
    for tenant in [BANK, SHOP] {
        let [claim, volume] = <[Record; 2]>::try_from(tenant.storage()).unwrap();
        let volume = edit(volume, |it| {
            let Some(State::Volume(volume)) = &mut it.state else { unreachable!() };
            volume.handle = "share".into();
        });
        let (pod, name) = (tenant.stay(0, "node-a", HOUR), tenant.volume());
        let about = format!(
            r#"for volume "{name}" (UniqueName: "kubernetes.io/csi/d^share") pod "db-0" (UID: "{}")"#,
            pod.pod_uid()
        );
        let failure = log(HOUR, "a.go:1", &format!("MountVolume.SetUp failed {about} : permission denied"));
        records.extend([claim, volume, pod.scheduled(), failure]);
    }
    let mut found: Vec<_> =
        later(records).iter().map(|it| format!("{} {} {}", it.namespace, it.volume, it.failures)).collect();
    found.sort();
    assert_eq!(found, ["bank disk-of-bank 1", "shop disk-of-shop 1"]);
}
