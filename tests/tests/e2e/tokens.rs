//! A team's token shows nothing of another team, by any route, view or function.

use std::process::Command;

use mountwatch_tests::product::{Run, mountwatch, sql, text_of};
use mountwatch_tests::services::{eventually_equal, scratch};
use serde_json::{Value, json};

use crate::fixtures::{
    Server, client, examples, import_into, march, pod_started, serve_command, shared_failure, storm_of, write,
};

fn fleet(token: &str) -> String {
    let hash = |token: &str| Command::new("sha256sum").text_for(token)[..64].to_owned();
    format!(
        "[[cluster]]\nname = 'hidden-*'\nlabels = {{ env = 'hidden-env' }}\n\
         [[team]]\nname = 'ours'\nnamespaces = ['ours', 'team-41']\nclusters = ['prod']\n[[team]]\nname = 'hidden-team'\nnamespaces = ['*']\n\
         [[token]]\nsha256 = '{}'\nteams = ['ours']\n[[token]]\nsha256 = '{}'\nclusters = ['prod']\n",
        hash(token),
        hash("cluster-token")
    )
}

#[test]
fn tokens_that_would_limit_nobody_stop_the_start() {
    let store = scratch();
    import_into("prod", store.path(), storm_of("web", march()));
    let output = serve_command(store.path())
        .args(["--listen=127.0.0.1:0", "--fleet", &write(&store, "fleet.toml", fleet("a"))])
        .fed("");
    assert!(String::from_utf8_lossy(&output.stderr).contains("--token-file"), "{output:?}");
}

mod services {
    use super::*;

