//! What waits with no error about a starting pod, by the real scheduler and controllers.

use mountwatch_tests::product::{Run, mountwatch, text_of};
use mountwatch_tests::services::{Kubernetes, eventually_equal, scratch};
use serde_json::json;

use super::kubernetes::{apply, attachment_of, collectors_kubeconfig, patch_status, status_time, watch_into};
use crate::fixtures::{heavy, write};

/// Who is open or waits, and for what.
const STANDINGS: &str = "SELECT concat_ws(' ', coalesce(pod, claim), operation) AS standing FROM episodes WHERE state IN ('failing', 'pending') \
    UNION ALL SELECT concat_ws(' ', coalesce(pod, claim), regexp_match(reason, 'Insufficient cpu|has a node')[1]) FROM waits WHERE episode IS NULL \
    ORDER BY 1";

#[test]
fn a_watch_and_a_snapshot_both_show_what_only_objects_tell() {
    let _turn = heavy();
    let (lab, store) = (Kubernetes::start(&[]), scratch());
    let kubeconfig = collectors_kubeconfig(&lab);
    let _watcher = watch_into(store.path(), &lab, &kubeconfig);
    apply(&lab, &["namespace", "cloud-node", "db-0", "first-consumers", "over-quota"]);
    patch_status(&lab, "volumeattachment", &attachment_of(&lab, "pv-db-0"), json!({"attached": true}));
    // The controller lets go of the volumes of a terminating pod that runs no container.
    let running = json!({"name": "main", "image": "none", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    let status = json!({"status": {"phase": "Running", "containerStatuses": [running]}}).to_string();
    lab.kubectl(&["patch", "pod/db-0", "-n=lab", "--subresource=status", "--type=merge", "-p", &status]).text();
    let silent = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": status_time()});
    patch_status(&lab, "node", "cloud-node", json!({"conditions": [silent]}));
    lab.kubectl(&["delete", "pod/db-0", "pvc/data-db-0", "-n=lab", "--wait=false"]).text();

    let wanted = [
        "big-0 provision",
        "consumer schedule",
        "consumer-data provision",
        "data-db-0 delete",
        "db-0 detach",
        "greedy Insufficient cpu",
        "greedy-data has a node",
    ];
    let wanted = json!(wanted.map(|it| json!({"standing": it})));
    let standings = |source: [&str; 2]| mountwatch(["sql", STANDINGS, "--format=json"]).args(source).json();
    eventually_equal("the watch shows it", wanted.clone(), || standings(["--store", text_of(store.path())]));

    let folder = scratch();
    let objects = lab.kubectl(&["get", "nodes,pods,pv,pvc,volumeattachments,events", "-A", "-o=json"]).text();
    let snapshot = write(&folder, "objects.json", objects);
    assert_eq!(standings(["--input", &snapshot]), wanted);
    let answer = mountwatch(["why", "sts", "big", "-n=lab", "--format=json", "--input", &snapshot]).json();
    assert_eq!([&answer["standing"], &answer["members"][0]["cause"]], ["waiting", "capacity_exhausted"]);
}
