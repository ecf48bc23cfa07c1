//! What a cluster has now, as checks read it.

use std::sync::OnceLock;

use mountwatch_proto::{
    Attachment, CsiDriver, CsiNode, CsiPlugin, DaemonSet, Kind, Node, ObjectState, Pod, Quota, StorageClass, Volume,
};

use crate::Known;
use crate::images::{driver_named, family_of};
use crate::inventory::{Entry, Inventory, key};

/// What a collector's listings say, by Kubernetes kind.
pub trait Listings: Sync {
    fn has_listed(&self, kind: &str) -> bool;

    /// Whether a file had kubectl's table of that kind, or its word that there is none.
    fn has_table(&self, kind: &str) -> bool;

    /// Whether an object that was last seen at this time has since been missing from one.
    fn is_missing(&self, kind: &str, seen: i64) -> bool;
}

/// Each kind is decoded when a check first needs all of it.
pub struct Present<'a> {
    inventory: &'a Inventory,
    listings: &'a dyn Listings,
    nodes: OnceLock<Vec<Known<Node>>>,
    csi_nodes: OnceLock<Vec<Known<CsiNode>>>,
    classes: OnceLock<Vec<Known<StorageClass>>>,
    quotas: OnceLock<Vec<Known<Quota>>>,
    plugins: OnceLock<Vec<Known<Pod>>>,
    daemon_sets: OnceLock<Vec<Known<DaemonSet>>>,
    free_volumes: OnceLock<Vec<Known<Volume>>>,
    attachments: OnceLock<Vec<Known<Attachment>>>,
    drivers: OnceLock<Vec<String>>,
}

impl<'a> Present<'a> {
    pub fn new(inventory: &'a Inventory, listings: &'a dyn Listings) -> Self {
        Self {
            inventory,
            listings,
            nodes: OnceLock::new(),
            csi_nodes: OnceLock::new(),
            classes: OnceLock::new(),
            quotas: OnceLock::new(),
            plugins: OnceLock::new(),
            daemon_sets: OnceLock::new(),
            free_volumes: OnceLock::new(),
            attachments: OnceLock::new(),
            drivers: OnceLock::new(),
        }
    }

    /// Whether a collector has listed the cluster, as opposed to its objects coming from files.
    pub(crate) fn is_watched(&self) -> bool {
        self.listings.has_listed("Node")
    }

    /// Whether an object's absence shows that there is none. What files have of a kind is taken as whole.
    pub(crate) fn is_listed(&self, kind: Kind) -> bool {
        if self.is_watched() {
            return self.listings.has_listed(kind.name());
        }
        let mut entries = self.inventory.entries(kind).values();
        self.listings.has_table(kind.name())
            || match kind {
                // One node may have been asked for by name.
                Kind::Node | Kind::CsiNode => entries.len() >= 2,
                // So may what is described, and a manifest shows only what someone meant to make.
                _ if Kind::OPTIONAL.contains(&kind) => entries.any(|it| it.has_uid),
                _ => entries.len() > 0,
            }
    }

    fn decode<T: ObjectState>(&self, entry: &Entry) -> Option<Known<T>> {
        Known::decode(&entry.record).filter(|_| !self.listings.is_missing(T::KIND.name(), entry.seen))
    }

    pub(crate) fn get<T: ObjectState>(&self, namespace: &str, name: &str) -> Option<Known<T>> {
        self.decode(self.inventory.entries(T::KIND).get(&key(namespace, name))?)
    }

    /// In the order of their names.
    pub(crate) fn all<T: ObjectState>(&self) -> Vec<Known<T>> {
        let entries = self.inventory.entries(T::KIND).values();
        let mut all: Vec<Known<T>> = entries.filter_map(|entry| self.decode(entry)).collect();
        all.sort_by(|one, other| (one.name(), &one.meta().namespace).cmp(&(other.name(), &other.meta().namespace)));
        all
    }

    pub(crate) fn node(&self, name: &str) -> Option<Known<Node>> {
        self.get("", name)
    }

    pub(crate) fn class(&self, name: &str) -> Option<Known<StorageClass>> {
        self.get("", name)
    }

    pub(crate) fn nodes(&self) -> &[Known<Node>] {
        self.nodes.get_or_init(|| self.all())
    }

    pub(crate) fn csi_nodes(&self) -> &[Known<CsiNode>] {
        self.csi_nodes.get_or_init(|| self.all())
    }

