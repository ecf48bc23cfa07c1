//! Expiry changes no open episode, and a rebuild from what is left gives the same.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::tenant::*;
use super::*;
use crate::time::DAY;

const DAYS: i64 = 6;
const KEPT_DAYS: i64 = 2;

fn attaching() -> Stay {
    Tenant("shop").stay(0, "node-a", 0)
}

fn mounting() -> Stay {
    Tenant("bank").stay(0, "node-a", 0)
}

/// What a collector sends again every day.
fn objects(day: i64) -> Vec<Record> {
    let others = vec![attaching().scheduled(), attaching().attachment(0, |_| ()), mounting().scheduled()];
    let all = [Tenant("shop").storage(), Tenant("bank").storage(), others].concat();
    all.into_iter().map(|record| Record { time_micros: START + day * DAY, ..record }).collect()
}

/// The `nth` retry, from one of the sources.
fn retry(nth: usize, time: i64, source: usize, error: &str) -> Record {
    let series = |mut record: Record| {
        let Some(Body::Event(event)) = &mut record.body else { unreachable!() };
        // A restart of the reporter begins another series.
        (event.name, event.count) = (format!("db-0.{source}.{}", nth / 20), 3 * (nth % 20) as u32 + 1);
        event.first_time_micros = START + MINUTE;
        record
    };
    let mount = |volume: &str| format!(r#"MountVolume.SetUp failed for volume "{volume}""#);
    let of_pod = format!(r#"pod "db-0" (UID: "{}")"#, mounting().pod_uid());
    match source {
        0 => attaching().attach_failed(time, error),
        1 => series(attaching().event(
            time,
            "FailedAttachVolume",
            &format!("AttachVolume.Attach failed {{volume}} : {error}"),
        )),
        2 => log(
            time,
            "a.go:1",
            &format!(r#"AttachVolume.Attach failed for volume "disk-of-shop" from node "node-a" : {error}"#),
        ),
        3 => log(time, "b.go:1", &format!("{} {of_pod} : {error}", mount("disk-of-bank"))),
        4 => series(mounting().event(
            time,
            "FailedMount",
            &format!("{} : {error}", mount(["tls", "disk-of-bank"][nth % 2])),
        )),
        _ => series(mounting().event(time, "FailedMount", WAIT)),
    }
}

/// Their whole rows.
fn open_episodes(evaluator: &mut Evaluator) -> Vec<String> {
    let open = |parts: &[&Rows]| {
        let episodes = parts.iter().flat_map(|it| &it.episodes).filter(|it| it.is_alive());
        episodes.map(|it| format!("{it:?}")).collect::<Vec<_>>()
    };
    let mut episodes = evaluator.state.working_rows(open).concat();
    episodes.sort();
    episodes
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn open_episodes_outlive_their_records_incrementally_and_in_a_rebuild(
        mut retries in prop::collection::vec((2..DAYS * 1440, 0..6usize, prop::sample::select(vec![BACKEND, "permission denied"])), 1..80),
        repeats_old_records in any::<bool>(),
    ) {
        retries.sort();
        retries.dedup_by_key(|(minute, ..)| *minute);
        let retries: Vec<_> = retries.iter().enumerate().map(|(nth, &(minute, source, error))| retry(nth, minute * MINUTE, source, error)).collect();
        let (mut evaluator, mut unexpiring, mut store) = (Evaluator::default(), Evaluator::default(), Vec::new());
        for day in 0..DAYS {
            let todays = retries.iter().filter(|it| (it.time_micros - START) / DAY == day).cloned();
            let mut records = [objects(day), todays.collect(), vec![heartbeat((day + 1) * DAY - 1)]].concat();
            records.extend(retries.iter().filter(|it| repeats_old_records && day == 4 && it.time_micros < START + DAY).cloned());
            evaluator.day = day;
            evaluator.add(&records);
            unexpiring.add(&records);
            store.push(records);

            let first_day = (day - KEPT_DAYS + 1).max(0);
            let carried = evaluator.state.forget(first_day).unwrap().carried;
            evaluator.add(&[]);
            let carried: Vec<_> = carried.iter().map(|(_, encoded)| Record::decode(&encoded[..]).unwrap()).collect();
            let mut rebuilt = Evaluator::default();
            rebuilt.add(&[carried, store[first_day as usize..].concat()].concat());
            prop_assert_eq!(open_episodes(&mut evaluator), open_episodes(&mut unexpiring), "day {}", day);
            prop_assert_eq!(open_episodes(&mut rebuilt), open_episodes(&mut unexpiring), "rebuilt on day {}", day);
        }
    }
}

#[test]
fn a_days_retries_are_carried_as_the_first_and_the_last() {
    let (mut evaluator, retries) = (Evaluator::default(), (1..700).map(|nth| retry(0, 2 * nth * MINUTE, 3, BACKEND)));
    for (day, records) in [(0, retries.collect()), (1, Vec::new())] {
        evaluator.day = day;
        evaluator.add(&[objects(day), records, vec![heartbeat((day + 1) * DAY - 1)]].concat());
    }
    assert_eq!(evaluator.state.forget(1).unwrap().carried.len(), 2);
}
