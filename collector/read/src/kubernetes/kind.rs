//! The kinds of object that mountwatch reads.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Event,
    Node,
    Pod,
    Volume,
    Claim,
    Attachment,
    CsiNode,
    StorageClass,
    CsiDriver,
    Quota,
    Snapshot,
    Deployment,
    DaemonSet,
}

impl Kind {
    /// Those that episodes are made of. Objects come before the events that refer to them.
    pub const REQUIRED: [Self; 7] =
        [Self::Node, Self::CsiNode, Self::Volume, Self::Claim, Self::Attachment, Self::Pod, Self::Event];
    /// Those that only diagnoses read. To lack one is no blind spot.
    pub const OPTIONAL: [Self; 6] =
        [Self::StorageClass, Self::CsiDriver, Self::Quota, Self::Snapshot, Self::Deployment, Self::DaemonSet];

    /// Its name, its resource's name and its API group.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Event => ["Event", "events", ""],
            Self::Node => ["Node", "nodes", ""],
            Self::Pod => ["Pod", "pods", ""],
            Self::Volume => ["PersistentVolume", "persistentvolumes", ""],
            Self::Claim => ["PersistentVolumeClaim", "persistentvolumeclaims", ""],
            Self::Attachment => ["VolumeAttachment", "volumeattachments", "storage.k8s.io"],
            Self::CsiNode => ["CSINode", "csinodes", "storage.k8s.io"],
            Self::StorageClass => ["StorageClass", "storageclasses", "storage.k8s.io"],
            Self::CsiDriver => ["CSIDriver", "csidrivers", "storage.k8s.io"],
            Self::Quota => ["ResourceQuota", "resourcequotas", ""],
            Self::Snapshot => ["VolumeSnapshot", "volumesnapshots", "snapshot.storage.k8s.io"],
            Self::Deployment => ["Deployment", "deployments", "apps"],
            Self::DaemonSet => ["DaemonSet", "daemonsets", "apps"],
        }
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    pub fn plural(self) -> &'static str {
        self.names()[1]
    }

    pub fn group(self) -> &'static str {
        self.names()[2]
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::OPTIONAL.into_iter().chain(Self::REQUIRED)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    /// Longhorn, Metal³ and others have kinds of their own with these names.
    pub(super) fn of(api_version: Option<&str>, name: &str) -> Option<Self> {
        let group = api_version.and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
        Self::named(name).filter(|kind| ["", "core", "events.k8s.io", kind.group()].contains(&group))
    }
}
