//! The kinds of fault that detection is measured on, each with the finding that it should give.

use crate::Effect::*;
use crate::faults::THROTTLED;
use crate::{DISKS, FILES, Fault, Fleet, Rollout};

const LIMIT: &str = "rpc error: code = Internal desc = operation error EC2: AttachVolume, StatusCode: 400, RequestID: {id}, api error AttachmentLimitExceeded: no more volumes fit on this instance";
const NO_MODULE: &str =
    "rpc error: code = Internal desc = mount failed: exit status 32 Output: mount: unknown filesystem type 'nfs4'";
const NO_DEVICE: &str =
    "rpc error: code = Internal desc = Failed to find device path /dev/xvdba. no device path for device found";
const DENIED: &str =
    "rpc error: code = Internal desc = mount failed: exit status 32 Output: mount.nfs4: access denied by server";
const NOVEL: &str = "rpc error: code = Unknown desc = the stage record has an unexpected epoch";

pub struct Scenario {
    pub name: &'static str,
    /// The kind of finding that it should give.
    pub kind: &'static str,
    /// A storm's cause. Other findings should have the fault's slice.
    pub cause: Option<&'static str>,
    /// The components that are rolled out meanwhile.
    pub components: &'static [&'static str],
    pub fault: fn() -> Fault,
}

/// Faults begin this long after the fleet's first record, and rollouts with them.
const ONSET_HOUR: f64 = 3.0;

const fn storm(name: &'static str, cause: &'static str, fault: fn() -> Fault) -> Scenario {
    Scenario { name, kind: "retry_storm", cause: Some(cause), components: &[], fault }
}

const fn hotspot(name: &'static str, fault: fn() -> Fault) -> Scenario {
    Scenario { name, kind: "hotspot", cause: None, components: &[], fault }
}

const fn regression(name: &'static str, components: &'static [&'static str], fault: fn() -> Fault) -> Scenario {
    Scenario { name, kind: "upgrade_regression", cause: None, components, fault }
}

fn new(component: &'static str) -> (&'static str, &'static str) {
    (component, Rollout::new_version(component))
}

pub const SCENARIOS: [Scenario; 16] = [
    storm("one-volume-stuck", "permission_denied", || Fault {
        most_volumes: 1,
        ..Fault::new("mount", &[("driver", FILES)], Sticks(DENIED), 1.0)
    }),
    storm("many-volumes", "attach_limit", || Fault::new("attach", &[], Breaks(LIMIT), 0.3)),
    storm("tight-loop", "device_not_found", || Fault {
        most_volumes: 1,
        ..Fault::new("mount", &[("driver", DISKS)], Spins(NO_DEVICE), 1.0)
    }),
    storm("throttling", "cloud_throttled", || Fault::new("attach", &[("cluster", "prod-0")], Breaks(THROTTLED), 0.5)),
    hotspot("zone", || Fault::new("attach", &[("zone", "eu-west-1b")], Breaks(LIMIT), 0.5)),
    hotspot("zone-and-size", || {
        Fault::new("attach", &[("zone", "eu-west-1c"), ("instance_type", "r6i.2xlarge")], Breaks(LIMIT), 0.6)
    }),
    hotspot("cluster-and-driver", || {
        Fault::new("mount", &[("cluster", "prod-1"), ("driver", FILES)], Breaks(DENIED), 0.7)
    }),
    hotspot("large-volumes", || Fault::new("mount", &[("size_band", ">=1Ti")], Hangs, 0.5)),
    hotspot("one-node", || Fault::new("mount", &[("node", "node-0-7")], Breaks(NO_DEVICE), 1.0)),
    hotspot("one-workload", || Fault::new("mount", &[("workload", "search-store")], Breaks(DENIED), 0.8)),
    regression("kubelet-breaks-attaches", &["kubelet_version"], || {
        Fault::new("attach", &[new("kubelet_version")], Breaks(LIMIT), 0.3)
    }),
    regression("kernel-loses-module", &["kernel_version"], || {
        Fault::new("mount", &[new("kernel_version"), ("driver", FILES)], Breaks(NO_MODULE), 1.0)
    }),
    regression("driver-on-old-kernels", &["driver_version"], || {
        Fault::new(
            "mount",
            &[new("driver_version"), ("driver", DISKS), ("kernel_version", "5.10.230")],
            Breaks(NO_DEVICE),
            0.8,
        )
    }),
    regression("mounts-hang", &["runtime_version"], || Fault::new("mount", &[new("runtime_version")], Hangs, 0.3)),
    regression("attaches-slow-down", &["os_image"], || Fault::new("attach", &[new("os_image")], Slows, 1.0)),
    regression("new-signature", &["kubelet_version"], || {
        Fault::new("mount", &[new("kubelet_version")], Stumbles(NOVEL), 0.1)
    }),
];

impl Scenario {
    pub fn named(name: &str) -> Option<&'static Self> {
        SCENARIOS.iter().find(|scenario| scenario.name == name)
    }

    /// Odd seeds replace their nodes, and even ones upgrade them in place.
    pub fn fleet(&self, base: Fleet, rollout_hours: f64) -> Fleet {
        let rollout = Rollout {
            components: self.components.to_vec(),
            from_hour: ONSET_HOUR,
            hours: rollout_hours,
            replaces_nodes: base.seed % 2 == 1,
        };
        Fleet {
            rollout: (!self.components.is_empty()).then_some(rollout),
            faults: vec![(self.fault)().from_hour(ONSET_HOUR)],
            ..base
        }
    }
}

/// Noise, drain churn and a rollout of three components that harms nothing.
pub fn healthy(base: Fleet) -> Fleet {
    let components = vec!["kubelet_version", "kernel_version", "runtime_version"];
    Fleet {
        rollout: Some(Rollout {
            components,
            from_hour: base.hours / 8.0,
            hours: base.hours / 2.0,
            replaces_nodes: base.seed % 2 == 1,
        }),
        ..base
    }
}

/// The fleet in `examples/`: a storm and hotspot in one zone and size, and a kernel that lost NFS.
pub fn example() -> Fleet {
    let rollout = Rollout { components: vec!["kernel_version"], from_hour: 1.0, hours: 5.0, replaces_nodes: false };
    let faults = vec![
        Fault::new("attach", &[("zone", "eu-west-1b"), ("instance_type", "r6i.2xlarge")], Sticks(LIMIT), 1.0)
            .from_hour(2.5),
        Fault::new("mount", &[new("kernel_version"), ("driver", FILES)], Breaks(NO_MODULE), 1.0),
    ];
    Fleet { nodes: 96, hours: 4.0, starts_per_day: 36.0, rollout: Some(rollout), faults, ..Fleet::new(4) }
}
