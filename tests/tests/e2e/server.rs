//! Queries over HTTP and the Postgres protocol, and who may make them.

use std::process::Command;

use mountwatch_tests::product::{Run, findings, mountwatch, text_of};
use mountwatch_tests::services::{eventually, eventually_equal, free_ports, scratch};
use reqwest::blocking::Client;
use serde_json::json;
use tempfile::TempDir;

use crate::fixtures::{Server, failed_mount, get, import_into, march, serve_command, write};

fn small_store() -> TempDir {
    let store = scratch();
    let event = failed_mount("web-0", 20, 30, march(), "secret \"web\" not found");
    mountwatch(["import", "-", "--cluster=prod", "--store"]).arg(store.path()).text_for(event.to_string());
    store
}

#[test]
fn remote_sql_is_read_only_and_bounded() {
    let store = small_store();
    let server =
        Server::start(serve_command(store.path()).args(["--query-timeout=3m", "--query-rows=100", "--query-memory=8"]))
            .ready();
    eventually_equal("findings are served", json!(findings(&["--store", text_of(store.path())])), || {
        json!(server.findings())
    });
    assert_eq!(
        server.post_sql("SELECT pod, cluster, ended_at FROM episodes"),
        (200, json!([{"pod": "web-0", "cluster": "prod", "ended_at": null}]))
    );
    let secret = write(&store, "secret.csv", "a\n1\n");
    for (query, status, reason) in [
        (format!("SELECT * FROM '{secret}'"), 400, "not found"),
        (format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{secret}'"), 400, "read-only"),
        (format!("EXPLAIN ANALYZE COPY episodes TO '{secret}'"), 400, "read-only"),
        ("INSERT INTO stored_episodes SELECT * FROM stored_episodes".to_owned(), 400, "read-only"),
        ("SET datafusion.execution.batch_size = 1".to_owned(), 400, "read-only"),
        ("SELECT repeat('x', 2000000000)".to_owned(), 400, "memory"),
        ("SELECT * FROM generate_series(1, 101)".to_owned(), 400, "more than 100 rows"),
        ("SELECT value FROM generate_series(1, 20000000) ORDER BY value % 7".to_owned(), 400, "xhausted"),
    ] {
        let (got, body) = server.post_sql(&query);
        assert!(got == status && body["error"].as_str().unwrap().contains(reason), "{query}: {got} {body}");
    }
    assert_eq!(server.post_sql(&" ".repeat(70_000)).0, 413);
}

#[test]
fn a_server_with_no_data_says_that_it_is_blind_and_pages_after_a_grace_period() {
    let (store, listen) = (scratch(), format!("--listen=127.0.0.1:{}", free_ports()));
    let seen =
        |server: &Server| server.findings().iter().map(|it| json!([it["kind"], it["severity"]])).collect::<Vec<_>>();
    assert_eq!(seen(&Server::start(serve_command(store.path()).arg(&listen))), [json!(["blind_spot", "info"])]);
    let server = Server::start(serve_command(store.path()).args([&listen, "--set=first_data_within=3s"]));
    eventually_equal("it pages", vec![json!(["blind_spot", "critical"])], || seen(&server));
}

#[test]
fn a_quiet_server_goes_on_evaluating_and_surveys_again_once_a_row_changes() {
    let store = small_store();
    let server = Server::start(&mut serve_command(store.path())).ready();
    // Two runs never take the very same time.
    let duration_of = |work: &str| {
        let metrics = get(&format!("{}/metrics", server.url)).unwrap();
        let prefix = format!("mountwatch_{work}_duration_seconds{{}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)).map(str::to_owned)
    };
    let await_next = |work: &str| {
        let latest = duration_of(work);
        eventually(work, || duration_of(work).filter(|it| Some(it) != latest.as_ref()).ok_or(()));
    };
    let survey = eventually("it has surveyed", || duration_of("survey").ok_or(()));
    (0..4).for_each(|_| await_next("evaluation"));
    assert_eq!(duration_of("survey"), Some(survey.clone()));

    import_into("prod", store.path(), failed_mount("db-0", 20, 30, march(), "secret \"db\" not found").to_string());
    eventually("it has surveyed again", || duration_of("survey").filter(|it| *it != survey).ok_or(()));
}

#[test]
fn an_unknown_parameter_is_an_error_on_every_route() {
    let store = small_store();
    let server = Server::start(&mut serve_command(store.path())).ready();
    let url = |route: &str| format!("{}/{route}clusters=x", server.url);
    let gets = ["api/v1/findings?", "api/v1/why?name=shop/web-0&", "api/v1/gate?kubelet_version=v1&", "page-data?"];
    let post = Client::new().post(url("api/v1/sql?")).header("content-type", "application/sql").body("SELECT 1");
    for request in gets.map(|route| Client::new().get(url(route))).into_iter().chain([post]) {
        let response = request.send().unwrap();
        assert!(response.status() == 400 && response.text().unwrap().contains("clusters"));
    }
}

#[test]
fn loopback_is_guarded_against_other_sites() {
    let store = scratch();
    let server = Server::start(&mut serve_command(store.path())).ready();
    let status = |headers: &[(&str, &str)]| {
        let request = Client::new().post(format!("{}/api/v1/sql", server.url)).body("SELECT 1");
        headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .send()
            .unwrap()
            .status()
            .as_u16()
    };
    let sql = ("content-type", "application/sql");
    assert_eq!(status(&[sql, ("origin", &server.url)]), 200);
    assert_eq!(status(&[sql, ("host", "rebound.example")]), 403);
    assert_eq!(status(&[sql, ("origin", "https://other.example")]), 403);
    assert_eq!(status(&[sql, ("sec-fetch-site", "cross-site")]), 403);
    assert_eq!(status(&[("content-type", "text/plain")]), 415);
}

/// The paths of a certificate for 127.0.0.1, and of its key.
pub fn self_signed(folder: &TempDir) -> [String; 2] {
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| text_of(&folder.path().join(name)).to_owned());
    let subject =
        ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
    Command::new("openssl")
        .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", &key, "-out", &certificate])
        .args(subject)
        .text();
    [certificate, key]
}

#[test]
fn a_file_that_is_no_certificate_is_named() {
    let store = scratch();
    let [_, key] = self_signed(&store);
    let refusal = serve_command(store.path()).args(["--tls-cert", &key, "--tls-key", &key]).fed("");
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("tls.key holds no PEM certificate"), "{refusal:?}");
}

