//! No clock deletes anything, and one cluster's clock or name cannot change what is found in another.

use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mountwatch_proto::{Envelope, Heartbeat, Listing, Object, Pod, Record, object::State, record::Body};
use mountwatch_tests::product::{Run, findings, mountwatch, text_of};
use mountwatch_tests::services::{Kafka, eventually_equal, scratch, with_clock};
use prost::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::fixtures::{Server, get, heavy, import, march, serve_command, stored, storm_of};

const THREE_YEARS: i64 = 3 * 365 * 86_400;

pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

pub fn heartbeat(seconds: i64, cluster_uid: &str) -> Record {
    let (source, cluster_uid) = ("events".to_owned(), cluster_uid.to_owned());
    let heartbeat = Heartbeat { source, cluster_uid, interval_seconds: 300, ..Heartbeat::default() };
    Record::new(in_seconds(seconds).as_microsecond(), Body::Heartbeat(heartbeat))
}

pub fn send(kafka: &Kafka, cluster: &str, records: Vec<Record>) {
    let producer: BaseProducer =
        rdkafka::ClientConfig::new().set("bootstrap.servers", kafka.address()).create().unwrap();
    let payload = Envelope { cluster: cluster.to_owned(), records }.encode_to_vec();
    producer.send(BaseRecord::to("mountwatch").key(cluster).payload(&payload)).unwrap();
    producer.flush(Duration::from_secs(60)).unwrap();
}

#[test]
fn an_imported_event_from_the_future_is_set_aside_and_named() {
    let store = scratch();
    let path = text_of(store.path());
    import(store.path()).text_for(storm_of("web", in_seconds(-60)));
    let output =
        mountwatch(["import", "-", "--cluster=other", "--store", path]).fed(storm_of("early", in_seconds(THREE_YEARS)));
    assert!(String::from_utf8_lossy(&output.stderr).contains("1 dated in the future"), "{output:?}");

    let report = mountwatch(["report", "--format=json", "--store", path]).json();
    assert!(report["as_of"].as_str().unwrap().parse::<Timestamp>().unwrap() <= Timestamp::now());
    let found: Vec<_> = findings(&["--store", path]).iter().map(|it| json!([it["kind"], it["clusters"]])).collect();
    assert_eq!(found, [json!(["blind_spot", ["other"]]), json!(["retry_storm", ["prod-0"]])]);
    let gaps = stored("SELECT reason FROM gaps WHERE source = 'clock'", store.path());
    assert!(gaps[0]["reason"].as_str().unwrap().contains("event of early/early is dated"), "{gaps:?}");

    // In one paste, it does not age the rest either.
    let both = storm_of("web", march()) + &storm_of("early", in_seconds(THREE_YEARS));
    let report = mountwatch(["report", "-"]).text_for(both);
    assert!(report.contains("web/web") && report.contains("in the future"), "{report}");
}

const PODS_AND_MESSAGES: &str =
    "SELECT string_agg(pod, ' ' ORDER BY pod) AS pods, (SELECT count(*) FROM observations) AS messages FROM episodes";

fn evaluation(store: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(store.join("evaluation.json")).unwrap()).unwrap()
}

/// Upkeep follows an evaluation, so the second from now comes after a whole one.
fn wait_for_upkeep(server: &Server, store: &Path) {
    eventually_equal("it is ready", true, || get(&format!("{}/readyz", server.url)).is_ok());
    for _ in 0..2 {
        let before = evaluation(store)["evaluated_at"].take();
        eventually_equal("it evaluates", true, || evaluation(store)["evaluated_at"] != before);
    }
}

#[test]
fn a_mark_of_expiry_in_the_future_is_mended_and_deletes_nothing() {
    let store = scratch();
    import(store.path()).text_for(storm_of("old", in_seconds(-60)));
    let mut state = evaluation(store.path());
    state["expired_before"] = json!(in_seconds(46 * 86_400).as_microsecond());
    std::fs::write(store.path().join("evaluation.json"), state.to_string()).unwrap();
    import(store.path()).arg("--records-only").text_for(storm_of("new", in_seconds(-30)));

    let server = Server::start(&mut serve_command(store.path()));
    assert_eq!(server.finds("records had been expired up to")["kind"], "blind_spot");
    wait_for_upkeep(&server, store.path());
    assert_eq!(server.post_sql(PODS_AND_MESSAGES).1, json!([{"pods": "new old", "messages": 2}]));
    assert!(evaluation(store.path())["expired_before"].as_i64().unwrap() <= Timestamp::now().as_microsecond());
}

