//! Objects alone open episodes, keep them open and end them.

use super::tenant::*;
use super::*;

const SHOP: Tenant = Tenant("shop");
const NO_DRIVER: &str =
    "MountVolume.MountDevice failed {volume} : driver name d.example not found in the list of registered CSI drivers";

/// The open episodes three hours in, each with the minute in which it began.
fn open(records: &[Record]) -> Vec<String> {
    let episodes: Vec<_> =
        rows_at(records, Some(START + 3 * HOUR)).episodes.into_iter().filter(Episode::is_alive).collect();
    let told =
        |it: &Episode| format!("{} {} {} {}", it.operation, it.state, it.root_cause, (it.started_at - START) / MINUTE);
    episodes.iter().map(|it| told(it).replace("  ", " ")).collect()
}

/// What those with no episode wait for, at this time.
fn reasons(records: &[Record], time: i64) -> Vec<String> {
    rows_at(records, Some(START + time))
        .waits
        .into_iter()
        .filter(|it| it.episode.is_empty())
        .map(|it| it.reason)
        .collect()
}

fn with(records: &[Record], more: impl IntoIterator<Item = Record>) -> Vec<Record> {
    records.iter().cloned().chain(more).collect()
}

fn pending_claim(change: impl FnOnce(&mut proto::Claim)) -> Record {
    SHOP.claim(0, |it| {
        (it.volume, it.phase, it.storage_class) = (String::new(), "Pending".into(), "fast".into());
        change(it);
    })
}

#[test]
fn a_lost_sandbox_opens_a_new_mount_and_leaves_the_first_as_it_was() {
    let (pod, running) = SHOP.running();
    let rebooted = with(&running, [pod.rebooted(HOUR)]);
    assert_eq!(open(&rebooted), ["mount pending 60"]);
    let failing = with(&rebooted, [pod.event(HOUR + MINUTE, "FailedMount", NO_DRIVER)]);
    assert_eq!(open(&failing), ["mount failing driver_unavailable 61"]);

    let regained = pod.pod(2 * HOUR, |it| {
        (it.phase, it.started, it.sandbox_micros) = ("Running".into(), true, Some(START + 2 * HOUR))
    });
    let (before, after) = (episodes(running), episodes(with(&failing, [regained])));
    assert_eq!(format!("{:?}", &after[..2]), format!("{before:?}"));
    assert_eq!((after[2].state, after[2].ended_at), ("recovered", Some(START + 2 * HOUR)));
}

#[test]
fn a_pod_that_has_finished_waits_for_no_sandbox() {
    let (pod, running) = SHOP.running();
    let finished =
        pod.pod(HOUR, |it| (it.phase, it.started, it.no_sandbox) = ("Succeeded".into(), true, condition("", HOUR, "")));
    let records = with(&running, [finished]);
    assert_eq!((open(&records), reasons(&records, 3 * HOUR)), (vec![], vec![]));
}

#[test]
fn a_subpath_fails_until_a_container_is_made() {
    let pod = SHOP.stay(0, "node-a", 0);
    let held = pod.pod(MINUTE, |it| {
        (it.started, it.started_micros) = (true, Some(START + 10 * SECOND));
        it.container_wait = condition("", 0, NO_SUBPATH)
            .map(|it| proto::Condition { reason: "CreateContainerConfigError".into(), ..it });
    });
    assert_eq!(open(&with(&SHOP.storage(), [held.clone()])), ["mount failing path_invalid 1"]);
    assert_eq!(open(&with(&SHOP.storage(), [held, pod.started(HOUR)])), [""; 0]);

    let events = [pod.event(0, "Pulled", ""), pod.event(SECOND, "Failed", NO_SUBPATH), pod.event(MINUTE, "Pulled", "")];
    assert_eq!(outcomes(events.to_vec())[0].1, "failing");
    assert_eq!(outcomes(with(&events, [pod.event(MINUTE, "Started", "")]))[0].1, "recovered");
}

