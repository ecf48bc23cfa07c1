//! Nodes that differ only in their domain are different nodes.

use super::tenant::*;
use super::*;

const RACKS: [&str; 2] = ["n1.rack1.corp", "n1.rack2.corp"];

#[test]
fn a_holder_in_another_domain_is_named() {
    let (old, new) = (Tenant("shop").stay(0, RACKS[0], 0), Tenant("shop").stay(1, RACKS[1], HOUR));
    let mut records = Tenant("shop").storage();
    records.extend([old.attached(SECOND), old.started(2 * SECOND), new.scheduled(), new.held(), heartbeat(2 * HOUR)]);
    records.extend([node_is(0, RACKS[0], "Unknown", ""), node_is(0, RACKS[1], "True", "")]);
    let wait = later(records).into_iter().find(|it| it.operation == "attach").unwrap();
    assert_eq!([&wait.node, &wait.held_by, wait.holder_state], [RACKS[1], RACKS[0], "unreachable"]);
}

#[test]
fn a_logs_host_is_a_node_only_if_one_alone_fits() {
    let node_of = |host: &str, nodes: &[&str]| {
        let mut line =
            log(HOUR, "a.go:1", r#"MountVolume.SetUp failed for volume "data" pod "db-0" : permission denied"#);
        let Some(Body::Log(log)) = &mut line.body else { unreachable!() };
        log.host = host.into();
        let nodes = nodes.iter().map(|name| node_is(0, name, "True", ""));
        episodes(nodes.chain([line]).collect())[0].node.to_string()
    };
    assert_eq!(node_of("n1", &RACKS[..1]), RACKS[0]);
    assert_eq!(node_of(RACKS[0], &["n1"]), "n1");
    assert_eq!(node_of("n1", &RACKS), "n1");
    assert_eq!(node_of(RACKS[1], &RACKS[..1]), RACKS[1]);
}
