//! One failure, written in every format and damaged in every way, must read the same.

use std::collections::HashSet;
use std::io::Write;

use mountwatch_proto::Record;
use mountwatch_tests::product::{Run, mountwatch};
use mountwatch_tests::sim::{Fleet, healthy};
use serde_json::{Value, json};

use crate::fixtures::{POD_UID, failed_mount, files_of, march, retry_line, rows_for};

const BRIEF: &str = "SELECT pod, volume, cause, failures FROM episodes WHERE failures > 0 ORDER BY pod";
const MESSAGE: &str = "MountVolume.SetUp failed for volume \"tls\" : secret \"web\" not found";

fn one(volume: &str, cause: &str, failures: u32) -> Value {
    json!([{"pod": "web-0", "volume": volume, "cause": cause, "failures": failures}])
}

fn described() -> String {
    format!(
        "Name:         web-0\nNamespace:    shop\nNode:         node-1/10.0.0.1\nStart Time:   Sun, 01 Mar 2026 09:00:00 +0000\nStatus:       Pending\n\
         Volumes:\n  tls:\n    Type:        Secret (a volume populated by a Secret)\n    SecretName:  web\nEvents:\n  Type     Reason       Age                From     Message\n  \
         ----     ------       ----               ----     -------\n  Normal   Scheduled    30m                default-scheduler  Successfully assigned shop/web-0 to node-1\n  \
         Warning  FailedMount  1m (x22 over 30m)  kubelet  {MESSAGE}\n"
    )
}

#[test]
fn every_layout_of_an_event_table() {
    let event = failed_mount("web-0", 22, 30, march(), "secret \"web\" not found");
    let new_api = json!({"kind": "Event", "metadata": event["metadata"], "regarding": event["involvedObject"], "reason": "FailedMount", "note": MESSAGE,
        "eventTime": "2026-03-01T09:00:00.000000Z", "series": {"count": 22, "lastObservedTime": "2026-03-01T09:30:00.000000Z"}});
    for text in [
        described(),
        format!(
            "Name:\tweb-0\nNamespace:\tshop\nNode:\tnode-1/10.0.0.1\nEvents:\n  FirstSeen\tLastSeen\tCount\tFrom\tSubobjectPath\tReason\tMessage\n  30m\t1m\t22\t{{kubelet node-1}}\t\tFailedMount\t{MESSAGE}\n"
        ),
        format!(
            "Name: web-0\nNamespace: shop\nNode: node-1/10.0.0.1\nEvents:\n30m 1m 22 kubelet, node-1 Warning FailedMount {MESSAGE}\n"
        ),
        format!(
            "LAST SEEN   FIRST SEEN   COUNT   NAME   KIND   SUBOBJECT   TYPE   REASON   SOURCE   MESSAGE\n1m  30m  22  web-0.15a1b2c3d4e5f607  Pod   Warning  FailedMount  kubelet, node-1  {MESSAGE}\n"
        ),
        format!(
            "NAMESPACE  LAST SEEN  TYPE  REASON  OBJECT  SUBOBJECT  SOURCE  MESSAGE  FIRST SEEN  COUNT  NAME\nshop  61s  Warning  FailedMount  pod/web-0   kubelet, node-1  {MESSAGE}  30m  22  web-0.15a1b2c3d4e5f607\n"
        ),
        format!(
            "LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\n61s (x22 over 30m)  Warning  FailedMount  Pod/web-0  {MESSAGE}\n"
        ),
        format!(
            "2026-03-01 10:30:00 +0100 CET   2026-03-01 10:00:00 +0100 CET   22   web-0   Pod   Warning   FailedMount   kubelet, node-1   {MESSAGE}\n"
        ),
        format!(
            "$ kubectl describe pod web-0 -n shop\n...\n  Warning  FailedMount  1m (x22 over 30m)  kubelet  {MESSAGE}\n"
        ),
        format!("{event:#}"),
        json!({"kind": "EventList", "items": [event]}).to_string(),
        format!("{:#}", json!({"type": "MODIFIED", "object": new_api})),
        format!(
            "apiVersion: v1\nitems:\n- apiVersion: v1\n  count: 22\n  involvedObject: {{kind: Pod, name: web-0}}\n  kind: Event\n  lastTimestamp: \"2026-03-01T09:30:00Z\"\n  message: '{MESSAGE}'\n  metadata:\n    name: web-0.1\n  reason: FailedMount\nkind: List\n"
        ),
    ] {
        assert_eq!(
            rows_for(BRIEF, format!("It broke again:\n\n{text}\nAny idea? Permission denied, maybe.\n")),
            one("tls", "config_missing", 22),
            "{text}"
        );
    }
}