#[test]
fn a_pod_waits_for_its_claim_from_its_creation_whatever_the_scheduler_says() {
    let pod = SHOP.stay(0, "", 0);
    let failed =
        SHOP.event_about("PersistentVolumeClaim", "data-db-0", MINUTE, "ProvisioningFailed", "permission denied");
    let records = [pending_claim(|it| it.provisioner = "d.example".into()), pod.refused(0, ""), failed];
    assert_eq!(open(&records), ["schedule pending permission_denied 0", "provision failing permission_denied 1"]);
    let late = pod.event(
        10 * MINUTE,
        "FailedScheduling",
        "running PreBind plugin \"VolumeBinding\": context deadline exceeded",
    );
    assert_eq!(open(&with(&records, [late]))[0], "schedule failing permission_denied 0");
    assert_eq!(
        open(&[pending_claim(|_| ()), pod.refused(0, UNBOUND)]),
        ["bind pending 0", "schedule failing claim_unbound 0"]
    );
}

#[test]
fn what_waits_for_something_else_has_a_reason_and_no_episode() {
    let unscheduled = SHOP.stay(0, "", 0);
    let crowded = [pending_claim(|_| ()), unscheduled.refused(0, NO_CPU)];
    assert_eq!(open(&crowded), [""; 0]);
    assert_eq!(reasons(&crowded, HOUR), [NO_CPU, "it gets a volume once pod db-0 has a node"]);
    let zones = "0/3 nodes are available: 3 node(s) had volume node affinity conflict.";
    let moved_on = with(&SHOP.storage(), [unscheduled.refused(0, zones), unscheduled.refused(HOUR, NO_CPU)]);
    assert_eq!((open(&moved_on), reasons(&moved_on, 3 * HOUR)), (vec![], vec![NO_CPU.to_owned()]));

    let pod = SHOP.stay(0, "node-a", 0);
    for reason in ["NetworkNotReady", "FailedPrepareDynamicResources", "FailedCreatePodSandBox"] {
        let records =
            with(&SHOP.storage(), [pod.scheduled(), pod.attached(SECOND), pod.event(20 * MINUTE, reason, "not yet")]);
        assert_eq!(reasons(&records, 22 * MINUTE), ["not yet"], "{reason}");
    }
}

#[test]
fn a_wait_for_the_network_is_in_no_rate_and_hides_no_mount_that_hangs_afterwards() {
    let pod = SHOP.stay(0, "node-a", 0);
    let records = with(&SHOP.storage(), [pod.scheduled(), pod.event(20 * MINUTE, "NetworkNotReady", "no plugin")]);
    assert_eq!(open(&records), ["mount pending 20"]);
    assert_eq!(briefly(&episodes(with(&records, [pod.started(21 * MINUTE)]))), ["mount node-a succeeded unrated"]);
}

#[test]
fn a_claim_shows_that_it_is_lost_terminating_or_changing() {
    let of_claim = |claim: Record| open(&with(&SHOP.storage(), [claim]));
    assert_eq!(of_claim(SHOP.claim(HOUR, |it| it.phase = "Lost".into())), ["bind failing claim_unbound 60"]);
    assert_eq!(
        of_claim(edit(SHOP.claim(HOUR, |_| ()), |it| it.deleting_micros = Some(START + HOUR))),
        ["delete pending 60"]
    );
    assert_eq!(of_claim(SHOP.claim(HOUR, |it| it.attributes_class = "fast".into())), ["modify pending 60"]);

    let sized = |time, capacity, error: &str| {
        SHOP.claim(time, |it| {
            (it.size_bytes, it.capacity_bytes) = (Some(2), Some(capacity));
            it.conditions.extend(condition("ControllerResizeError", time, error).filter(|_| !error.is_empty()));
        })
    };
    let refused = with(&SHOP.storage(), [sized(HOUR, 1, ""), sized(HOUR + MINUTE, 1, "permission denied")]);
    assert_eq!(open(&refused), ["resize failing permission_denied 60"]);
    assert_eq!(
        outcomes(with(&refused, [sized(2 * HOUR, 2, "")])),
        [("resize", "recovered", 1, "permission_denied".into())]
    );
}

