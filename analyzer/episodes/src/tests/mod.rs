mod causes;
mod checkpoints;
mod clocks;
mod evaluator;
mod expiry;
mod handovers;
mod nodes;
mod objects;
mod properties;
mod snapshots;
mod tenancy;
mod tenant;
mod tenants;
mod views;

use std::sync::{Arc, LazyLock};

use mountwatch_proto::{self as proto, Record, object::State, record::Body};

use self::evaluator::Evaluator;
use crate::classify::Rules;
use crate::rows::Episode;
use crate::time::{HOUR, MINUTE, SECOND};
use crate::{FoldState, RowId, Rows, Table};

const START: i64 = 1_772_000_000 * SECOND;
const LIMIT: &str = "AttachVolume.Attach failed for volume \"pv-0\" : AttachmentLimitExceeded";
const WAIT: &str = "Unable to attach or mount volumes: unmounted volumes=[data], unattached volumes=[data]: timed out waiting for the condition";

static RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| Arc::new(Rules::load(&[]).unwrap()));

fn event(time: i64, pod: usize, series: &str, count: u32, message: &str) -> Record {
    let object = proto::Reference {
        kind: "Pod".into(),
        namespace: "app".into(),
        name: format!("web-{pod}"),
        uid: format!("uid-{pod}"),
    };
    let (name, message) = (format!("web-{pod}.{series}"), message.to_owned());
    let event = proto::Event {
        name,
        message,
        count,
        object: Some(object),
        first_time_micros: START + time,
        ..Default::default()
    };
    Record::new(START + time, Body::Event(event))
}

fn object(time: i64, name: &str, uid: &str, state: State) -> proto::Object {
    let (name, uid, resource_version) = (name.to_owned(), uid.to_owned(), (time / SECOND) as u64 + 1);
    proto::Object {
        namespace: "app".into(),
        name,
        uid,
        resource_version,
        created_micros: Some(START),
        watched: true,
        state: Some(state),
        ..Default::default()
    }
}

fn at(time: i64, object: proto::Object) -> Record {
    Record::new(START + time, Body::Object(object))
}

fn pod(time: i64, index: usize, deleted: bool) -> Record {
    let volume = proto::PodVolume { name: "data".into(), claim: format!("claim-{}", index % 2), ..Default::default() };
    let state = proto::Pod {
        node: "node-1".into(),
        phase: "Pending".into(),
        volumes: vec![volume],
        reports_sandbox: true,
        ..Default::default()
    };
    at(
        time,
        proto::Object { deleted, ..object(time, &format!("web-{index}"), &format!("uid-{index}"), State::Pod(state)) },
    )
}

fn claim(index: usize) -> Record {
    let state = proto::Claim { volume: format!("pv-{index}"), phase: "Bound".into(), ..Default::default() };
    at(0, object(0, &format!("claim-{index}"), &format!("claim-uid-{index}"), State::Claim(state)))
}

fn attachment(time: i64, index: usize, attached: bool) -> Record {
    let state =
        proto::Attachment { node: "node-1".into(), volume: format!("pv-{index}"), attached, ..Default::default() };
    at(time, object(time, &format!("csi-{index}"), &format!("attachment-{index}"), State::Attachment(state)))
}

fn node(time: i64, version: &str) -> Record {
    at(
        time,
        object(
            time,
            "node-1",
            "node-uid",
            State::Node(proto::Node { kubelet_version: version.into(), ..Default::default() }),
        ),
    )
}

fn heartbeat(time: i64) -> Record {
    heartbeat_of(time, "")
}

fn heartbeat_of(time: i64, cluster_uid: &str) -> Record {
    let (source, cluster_uid) = ("events".into(), cluster_uid.into());
    let heartbeat = proto::Heartbeat { source, interval_seconds: 30, cluster_uid, ..Default::default() };
    Record::new(START + time, Body::Heartbeat(heartbeat))
}

fn listing(time: i64, kind: &str, cluster_uid: &str) -> Record {
    Record::new(START + time, Body::Listing(proto::Listing { kind: kind.into(), cluster_uid: cluster_uid.into() }))
}

fn log(time: i64, caller: &str, message: &str) -> Record {
    Record::new(
        START + time,
        Body::Log(proto::LogLine { caller: caller.into(), message: message.into(), ..Default::default() }),
    )
}

fn add(fold_state: &FoldState, records: &[Record]) {
    let encoded: Vec<_> = records.iter().map(prost::Message::encode_to_vec).collect();
    fold_state.add(encoded.iter().map(|bytes| ("test", &bytes[..])), crate::Arrival::at(crate::time::now())).unwrap();
}

