//! Tenants use the same names, and must not mix.

use super::tenant::*;
use super::*;

fn volumes_folded(fold_state: &mut FoldState) -> usize {
    fold_state.finish(|rows| Ok(rows.volumes.len())).unwrap().iter().sum()
}

#[test]
fn a_new_record_refolds_its_own_tenant_alone() {
    let tenants: Vec<_> = (0..50).map(|number| Tenant(format!("team-{number}").leak())).collect();
    let mut fold_state = FoldState::new(RULES.clone(), None);
    for tenant in &tenants {
        let (pod, mut records) = tenant.running();
        let uid = pod.pod_uid();
        let config = format!(r#"for volume "config" (UniqueName: "kubernetes.io/configmap/{uid}-config")"#);
        let data = format!(r#"for volume "kubernetes.io/csi/d.example^h-{}" (OuterVolumeSpecName: "data")"#, tenant.0);
        let lines = [
            format!(r#"operationExecutor.VerifyControllerAttachedVolume started {config} pod "db-0" (UID: "{uid}")"#),
            format!(r#"Volume detached {config} on node "node-a""#),
            format!(r#"UnmountVolume.TearDown succeeded {data} pod "{uid}" (UID: "{uid}")"#),
        ];
        records.extend(lines.map(|line| log(0, "a.go:1", &line)));
        add(&fold_state, &records);
    }
    while fold_state.fold_some(drop).unwrap().is_some() {}
    add(&fold_state, &[tenants[7].stay(1, "node-b", SECOND).scheduled()]);
    assert_eq!(volumes_folded(&mut fold_state), 1);
}

#[test]
fn the_holder_is_never_another_tenants_pod() {
    let (shop, bank) = (Tenant("shop"), Tenant("bank"));
    let message = "Multi-Attach error {volume} Volume is already used by pod(s) db-0";
    let mut waiting = shop.stay(1, "node-b", HOUR).event(HOUR, "FailedAttachVolume", message);
    let Some(Body::Event(event)) = &mut waiting.body else { panic!() };
    event.object.as_mut().unwrap().name = "db-1".into();
    let theirs = [bank.storage(), vec![bank.stay(0, "node-z", SECOND).started(SECOND), waiting]].concat();
    let ours = [shop.storage(), vec![shop.stay(0, "node-a", 0).started(SECOND)]].concat();
    assert_eq!(later(theirs.clone())[0].held_by, "");
    assert_eq!(later([theirs, ours].concat())[0].held_by, "node-a");
}

#[test]
fn a_row_without_a_namespace_is_looked_up_and_never_guessed() {
    let (shop, bank) = (Tenant("shop").stay(0, "node-a", 0), Tenant("bank").stay(0, "node-z", 0));
    let vague = as_row(shop.event(
        HOUR,
        "FailedMount",
        "MountVolume.SetUp failed for volume \"tls\" : secret \"tls\" not found",
    ));
    let with_volume =
        as_row(shop.event(HOUR, "FailedAttachVolume", &format!("AttachVolume.Attach failed {{volume}} : {BACKEND}")));
    let place = |records: Vec<Record>| {
        let failed = episodes(records).into_iter().find(|it| it.failures > 0).unwrap();
        format!("{}/{} on {}", failed.namespace, failed.pod, failed.node)
    };
    assert_eq!(place(vec![shop.scheduled(), vague.clone()]), "shop/db-0 on node-a");
    assert_eq!(place(vec![vague, shop.scheduled(), bank.scheduled()]), "/db-0 on ");
    let both = vec![with_volume, bank.scheduled(), shop.scheduled()];
    assert_eq!(place([both, Tenant("shop").storage(), Tenant("bank").storage()].concat()), "shop/db-0 on node-a");
}
