//! What decides where a pod or a volume may be.

use mountwatch_proto as proto;

use super::manifest::{NodeAffinity, Requirement, SelectorTerm, Spec, Taint};

pub(super) fn of_pod(spec: &Spec) -> proto::Placement {
    proto::Placement {
        node_selector: spec.node_selector.clone().unwrap_or_default(),
        terms: terms(spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref())),
        tolerations: taints(&spec.tolerations),
    }
}

pub(super) fn taints(taints: &Option<Vec<Taint>>) -> Vec<proto::Taint> {
    let reduced = |taint: &Taint| {
        let [key, value, effect, operator] =
            [&taint.key, &taint.value, &taint.effect, &taint.operator].map(|it| it.clone().unwrap_or_default());
        proto::Taint { key, value, effect, operator }
    };
    taints.iter().flatten().map(reduced).collect()
}

pub(super) fn terms(affinity: Option<&NodeAffinity>) -> Vec<proto::SelectorTerm> {
    let terms = affinity.and_then(|it| it.required.as_ref()?.node_selector_terms.as_ref());
    terms.into_iter().flatten().map(|term| proto::SelectorTerm { requirements: requirements(term) }).collect()
}

/// Of a node selector's term, or of a label selector.
pub(super) fn requirements(term: &SelectorTerm) -> Vec<proto::Requirement> {
    let of_label = |(key, value): (&String, &String)| proto::Requirement {
        key: key.clone(),
        operator: "In".to_owned(),
        values: vec![value.clone()],
    };
    let of_expression = |it: &Requirement| proto::Requirement {
        key: it.key.clone().unwrap_or_default(),
        operator: it.operator.clone().unwrap_or_else(|| "In".to_owned()),
        values: it.values.clone().unwrap_or_default(),
    };
    let expressions = term.match_expressions.iter().chain(&term.match_fields).flatten();
    term.match_labels.iter().flatten().map(of_label).chain(expressions.map(of_expression)).collect()
}