    #[test]
    fn a_teams_token_sees_only_its_own() {
        let (store, folder) = (scratch(), scratch());
        mountwatch(["import", &examples(), "--cluster=prod", "--store", text_of(store.path())]).text();
        let early = storm_of("hidden-early", jiff::Timestamp::now() + std::time::Duration::from_hours(999));
        // After the examples' list of pods, which lacks these.
        let shared = |namespace| shared_failure(namespace).replace("2026-03-01T09", "2026-03-02T04");
        let own_storm = storm_of("hidden-storm", "2026-03-02T04:30:00Z".parse().unwrap());
        import_into("prod", store.path(), [shared("hidden-ns"), shared("ours"), own_storm, early].concat());
        import_into("hidden-cluster", store.path(), shared("ours").replace("ours-db", "hidden-pod"));
        let flags = [
            "--postgres-listen=127.0.0.1:0",
            "--fleet",
            &write(&folder, "fleet.toml", fleet("team-token")),
            "--token-file",
            &write(&folder, "token", "admin"),
        ];
        let mut server = Server::start(serve_command(store.path()).args(flags).arg("--interval=10s")).ready();
        let postgres = format!("postgresql://me@{}/mountwatch", server.process.says("Postgres clients on "));
        let psql = |token: &str, query: &str| {
            let output =
                mountwatch_tests::services::psql().args([&postgres, "-Atc", query]).env("PGPASSWORD", token).fed("");
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
        };
        let send = |request: reqwest::blocking::RequestBuilder, token: &str| {
            let response = request.bearer_auth(token).send().unwrap();
            (response.status().as_u16(), response.text().unwrap())
        };
        let get = |token: &str, route: &str| send(client().get(format!("{}{route}", server.url)), token);
        let post = |token: &str, query: &str| {
            send(
                client()
                    .post(format!("{}/api/v1/sql", server.url))
                    .header("content-type", "application/sql")
                    .body(query.to_owned()),
                token,
            )
        };
        // A resolved incident of the other team's.
        import_into(
            "prod",
            store.path(),
            pod_started("hidden-storm", "2026-03-02T04:31:00Z".parse().unwrap())
                .to_string()
                .replace("shop", "hidden-storm"),
        );
        eventually_equal("it resolves", true, || {
            post("admin", "SELECT summary FROM incidents WHERE state = 'resolved'").1.contains("hidden-storm")
        });

        let volumes = "SELECT DISTINCT volume FROM volumes WHERE namespace <> 'team-41'";
        let volumes = sql(volumes, &["--store", text_of(store.path())]);
        let is_clean = |what: &str, text: &str| {
            let text = text.replace("team-41", "");
            let secrets =
                ["hidden", "team-"].into_iter().chain(volumes.iter().map(|it| it["volume"].as_str().unwrap()));
            for secret in secrets {
                assert!(text.find(secret).is_none_or(|at| panic!(
                    "{what} shows {:.200}",
                    &text[text.floor_char_boundary(at.saturating_sub(100))..]
                )));
            }
        };
        let views: Vec<Value> = serde_json::from_str(
            &post("team-token", "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'").1,
        )
        .unwrap();
        assert!(views.len() >= 18);
        for query in views.iter().map(|it| format!("SELECT * FROM {}", it["table_name"].as_str().unwrap())) {
            let (status, rows) = post("team-token", &query);
            assert_eq!(status, 200, "{query}: {rows}");
            is_clean(&query, &rows);
        }
        for query in [
            "SELECT * FROM episodes WHERE CASE WHEN namespace LIKE 'hid%' THEN CAST(pod AS INT) ELSE 0 END = 1",
            "SELECT * FROM observations WHERE CAST(nullif(substr(namespace, 1, 99), CASE WHEN namespace IN ('ours', 'team-41') THEN namespace END) AS INT) = 1",
            "SELECT watermark(concat('hid', 'den-cluster')) AS a, cluster_label(concat('hid', 'den-cluster'), 'env') AS b, team_of('prod', 'x') AS c",
        ] {
            let (status, rows) = post("team-token", query);
            assert!(
                status == 200 && !rows.contains("2026") && post("admin", query).1.contains(['2', 'h']),
                "{query}: {rows}"
            );
            is_clean(query, &rows);
        }
        is_clean("a plan", &post("team-token", "EXPLAIN ANALYZE SELECT * FROM episodes").1);
        for query in [
            "SELECT * FROM stored_episodes",
            "SELECT (SELECT count(*) FROM datafusion.public.step_failures)",
            "DESCRIBE stored_nodes",
        ] {
            assert!(
                post("team-token", query).1.contains("closed to this token")
                    && psql("team-token", query).contains("closed to this token"),
                "{query}"
            );
        }
        assert_eq!(psql("team-token", "SELECT DISTINCT namespace FROM episodes ORDER BY 1"), "ours\nteam-41\n");
        for route in [
            "/",
            "/page-data",
            "/api/v1/findings",
            "/api/v1/findings?namespace=*&cluster=*",
            "/api/v1/why?name=ours/ours-db",
        ] {
            let (status, text) = get("team-token", route);
            assert_eq!(status, 200, "{route}: {text}");
            if route != "/" {
                is_clean(route, &text);
            }
        }
        assert!(get("team-token", "/api/v1/why?name=hidden-ns/hidden-ns-db").1.contains(r#""standing":"unknown""#));
        assert_eq!(["/metrics", "/api/v1/gate?kubelet_version=v1"].map(|route| get("team-token", route).0), [403, 400]);

        // It does see the incidents that it shares, by their ids and with its own evidence, and that data was lost.
        let report = |token: &str| serde_json::from_str::<Value>(&get(token, "/api/v1/findings").1).unwrap();
        let (own, whole) = (report("team-token"), report("admin"));
        let incidents = own["incidents"].as_array().unwrap();
        assert!(
            incidents.iter().all(|it| whole["incidents"]
                .as_array()
                .unwrap()
                .iter()
                .any(|known| known["id"] == it["id"]))
        );
        assert!(
            incidents
                .iter()
                .any(|it| it["pods"] == 1 && it["evidence"].as_str().is_some_and(|it| it.contains("share of ours"))),
            "{own}"
        );
        assert!(incidents.iter().any(|it| it["kind"] == "blind_spot"));

        // A token for a cluster sees all of it, and nothing of another.
        let all = ["episodes", "findings", "incidents", "coverage", "clusters"]
            .map(|view| post("cluster-token", &format!("SELECT * FROM {view}")).1)
            .concat();
        assert!(all.contains("hidden-ns") && !all.contains("hidden-cluster") && !all.contains("hidden-pod"));
        let gate = |token: &str| {
            mountwatch(["gate", "kernel_version=6.12.40", "--server", &server.url])
                .env("MOUNTWATCH_TOKEN", token)
                .fed("")
        };
        assert_eq!([gate("cluster-token"), gate("wrong")].map(|it| it.status.code()), [Some(1), Some(2)]);

        write(&folder, "fleet.toml", fleet("next-token"));
        eventually_equal("the token is withdrawn", json!([401, 200]), || {
            json!(["team-token", "next-token"].map(|it| post(it, "SELECT 1").0))
        });
        assert!(psql("team-token", "SELECT 1").contains("authentication failed"));
    }
}
