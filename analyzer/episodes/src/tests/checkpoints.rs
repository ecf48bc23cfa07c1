//! Cuts, checkpoints and crashes change no row, and the state follows what is open.

use mountwatch_simulator::{self as simulator, Effect, Fault, Fleet};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::properties::any_record;
use super::tenant::*;
use super::*;
use crate::Arrival;

const PERIOD: i64 = 3 * HOUR;

/// Four pods in turn, each with its attachment, that leave as they should.
fn routine_moves() -> Vec<Record> {
    let mut records = Tenant("shop").storage();
    for nth in 0..4 {
        let (start, end) = (nth as i64 * PERIOD, nth as i64 * PERIOD + 40 * MINUTE);
        let stay = Tenant("shop").stay(nth, ["node-a", "node-b"][nth % 2], start);
        records.extend([stay.scheduled(), stay.attached(start + 5 * SECOND), stay.started(start + 10 * SECOND)]);
        records.extend([stay.removed(end), stay.detached(end, end + 5 * SECOND), heartbeat(end + 2 * HOUR)]);
    }
    records
}

/// A record, how much later than its time it arrives, and what happens next.
fn arrival(record: impl Strategy<Value = Record>) -> impl Strategy<Value = (Record, i64, u8)> {
    (record, prop_oneof![6 => Just(0), 1 => 0..4 * PERIOD], 0..14u8)
}

