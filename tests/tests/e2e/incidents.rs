//! One fault is one incident, with its place, its cause, its cost and evidence that bears it out.

use mountwatch_tests::product::{Run, import_simulation, mountwatch, sql, text_of};
use mountwatch_tests::services::{eventually, eventually_equal, scratch};
use mountwatch_tests::sim::{Effect, Fault, Fleet, PAIRS, Scenario};
use serde_json::{Value, json};

use crate::detectors::{scenario, small};
use crate::fixtures::{
    Server, examples, failed_mount, files_of, get, import, import_into, march, pod_started, rows_for, serve_command,
    stored, storm_of,
};

/// Without the stuck volumes that every simulated fleet has.
const FAULTS: &str = "SELECT cause, slice FROM incidents WHERE cause IS DISTINCT FROM 'deadline_exceeded'";

#[test]
fn the_two_faults_of_the_examples_are_two_incidents_that_lead_the_report() {
    let report = mountwatch(["report", &examples(), "--format=json"]).json();
    let critical: Vec<_> =
        report["incidents"].as_array().unwrap().iter().filter(|it| it["severity"] == "critical").collect();
    let mut places: Vec<_> = critical.iter().map(|it| json!([it["cause"], it["slice"]])).collect();
    places.sort_by_key(Value::to_string);
    let wanted = [
        json!(["attach_limit", {"zone": "eu-west-1b", "instance_type": "r6i.2xlarge"}]),
        json!(["mount_helper_missing", {"kernel_version": "6.12.40", "driver": "efs.csi.aws.com"}]),
    ];
    assert_eq!(places, wanted);
    for incident in critical {
        let own = report["findings"].as_array().unwrap().iter().filter(|it| it["incident"] == incident["id"]);
        assert_eq!((own.count(), incident["findings"].as_array().unwrap().len()), (2, 2));
        let query = format!(
            "SELECT count(DISTINCT namespace || pod) AS pods, sum(elapsed_seconds) / 60 AS minutes FROM episodes \
            WHERE cause = '{}' AND elapsed_seconds >= 120",
            incident["cause"].as_str().unwrap()
        );
        let truth = sql(&query, &["--input", &examples()]).remove(0);
        assert_eq!(incident["pods"], truth["pods"]);
        assert!(
            (incident["pod_minutes"].as_f64().unwrap() - truth["minutes"].as_f64().unwrap()).abs() <= 1.0,
            "{incident} {truth}"
        );
    }
}

#[test]
fn slow_attaches_brief_failures_and_failing_detaches_are_each_one_incident() {
    for (name, slice) in [
        ("slow-zone", json!({"zone": "eu-west-1a"})),
        ("flaky-everywhere", json!({"operation": "attach"})),
        ("detaches-on-one-size", json!({"instance_type": "m6i.4xlarge"})),
    ] {
        let (_folder, files) = files_of(&Fleet { hours: 5.0, ..scenario(name, 1) });
        let wanted = json!({"cause": Scenario::named(name).unwrap().cause, "slice": slice});
        assert_eq!(sql(FAULTS, &["--input", text_of(&files)]), [wanted], "{name}");
    }
}

#[test]
fn a_cluster_that_has_always_stumbled_is_no_incident_and_one_that_begins_to_is() {
    let stumbling = Fault::new("attach", &[("cluster", "prod-1")], Effect::Stumbles("api error InternalError"), 0.4);
    for (from_hour, wanted) in
        [(0.0, json!([])), (3.0, json!([{"cause": "cloud_rejected", "slice": {"cluster": "prod-1"}}]))]
    {
        let (fleet, store) = (
            Fleet { clusters: 2, hours: 5.0, faults: vec![stumbling.clone().from_hour(from_hour)], ..small(1) },
            scratch(),
        );
        import_simulation(&fleet.simulate(), store.path());
        assert_eq!(json!(stored(FAULTS, store.path())), wanted);
    }
}