#[test]
fn a_claim_that_a_quota_refuses_is_its_pods_episode_even_after_a_namesake() {
    let message = r#"create Claim data-db-0 for Pod db-0 in StatefulSet db failed error: persistentvolumeclaims "data-db-0" is forbidden: exceeded quota: disks"#;
    let refusal = [
        SHOP.event_about("StatefulSet", "db", 170 * MINUTE, "FailedCreate", message),
        file_listing(3 * HOUR, "Pod", ""),
    ];
    let deleted = edit(SHOP.claim(HOUR, |_| ()), |it| it.deleted = true);
    for records in [refusal.to_vec(), with(&refusal, [SHOP.claim(0, |_| ()), deleted])] {
        assert_eq!(open(&records), ["provision failing capacity_exhausted 170"]);
        let episode = episodes(records).remove(0);
        assert_eq!([episode.pod, episode.claim, episode.workload], ["db-0", "data-db-0", "db"]);
    }
}

#[test]
fn a_pod_that_terminates_on_a_silent_node_waits_and_on_a_live_one_does_not() {
    let (pod, running) = SHOP.running();
    for (records, operation) in [(running, "detach"), (with(&SHOP.storage(), [pod.started(SECOND)]), "unmount")] {
        let on_node = |ready| with(&records, [node_is(HOUR, "node-a", ready, ""), pod.terminating(65 * MINUTE)]);
        assert_eq!(open(&on_node("True")), [""; 0]);
        assert_eq!(open(&on_node("Unknown")), [format!("{operation} pending 65")]);
        let episode = episodes(on_node("Unknown")).pop().unwrap();
        assert!(episode.pod == "db-0" && episode.next_step.contains("out-of-service"), "{episode:?}");
    }
}

#[test]
fn a_holder_may_be_tainted_while_it_is_ready_or_be_a_new_node_of_an_old_name() {
    let ((old, running), new) = (SHOP.running(), SHOP.stay(1, "node-b", HOUR));
    let wait = |node: Record| {
        let episodes =
            episodes(with(&running, [old.removed(HOUR), new.scheduled(), new.held(), node, heartbeat(2 * HOUR)]));
        episodes.into_iter().find(|it| it.cause() == Some("multi_attach")).unwrap()
    };
    let tainted = wait(node_is(0, "node-a", "True", "out-of-service"));
    assert!(
        tainted.holder_state == "out_of_service" && tainted.next_step.contains("is up and may be writing"),
        "{tainted:?}"
    );
    let newer = edit(node_is(HOUR, "node-a", "True", ""), |it| it.created_micros = Some(START + HOUR));
    assert_eq!([wait(newer).holder_state, wait(node_is(0, "node-a", "True", "")).holder_state], ["replaced", "alive"]);
}

#[test]
fn what_a_later_list_lacks_is_gone_though_it_was_never_seen() {
    let states = |records: &[Record]| episodes(records.to_vec()).iter().map(|it| it.state).collect::<Vec<_>>();
    let (undeleted, attached) =
        [BACKEND, STILL_ATTACHED].map(|it| [SHOP.volume_event(MINUTE, "VolumeFailedDelete", it)]).into();
    for list in [listing(5 * MINUTE, "PersistentVolume", ""), file_listing(5 * MINUTE, "PersistentVolume", "")] {
        assert_eq!(states(&with(&undeleted, [list.clone()])), ["recovered"]);
        assert_eq!(states(&with(&attached, [list.clone()])), [""; 0]);
        assert_eq!(states(&with(&undeleted, [Record { time_micros: START, ..list }])), ["failing"]);
    }
    let unmounted = [SHOP.stay(0, "node-a", 0).event(MINUTE, "FailedMount", NO_DRIVER)];
    let in_list_of = |namespace| states(&with(&unmounted, [file_listing(MINUTE, "Pod", namespace)]))[0];
    assert_eq!(["", "shop", "bank"].map(in_list_of), ["abandoned", "abandoned", "failing"]);
}

