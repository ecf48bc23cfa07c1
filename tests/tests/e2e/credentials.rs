//! The analyzer masks what an older collector, or an earlier release, let through.

use std::path::Path;
use std::time::Duration;

use mountwatch_proto::{Event, Record, Reference, record::Body};
use mountwatch_tests::product::{Run, mountwatch, text_of};
use mountwatch_tests::services::{Kafka, eventually_equal, python, scratch};
use prost::Message;
use serde_json::json;

use crate::clocks::{in_seconds, send};
use crate::fixtures::{Server, heavy, import, ingester, pod_started, serve_command, stored, storm_of, write};
use crate::retention::import_long_ago;

const LEAK: &str = "mount failed: -o password=&s3cr3t,vers=3.0";
const MASKED: &str = "mount failed: -o password=***,vers=3.0";

/// Whether any current file of these tables has the credential, for a reader that is not mountwatch.
fn leaks(store: &Path) -> bool {
    let script = "import deltalake, os, sys\n\
        rows = [deltalake.DeltaTable(f'{sys.argv[1]}/{name}').to_pyarrow_table().to_pylist() for name in ('records', 'episodes', 'observations')]\n\
        print('s3cr3t' in str(rows), flush=True)\nos._exit(0)";
    python().args(["-c", script]).arg(store).text() == "True\n"
}

fn leaky_event() -> Record {
    let time = in_seconds(-60).as_microsecond();
    let event = Event {
        reason: "FailedMount".to_owned(),
        message: format!("MountVolume.SetUp failed for volume \"share\" : {LEAK}"),
        object: Some(Reference { kind: "Pod".to_owned(), name: "web".to_owned(), ..Reference::default() }),
        ..Event::default()
    };
    Record::new(time, Body::Event(event))
}

mod services {
    use super::*;

    #[test]
    fn an_older_collectors_credential_never_reaches_the_store() {
        let _turn = heavy();
        let kafka = Kafka::start(None);
        let (server, store) = ingester(&kafka.address());
        send(&kafka, "old", vec![leaky_event()]);
        eventually_equal("it is stored", vec![json!({"evidence": MASKED})], || {
            stored("SELECT evidence FROM episodes", store.path())
        });
        assert!(server.process.terminate());
        mountwatch(["rebuild", "--store", text_of(store.path())]).text();
        assert!(!leaks(store.path()));
    }

    #[test]
    fn a_rebuild_masks_stored_records_frozen_episodes_and_resolved_incidents() {
        let (store, then) = (scratch(), in_seconds(-21 * 86_400));
        let started = |pod: &str, hours| pod_started(pod, then + Duration::from_hours(hours)).to_string();
        let history = storm_of("old", then) + &started("old", 1).replace("shop", "old") + &started("later", 5);
        import_long_ago(store.path(), 20, &history);
        import(store.path()).arg("--records-only").text_for(storm_of("new", in_seconds(0)));
        let server = Server::start(&mut serve_command(store.path()));
        eventually_equal("the old records have expired", json!([{"kept": 1}]), || {
            server.post_sql("SELECT count(*) AS kept FROM observations").1
        });
        let mut incident = server.post_sql("SELECT * FROM incidents").1[0].take();
        assert!(server.process.terminate());

        // Another Delta writer stands in for the earlier release, whose files have no checksums.
        let script = "import deltalake, os, pyarrow, sys\n\
            store, record, leak = sys.argv[1], bytes.fromhex(sys.argv[2]), sys.argv[3]\n\
            records = deltalake.DeltaTable(store + '/records').to_pyarrow_table().slice(0, 1)\n\
            records = records.set_column(records.schema.get_field_index('record'), 'record', pyarrow.array([record]))\n\
            deltalake.write_deltalake(store + '/records', records, mode='append')\n\
            deltalake.DeltaTable(store + '/episodes').update(new_values={'evidence': leak}, predicate=\"pod = 'old'\")\nos._exit(0)";
        let record: String = leaky_event().encode_to_vec().iter().map(|byte| format!("{byte:02x}")).collect();
        python().args(["-c", script, text_of(store.path()), &record, LEAK]).text();
        (incident["id"], incident["evidence"], incident["resolved_at"]) =
            (json!("past"), json!(LEAK), json!(in_seconds(0)));
        std::fs::create_dir_all(store.path().join("incidents")).unwrap();
        let incidents = write(
            &store,
            &format!("incidents/{}.json", in_seconds(0).as_second() / 86_400),
            json!([incident]).to_string(),
        );
        assert!(leaks(store.path()));

        mountwatch(["rebuild", "--store", text_of(store.path())]).text();
        let query = "SELECT pod, evidence FROM episodes WHERE pod IN ('old', 'web') ORDER BY pod";
        assert_eq!(stored(query, store.path()), ["old", "web"].map(|pod| json!({"pod": pod, "evidence": MASKED})));
        assert!(!leaks(store.path()) && std::fs::read_to_string(incidents).unwrap().contains(MASKED));
    }
}
