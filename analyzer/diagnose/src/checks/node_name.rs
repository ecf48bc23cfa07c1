//! A pod names its node itself, so no scheduler ever tells its claim where to be provisioned.

use super::Outcome;
use crate::{Case, Kind, Present};

pub(super) fn check(case: &Case, present: &Present) -> Option<Outcome> {
    let storage = case.unbound().filter(|it| it.claim.selected_node.is_empty() && it.claim.provisioner.is_empty())?;
    let pod = storage.users.iter().find(|pod| pod.holds_volumes() && storage.claim.volume.is_empty())?;
    let Some(class) = present.class(&storage.claim.storage_class) else {
        return (!present.is_listed(Kind::StorageClass)).then_some(Outcome::Unchecked(Kind::StorageClass));
    };
    if !class.waits_for_consumer {
        return Some(Outcome::RuledOut);
    }
    Outcome::proved(
        pod.reference(),
        format!(
            "Pod {} sets nodeName, which skips the scheduler. Class {} is WaitForFirstConsumer, and binds claim {} only when the scheduler picks a node.",
            pod.name(),
            class.name(),
            storage.claim.name()
        ),
        format!("Make the pod anew with the nodeSelector kubernetes.io/hostname: {} in place of nodeName.", pod.node),
    )
}

#[cfg(test)]
mod tests {

    use crate::Case;
    use crate::fixtures::*;

    #[test]
    fn only_a_pod_with_a_node_and_a_class_that_waits_are_at_odds() {
        let claim = pending_claim(Some("late"));
        let on = |node| Case { storage: vec![storage(&claim, None, &[pod("db", node)])], ..binding(&claim) };
        let classes = |mode| [class("late", DRIVER, mode)];
        blames(&on("n1"), &classes("WaitForFirstConsumer"), "Pod/shop/db", &["nodeName", "n1"]);
        blames_nothing(&on(""), &classes("WaitForFirstConsumer"));
        blames_nothing(&on("n1"), &classes("Immediate"));
    }
}