#[test]
fn a_record_that_was_set_aside_is_admitted_when_its_time_comes() {
    let store = scratch();
    let server = Server::start(&mut serve_command(store.path())).ready();
    import(store.path()).arg("--records-only").text_for(storm_of("web", in_seconds(5 * 60 + 20)));
    server.finds("in the future");
    eventually_equal("it is admitted", json!([{"pod": "web"}]), || server.post_sql("SELECT pod FROM episodes").1);
    assert_eq!(server.post_sql("SELECT * FROM gaps").1, json!([]));
}

mod services {
    use super::*;

    #[test]
    fn neither_a_heartbeat_from_the_future_nor_a_namesake_hides_anything() {
        let _turn = heavy();
        let (kafka, store) = (Kafka::start(None), scratch());
        let server = Server::start(serve_command(store.path()).args(["--kafka", &kafka.address()]));
        send(&kafka, "skewed", vec![heartbeat(-3600, "a"), heartbeat(THREE_YEARS, "a")]);
        server.finds("a heartbeat for events is dated");
        let silent = "SELECT cluster, state FROM coverage WHERE source = 'events'";
        assert_eq!(server.post_sql(silent).1, json!([{"cluster": "skewed", "state": "silent"}]));

        import(store.path()).text_for(storm_of("web", in_seconds(-60)));
        let pod = Object {
            namespace: "web".to_owned(),
            name: "web".to_owned(),
            uid: "uid-web".to_owned(),
            watched: true,
            state: Some(State::Pod(Pod { phase: "Pending".to_owned(), ..Pod::default() })),
            ..Object::default()
        };
        let listing = |seconds, uid: &str| {
            let listing = Listing { kind: "Pod".to_owned(), cluster_uid: uid.to_owned() };
            Record::new(in_seconds(seconds).as_microsecond(), Body::Listing(listing))
        };
        let pod = Record::new(in_seconds(-1900).as_microsecond(), Body::Object(pod));
        send(
            &kafka,
            "prod-0",
            vec![pod, heartbeat(-50, "one"), heartbeat(-30, "other"), listing(-20, "other"), heartbeat(-10, "one")],
        );
        let clash = server.finds("more than one cluster reports as prod-0");
        assert!(clash["evidence"].as_str().unwrap().contains("one and other"), "{clash}");
        let state = || server.post_sql("SELECT state FROM episodes WHERE pod = 'web' AND failures > 0").1;
        assert_eq!(state(), json!([{"state": "failing"}]));
        eventually_equal("the storm stays", true, || server.findings().iter().any(|it| it["kind"] == "retry_storm"));
    }

    #[test]
    fn an_evaluator_whose_clock_is_far_off_deletes_nothing() {
        let store = scratch();
        import(store.path()).text_for(storm_of("web", in_seconds(-60)));
        for offset in ["+0", "+365d", "-365d", "+60d", "+0"] {
            let server = Server::start(with_clock(offset, &mut serve_command(store.path())));
            wait_for_upkeep(&server, store.path());
            assert_eq!(server.post_sql(PODS_AND_MESSAGES).1, json!([{"pods": "web", "messages": 1}]), "{offset}");
            assert!(server.process.terminate());
        }
        mountwatch(["rebuild", "--store", text_of(store.path())]).text();
        assert_eq!(stored(PODS_AND_MESSAGES, store.path()), [json!({"pods": "web", "messages": 1})]);
    }

    #[test]
    fn a_lease_from_the_future_is_ended_unless_its_holder_is_alive() {
        let store = scratch();
        import(store.path()).text_for(storm_of("web", in_seconds(-60)));
        let ahead = Server::start(with_clock("+365d", &mut serve_command(store.path()))).ready();
        let mut standby = Server::start(&mut serve_command(store.path()));
        standby.process.says("standing by");
        drop(ahead);
        standby.finds("lease ran until");
        import(store.path()).text_for(storm_of("later", in_seconds(-30)));
        standby.finds("later/later");
    }

    #[test]
    fn what_an_ingester_with_a_slow_clock_takes_in_is_admitted_and_kept() {
        for is_served_already in [false, true] {
            let store = scratch();
            let serve = || Server::start(&mut serve_command(store.path()));
            let early = is_served_already.then(serve).inspect(|server| wait_for_upkeep(server, store.path()));
            for (pod, offset) in [("minutes", "-6m"), ("months", "-60d")] {
                let output =
                    with_clock(offset, import(store.path()).arg("--records-only")).fed(storm_of(pod, in_seconds(0)));
                assert!(String::from_utf8_lossy(&output.stderr).contains("set aside 1"), "{output:?}");
            }
            let server = early.unwrap_or_else(serve);
            wait_for_upkeep(&server, store.path());
            wait_for_upkeep(&server, store.path());
            assert_eq!(server.post_sql(PODS_AND_MESSAGES).1, json!([{"pods": "minutes months", "messages": 2}]));
            assert_eq!(server.post_sql("SELECT * FROM gaps").1, json!([]));
        }
    }
}
