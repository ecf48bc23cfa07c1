//! One pod's story, from any source.

use mountwatch_tests::product::{Run, binary, mountwatch, sql, text_of};
use mountwatch_tests::services::{scratch, tool};
use serde_json::{Value, json};

use crate::fixtures::{
    Server, examples, failed_mount, import_into, march, pod_started, serve_command, storm_of, write,
};

#[test]
fn a_name_means_one_tenants_pod_and_the_answer_says_how_it_stands() {
    let folder = scratch();
    let in_namespace =
        |event: Value, namespace: &str| event.to_string().replace("shop", namespace).replace("uid-", namespace);
    let failure = || failed_mount("db-0", 20, 30, march(), "secret \"web\" not found");
    let events = [
        in_namespace(failure(), "one"),
        in_namespace(failure(), "two"),
        in_namespace(pod_started("db-0", march()), "two"),
    ];
    let input = write(&folder, "events.json", events.concat());
    let why = |name: &str| {
        let output = mountwatch(["why", name, "--input", &input]).fed("");
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for (name, status, texts) in [
        (
            "one/db-0",
            0,
            &["WAITING", "for 30m", "secret \"web\" not found", "get secret,configmap -n one", "Part of incident"][..],
        ),
        ("two/db-0", 0, &["HEALTHY"]),
        ("three/db-0", 1, &["UNKNOWN"]),
        ("db-0", 2, &["one/db-0 in default, two/db-0 in default"]),
    ] {
        let (given, text) = why(name);
        assert!(given == status && texts.iter().all(|it| text.contains(it)), "{name}: {given} {text}");
    }
    let timeline = |name: &str| mountwatch(["ask", "timeline", name, "--format=json", "--input", &input]).json();
    let namespaces =
        |name: &str| timeline(name).as_array().unwrap().iter().map(|it| it["namespace"].clone()).collect::<Vec<_>>();
    assert_eq!([namespaces("one/db-0"), namespaces("db-0")], [vec![json!("one")], vec![json!("one"), json!("two")]]);
}

#[test]
fn a_server_gives_the_answers_of_its_store() {
    let store = scratch();
    mountwatch(["import", &examples(), "--cluster=prod", "--store", text_of(store.path())]).text();
    import_into("other", store.path(), storm_of("web", "2026-03-02T03:30:00Z".parse().unwrap()));
    let server = Server::start(serve_command(store.path()).arg("--interval=1h")).ready();
    let stuck = "SELECT namespace || '/' || pod AS pod, namespace || '/' || claim AS claim, volume FROM episodes WHERE cause = 'attach_limit' AND state = 'failing' ORDER BY started_at LIMIT 1";
    let stuck = sql(stuck, &["--server", &server.url]).remove(0);
    let name = |kind: &str| stuck[kind].as_str().unwrap();
    for arguments in [
        &["why", name("pod")][..],
        &["why", name("claim"), "--format=json"],
        &["why", name("volume")],
        &["ask", "holder", name("claim")],
        &["ask", "timeline", name("pod"), "--format=csv"],
        &[
            "sql",
            "SELECT a.id, b.id, a.started_at FROM episodes a JOIN episodes b ON a.blocked_by = b.id ORDER BY 1",
            "--format=json",
        ],
        &["report", "--cluster=other"],
    ] {
        let answer = |source: [&str; 2]| mountwatch(arguments).args(source).text();
        let served = answer(["--server", &server.url]);
        assert!(
            served.contains(name("volume")) || served.contains("\"id_2\"") || served.contains("web/web"),
            "{arguments:?}: {served}"
        );
        assert_eq!(served, answer(["--store", text_of(store.path())]), "{arguments:?}");
    }
    assert!(mountwatch(["report", "--format=html", "--server", &server.url]).text().contains("attach_limit"));
    let refusal = mountwatch(["sql", "SELECT nothing", "--server", &server.url]).fed("");
    assert!(refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains("nothing"));
}

#[test]
fn a_failure_that_went_quiet_is_not_health_and_another_namespaces_holder_has_no_name() {
    let why = |name: &str, input: String| mountwatch(["why", name, "--input", "-"]).text_for(input);
    let later = |minutes| march() + std::time::Duration::from_mins(minutes);
    let mut attached = failed_mount("web-0", 1, 0, later(1), "");
    (attached["reason"], attached["type"], attached["metadata"]["name"]) =
        (json!("SuccessfulAttachVolume"), json!("Normal"), json!("web-0.3"));
    attached["message"] = json!("AttachVolume.Attach succeeded for volume \"pv-2\"");
    let quiet = format!(
        "{}{attached}{}",
        failed_mount("web-0", 8, 10, march(), "permission denied"),
        storm_of("other", later(60))
    );
    assert!(why("shop/web-0", quiet).starts_with("WENT QUIET"));

    let metadata = |namespace: &str, name: &str, minutes| json!({"namespace": namespace, "name": name, "uid": format!("{namespace}-{name}"), "creationTimestamp": later(minutes)});
    let tenant = |namespace: &str, pod: &str, node: &str, minutes, phase: &str| {
        let claim = json!({"kind": "PersistentVolumeClaim", "metadata": metadata(namespace, "data", minutes), "spec": {"volumeName": "pv-1"}, "status": {"phase": "Bound"}});
        let spec =
            json!({"nodeName": node, "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
        let status = json!({"phase": phase, "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": later(minutes)}]});
        format!(
            "{claim}{}",
            json!({"kind": "Pod", "metadata": metadata(namespace, pod, minutes), "spec": spec, "status": status})
        )
    };
    let attachment = json!({"kind": "VolumeAttachment", "metadata": metadata("", "csi-1", 0), "status": {"attached": true},
        "spec": {"attacher": "disk.example", "nodeName": "old", "source": {"persistentVolumeName": "pv-1"}}});
    let input = [
        tenant("theirs", "secret-pod", "old", 0, "Running"),
        tenant("ours", "web-0", "new", 20, "Pending"),
        attachment.to_string(),
        storm_of("other", later(60)),
    ];
    let held = why("ours/web-0", input.concat());
    assert!(
        held.contains("a pod of another namespace still runs there")
            && !held.contains("secret-pod")
            && !held.contains("theirs"),
        "{held}"
    );
}

mod services {
    use super::*;

    #[test]
    fn it_runs_as_a_plugin_of_kubectl() {
        let folder = scratch();
        let events = ["one", "two"].map(|namespace| {
            storm_of("db-0", march())
                .replace(r#"space":"db-0"#, &format!(r#"space":"{namespace}"#))
                .replace("uid-", namespace)
        });
        let input = write(&folder, "events.json", events.concat());
        std::os::unix::fs::symlink(binary("mountwatch"), folder.path().join("kubectl-mountwatch")).unwrap();
        let plugin = tool("kubectl")
            .args(["mountwatch", "why", "db-0", "-n", "one", "--input", &input])
            .env("PATH", folder.path())
            .text();
        assert!(plugin.starts_with("WAITING  pod one/db-0"), "{plugin}");
    }
}