#[test]
fn the_evidence_of_a_hotspot_gives_its_numbers_and_its_volumes_on_a_longer_store() {
    let fault = Fault::new("attach", &[("zone", "eu-west-1b")], Effect::Breaks("api error InternalError"), 0.5);
    let (fleet, store) = (Fleet { nodes: 30, hours: 30.0, faults: vec![fault], ..small(1) }, scratch());
    import_simulation(&fleet.simulate(), store.path());
    // The counts are exact even where the search saw only a sample.
    let source = ["--store", text_of(store.path()), "--set=hotspot_trials=300"];
    let hotspot = sql("SELECT summary, evidence_sql FROM findings WHERE kind = 'hotspot'", &source).remove(0);
    let [inside, outside] = &stored(hotspot["evidence_sql"].as_str().unwrap(), store.path())[..] else {
        panic!("{hotspot}")
    };
    let summary = hotspot["summary"].as_str().unwrap();
    let measure = if summary.contains("got stuck") { "stuck" } else { "failed" };
    let counts = |row: &Value| format!("{} of {} ", row[measure], row["episodes"]);
    assert!(
        summary.starts_with(&counts(inside)) && summary.contains(&format!("against {}", counts(outside))),
        "{summary} {inside} {outside}"
    );
    assert!(inside["volumes"][0].as_str().unwrap().starts_with("pvc-"));
}

#[test]
fn two_faults_with_one_error_are_two_incidents_and_each_storms_evidence_is_its_own() {
    for pair in PAIRS.iter().filter(|it| ["two-zones", "a-burst-beside-stuck-volumes"].contains(&it.name)) {
        let store = scratch();
        import_simulation(&pair.fleet(100).simulate(), store.path());
        let report = mountwatch(["report", "--format=json", "--store", text_of(store.path())]).json();
        let own = |key: &str| report[key].as_array().unwrap().iter().filter(|it| it["cause"] == pair.cause);
        let last = own("incidents").max_by_key(|it| it["started_at"].as_str()).unwrap();
        assert_eq!((own("incidents").count(), &last["severity"]), (2, &json!("critical")), "{}", pair.name);
        for storm in own("findings").filter(|it| it["kind"] == "retry_storm") {
            assert_eq!(storm["episodes"], stored(storm["evidence_sql"].as_str().unwrap(), store.path()).len());
        }
    }
}

#[test]
fn a_regression_is_told_with_the_change_that_is_blamed() {
    let query = "SELECT id, changes FROM incidents WHERE kind = 'upgrade_regression'";
    let incident = sql(query, &["--input", &examples()]).remove(0);
    let blamed = incident["changes"].as_array().unwrap().iter().filter(|it| it["is_blamed"] == true);
    assert!(blamed.clone().count() > 0 && blamed.clone().all(|it| it["version"] == "6.12.40"), "{incident}");
    let told =
        mountwatch(["incident", incident["id"].as_str().unwrap(), "--format=markdown", "--input", &examples()]).text();
    for words in ["## Course", "pod-minutes lost", "to 6.12.40 on node-", "blamed by the test for harm", "still open"] {
        assert!(told.contains(words), "{words}: {told}");
    }
}

#[test]
fn what_has_ended_is_reported_and_only_what_was_mended_is_resolved() {
    let store = scratch();
    import_into("mended", store.path(), storm_of("web", march()));
    import_into("shut", store.path(), storm_of("db", march()));
    let server = Server::start(&mut serve_command(store.path())).ready();
    let started = pod_started("web", march() + jiff::SignedDuration::from_mins(1)).to_string().replace("shop", "web");
    import_into("mended", store.path(), started);
    mountwatch(["retire", "shut", "--store", text_of(store.path())]).text();
    let states = || {
        let all: Vec<Value> = serde_json::from_str(&get(&format!("{}/api/v1/incidents", server.url)).unwrap()).unwrap();
        all.into_iter()
            .map(|it| (it["clusters"][0].as_str().unwrap().to_owned(), it["state"].clone()))
            .collect::<Value>()
    };
    eventually_equal("both end", json!({"mended": "resolved", "shut": "unwatched"}), states);
    let report = server.asked("", &["report", "--since=7d"]).text();
    assert!(
        report.contains("0 open incidents. Ended in the last 7d") && report.contains("UNWATCHED WARNING"),
        "{report}"
    );
    let id = server.post_sql("SELECT id FROM incidents WHERE state = 'resolved'").1[0]["id"].take();
    let told = server.asked("", &["incident", id.as_str().unwrap()]).text();
    assert!(told.contains("to 2026-03-01 09:31:00 UTC (31m)") && told.contains("1 succeeded"), "{told}");
}