#[test]
fn damage_by_web_pages_terminals_and_windows() {
    let clean = described();
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.split_whitespace().collect::<Vec<_>>().join(" "),
        clean.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect(),
        clean.replace("\"tls\"", "“tls”").replace("\"web\"", "“web”").replace("  ", "\u{a0} "),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace("Warning", "\u{1b}[33mWarning\u{1b}[0m"),
        clean.lines().map(|line| format!("> {line}\n")).collect(),
        format!("```\n{clean}```\n{clean}"),
        clean.replace("secret \"web\"", "secret\n\"web\""),
        clean
            .replace(
                "  Warning  FailedMount  1m (x22 over 30m)  kubelet  ",
                "| Warning | FailedMount | 1m (x22 over 30m) | kubelet | ",
            )
            .replace("found\n", "found |\n"),
    ];
    let query = "SELECT namespace, pod, node, volume, cause, failures, started_at FROM episodes";
    let wanted = rows_for(query, &clean);
    assert_eq!(
        (wanted[0]["node"].as_str(), wanted[0]["started_at"].as_str()),
        (Some("node-1"), Some("2026-03-01T09:00:00Z"))
    );
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(rows_for(query, &text), wanted, "{}", String::from_utf8_lossy(&text));
    }
}

#[test]
fn every_wrapper_of_a_log_line_and_no_credential() {
    let record = retry_line(
        march(),
        "mount failed: exit status 32\nMounting arguments: -o password=s3cr3t //a/b\nOutput: mount error(113): No route to host",
    );
    let each = |wrap: &dyn Fn(&str) -> String| record.lines().map(|line| wrap(line) + "\n").collect::<String>();
    let (head, tail) = record.split_at(record.len() - 9);
    let texts = [
        record.clone(),
        each(&|line| format!("Mar  1 09:30:00 node-1 kubelet[812]: {line}")),
        each(&|line| format!("2026-03-01T09:30:00+0000 node-1 k3s[812]: {line}")),
        each(&|line| json!({"__REALTIME_TIMESTAMP": march().as_microsecond().to_string(), "MESSAGE": line.as_bytes()}).to_string()),
        each(&|line| json!({"log": format!("{line}\n"), "stream": "stderr", "time": march()}).to_string()),
        format!("{0} stderr F {1}\n{0} stdout F hi\n{0} stderr F {tail}\n", march(), head.replace('\n', &format!("\n{} stderr F ", march()))).replace("F Output", "P Output"),
        format!("time=\"2026-03-01 09:30:00\" level=info msg={} component=kubelet", json!(record)),
        json!({"ts": march().as_millisecond(), "caller": "nested/nestedpendingoperations.go:348", "msg": record.split_once("] ").unwrap().1}).to_string(),
    ];
    for text in &texts {
        assert_eq!(rows_for(BRIEF, text), one("share", "server_unreachable", 1), "{text}");
        let seen = rows_for("SELECT time, message FROM observations", text);
        assert!(seen[0]["time"] == json!(march()) && !seen.to_string().contains("s3cr3t"), "{seen}");
    }
    assert_eq!(rows_for(BRIEF, texts.join("\n")), one("share", "server_unreachable", 1));
}

#[test]
fn a_log_with_no_date_says_what_was_assumed_and_takes_overrides() {
    let line = format!(
        "E0301 10:00:00.000000 1 pod_workers.go:1] \"Error syncing pod, skipping\" err=\"unmounted volumes=[data], unattached volumes=[]: context deadline exceeded\" pod=\"shop/web-0\" podUID=\"{POD_UID}\""
    );
    let report = mountwatch(["report", "-"]).text_for(&line);
    for phrase in ["assumed UTC", "no year", "cause is undetermined", "kubectl get events"] {
        assert!(report.contains(phrase), "{report}");
    }
    let time = mountwatch([
        "sql",
        "SELECT time FROM observations",
        "--input=-",
        "--format=csv",
        "--year=2021",
        "--timezone=+05:30",
    ])
    .text_for(&line);
    assert_eq!(time, "time\n2021-03-01T04:30:00Z\n");
}

#[test]
fn tables_explain_a_zone_mismatch_and_failures_alone_give_no_rate() {
    let text = "NAME  STATUS  ROLES  AGE  VERSION  INTERNAL-IP  EXTERNAL-IP  OS-IMAGE  KERNEL-VERSION  CONTAINER-RUNTIME  LABELS\n\
        node-1  Ready  <none>  9d  v1.33.5  10.0.0.1  <none>  Ubuntu 24.04 LTS  6.8.0  containerd://2.0  topology.kubernetes.io/zone=b\n\
        NAME  CAPACITY  ACCESS MODES  RECLAIM POLICY  STATUS  CLAIM  STORAGECLASS  REASON  AGE  LABELS\n\
        pv-1  10Gi  RWO  Delete  Bound  shop/data  gp3  9d  topology.kubernetes.io/zone=a\n\n\
        Normal Scheduled 9m default-scheduler Successfully assigned shop/web-0 to node-1\n\
        Warning FailedAttachVolume 1m (x9 over 9m) attachdetach-controller AttachVolume.Attach failed for volume \"pv-1\" : InvalidVolume.ZoneMismatch: no\n";
    let wanted = json!([{"note": "the volume is in a, the node in b", "os_image": "Ubuntu 24.04 LTS", "storage_class": "gp3", "size_bytes": 10u64 << 30}]);
    assert_eq!(rows_for("SELECT note, os_image, storage_class, size_bytes FROM episodes", text), wanted);
    assert_eq!(rows_for("SELECT failed, rate FROM attach_failure_rates", text), json!([{"failed": 1, "rate": null}]));
}