/// The episodes of these records, oldest first.
fn episodes(records: Vec<Record>) -> Vec<Episode> {
    rows_at(&records, None).episodes
}

fn rows_at(records: &[Record], at: Option<i64>) -> Rows {
    let mut fold_state = FoldState::new(RULES.clone(), at);
    add(&fold_state, records);
    let mut rows = Rows::default();
    fold_state.finish(|rows| Ok(std::mem::take(rows))).unwrap().into_iter().for_each(|part| rows.append(part));
    rows.episodes.sort_by_key(|episode| (episode.started_at, episode.operation));
    rows
}

fn outcomes(records: Vec<Record>) -> Vec<(&'static str, &'static str, u64, String)> {
    let cause = |episode: &Episode| episode.cause.to_string();
    episodes(records).iter().map(|it| (it.operation, it.state, it.failures, cause(it))).collect()
}

#[test]
fn sources_that_report_the_same_tries_are_not_added() {
    let mut records = vec![pod(0, 0, false), event(0, 0, "a", 1, LIMIT), event(MINUTE, 0, "a", 4, LIMIT)];
    let line = "AttachVolume.Attach failed for volume \"pv-0\" from node \"node-1\" : AttachmentLimitExceeded";
    records.extend((0..6).flat_map(|second| {
        ["nestedpendingoperations.go:1", "attacher.go:2"]
            .map(|caller| log(second * SECOND + caller.len() as i64, caller, line))
    }));
    assert_eq!(outcomes(records), [("attach", "failing", 6, "attach_limit".into())]);
}

#[test]
fn a_timeout_adds_nothing_to_the_episode_that_explains_it() {
    let records = vec![pod(0, 0, false), claim(0), event(0, 0, "a", 2, LIMIT), event(3 * MINUTE, 0, "b", 40, WAIT)];
    assert_eq!(outcomes(records), [("attach", "failing", 2, "attach_limit".into())]);
    assert_eq!(outcomes(vec![event(0, 0, "b", 40, WAIT)]), [("mount", "failing", 40, "mount_timeout".into())]);
}

#[test]
fn a_generic_cause_never_displaces_a_specific_one() {
    let late = "AttachVolume.Attach failed for volume \"pv-0\" : rpc error: code = DeadlineExceeded desc = context deadline exceeded";
    assert_eq!(
        outcomes(vec![event(0, 0, "a", 1, LIMIT), event(MINUTE, 0, "b", 1, late)]),
        [("attach", "failing", 2, "attach_limit".into())]
    );
}

#[test]
fn silence_is_not_recovery() {
    let state =
        |more: Vec<Record>| outcomes([vec![event(0, 0, "a", 3, LIMIT), heartbeat(2 * HOUR)], more].concat())[0].1;
    assert_eq!(state(vec![]), "unknown");
    assert_eq!(state(vec![pod(0, 0, false)]), "failing");
    assert_eq!(state(vec![pod(HOUR, 0, true)]), "abandoned");
    assert_eq!(state(vec![pod(0, 0, false), attachment(HOUR, 0, true)]), "recovered");
    assert_eq!(state(vec![pod(0, 0, false), listing(HOUR, "Pod", "")]), "abandoned");
}

#[test]
fn a_listing_ends_what_an_earlier_cluster_left_and_nothing_of_a_namesake() {
    let state = |more: &[Record]| {
        let failing = [pod(0, 0, false), event(0, 0, "a", 3, LIMIT), heartbeat_of(0, "old"), heartbeat(2 * HOUR)];
        outcomes([&failing[..], &[listing(HOUR, "Pod", "new")], more].concat())[0].1
    };
    assert_eq!(state(&[]), "abandoned");
    assert_eq!(state(&[heartbeat_of(HOUR - MINUTE, "old")]), "failing");
    assert_eq!(state(&[heartbeat_of(2 * HOUR, "old")]), "failing");
}

#[test]
fn two_clusters_clash_only_while_both_are_heard() {
    let clashes = |at: i64, records: &[Record]| {
        let fold_state = FoldState::new(RULES.clone(), Some(START + at));
        add(&fold_state, records);
        fold_state.coverage().sources.iter().any(|it| it.source == "identity")
    };
    let heard = [heartbeat_of(0, "one"), heartbeat_of(10 * SECOND, "other"), heartbeat_of(30 * SECOND, "one")];
    assert_eq!([20 * SECOND, MINUTE, HOUR].map(|at| clashes(at, &heard)), [false, true, false]);
}