fn arrivals() -> impl Strategy<Value = Vec<(Record, i64, u8)>> {
    let routine: Vec<_> =
        routine_moves().into_iter().map(|it| prop::option::weighted(0.85, arrival(Just(it)))).collect();
    let others = prop::collection::vec(arrival(any_record(PERIOD)), 0..16);
    (routine, others, prop::collection::vec(arrival(prop::sample::select(routine_moves())), 0..3)).prop_map(
        |(routine, others, repeats)| {
            let mut all: Vec<_> = routine.into_iter().flatten().chain(others).chain(repeats).collect();
            all.sort_by_key(|(record, delay, _)| record.time_micros + delay);
            all
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn cuts_late_records_and_crashes_change_no_row(arrivals in arrivals(), lends: bool) {
        let mut evaluator = Evaluator::default();
        evaluator.lends = lends;
        for (record, _, next) in &arrivals {
            evaluator.add(std::slice::from_ref(record));
            match next {
                0..5 => evaluator.cut(HOUR),
                5..9 => _ = evaluator.checkpoint(),
                9..11 => evaluator.crash(),
                11 => evaluator.end_loans(true),
                _ => {}
            }
        }
        evaluator.end_loans(false);
        let records: Vec<_> = arrivals.into_iter().map(|(record, ..)| record).collect();
        prop_assert_eq!(evaluator.rows(), rows_after(&[&records]));
    }
}

/// In parts of half an hour, each with a heartbeat.
fn records_of(fleet: Fleet) -> Vec<Vec<Record>> {
    let mut parts = vec![Vec::new(); fleet.hours as usize * 2];
    fleet.stream(|it| parts[((it.time / 1800.0) as usize).min(fleet.hours as usize * 2 - 1)].push(it.record), drop);
    for (part, half_hours) in parts.iter_mut().zip(1..) {
        part.push(heartbeat(simulator::timestamp(1800.0 * f64::from(half_hours)).as_microsecond() - START));
    }
    parts
}

fn troubled_fleet(seed: u64, hours: f64) -> Fleet {
    let faults = ["attach", "mount", "detach"].map(|it| Fault::new(it, &[], Effect::Breaks(BACKEND), 0.01)).into();
    simulator::healthy(Fleet { nodes: 6, hours, starts_per_day: 24.0, lost_per_day: 0.5, faults, ..Fleet::new(seed) })
}

#[test]
fn a_fleet_with_late_records_and_crashes_gives_the_rows_of_a_plain_fold() {
    let (mut cuts, mut recalls) = (0, 0);
    for seed in 0..4 {
        let (mut parts, mut random) = (records_of(troubled_fleet(seed, 16.0)), Xoshiro256PlusPlus::seed_from_u64(seed));
        let (all, mut evaluator) = (parts.concat(), Evaluator::default());
        for now in 0..parts.len() {
            let mut part = std::mem::take(&mut parts[now]);
            if let Some(later) = parts.get_mut(now + random.random_range(1..24)) {
                later.extend(part.extract_if(.., |_| random.random_bool(0.01)));
            }
            evaluator.add(&part);
            evaluator.cut(2 * HOUR);
            if random.random_bool(0.7) { _ = evaluator.checkpoint() } else { evaluator.crash() }
        }
        assert!(evaluator.rows() == rows_after(&[&all]), "seed {seed}");
        (cuts, recalls) = (cuts + evaluator.cuts, recalls + evaluator.recalls);
    }
    assert!(cuts > 40 && recalls > 10, "{cuts} cuts and {recalls} recalls");
}

#[test]
fn between_cuts_a_checkpoint_writes_only_what_changed_and_survives_crashes() {
    let fleet = Fleet { nodes: 60, hours: 8.0, starts_per_day: 6.0, ..Fleet::new(2) };
    let (parts, mut evaluator) = (records_of(fleet), Evaluator::default());
    let (history, later) = parts.split_at(8);
    evaluator.add(&history.concat());
    let whole = evaluator.checkpoint();
    for (half_hours, part) in later.iter().enumerate() {
        evaluator.add(part);
        let written = evaluator.checkpoint();
        assert!(written < whole / 3, "{written} bytes, beside {whole} for all");
        if half_hours % 3 == 2 {
            evaluator.crash();
        }
    }
    assert!(evaluator.rows() == rows_after(&[&parts.concat()]));
}

#[test]
fn the_state_of_a_punctual_fleet_stays_small_and_recalls_nothing() {
    let (parts, mut evaluator) = (records_of(troubled_fleet(1, 72.0)), Evaluator::default());
    let mut sizes = Vec::new();
    for hour in parts.chunks(2) {
        evaluator.add(&hour.concat());
        evaluator.cut(2 * HOUR);
        sizes.push(evaluator.checkpoint());
    }
    assert!(evaluator.rows() == rows_after(&[&parts.concat()]));
    let [early, late] = [&sizes[8..24], &sizes[56..]].map(|sizes| sizes.iter().sum::<usize>());
    assert!(evaluator.recalls == 0 && 2 * late < 3 * early, "{} recalls, {sizes:?}", evaluator.recalls);
}

/// With three cuts behind it, of which the first took a kubelet's line that names no namespace.
fn evaluator_with_history() -> (Evaluator, Vec<Record>) {
    let first = Tenant("shop").stay(0, "node-a", 0);
    let line = format!(r#"MountVolume.SetUp succeeded for volume "data" pod "db-0" (UID: "{}")"#, first.pod_uid());
    let mut records = [routine_moves(), vec![log(8 * SECOND, "b.go:1", &line)]].concat();
    let gone = Tenant("lab").stay(0, "node-a", 0);
    let renamed = |record| edit(record, |it| it.name = "job-0".into());
    records.extend([gone.started(10 * SECOND), gone.removed(MINUTE)].map(renamed).map(|record| {
        edit(record, |it| {
            let Some(State::Pod(pod)) = &mut it.state else { unreachable!() };
            pod.volumes[0].claim = "scratch".into();
        })
    }));
    records.sort_by_key(|record| record.time_micros);
    let mut evaluator = Evaluator::default();
    for period in
        records.chunk_by(|one, next| (one.time_micros - START) / PERIOD == (next.time_micros - START) / PERIOD)
    {
        evaluator.add(period);
        evaluator.cut(HOUR);
    }
    assert!(evaluator.cuts >= 3 && evaluator.recalls == 0, "{} cuts, {} recalls", evaluator.cuts, evaluator.recalls);
    (evaluator, records)
}

#[test]
fn a_routine_record_recalls_no_archive() {
    let now = 4 * PERIOD;
    let newcomer = Tenant("bank").stay(0, "node-a", now);
    let timeout = format!(r#""Error syncing pod, skipping" err="{WAIT}" pod="shop/db-0""#);
    let plugin = proto::CsiPlugin { driver: "new.example".into(), image: "new/csi:v1".into(), ..Default::default() };
    let cases = [
        ("a timeout with no UID", log(now, "kubelet.go:1", &timeout)),
        ("a claim's name in a second namespace", newcomer.scheduled()),
        ("a gone claim's name in a second namespace", newcomer.pod(now, |it| it.volumes[0].claim = "scratch".into())),
        ("a new driver's first pod", newcomer.pod(now, |it| (it.volumes, it.csi_plugin) = (Vec::new(), Some(plugin)))),
    ];
    for (case, record) in cases {
        let (mut evaluator, records) = evaluator_with_history();
        let news = [record, heartbeat(now + MINUTE)];
        evaluator.add(&news);
        assert_eq!(evaluator.recalls, 0, "{case}");
        assert_eq!(evaluator.rows(), rows_after(&[&records, &news]), "{case}");
    }
}

#[test]
fn a_name_that_returns_recalls_as_little_after_ten_times_the_history() {
    let recalled_after = |hours: f64| {
        let fleet = Fleet { nodes: 6, hours, starts_per_day: 24.0, ..Fleet::new(3) };
        let (start, end) =
            [0.0, hours * simulator::HOUR].map(|it| simulator::timestamp(it).as_microsecond() - START).into();
        let (gone, returned) = (Tenant("lab").stay(0, "node-a", start), Tenant("lab").stay(1, "node-a", end));
        let mut parts = records_of(fleet);
        parts[0].extend([gone.started(start + 10 * SECOND), gone.removed(start + MINUTE)]);
        let mut evaluator = Evaluator::default();
        for hour in parts.chunks(2) {
            evaluator.add(&hour.concat());
            evaluator.cut(2 * HOUR);
        }
        assert_eq!(evaluator.recalls, 0);
        evaluator.add(&[returned.scheduled()]);
        assert!(evaluator.rows() == rows_after(&[&parts.concat(), &[returned.scheduled()]]));
        evaluator.recalls
    };
    assert_eq!([6.0, 60.0].map(recalled_after), [1, 1]);
}

#[test]
fn a_listing_ends_a_wait_that_has_long_gone_quiet() {
    let stay = Tenant("shop").stay(0, "node-a", 0);
    let records = [stay.attached(0), stay.held(), heartbeat(PERIOD), listing(2 * PERIOD, "VolumeAttachment", "")];
    let mut evaluator = Evaluator::default();
    for record in &records {
        evaluator.add(std::slice::from_ref(record));
        evaluator.cut(HOUR);
    }
    assert_ne!(rows_after(&[&records]), rows_after(&[&records[..3]]));
    assert_eq!(evaluator.rows(), rows_after(&[&records]));
}

#[test]
fn a_long_recall_holds_only_its_own_cluster_and_leaves_its_rows_standing() {
    let (mut evaluator, mut records) = evaluator_with_history();
    let now = 4 * PERIOD;
    let (open, next) = (Tenant("shop").stay(4, "node-a", now), Tenant("bank").stay(0, "node-b", now + HOUR));
    let before = [open.scheduled(), heartbeat(now + MINUTE)];
    evaluator.add(&before);
    let (rows, watermarks) = (evaluator.rows(), evaluator.state.coverage().clusters);

    evaluator.lends = true;
    let late = [listing(2 * HOUR, "Pod", ""), heartbeat(now + HOUR)];
    let meanwhile = [next.scheduled(), open.started(now + HOUR), heartbeat(now + 2 * HOUR)];
    evaluator.add(&late);
    evaluator.add(&meanwhile);
    assert_eq!((evaluator.loans.len(), evaluator.recalls), (1, 0));
    assert_eq!((evaluator.rows(), evaluator.state.coverage().clusters), (rows.clone(), watermarks));
    let is_unseen = |evaluator: &Evaluator| evaluator.state.coverage().sources.iter().any(|it| !it.problem.is_empty());
    assert!(is_unseen(&evaluator));

    let elsewhere = next.event(now + HOUR, "FailedMount", WAIT).encode_to_vec();
    evaluator.state.add([("other", &elsewhere[..])], Arrival::at(START + now + HOUR)).unwrap();
    evaluator.add(&[]);
    let of_other: Vec<_> = evaluator.rows().into_iter().filter(|row| !rows.contains(row)).collect();
    assert!(!of_other.is_empty() && evaluator.recalls == 0);

    evaluator.end_loans(false);
    records.extend(before.into_iter().chain(late).chain(meanwhile));
    let own: Vec<_> = evaluator.rows().into_iter().filter(|row| !of_other.contains(row)).collect();
    assert!(evaluator.recalls >= 3 && !is_unseen(&evaluator));
    assert_eq!(own, rows_after(&[&records]));
}

#[test]
fn a_description_is_not_of_a_pod_that_had_been_replaced() {
    let [first, second, third] = [0, 1, 2].map(|nth| Tenant("shop").stay(nth, "node-a", nth as i64 * PERIOD));
    let described = edit(third.scheduled(), |it| it.uid.clear());
    let records = [first.started(MINUTE), second.started(PERIOD + MINUTE), heartbeat(2 * PERIOD - MINUTE), described];
    let mut evaluator = Evaluator::default();
    for record in &records {
        evaluator.add(std::slice::from_ref(record));
        evaluator.cut(HOUR);
    }
    assert!(evaluator.cuts > 0);
    assert_eq!(evaluator.rows(), rows_after(&[&records]));
}

#[test]
fn a_recall_that_fails_keeps_a_late_change_to_a_node() {
    let (mut evaluator, records) = evaluator_with_history();
    let attachment =
        edit(Tenant("lab").stay(2, "node-c", 2 * PERIOD).attached(2 * PERIOD), |it| it.name = "new".into());
    let late = [attachment, edit(node(0, "v1"), |it| it.name = "node-a".into())];
    evaluator.lends = true;
    evaluator.add(&late);
    assert_eq!(evaluator.loans.len(), 1);
    evaluator.end_loans(true);
    assert_ne!(rows_after(&[&records, &late]), rows_after(&[&records, &late[..1]]));
    assert_eq!(evaluator.rows(), rows_after(&[&records, &late]));
}

#[test]
fn what_a_recall_archives_expires_with_the_day_on_which_it_arrived() {
    let (mut evaluator, _) = evaluator_with_history();
    (evaluator.lends, evaluator.day) = (true, 7);
    evaluator.add(&[listing(2 * HOUR, "Pod", ""), heartbeat(7 * 24 * HOUR)]);
    assert_eq!(evaluator.loans.len(), 1);
    evaluator.end_loans(false);
    assert_eq!(evaluator.state.archives().unwrap().last().map(|key| key.day), Some(7));
}
