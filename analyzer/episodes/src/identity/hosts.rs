//! Which node a machine is. Logs and clouds often name one without its domain, and Kubernetes with it, or the reverse.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use mountwatch_proto::view::State;

use super::fact::{Content, Fact};
use super::topology::Topology;

pub(crate) struct Hosts<'a> {
    topology: &'a Topology,
    facts: &'a [Fact<'a>],
    /// The nodes that the facts name, for input that has no Node objects.
    mentioned: OnceCell<BTreeSet<&'a str>>,
}

impl<'a> Hosts<'a> {
    pub(crate) fn new(facts: &'a [Fact<'a>], topology: &'a Topology) -> Self {
        Self { topology, facts, mentioned: OnceCell::new() }
    }

    /// The host's own name, unless exactly one node has that with or without a domain.
    pub(crate) fn node_of(&self, host: &'a str, time: i64) -> &'a str {
        if host.is_empty() {
            return host;
        }
        let mut known = self.topology.nodes_like(host, time).peekable();
        if known.peek().is_some() {
            return only_match(host, known);
        }
        let mentioned = self.mentioned.get_or_init(|| self.facts.iter().filter_map(node_in).collect());
        only_match(host, mentioned.iter().copied().filter(|node| may_be_host_of(host, node)))
    }
}

fn only_match<'a>(host: &'a str, mut nodes: impl Iterator<Item = &'a str>) -> &'a str {
    let Some(first) = nodes.next() else { return host };
    if nodes.all(|other| other == first) { first } else { host }
}

fn node_in<'a>(fact: &Fact<'a>) -> Option<&'a str> {
    let node = match &*fact.content {
        Content::Message(classification, _) => classification.subject.node,
        Content::Object(object, _) => match object.state.as_ref()? {
            State::Pod(pod) => pod.node,
            State::Attachment(attachment) => attachment.node,
            _ => "",
        },
    };
    (!node.is_empty()).then_some(node)
}

pub(crate) fn may_be_host_of(host: &str, node: &str) -> bool {
    host == node || short_name(node) == host || short_name(host) == node
}

/// Without the domain. An IP address has none.
pub(crate) fn short_name(name: &str) -> &str {
    if name.starts_with(|c: char| c.is_ascii_digit()) { name } else { name.split('.').next().unwrap_or(name) }
}
