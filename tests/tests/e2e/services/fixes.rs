//! The command in a diagnosis, run as it is printed, mends the fault on a real control plane.

use std::path::Path;
use std::process::Command;

use mountwatch_tests::product::{Run, mountwatch, project};
use mountwatch_tests::services::{Kubernetes, eventually, eventually_equal};
use serde_json::{Value, json};

use super::kubernetes::{apply, attachment_of, collectors_kubeconfig, patch_status, status_time};
use crate::fixtures::heavy;

fn why(lab: &Kubernetes, kubeconfig: &Path, name: &str) -> Value {
    let output = lab.inside(mountwatch(["why", name, "--format=json"]).env("KUBECONFIG", kubeconfig)).fed("");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Waits for this check's diagnosis, and runs the command that ends its fix.
fn mend(lab: &Kubernetes, kubeconfig: &Path, name: &str, check: &str) {
    let fix = eventually(check, || {
        let diagnosis = why(lab, kubeconfig, name)["diagnosis"].take();
        diagnosis["fix"].as_str().filter(|_| diagnosis["check"] == check).map(str::to_owned).ok_or(diagnosis)
    });
    let (_, arguments) = fix.split_once("kubectl ").unwrap();
    let words = Command::new("xargs").args(["printf", "%s\\n"]).text_for(arguments);
    lab.kubectl(&words.lines().collect::<Vec<_>>()).text();
}

#[test]
fn each_fix_mends_its_fault_and_a_role_without_a_kind_costs_only_its_checks() {
    let _turn = heavy();
    let lab = Kubernetes::start(&[]);
    let kubeconfig = collectors_kubeconfig(&lab);
    let comes_to_have = |object: &str, path: &str, wanted: &str| {
        let field = || lab.kubectl(&["get", object, "-n=lab", &format!("-o=jsonpath={{{path}}}")]).text();
        eventually_equal(object, wanted.to_owned(), field);
    };
    apply(&lab, &["namespace", "cloud-node", "unbindable"]);

    mend(&lab, &kubeconfig, "lab/returning", "named_volume");
    comes_to_have("pvc/returning", ".status.phase", "Bound");

    mend(&lab, &kubeconfig, "lab/classless", "missing_class");
    comes_to_have("pvc/classless", ".spec.storageClassName", "only");

    lab.kubectl(&["cordon", "cloud-node"]).text();
    let in_zone = "  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}]}]}}\n  csi:";
    let manifest = std::fs::read_to_string(project().join("tests/lab/manifests/db-0.yaml")).unwrap();
    let anywhere = manifest.replace("  nodeSelector: {kubernetes.io/hostname: cloud-node}\n", "");
    lab.kubectl(&["apply", "-f", "-"]).text_for(anywhere.replace("  csi:", in_zone));
    mend(&lab, &kubeconfig, "lab/db-0", "out_of_reach");
    comes_to_have("pod/db-0", ".spec.nodeName", "cloud-node");

    lab.kubectl(&["taint", "node", "cloud-node", "example.com/fpga=yes:NoSchedule"]).text();
    apply(&lab, &["node-plugin"]);
    let error = json!({"message": "CSINode cloud-node does not contain driver ebs.csi.aws.com", "time": status_time()});
    patch_status(&lab, "volumeattachment", &attachment_of(&lab, "pv-db-0"), json!({"attachError": error}));
    let last_optional_rule =
        r#"[{"op": "test", "path": "/rules/5/apiGroups/0", "value": "apps"}, {"op": "remove", "path": "/rules/5"}]"#;
    lab.kubectl(&["patch", "clusterrole", "mountwatch-collector", "--type=json", "-p", last_optional_rule]).text();
    eventually_equal("it says what it lacks", json!(["waiting", null, ["daemonsets"]]), || {
        let answer = why(&lab, &kubeconfig, "lab/db-0");
        json!([answer["standing"], answer["diagnosis"], answer["unchecked"]])
    });
    mend(&lab, &collectors_kubeconfig(&lab), "lab/db-0", "node_plugin");
    comes_to_have("daemonset/ebs-node", ".status.currentNumberScheduled", "1");
}