#[test]
fn a_description_says_since_when_the_holder_is_down_and_a_table_does_not() {
    let waiting = "\
NAME      ATTACHER   PV     NODE     ATTACHED   AGE
csi-0a1   d          disk   node-a   true       9d

LAST SEEN   TYPE      REASON               OBJECT     MESSAGE
20m         Normal    Scheduled            pod/db-0   Successfully assigned shop/db-0 to node-b
20m         Warning   FailedAttachVolume   pod/db-0   Waiting for detach for volume \"disk\" Volume is already used by pod(s) db-1
";
    let described = "\
Name:               node-a
Roles:              <none>
CreationTimestamp:  Sun, 01 Feb 2026 00:00:00 +0000
Conditions:
  Type    Status    LastHeartbeatTime                 LastTransitionTime                Reason
  Ready   Unknown   Sun, 01 Mar 2026 10:50:00 +0100   Sun, 01 Mar 2026 10:51:00 +0100   NodeStatusUnknown
System Info:
  Kubelet Version:  v1.33.5
Events:             <none>
";
    let listed = "NAME     STATUS     ROLES    AGE   VERSION\nnode-a   NotReady   <none>   28d   v1.33.5\n";
    for (node, state) in
        [(described, "which has been unreachable since 2026-03-01 09:51:00 UTC;"), (listed, "which is not ready;")]
    {
        let rows = rows_for("SELECT note FROM episodes WHERE held_by = 'node-a'", format!("{node}\n{waiting}"));
        assert!(rows[0]["note"].as_str().is_some_and(|note| note.contains(state)), "{rows}");
    }
}

#[test]
fn a_broken_object_is_reported_with_its_line_and_costs_nothing_else() {
    let items = ["web-0", "web-1", "web-2"].map(|pod| failed_mount(pod, 3, 1, march(), "x"));
    let list = format!("{:#}", json!({"apiVersion": "v1", "items": items, "kind": "List"}));
    let (before, after) = list.split_at(list.find("\"name\": \"web-1.1\"").unwrap());
    let line = before.lines().count() - 3;
    for broken in [
        after.replacen("\"count\": 3", "\"count\": \"three\"", 1),
        after.replacen("},", ",", 1),
        after.replacen("\"Warning\"", "\"Warn", 1),
        format!("oops\n{after}"),
    ] {
        let output = mountwatch(["sql", "SELECT pod FROM episodes ORDER BY pod", "--input=-", "--format=csv"])
            .fed(format!("{before}{broken}"));
        assert_eq!(String::from_utf8_lossy(&output.stdout), "pod\nweb-0\nweb-2\n", "{broken}");
        let notes = String::from_utf8_lossy(&output.stderr);
        assert!(notes.contains(&format!("standard input:{line}: broken")), "{notes}");
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn archives_are_known_by_content_and_their_limits_hold() {
    let text = described().into_bytes();
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    let member = gzip(&text);
    header.set_size(member.len() as u64);
    tar.append_data(&mut header, "must-gather/pod.txt.gz", &member[..]).unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("pod.txt", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&text).unwrap();
    for packed in [
        gzip(&text),
        zstd::encode_all(&text[..], 1).unwrap(),
        gzip(&tar.into_inner().unwrap()),
        zip.finish().unwrap().into_inner(),
    ] {
        assert_eq!(rows_for(BRIEF, packed), one("tls", "config_missing", 22));
    }
    let nested = (0..6).fold(text, |bytes, _| gzip(&bytes));
    let bomb = zstd::encode_all(std::io::Read::take(std::io::repeat(b'a'), 1 << 30), 1).unwrap();
    for (packed, reason) in [(nested, "levels deep"), (bomb, "expands more than")] {
        let output = mountwatch(["report", "-"]).fed(packed);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && error.contains(reason), "{error}");
    }
}

/// The benchmarks send the simulator's records and skip its text, which is fair only if the two agree.
#[test]
fn the_simulators_text_reads_back_as_its_records() {
    let fleet = healthy(Fleet { nodes: 30, hours: 6.0, starts_per_day: 60.0, lost_per_day: 1.0, ..Fleet::new(3) });
    let ((_folder, files), mut read, mut sent) = (files_of(&fleet), Vec::new(), Vec::new());
    let mut keep = |record| {
        read.push(record);
        Ok(())
    };
    mountwatch_collector::read(&[files], &Default::default(), &mut keep).unwrap();
    fleet.stream(|it| sent.push(it.record), drop);
    let ids: HashSet<_> = read.iter().map(Record::id).collect();
    assert_eq!(sent.iter().find(|record| !ids.contains(&record.id())), None);
    read.retain(|record| !matches!(record.body, Some(mountwatch_proto::record::Body::FileListing(_))));
    assert_eq!(read.len(), sent.len());
}