mod services {
    use super::*;

    #[test]
    fn a_token_and_tls_guard_http_and_postgres() {
        let (store, folder) = (small_store(), scratch());
        let [certificate, key] = self_signed(&folder);
        let flags = [
            "--postgres-listen=127.0.0.1:0",
            "--tls-cert",
            &certificate,
            "--tls-key",
            &key,
            "--token-file",
            &write(&folder, "token", "open-sesame\n"),
        ];
        let mut server = Server::start(serve_command(store.path()).args(flags));
        let client = Client::builder()
            .tls_certs_only([reqwest::Certificate::from_pem(&std::fs::read(&certificate).unwrap()).unwrap()])
            .build()
            .unwrap();
        let get = |path: &str| client.get(format!("{}{path}", server.url));
        eventually_equal("it is ready", 200, || get("/readyz").send().unwrap().status().as_u16());
        let requests = [
            get("/metrics"),
            get("/").bearer_auth("wrong"),
            get("/metrics").bearer_auth("open-sesame"),
            get("/").basic_auth("me", Some("open-sesame")),
        ];
        assert_eq!(requests.map(|request| request.send().unwrap().status().as_u16()), [401, 401, 200, 200]);

        let url = format!(
            "postgresql://me@{}/mountwatch?sslmode=verify-full&sslrootcert={certificate}",
            server.process.says("Postgres clients on ")
        );
        let psql = |password: &str, query: &str| {
            mountwatch_tests::services::psql().args([&url, "-Atc", query]).env("PGPASSWORD", password).fed("")
        };
        let in_the_clear = mountwatch_tests::services::psql()
            .args([&url.replace("verify-full", "disable"), "-c", "SELECT 1"])
            .env("PGPASSWORD", "open-sesame")
            .fed("");
        assert!(String::from_utf8_lossy(&in_the_clear.stderr).contains("TLS is required"));
        assert!(!psql("wrong", "SELECT 1").status.success());
        assert_eq!(psql("open-sesame", "SELECT pod, cluster, failures FROM episodes").stdout, b"web-0|prod|20\n");
        let script = "BEGIN; SET application_name = 'a;b'; SELECT 1; -- two\nSELECT ';'; COMMIT";
        assert_eq!(psql("open-sesame", script).stdout, b"BEGIN\nSET\n1\n;\nCOMMIT\n");
        assert!(String::from_utf8_lossy(&psql("open-sesame", "\\dv").stdout).contains("episodes"));
        for (view, start) in [("episodes", "id|text"), ("nodes", "cluster|text|||\nnode|"), ("settings", "name|text")] {
            let described = psql("open-sesame", &format!("\\d {view}"));
            assert!(described.stdout.starts_with(start.as_bytes()), "{view}: {described:?}");
        }
        let probes = "SELECT current_setting('server_version_num')::int / 100; SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'";
        assert_eq!(psql("open-sesame", probes).stdout, b"1600\n");
        for refused in [
            "CREATE TABLE t (a INT)",
            "SET datafusion.runtime.temp_directory = '/tmp/x'",
            "COPY episodes TO '/tmp/x.csv'",
        ] {
            assert!(!psql("open-sesame", refused).status.success(), "{refused}");
        }
        eventually_equal("a slice reads as JSON", true, || {
            String::from_utf8_lossy(&psql("open-sesame", "SELECT * FROM findings").stdout)
                .contains("\"namespace\":\"shop\"")
        });
        // A driver prepares its statements, binds parameters and may ask for binary results.
        let script = "import psycopg, sys\nfor binary in (False, True):\n    print(*psycopg.connect(sys.argv[1], password='open-sesame').execute(\
        'SELECT pod, failures, started_at FROM episodes WHERE cause = %s', ['config_missing'], binary=binary).fetchone())";
        let rows = mountwatch_tests::services::python().args(["-c", script, &url]).text();
        assert_eq!(rows, "web-0 20 2026-03-01 09:00:00+00:00\n".repeat(2));
    }
}
