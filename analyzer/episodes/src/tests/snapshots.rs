//! A fleet that provisions, reboots and deletes claims, as a watch stream and as a snapshot show it.

use std::collections::{BTreeMap, BTreeSet};

use mountwatch_simulator::{self as simulator, Effect, Fault, Fleet, Trial};

use super::tenant::BACKEND;
use super::*;

const HOURS: f64 = 4.0;

/// Its watch stream, and the truth.
fn busy_fleet(seed: u64) -> (Vec<Record>, Vec<Trial>) {
    let fault = |operation, effect| Fault::new(operation, &[], effect, 0.08);
    let faults = ["provision", "attach", "mount"]
        .map(|it| [Effect::Breaks(BACKEND), Effect::Hangs].map(|effect| fault(it, effect)));
    let fleet = Fleet {
        nodes: 18,
        hours: HOURS,
        starts_per_day: 60.0,
        lost_per_day: 1.0,
        reboots_per_day: 6.0,
        has_ephemeral_claims: true,
        faults: faults.concat(),
        ..Fleet::new(seed)
    };
    let (mut records, mut truth) = (Vec::new(), Vec::new());
    fleet.stream(|it| records.push(it.record), |it| truth.push(it));
    records.retain(|it| !matches!(it.body, Some(Body::Log(_))));
    (records, truth)
}

fn micros(seconds: f64) -> i64 {
    simulator::timestamp(seconds).as_microsecond()
}

/// By pod that waits: `waiting`, or else what for.
fn standings(records: &[Record], at: i64) -> BTreeMap<String, String> {
    let waits = rows_at(records, Some(at)).waits.into_iter().filter(|it| !it.pod.is_empty());
    waits
        .map(|it| {
            (format!("{}/{}", it.namespace, it.pod), if it.episode.is_empty() { it.reason } else { "waiting".into() })
        })
        .collect()
}

#[test]
fn a_snapshot_gives_each_pod_the_standing_that_the_stream_does_with_or_without_events() {
    let mut seen = BTreeSet::new();
    for seed in 0..4 {
        let (records, _) = busy_fleet(seed);
        for at in (1..24).map(|nth| micros(f64::from(nth) * HOURS * 150.0 + 17.0)) {
            let so_far: Vec<_> = records.iter().filter(|it| it.time_micros <= at).cloned().collect();
            let (mut wanted, mut snapshot) = (standings(&so_far, at), simulator::snapshot(&records, at));
            seen.extend(wanted.values().map(|it| it[..7].to_owned()));
            assert_eq!(standings(&snapshot, at), wanted, "seed {seed} at {at}");

            snapshot.retain(|it| !matches!(it.body, Some(Body::Event(_))));
            // Before 1.36 a pod's status is the same during its pull as during its mount.
            wanted.values_mut().filter(|it| it.starts_with("Pulling")).for_each(|it| *it = "waiting".into());
            assert_eq!(standings(&snapshot, at), wanted, "seed {seed} at {at}, without events");
        }
    }
    assert_eq!(seen, ["0/9 nod", "Pulling", "waiting"].map(String::from).into());
}

#[test]
fn provisionings_and_reboots_give_the_simulators_truth_and_routine_deletions_no_failure() {
    let mut counts = BTreeMap::<_, usize>::new();
    for seed in 0..4 {
        let (records, truth) = busy_fleet(seed);
        let end = micros(HOURS * 3600.0);
        let episodes = rows_at(&records, Some(end)).episodes;
        let is_told = |it: &&Trial| {
            it.operation == "provision" || (it.operation == "remount" && (it.failures > 0 || it.seconds > 303.0))
        };
        let is_restart = |it: &Episode| it.operation == "mount" && it.pod_scheduled_at.is_none();
        let mut found: Vec<_> = episodes.iter().filter(|it| it.operation == "provision" || is_restart(it)).collect();
        for trial in truth.iter().filter(is_told) {
            let is_it = |it: &&Episode| {
                let seconds = (it.ended_at.unwrap_or(end) - it.started_at) as f64 / 1e6;
                let is_same = [&it.claim, &it.volume].iter().any(|name| **name == trial.volume)
                    && (it.failures > 0) == (trial.failures > 0);
                is_same
                    && (it.started_at - micros(trial.started)).abs() < 3 * SECOND
                    && (seconds - trial.seconds).abs() < 400.0
            };
            let at = found.iter().position(is_it);
            found.remove(
                at.unwrap_or_else(|| panic!("seed {seed}: missed the {} of {}", trial.operation, trial.volume)),
            );
            *counts.entry((trial.operation, trial.failures > 0)).or_default() += 1;
        }
        found.retain(|it| it.failures > 0 || it.ended_at.is_some_and(|end| end - it.started_at > 15 * MINUTE));
        assert!(found.is_empty(), "seed {seed}: invented {found:#?}");

        for at in [micros(2.0 * 3600.0), end] {
            for records in [&records, &simulator::snapshot(&records, at)] {
                let episodes = rows_at(records, Some(at)).episodes;
                let is_alarm = |it: &&Episode| match it.operation {
                    "delete" => it.failures > 0 && !it.stuck,
                    "schedule" => it.cause() == Some("claim_unbound"),
                    _ => false,
                };
                assert_eq!(episodes.iter().find(is_alarm).map(|it| format!("{it:?}")), None, "seed {seed}");
            }
        }
    }
    assert!(counts.len() == 4 && counts.values().all(|&count| count > 2), "{counts:?}");
}

#[test]
fn no_object_is_blamed_for_a_clouds_faults_and_only_a_lost_node_for_anything() {
    let (mut checks, mut open) = (BTreeSet::new(), 0);
    for seed in 0..4 {
        let (records, _) = busy_fleet(seed);
        for at in (1..24).map(|nth| micros(f64::from(nth) * HOURS * 150.0)) {
            let so_far: Vec<_> = records.iter().filter(|it| it.time_micros <= at).cloned().collect();
            let rows = rows_at(&so_far, Some(at));
            open += rows.episodes.iter().filter(|it| it.is_alive()).count();
            for diagnosis in rows.diagnoses.iter().filter(|it| !it.check.is_empty()) {
                let episode = rows.episodes.iter().find(|it| it.id == diagnosis.episode).unwrap();
                assert!(
                    ["unreachable", "deleted"].contains(&episode.holder_state) || episode.operation == "unmount",
                    "{diagnosis:?}"
                );
                checks.insert(diagnosis.check);
            }
        }
    }
    assert!(open > 500 && checks == ["lost_holder"].into(), "{open} open episodes gave {checks:?}");
}