#[test]
fn one_fault_in_2500_namespaces_is_one_incident() {
    let events = (0..2500).map(|tenant| {
        let mut event =
            failed_mount(&format!("web-{tenant}"), 15, 15 + tenant % 20, march(), "secret \"web\" not found");
        let namespace = json!(format!("tenant-{tenant}"));
        (event["metadata"]["namespace"], event["involvedObject"]["namespace"]) = (namespace.clone(), namespace);
        format!("{event}\n")
    });
    let wanted = json!([{"severity": "critical", "cause": "config_missing", "pods": 2500, "namespaces": 2500}]);
    assert_eq!(rows_for("SELECT severity, cause, pods, namespaces FROM incidents", events.collect::<String>()), wanted);
}

#[test]
fn an_incident_outlasts_a_restart_stays_queryable_once_resolved_and_returns_under_a_new_id() {
    let (store, query) = (scratch(), "SELECT id, state, pod_minutes FROM incidents ORDER BY state DESC");
    let fail = |pod: &str, minutes: i64| {
        let end = march() + jiff::SignedDuration::from_mins(minutes);
        import(store.path())
            .arg("--records-only")
            .text_for(failed_mount(pod, 20, 30, end, "secret \"web\" not found").to_string())
    };
    fail("web-0", 0);
    let server = Server::start(&mut serve_command(store.path())).ready();
    let first = server.post_sql(query).1[0].take();
    assert_eq!((&first["state"], &first["pod_minutes"]), (&json!("open"), &json!(30)));
    drop(server);
    assert_eq!(json!(stored(query, store.path())), json!([first]));

    let server = Server::start(&mut serve_command(store.path())).ready();
    import(store.path())
        .arg("--records-only")
        .text_for(pod_started("web-0", march() + jiff::SignedDuration::from_mins(1)).to_string());
    let resolved = json!({"id": first["id"], "state": "resolved", "pod_minutes": 30});
    eventually_equal("it resolves", json!([resolved]), || server.post_sql(query).1);
    fail("web-1", 40);
    eventually_equal("it returns", Some(2), || server.post_sql(query).1.as_array().map(Vec::len));
    drop(server);
    let rows = stored(query, store.path());
    assert!(
        rows.len() == 2 && rows[0] == resolved && rows[1]["state"] == "open" && rows[1]["id"] != first["id"],
        "{rows:?}"
    );
}

#[test]
fn why_and_incident_take_the_incidents_of_a_server_that_holds_the_store() {
    let store = scratch();
    import_into("prod", store.path(), failed_mount("web", 5, 4, march(), "permission denied").to_string());
    let on_store = |arguments: &[&str]| {
        let mut command = mountwatch(arguments);
        command.args(["--store", text_of(store.path()), "--format=json"]);
        command
    };
    let incidents = |flags: &[&str]| on_store(&["why", "shop/web"]).args(flags).json()["incidents"].clone();
    assert_eq!(incidents(&[]), json!([]));

    // Only with this setting is so short a failure a finding.
    let server = Server::start(serve_command(store.path()).arg("--set=storm_after=3m")).ready();
    let id = eventually("the server's is shown", || incidents(&[])[0]["id"].as_str().map(str::to_owned).ok_or(()));
    assert_eq!(on_store(&["incident", &id]).json()["kind"], "retry_storm");
    assert_eq!(incidents(&["-n", "shop"])[0]["id"], id);
    assert_eq!(on_store(&["incident", &id, "-n", "other"]).fed("").status.code(), Some(2));
    assert_eq!(incidents(&["--set=storm_after=1h"]), json!([]));

    assert!(server.process.terminate());
    assert_eq!(incidents(&[]), json!([]));
}

#[test]
fn why_and_incident_judge_an_import_that_the_server_no_longer_does() {
    let store = scratch();
    import_into("old", store.path(), storm_of("web", march()));
    let server = Server::start(serve_command(store.path()).arg("--set=imports_judged_for=1s")).ready();
    let on_store = |words: [&str; 2]| mountwatch(words).args(["--store", text_of(store.path()), "-o=json"]).json();
    let notices =
        || server.asked("", &["sql", "SELECT clusters FROM findings WHERE severity = 'info'", "-o=json"]).json();
    eventually_equal("it is left out", json!([{"clusters": ["old"]}]), notices);
    let incident = on_store(["why", "web/web"])["incidents"][0].clone();
    assert_eq!(incident["clusters"], json!(["old"]));
    assert_eq!(on_store(["incident", incident["id"].as_str().unwrap()])["kind"], "retry_storm");
}