    pub(crate) fn classes(&self) -> &[Known<StorageClass>] {
        self.classes.get_or_init(|| self.all())
    }

    pub(crate) fn quotas_in(&self, namespace: &str) -> impl Iterator<Item = &Known<Quota>> {
        self.quotas.get_or_init(|| self.all()).iter().filter(move |it| it.is_in(namespace))
    }

    pub(crate) fn free_volumes(&self) -> &[Known<Volume>] {
        self.free_volumes.get_or_init(|| self.all())
    }

    pub(crate) fn attached_count(&self, node: &str, driver: &str) -> usize {
        let attachments = self.attachments.get_or_init(|| self.all());
        attachments.iter().filter(|it| it.node == node && it.driver == driver).count()
    }

    fn plugins(&self) -> impl Iterator<Item = (&Known<Pod>, &CsiPlugin)> {
        let pods = self.plugins.get_or_init(|| self.all()).iter();
        let current = pods.filter(|pod| !pod.is_terminating() && !pod.has_finished());
        current.filter_map(|pod| Some((pod, pod.csi_plugin.as_ref()?)))
    }

    /// Any tenant can write one, so it must be where the driver's pods are, if it has any.
    pub(crate) fn daemon_sets_of(&self, driver: &str) -> impl Iterator<Item = &Known<DaemonSet>> {
        let mut namespaces: Vec<_> = self.node_plugins_of(driver).map(|(pod, _)| &pod.meta().namespace).collect();
        namespaces.dedup();
        let all = self.daemon_sets.get_or_init(|| self.all()).iter();
        let placed = all.filter(move |it| namespaces.is_empty() || namespaces.contains(&&it.meta().namespace));
        placed.filter(move |it| it.csi_plugin.as_ref().is_some_and(|plugin| driver_named(&plugin.driver) == driver))
    }

    /// A tenant's pod can have a plugin's images, but not its folder on the host.
    pub(crate) fn node_plugins(&self) -> impl Iterator<Item = (&Known<Pod>, &CsiPlugin)> {
        self.plugins()
            .filter(|(pod, plugin)| !plugin.controller && pod.volumes.iter().any(|entry| entry.source == "hostPath"))
    }

    pub(crate) fn node_plugins_of(&self, driver: &str) -> impl Iterator<Item = (&Known<Pod>, &CsiPlugin)> {
        self.node_plugins().filter(move |(_, plugin)| driver_named(&plugin.driver) == driver)
    }

    /// A controller is known by an image of the same family as the node plugin's, in the same namespace.
    pub(crate) fn controllers_of(&self, driver: &str) -> Vec<(&Known<Pod>, &CsiPlugin)> {
        let mut families: Vec<_> =
            self.node_plugins_of(driver).map(|(pod, it)| (&pod.meta().namespace, family_of(&it.image))).collect();
        families.dedup();
        self.plugins()
            .filter(|(pod, it)| it.controller && families.contains(&(&pod.meta().namespace, family_of(&it.image))))
            .collect()
    }

    /// The pods that attach its volumes: its controllers, or else attachers that run by themselves beside its plugins.
    pub(crate) fn attachers_of(&self, driver: &str) -> Vec<(&Known<Pod>, &CsiPlugin)> {
        let mut attachers = self.controllers_of(driver);
        if attachers.is_empty() {
            let has_plugins =
                |namespace: &String| self.node_plugins_of(driver).any(|(pod, _)| pod.meta().namespace == *namespace);
            attachers.extend(self.plugins().filter(|(pod, it)| {
                it.controller && driver_named(&it.driver) == driver && has_plugins(&pod.meta().namespace)
            }));
        }
        attachers
    }

    /// The CSI drivers that any object knows of, in order.
    pub(crate) fn drivers(&self) -> &[String] {
        self.drivers.get_or_init(|| self.find_drivers())
    }

    fn find_drivers(&self) -> Vec<String> {
        let declared = self.all::<CsiDriver>();
        let registered = self.csi_nodes().iter().flat_map(|it| it.attach_limits.keys());
        let running = self.node_plugins().map(|(_, plugin)| driver_named(&plugin.driver)).filter(|it| !it.is_empty());
        let names = declared.iter().map(Known::name).chain(registered.map(String::as_str)).chain(running);
        names.collect::<std::collections::BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }
}
