//! Stores on S3, Azure's Blob Storage and Google Cloud Storage.

use std::process::Command;

use mountwatch_tests::product::{Run, collector, mountwatch, sql, text_of};
use mountwatch_tests::services::{Kafka, Process, eventually, eventually_equal, free_ports, scratch, tool};
use serde_json::json;

use crate::fixtures::{ALL_EPISODES, Minio, Server, files_of, get, heavy, stored};
use crate::store::troubled_fleet;

/// A request for the container `bucket`, signed with the account's key. The arguments are the endpoint and the key.
const MAKE_CONTAINER: &str = r#"
import base64, email.utils, hmac, sys, urllib.request
headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
signed = "PUT" + "\n" * 12 + "".join(f"{k}:{v}\n" for k, v in headers.items()) + "/tester/tester/bucket\nrestype:container"
signature = base64.b64encode(hmac.digest(base64.b64decode(sys.argv[2]), signed.encode(), "sha256")).decode()
headers["authorization"] = f"SharedKey tester:{signature}"
urllib.request.urlopen(urllib.request.Request(sys.argv[1] + "/tester/bucket?restype=container", headers=headers, method="PUT"))
"#;

#[test]
fn s3_takes_concurrent_writers() {
    let _turn = heavy();
    let minio = Minio::start();
    takes_concurrent_writers("s3://bucket/fleet", &minio.process, |command| minio.admit(command));
}

#[test]
#[ignore = "run by tests/integrations"]
fn azurite_takes_concurrent_writers() {
    let _turn = heavy();
    let (port, key) = (free_ports().to_string(), "dGVzdC1wYXNzd29yZA==");
    let mut command = tool("azurite-blob");
    command.args([
        "--blobHost",
        "127.0.0.1",
        "--blobPort",
        &port,
        "--inMemoryPersistence",
        "--disableTelemetry",
        "--silent",
    ]);
    let mut azurite = Process::start(command.env("AZURITE_ACCOUNTS", format!("tester:{key}")));
    azurite.says("successfully listens");
    let endpoint = format!("http://127.0.0.1:{port}");
    Command::new("python3").args(["-c", MAKE_CONTAINER, &endpoint, key]).text();
    takes_concurrent_writers("az://bucket/fleet", &azurite, |mut command| {
        command.envs([("AZURITE_BLOB_STORAGE_URL", &*endpoint), ("AZURE_STORAGE_USE_EMULATOR", "true")]);
        command.envs([("AZURE_STORAGE_ACCOUNT_NAME", "tester"), ("AZURE_STORAGE_ACCOUNT_KEY", key)]);
        command
    });
}

/// The emulator takes no upload through the XML API, so its store is written to a folder first.
#[test]
#[ignore = "run by tests/integrations"]
fn a_store_is_read_from_fake_gcs() {
    let ((_folder, files), data, port) = (files_of(&troubled_fleet()), scratch(), free_ports());
    let (store, address) = (data.path().join("bucket/fleet"), format!("127.0.0.1:{port}"));
    mountwatch(["import", text_of(&files), "--cluster=prod-0", "--store", text_of(&store)]).text();
    let mut command = tool("fake-gcs-server");
    command.args(["-scheme=http", "-host=127.0.0.1", &format!("-port={port}"), "-public-host", &address]);
    let _server = Process::start(command.args(["-backend=memory", "-data", text_of(data.path())]));
    eventually("it listens", || get(&format!("http://{address}/storage/v1/b")));
    let account = json!({
        "gcs_base_url": format!("http://{address}"),
        "disable_oauth": true,
        "client_email": "",
        "private_key": "",
        "private_key_id": "",
    });
    let mut query = mountwatch(["sql", ALL_EPISODES, "--format=json", "--store=gs://bucket/fleet"]);
    query.env("GOOGLE_SERVICE_ACCOUNT_KEY", account.to_string()).env("GOOGLE_ALLOW_HTTP", "true");
    assert!(query.json() == json!(stored(ALL_EPISODES, &store)));
}

/// Two ingesters commit at once, and a second evaluator does no harm.
fn takes_concurrent_writers(url: &str, service: &Process, admit: impl Fn(Command) -> Command) {
    let (kafka, (_folder, files)) = (Kafka::start(None), files_of(&troubled_fleet()));
    let on_store = |arguments: &[&str]| admit(mountwatch([arguments, &["--store", url]].concat()));
    let serve = |role| {
        Server::start(&mut on_store(&[
            "serve",
            "--flush=300ms",
            "--interval=3s",
            "--role",
            role,
            "--kafka",
            &kafka.address(),
        ]))
    };
    let (_ingesters, first) = ([serve("ingest"), serve("ingest")], serve("evaluate").ready());
    let mut second = serve("evaluate");
    second.process.says("standing by");

    let per_cluster =
        sql("SELECT count(*) AS episodes, sum(failures) AS failures FROM episodes", &["--input", text_of(&files)])
            .remove(0);
    let send =
        |cluster| drop(collector(["files", text_of(&files), "--kafka", &kafka.address(), "--cluster", cluster]).text());
    let query = "SELECT count(*) AS episodes, sum(failures) AS failures FROM episodes GROUP BY cluster";
    ["a", "b", "c"].into_iter().for_each(send);
    eventually_equal("both evaluators serve it", [json!(vec![&per_cluster; 3]), json!(vec![&per_cluster; 3])], || {
        [first.post_sql(query).1, second.post_sql(query).1]
    });

    // The store stalls while more arrives, and the first evaluator dies.
    service.signal("STOP");
    ["d", "a"].into_iter().for_each(send);
    drop(first);
    std::thread::sleep(std::time::Duration::from_secs(3));
    service.signal("CONT");
    eventually_equal("the second takes over", json!(vec![&per_cluster; 4]), || second.post_sql(query).1);
    assert_eq!(on_store(&["sql", query, "--format=json"]).json(), json!(vec![&per_cluster; 4]));
}
