//! Rows depend on the set of records alone, and say what truly happened.

use mountwatch_simulator::{self as simulator, Effect, Fault, Fleet};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::tenant::*;
use super::*;

/// Few enough names and times that they collide, in ways that make sense and in ways that do not.
/// A pod replaces another every `period`.
pub(super) fn any_record(period: i64) -> impl Strategy<Value = Record> {
    (0..34usize, 0..3usize, 0..4usize, 0..40i64, 1..9u32).prop_map(move |(kind, tenant, nth, minute, count)| {
        let (tenant, node_name) = (Tenant(["shop", "shop", "bank"][tenant]), ["node-a", "node-b"][nth % 2]);
        let stay = tenant.stay(nth, node_name, nth as i64 * period);
        let (time, uid) = (nth as i64 * period + minute * MINUTE, stay.pod_uid());
        let counted = |mut record: Record| {
            let Some(Body::Event(event)) = &mut record.body else { unreachable!() };
            (event.count, event.name) = (count, format!("db-0.{kind}"));
            record
        };
        let limit =
            stay.event(time, "FailedAttachVolume", "AttachVolume.Attach failed {volume} : AttachmentLimitExceeded");
        let about = format!(r#"for volume "data" pod "db-0" (UID: "{uid}")"#);
        match kind {
            0 => stay.scheduled(),
            1 => stay.started(time),
            2 => [stay.terminating(time), stay.removed(time)][count as usize % 2].clone(),
            3 | 4 => tenant.storage().remove(0),
            5 => tenant.storage().remove(1),
            6 | 7 => stay.attached(time),
            8 => stay.attach_failed(time, BACKEND),
            9 => stay.detaching(time, time, ["", BACKEND][count as usize % 2]),
            10 => stay.detached(time, time),
            11 => stay.held(),
            12 => as_row(stay.held()),
            13 => counted(limit),
            14 => as_row(limit),
            15 => counted(stay.event(time, "FailedMount", WAIT)),
            16 => as_row(stay.event(time, "FailedMount", WAIT)),
            17 => stay.event(time, "SuccessfulAttachVolume", "AttachVolume.Attach succeeded {volume}"),
            18 => stay.event(time, "Pulling", "Pulling image"),
            19 => log(time, "a.go:1", &format!("MountVolume.SetUp failed {about} : permission denied")),
            20 => log(time, "b.go:1", &format!("MountVolume.SetUp succeeded {about}")),
            21 => node_is(time, node_name, ["True", "Unknown"][count as usize % 2], ""),
            22 => [node_deleted(time, node_name), node(time, ["v1", "v2"][nth % 2])][count as usize % 2].clone(),
            23 => heartbeat_of(time, ["", "one", "other"][count as usize % 3]),
            24 => edit(stay.scheduled(), |it| {
                (it.uid, it.namespace) = (String::new(), ["", tenant.0][count as usize % 2].into())
            }),
            25 => stay.rebooted(time),
            26 => stay.refused(time, [UNBOUND, NO_CPU][count as usize % 2]),
            27 => stay.event(time, ["NetworkNotReady", "Started", "Failed"][count as usize % 3], NO_SUBPATH),
            28 => tenant.claim(time, |it| it.phase = ["Pending", "Lost"][count as usize % 2].into()),
            29 => tenant.claim(time, |it| (it.size_bytes, it.capacity_bytes) = (Some(2), Some(u64::from(count % 3)))),
            30 => tenant.volume_event(time, "VolumeFailedDelete", [STILL_ATTACHED, BACKEND][count as usize % 2]),
            31 => file_listing(time, ["Pod", "PersistentVolume"][count as usize % 2], ["", tenant.0][nth % 2]),
            32 => listing(time, ["PersistentVolume", "PersistentVolumeClaim"][count as usize % 2], ""),
            _ => listing(time, ["Pod", "VolumeAttachment", "Node"][count as usize % 3], ["", "one"][nth % 2]),
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn order_repeats_and_batches_change_no_row(
        (records, shuffled) in prop::collection::vec(any_record(20 * MINUTE), 1..30).prop_flat_map(|it| (Just(it.clone()), Just([&it[..], &it[..it.len() / 2]].concat()).prop_shuffle())),
        batch in 1..6usize,
    ) {
        let batches: Vec<_> = shuffled.chunks(batch).collect();
        prop_assert_eq!(rows_after(&batches), rows_after(&[&records]));
    }

    #[test]
    fn a_last_fold_gives_the_evaluators_rows_with_or_without_observations(records in prop::collection::vec(any_record(20 * MINUTE), 1..60)) {
        let mut rows = rows_after(&[&records]);
        prop_assert_eq!(&last_rows(&records, true), &rows);
        rows.retain(|row| row.table != Table::Observations);
        prop_assert_eq!(last_rows(&records, false), rows);
    }
}

fn last_rows(records: &[Record], wants_observations: bool) -> Vec<RowId> {
    let mut state = FoldState::new(RULES.clone(), None);
    if !wants_observations {
        state.skip_observations();
    }
    records.chunks(3).for_each(|batch| add(&state, batch));
    let mut rows = state.finish(|rows| Ok(rows.identities().collect::<Vec<_>>())).unwrap().concat();
    rows.sort_unstable();
    rows
}

/// A pod that takes the place of one that waits for the same volume on the same node goes on with that wait.
fn join_waits(truth: &mut Vec<simulator::Trial>) {
    truth.sort_by_key(|it| (it.operation, it.volume.clone(), it.node.clone(), it.started as i64));
    truth.dedup_by(|next, kept| {
        let is_same =
            (kept.operation, next.operation, &kept.volume, &kept.node) == ("wait", "wait", &next.volume, &next.node);
        let goes_on = is_same && next.started < kept.started + kept.seconds + 2.0;
        if goes_on {
            kept.seconds = next.started + next.seconds - kept.started;
        }
        goes_on
    });
}

#[test]
fn a_fleet_in_any_order_gives_the_simulators_truth() {
    let mut long_waits = 0;
    for seed in 0..6 {
        let faults = ["attach", "mount", "detach"].map(|it| Fault::new(it, &[], Effect::Breaks(BACKEND), 0.05)).into();
        let fleet = Fleet {
            clusters: 3,
            nodes: 27,
            hours: 3.0,
            starts_per_day: 60.0,
            lost_per_day: 2.0,
            faults,
            ..Fleet::new(seed)
        };
        let (fleet, cluster) = (simulator::healthy(fleet), seed as usize % 3);
        let (mut records, mut truth) = (Vec::new(), Vec::new());
        fleet.stream(|it| records.extend((it.cluster == cluster).then_some(it.record)), |it| truth.push(it));
        let end = simulator::timestamp(3.0 * simulator::HOUR).as_microsecond();
        records.push(heartbeat(end - START));

        let mut shuffled = [&records[..], &records[..records.len() / 3]].concat();
        shuffled.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        let batches: Vec<_> = shuffled.chunks(shuffled.len() / 5).collect();
        assert!(rows_after(&batches) == rows_after(&[&records]), "seed {seed}");

        // Times are whole seconds, so a wait of about five minutes may fall either way.
        let is_close = |seconds: f64| (297.0..303.0).contains(&seconds);
        truth.retain(|it| it.cluster == cluster);
        join_waits(&mut truth);
        truth.retain(|it| it.operation != "wait" || (it.seconds > 300.0 && !is_close(it.seconds)));
        long_waits += truth.iter().filter(|it| it.operation == "wait").count();
        let failures = |it: &simulator::Trial| if it.operation == "wait" { 1 } else { u64::from(it.failures) };
        let mut wanted: Vec<_> = truth.iter().map(|it| (it.operation, &*it.volume, &*it.node, failures(it))).collect();
        let episodes = episodes(shuffled);
        let found = episodes.iter().filter(|it| it.started_at >= simulator::EPOCH * SECOND).filter_map(|it| {
            let seconds = (it.ended_at.unwrap_or(end) - it.started_at) as f64 / 1e6;
            // The simulator knows a detach only from when Kubernetes asks for it.
            let is_overdue = it.operation == "detach" && it.state == "pending" && !it.note.contains("was asked for");
            let is_wait = it.cause() == Some("multi_attach") && !it.in_rates && !is_close(seconds);
            let operation = if is_wait { "wait" } else { it.operation };
            let failures = if is_wait { 1 } else { it.failures };
            (is_wait || (it.in_rates && !is_overdue)).then_some((operation, &*it.volume, &*it.node, failures))
        });
        let invented: Vec<_> = found
            .filter(|it| wanted.iter().position(|truth| truth == it).map(|at| wanted.remove(at)).is_none())
            .collect();
        assert_eq!((invented, wanted), (vec![], vec![]), "seed {seed}: invented and missed");
    }
    assert!(long_waits > 20, "{long_waits}");
}

#[test]
fn a_volumes_earlier_moves_settle_and_stay_settled() {
    let (mut state, mut records) = (FoldState::new(RULES.clone(), None), Vec::new());
    let fleet = Fleet { nodes: 6, hours: 6.0, starts_per_day: 200.0, noise: false, lost_per_day: 0.0, ..Fleet::new(1) };
    fleet.stream(|it| records.push(it.record), drop);
    let (mut settled, mut retracted) = (0, 0);
    for batch in records.chunks(records.len() / 24) {
        add(&state, batch);
        while let Some(changes) = state.fold_some(|rows| rows.episodes.len()).unwrap() {
            settled += changes.settled.iter().sum::<usize>();
            retracted += changes.retracted.len();
        }
    }
    let working: usize =
        state.working_rows(|parts| parts.iter().map(|it| it.episodes.len()).sum::<usize>()).iter().sum();
    assert!(settled > 20 * working && retracted == 0, "{settled} settled, {working} working, {retracted} retracted");
}