#[test]
fn an_episode_keeps_the_version_that_its_node_had_when_it_began() {
    let other = LIMIT.replace("pv-0", "pv-1");
    let records = vec![
        node(0, "v1"),
        node(HOUR, "v2"),
        pod(0, 0, false),
        pod(0, 1, false),
        event(MINUTE, 0, "a", 1, LIMIT),
        event(2 * HOUR, 1, "a", 1, &other),
    ];
    let versions: Vec<_> = episodes(records).iter().map(|episode| episode.traits().kubelet_version.clone()).collect();
    assert_eq!(versions, ["v1", "v2"]);
}

#[test]
fn a_node_with_its_clock_hours_ahead_does_not_age_the_cluster() {
    let records = vec![event(0, 0, "a", 1, LIMIT), heartbeat(MINUTE), event(5 * HOUR, 1, "b", 1, WAIT)];
    assert_eq!(outcomes(records)[0].1, "failing");
}

#[test]
fn a_line_that_names_nothing_and_starts_nothing_makes_no_group_grow() {
    let line = |time| log(time, "secret.go:1", "Couldn't get secret app/tls: secret \"tls\" not found");
    let mut fold_state = FoldState::new(RULES.clone(), None);
    add(&fold_state, &(0..100).map(|minute| line(minute * MINUTE)).collect::<Vec<_>>());
    let mut observations = 0;
    while let Some(changes) = fold_state.fold_some(|rows| rows.observations.len()).unwrap() {
        observations += changes.settled.iter().sum::<usize>();
    }
    let working: usize =
        fold_state.working_rows(|parts| parts.iter().map(|it| it.observations.len()).sum::<usize>()).iter().sum();
    assert_eq!((observations, working), (90, 10));
}

#[test]
fn a_line_that_names_nothing_counts_once_with_and_without_its_header() {
    let copies = ["secret.go:1", ""].map(|it| log(0, it, "Couldn't get secret app/tls: secret \"tls\" not found"));
    let rows = rows_after(&[&copies]);
    assert_eq!(rows.iter().filter(|row| row.table == Table::Observations).count(), 1);
    assert_eq!(rows, rows_after(&[&copies[1..], &copies[..1]]));
}

#[test]
fn a_group_that_is_too_large_for_memory_keeps_each_messages_words() {
    let words =
        |nth: i64| format!(r#"MountVolume.SetUp failed for volume "data" pod "web-0" : access denied, request {nth}"#);
    let mut fold_state = FoldState::new(RULES.clone(), None);
    // Out of order, so that neighbours in time lie in different segments.
    (0..3000).map(|it| it * 7 % 3000).for_each(|nth| add(&fold_state, &[log(nth * SECOND, "a.go:1", &words(nth))]));
    let (mut rows, parts) = (Rows::default(), fold_state.finish(|rows| Ok(std::mem::take(rows))).unwrap());
    assert!(parts.len() > 2, "the rows were handed on all at once");
    parts.into_iter().for_each(|part| rows.append(part));
    let [episode] = &rows.episodes[..] else { panic!("{:?}", rows.episodes) };
    assert_eq!((episode.failures, &episode.message), (3000, &words(2999)));
    assert_eq!(episode.evidence, "access denied, request 2999");
    rows.observations.sort_by_key(|it| it.time);
    assert!(rows.observations.into_iter().map(|it| it.quoted.message).eq((0..3000).map(words)));
}

#[test]
fn a_silent_provisioner_is_quoted_though_observations_are_skipped() {
    let waiting = "Waiting for a volume to be created either by the external provisioner 'disk.csi.example' or manually by the system administrator.";
    let mut record = event(0, 0, "a", 9, waiting);
    let Some(Body::Event(event)) = &mut record.body else { panic!() };
    (event.reason, event.first_time_micros) = ("ExternalProvisioning".into(), START - 2 * MINUTE);
    event.object.as_mut().unwrap().kind = "PersistentVolumeClaim".into();
    let mut fold_state = FoldState::new(RULES.clone(), None);
    fold_state.skip_observations();
    add(&fold_state, &[record]);
    let quoted = fold_state.finish(|rows| Ok((rows.episodes[0].cause.clone(), rows.episodes[0].message.clone())));
    assert_eq!(quoted.unwrap(), [("driver_unavailable".into(), waiting.into())]);
}

/// The identities of all rows, after folding whenever a batch has been added.
fn rows_after(batches: &[&[Record]]) -> Vec<RowId> {
    let mut evaluator = Evaluator::default();
    batches.iter().for_each(|batch| evaluator.add(batch));
    evaluator.rows()
}
