//! Times every command, route and assistant's tool, on a small fleet and on a large one.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use mountwatch_tests::product::{Run, mountwatch, sql, text_of};
use mountwatch_tests::services::{eventually, free_ports, psql, scratch};
use mountwatch_tests::sim::{Fleet, Scenario, cluster_name};
use serde_json::{Value, json};

use crate::feed::Server;
use crate::server::request;
use crate::timing::{median_seconds, seconds_once};

const COLUMNS: [&str; 4] = ["Files", "Store", "Route", "Tool"];
const QUERY: &str = "SELECT cause, count(*) FROM episodes GROUP BY 1";
const MESSAGE: &str = r#"MountVolume.SetUp failed for volume "tls" : secret "web-tls" not found"#;

/// By row and column, the seconds for each fleet in turn.
#[derive(Default)]
struct Times(Vec<(String, BTreeMap<&'static str, Vec<f64>>)>);

impl Times {
    fn add(&mut self, row: &str, column: &'static str, seconds: f64) {
        let index = self.0.iter().position(|(name, _)| name == row).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push((row.to_owned(), BTreeMap::new()));
        }
        self.0[index].1.entry(column).or_default().push(seconds);
    }

    fn print(&self) {
        println!("| ms, small / large | {} |\n|---|---|---|---|---|", COLUMNS.join(" | "));
        for (row, cells) in &self.0 {
            let cell = |column| {
                let times = cells.get(column).into_iter().flatten();
                times.map(|seconds| format!("{:.0}", (seconds * 1000.0).ceil())).collect::<Vec<_>>().join(" / ")
            };
            println!("| {row} | {} |", COLUMNS.map(cell).join(" | "));
        }
    }
}

/// One thing that users ask, in each of the ways that they can.
struct Question {
    name: &'static str,
    command: Vec<String>,
    /// With its method.
    route: Option<String>,
    tool: Option<(&'static str, Value)>,
}

/// They are about the first cluster, which is also the one whose files are read.
fn questions(store: &Path, (component, version): (&str, &str)) -> Vec<Question> {
    let source = ["--store", text_of(store), "--cluster", &cluster_name(0)];
    let first = |query: &str| sql(query, &source)[0]["it"].as_str().expect("the fault has left one").to_owned();
    let failed = "FROM episodes WHERE failures > 0 AND pod IS NOT NULL AND node IS NOT NULL ORDER BY started_at DESC";
    let pod = first(&format!("SELECT concat(namespace, '/', pod) AS it {failed}"));
    let volume = first(&format!("SELECT volume AS it {failed}"));
    let node = first(&format!("SELECT node AS it {failed}"));
    let rollout = format!("{component}={version}");
    let question = |name, command: &[&str], route: &str, tool| Question {
        name,
        command: command.iter().map(|word| (*word).to_owned()).collect(),
        route: (!route.is_empty()).then(|| route.to_owned()),
        tool,
    };
    let why = |name, kind: &str, subject: &str| {
        let tool = ("why", json!({"name": format!("{kind} {subject}"), "cluster": cluster_name(0)}));
        let route = format!("GET /api/v1/why?kind={kind}&name={subject}&cluster={}", cluster_name(0));
        question(name, &["why", kind, subject, "--cluster", &cluster_name(0)], &route, Some(tool))
    };
    vec![
        question("`report`", &["report"], "GET /api/v1/findings", Some(("incidents", json!({})))),
        question("The page", &["report", "--format=html"], "GET /page-data", None),
        why("`why` a pod", "pod", &pod),
        why("`why` a node", "node", &node),
        question("`check`", &["check"], "GET /api/v1/check", Some(("risks", json!({})))),
        question(
            "`check --drain`",
            &["check", "--drain", &node],
            &format!("GET /api/v1/check?drain={node}"),
            Some(("drain", json!({"nodes": node}))),
        ),
        question(
            "`gate`",
            &["gate", &rollout],
            &format!("GET /api/v1/gate?{rollout}"),
            Some(("gate", json!({"component": component, "version": version}))),
        ),
        question(
            "`sql`, a count by cause",
            &["sql", QUERY],
            "POST /api/v1/sql",
            Some(("sql", json!({"query": QUERY}))),
        ),
        question("The views' columns", &["sql", "SHOW COLUMNS FROM episodes"], "", Some(("schema", json!({})))),
        question("`ask stuck`", &["ask", "stuck"], "", None),
        question("`ask timeline`", &["ask", "timeline", &volume], "", None),
    ]
}

/// A verdict is an exit status too, and only 2 is an error.
fn run(command: &mut Command) {
    let output = command.fed("");
    assert!(
        matches!(output.status.code(), Some(0 | 1 | 3)),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

struct Assistant {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Assistant {
    fn start(store: &Path) -> Self {
        let mut command = mountwatch(["mcp", "--store", text_of(store)]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("it is built");
        let mut assistant = Self { answers: BufReader::new(process.stdout.take().expect("it is piped")), process };
        let client = json!({"name": "bench", "version": "1"});
        assistant
            .ask("initialize", &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        assistant.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        assistant
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.process.stdin.as_mut().expect("it is piped"), "{message}").expect("it is running");
    }

    fn ask(&mut self, method: &str, parameters: &Value) {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}));
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("it answers");
        let answer: Value = serde_json::from_str(&line).expect("the answer is JSON");
        assert!(answer["result"].is_object() && answer["result"]["isError"] != true, "{line}");
    }

    /// Waiting closes its standard input, which ends it.
    fn stop(mut self) {
        self.process.wait().expect("it was started");
    }
}

fn time_commands(times: &mut Times, questions: &[Question], files: &Path, store: &Path) {
    let mut assistant = Assistant::start(store);
    for Question { name, command, tool, .. } in questions {
        times.add(name, "Files", median_seconds(|| run(mountwatch(command).arg("--input").arg(files))));
        times.add(name, "Store", median_seconds(|| run(mountwatch(command).arg("--store").arg(store))));
        if let Some((tool, arguments)) = tool {
            let call = json!({"name": tool, "arguments": arguments});
            times.add(name, "Tool", median_seconds(|| assistant.ask("tools/call", &call)));
        }
    }
    assistant.stop();
}

fn ready_server(store: &Path, port: u16, flags: &[&str]) -> Server {
    let server = Server::start(store, port, flags);
    eventually("it has evaluated", || server.metric("evaluation_duration_seconds").ok_or(()));
    server
}

fn time_server(times: &mut Times, questions: &[Question], store: &Path) {
    let (port, postgres) = (free_ports(), format!("127.0.0.1:{}", free_ports()));
    let server = ready_server(store, port, &["--postgres-listen", &postgres]);
    let time = |route: &str| {
        let body = if route.ends_with("/sql") { QUERY } else { "" };
        median_seconds(|| _ = request(port, route, body))
    };
    for Question { name, route, .. } in questions {
        route.iter().for_each(|route| times.add(name, "Route", time(route)));
    }
    let by_postgres = || _ = psql().args([&format!("postgres://{postgres}"), "-c", QUERY]).text();
    times.add("That count, by `psql` as a whole process", "Route", median_seconds(by_postgres));
    let url = format!("--server=http://127.0.0.1:{port}");
    let incident = sql("SELECT id FROM incidents", &[&url])[0]["id"].as_str().expect("it has an id").to_owned();
    let on_store = |command: &[String]| median_seconds(|| run(mountwatch(command).arg("--store").arg(store)));
    let why = &questions.iter().find(|it| it.name == "`why` a pod").expect("it is one of them").command;
    let incident_command = ["incident".to_owned(), incident.clone()];
    times.add("`why` a pod, while a server holds the store", "Store", on_store(why));
    times.add("`incident`, while a server holds the store", "Store", on_store(&incident_command));
    times.add("`incident`", "Route", time(&format!("GET /api/v1/incidents/{incident}")));
    times.add("All incidents", "Route", time("GET /api/v1/incidents"));
    let cluster = format!("--cluster={}", cluster_name(0));
    let namespace = sql("SELECT namespace FROM episodes WHERE namespace IS NOT NULL LIMIT 1", &[&url, &cluster]);
    let ack = ["ack", "namespace", namespace[0]["namespace"].as_str().expect("it is text"), &cluster];
    for (column, source) in [("Store", format!("--store={}", text_of(store))), ("Route", url)] {
        let add_and_undo = || {
            run(mountwatch(ack).args([&source, "--for=1h", "--reason=known"]));
            run(mountwatch(ack).args([&source, "--undo"]));
        };
        times.add("`ack`, and then `ack --undo`", column, median_seconds(add_and_undo));
    }
    for route in ["/api/v1/acks", "/api/v1/purges", "/api/v1/openapi.json", "/metrics", "/readyz", "/"] {
        times.add(&format!("`GET {route}`"), "Route", time(&format!("GET {route}")));
    }
    assert!(server.process.terminate(), "it gives the store up");
    times.add("`incident`", "Store", on_store(&incident_command));
}

fn time_fleet(times: &mut Times, clusters: usize, nodes: usize, seed: u64) {
    let scenario = Scenario::named("kubelet-breaks-attaches").expect("it is one of the scenarios");
    let fleet = scenario.fleet(Fleet { clusters, nodes, hours: 8.0, ..Fleet::new(seed) }, 6.0);
    let folder = scratch();
    fleet.simulate().write(folder.path()).expect("the files can be written");
    let store = folder.path().join("store");
    let change = |arguments: &[&str]| seconds_once(|| run(mountwatch(arguments).arg("--store").arg(&store)));
    let import = |cluster: String| change(&["import", "--cluster", &cluster, text_of(&folder.path().join(&cluster))]);
    let imports: Vec<_> = (0..clusters).map(cluster_name).map(import).collect();
    let questions = questions(&store, scenario.rolls_out.expect("it has a rollout"));
    time_commands(times, &questions, &folder.path().join(cluster_name(0)), &store);
    time_server(times, &questions, &store);
    times.add("`import` of the last cluster, once", "Store", imports[clusters - 1]);
    times.add("`rebuild`, once", "Store", change(&["rebuild"]));
    times.add("`retire`, once", "Store", change(&["retire", &cluster_name(0)]));
    times.add("`purge` of that cluster, once", "Store", change(&["purge", &cluster_name(0), "--yes"]));

    import(cluster_name(0));
    let port = free_ports();
    let _server = ready_server(&store, port, &[]);
    let ask = |words: &[&str]| seconds_once(|| run(mountwatch(words).arg(format!("--server=http://127.0.0.1:{port}"))));
    times.add("`retire`, once", "Route", ask(&["retire", &cluster_name(0)]));
    times.add("`purge` of that cluster, once", "Route", ask(&["purge", &cluster_name(0), "--yes"]));
}

pub(crate) fn all(seed: u64) {
    let mut times = Times::default();
    time_fleet(&mut times, 1, 50, seed);
    time_fleet(&mut times, 10, 5000, seed);
    times.print();
    for command in [&["explain", MESSAGE][..], &["rules", "test"], &["completions", "bash"]] {
        println!("{}: {:.0} ms", command[0], 1000.0 * median_seconds(|| run(&mut mountwatch(command))));
    }
}