#[test]
fn a_static_pod_is_its_mirror_however_late_that_comes() {
    let pod = SHOP.stay(0, "node-a", 2 * MINUTE);
    let mut failure =
        pod.event(0, "FailedMount", r#"MountVolume.SetUp failed for volume "tls" : hostPath type check failed"#);
    let Some(Body::Event(proto::Event { object: Some(subject), .. })) = &mut failure.body else { unreachable!() };
    subject.uid = "f".repeat(32);
    assert_eq!(
        open(&[failure, pod.pod(2 * MINUTE, |it| it.owner_kind = "Node".into())]),
        ["mount failing path_invalid 0"]
    );
}

#[test]
fn a_disk_that_a_pod_names_itself_is_one_volume_in_its_events_and_its_attachment() {
    let pod = SHOP.stay(0, "node-a", 0);
    let entry = proto::PodVolume {
        name: "data".into(),
        source: "awsElasticBlockStore".into(),
        handle: "aws://a/vol-1".into(),
        ..Default::default()
    };
    let records = [
        pod.pod(0, |it| it.volumes = vec![entry]),
        pod.attachment(0, |it| it.volume = "vol-1".into()),
        pod.event(
            0,
            "FailedAttachVolume",
            r#"AttachVolume.Attach failed for volume "ebs.csi.aws.com-vol-1" : permission denied"#,
        ),
    ];
    assert_eq!(open(&records), ["attach failing permission_denied 0"]);
}

#[test]
fn what_nothing_explains_waits_with_no_reason_and_an_old_reason_is_not_given() {
    assert_eq!(reasons(&[pending_claim(|_| ())], HOUR), [""]);
    let said =
        SHOP.event_about("PersistentVolumeClaim", "data-db-0", 0, "WaitForFirstConsumer", "waiting for first consumer");
    assert_eq!(reasons(&[pending_claim(|_| ()), said], HOUR), ["it gets a volume once a pod uses it"]);

    let (pod, running) = SHOP.running();
    let terminating = with(&running, [pod.terminating(HOUR)]);
    assert_eq!([61, 70].map(|minute| reasons(&terminating, minute * MINUTE).len()), [0, 1]);

    let initialising = pod.pod(MINUTE, |it| (it.started, it.started_micros) = (true, Some(START + MINUTE)));
    let records =
        [pod.event(0, "FailedScheduling", NO_CPU), pod.event(SECOND, "Pulling", "Pulling image"), initialising];
    assert_eq!(reasons(&records, HOUR), ["its volumes are mounted, and its containers have not all started"]);
}

#[test]
fn a_container_that_cannot_reach_its_volumes_folder_waits_for_storage() {
    let message = r#"failed to generate spec: failed to stat "/var/lib/kubelet/pods/p/volumes/kubernetes.io~csi/disk-of-shop/mount": transport endpoint is not connected"#;
    let (pod, running) = SHOP.running();
    let held = pod.pod(HOUR, |it| {
        (it.phase, it.started) = ("Running".into(), true);
        it.container_wait =
            condition("", 0, message).map(|it| proto::Condition { reason: "CreateContainerError".into(), ..it });
    });
    assert_eq!(open(&with(&running, [held])), ["mount failing stale_mount 60"]);
}

#[test]
fn a_changed_class_changes_a_diagnosis_and_refolds_nothing() {
    let class = |time, name: &str| {
        edit(at(time, object(time, name, name, State::StorageClass(Default::default()))), |it| it.namespace.clear())
    };
    let mut evaluator = Evaluator::default();
    evaluator.add(&[pending_claim(|_| ()), SHOP.stay(0, "", 0).refused(0, UNBOUND), class(0, "slow"), heartbeat(HOUR)]);
    let checks = |state: &mut FoldState| {
        assert!(state.diagnose());
        state
            .working_rows(|parts| parts.iter().flat_map(|it| &it.diagnoses).map(|it| it.check).collect::<String>())
            .concat()
    };
    assert_eq!(checks(&mut evaluator.state), "missing_class");
    add(&evaluator.state, &[class(HOUR, "fast")]);
    assert!(evaluator.state.fold_some(drop).unwrap().is_none());
    assert_eq!(checks(&mut evaluator.state), "");
}

#[test]
fn a_listed_pods_own_refusal_outranks_an_event_that_kept_an_earlier_message() {
    let (pod, zones) = (SHOP.stay(0, "", 0), "0/3 nodes are available: 3 node(s) had volume node affinity conflict.");
    let listed = |message, event| {
        let status = edit(pod.refused(0, message), |it| it.watched = false);
        open(&with(&SHOP.storage(), [status, pod.event(MINUTE, "FailedScheduling", event)]))
    };
    assert_eq!([listed(zones, UNBOUND), listed(zones, NO_CPU)], [["schedule failing zone_mismatch 0"]; 2]);
    assert_eq!(listed(NO_CPU, zones), [""; 0]);
}
