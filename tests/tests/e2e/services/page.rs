//! The page in Chromium, behind TLS and a token, on a store that is fed through Kafka. `tests/web` has the rest.

use std::process::Command;

use mountwatch_tests::product::{Run, collector, mountwatch, project};
use mountwatch_tests::services::{Kafka, eventually, scratch};
use serde_json::{Value, json};

use crate::clocks::{heartbeat, in_seconds, send};
use crate::fixtures::{Server, heavy, pod_started, serve_command, storm_of, write};
use crate::fleet::FLEET;
use crate::server::self_signed;

#[test]
fn a_resolved_incident_opens_from_its_link_and_no_link_holds_the_token() {
    let _turn = heavy();
    let (kafka, store, folder) = (Kafka::start(None), scratch(), scratch());
    let ([certificate, key], token) = (self_signed(&folder), write(&folder, "token", "open-sesame"));
    let flags = [
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
        "--token-file",
        &token,
        "--fleet",
        &write(&folder, "fleet.toml", FLEET),
    ];
    let server = Server::start(serve_command(store.path()).args(flags).args(["--kafka", &kafka.address()]));
    let collect =
        |input: String| collector(["files", "-", "--cluster=prod-eu", "--kafka", &kafka.address()]).text_for(input);
    let incident = |state: &str| {
        eventually(state, || {
            let mut ask = mountwatch([
                "sql",
                &format!("SELECT id FROM incidents WHERE state = '{state}' AND kind = 'retry_storm'"),
                "--format=json",
            ]);
            let output =
                ask.args(["--server", &server.url, "--server-ca", &certificate, "--token-file", &token]).fed("");
            serde_json::from_slice::<Value>(&output.stdout)
                .ok()
                .and_then(|rows| Some(rows[0]["id"].as_str()?.to_owned()))
                .ok_or(output)
        })
    };
    ["prod-eu", "staging"].into_iter().for_each(|cluster| send(&kafka, cluster, vec![heartbeat(0, cluster)]));
    collect(storm_of("web", in_seconds(-60)));
    incident("open");
    collect(pod_started("web", in_seconds(-30)).to_string().replace("shop", "web"));

    mountwatch_tests::services::tools_with("web");
    let mut visit = Command::new("node");
    visit
        .arg(project().join("tests/web/visit.mjs"))
        .args([server.url.replace("//", "//me:open-sesame@"), incident("resolved")]);
    let seen = visit.json();
    assert!(
        ["resolved", "web/web", "ended 20"].iter().all(|it| seen["resolved"].as_str().unwrap().contains(it)),
        "{seen}"
    );
    assert_eq!((&seen["episodes"], &seen["errors"]), (&json!(["web/web"]), &json!([])));
    assert!(seen["links"].as_array().unwrap().len() > 10 && !seen.to_string().contains("open-sesame"), "{seen}");
    assert!(
        seen["fleet"][0].as_str().unwrap().contains("env=prod")
            && seen["fleet"][1].as_str().unwrap().contains("staging"),
        "{seen}"
    );
}
