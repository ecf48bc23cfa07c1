//! The records of one tenant's database. All tenants use the same names.

use super::*;

pub(super) const BACKEND: &str =
    "rpc error: code = Internal desc = googleapi: Error 503: Internal error., backendError";
pub(super) const HELD: &str = "Volume is already exclusively attached to one node and can't be attached to another";

pub(super) const UNBOUND: &str = "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
pub(super) const NO_CPU: &str = "0/3 nodes are available: 3 Insufficient cpu.";
pub(super) const NO_SUBPATH: &str = r#"failed to prepare subPath for volumeMount "data" of container "db""#;
pub(super) const STILL_ATTACHED: &str = "persistentvolume disk is still attached to node node-a";

#[derive(Clone, Copy)]
pub(super) struct Tenant(pub(super) &'static str);

/// The `nth` pod called db-0, or the `nth` attachment of the tenant's volume.
#[derive(Clone, Copy)]
pub(super) struct Stay {
    tenant: Tenant,
    nth: usize,
    node: &'static str,
    created: i64,
}

impl Tenant {
    pub(super) fn volume(self) -> String {
        format!("disk-of-{}", self.0)
    }

    pub(super) fn storage(self) -> Vec<Record> {
        let claim = proto::Claim { volume: self.volume(), phase: "Bound".into(), ..Default::default() };
        let volume = proto::Volume {
            driver: "d.example".into(),
            handle: format!("h-{}", self.0),
            phase: "Bound".into(),
            claim_namespace: self.0.into(),
            claim_name: "data-db-0".into(),
            ..Default::default()
        };
        let claim = object(0, "data-db-0", &format!("claim-{}", self.0), State::Claim(claim));
        let volume = object(0, &self.volume(), &self.volume(), State::Volume(volume));
        [(self.0, claim), ("", volume)]
            .map(|(it, object)| at(0, proto::Object { namespace: it.into(), ..object }))
            .into()
    }

    /// A later version of its claim.
    pub(super) fn claim(self, time: i64, change: impl FnOnce(&mut proto::Claim)) -> Record {
        let mut claim = proto::Claim { volume: self.volume(), phase: "Bound".into(), ..Default::default() };
        change(&mut claim);
        let claim = object(time, "data-db-0", &format!("claim-{}", self.0), State::Claim(claim));
        at(time, proto::Object { namespace: self.0.into(), ..claim })
    }

    pub(super) fn event_about(self, kind: &str, name: &str, time: i64, reason: &str, message: &str) -> Record {
        let mut record = self.stay(0, "", 0).event(time, reason, message);
        let Some(Body::Event(event)) = &mut record.body else { unreachable!() };
        let namespace = if kind == "PersistentVolume" { "" } else { self.0 }.into();
        event.object = Some(proto::Reference { kind: kind.into(), namespace, name: name.into(), uid: String::new() });
        record
    }

    pub(super) fn volume_event(self, time: i64, reason: &str, message: &str) -> Record {
        self.event_about("PersistentVolume", &self.volume(), time, reason, message)
    }

    pub(super) fn stay(self, nth: usize, node: &'static str, created: i64) -> Stay {
        Stay { tenant: self, nth, node, created }
    }

    /// Its storage, and a first pod that runs on node-a.
    pub(super) fn running(self) -> (Stay, Vec<Record>) {
        let old = self.stay(0, "node-a", 0);
        (old, [self.storage(), vec![old.attached(5 * SECOND), old.started(10 * SECOND)]].concat())
    }
}

impl Stay {
    pub(super) fn created_at(self, created: i64) -> Self {
        Self { created, ..self }
    }

    pub(super) fn pod_uid(self) -> String {
        format!("{:08x}-0000-0000-0000-{:012x}", crate::hash::hash_of(self.tenant.0) as u32, self.nth)
    }

    fn record(self, time: i64, namespace: &str, object: proto::Object) -> Record {
        at(time, proto::Object { namespace: namespace.into(), created_micros: Some(START + self.created), ..object })
    }

    pub(super) fn pod(self, time: i64, change: impl FnOnce(&mut proto::Pod)) -> Record {
        let entry = |name: &str, source: &str, claim: &str| proto::PodVolume {
            name: name.into(),
            source: source.into(),
            claim: claim.into(),
            ..Default::default()
        };
        let mut pod = proto::Pod {
            node: self.node.into(),
            phase: "Pending".into(),
            volumes: vec![entry("data", "persistentVolumeClaim", "data-db-0"), entry("tls", "secret", "")],
            scheduled_micros: Some(START + self.created),
            reports_sandbox: true,
            ..Default::default()
        };
        change(&mut pod);
        self.record(time, self.tenant.0, object(time, "db-0", &self.pod_uid(), State::Pod(pod)))
    }

    pub(super) fn scheduled(self) -> Record {
        self.pod(self.created, |_| ())
    }

    pub(super) fn started(self, time: i64) -> Record {
        self.pod(time, |it| (it.phase, it.started, it.started_micros) = ("Running".into(), true, Some(START + time)))
    }

    pub(super) fn rebooted(self, time: i64) -> Record {
        self.pod(time, |it| (it.phase, it.started, it.no_sandbox) = ("Running".into(), true, condition("", time, "")))
    }

    /// With no condition if the message is empty.
    pub(super) fn refused(self, time: i64, message: &str) -> Record {
        self.pod(time, |it| {
            (it.node, it.scheduled_micros, it.reports_sandbox) = Default::default();
            it.unscheduled = condition("", self.created, message).filter(|_| !message.is_empty());
        })
    }

    pub(super) fn terminating(self, time: i64) -> Record {
        edit(self.pod(time, |_| ()), |it| it.deleting_micros = Some(START + time))
    }

    pub(super) fn removed(self, time: i64) -> Record {
        edit(self.terminating(time), |it| it.deleted = true)
    }

    pub(super) fn attachment(self, time: i64, change: impl FnOnce(&mut proto::Attachment)) -> Record {
        let (driver, node, volume) = ("d.example".into(), self.node.into(), self.tenant.volume());
        let mut state = proto::Attachment { driver, node, volume, ..Default::default() };
        change(&mut state);
        let (name, uid) = (format!("csi-{}-{}", self.tenant.0, self.node), format!("va-{}", self.pod_uid()));
        self.record(time, "", object(time, &name, &uid, State::Attachment(state)))
    }

    pub(super) fn attached(self, time: i64) -> Record {
        self.attachment(time, |it| it.attached = true)
    }

    pub(super) fn attach_failed(self, time: i64, message: &str) -> Record {
        self.attachment(time, |it| it.attach_error = error(time, message))
    }

    /// Asked for at `since`.
    pub(super) fn detaching(self, since: i64, time: i64, message: &str) -> Record {
        let record = self.attachment(time, |it| (it.attached, it.detach_error) = (true, error(time, message)));
        edit(record, |it| it.deleting_micros = Some(START + since))
    }

    pub(super) fn detached(self, since: i64, time: i64) -> Record {
        edit(self.detaching(since, time, ""), |it| it.deleted = true)
    }

    pub(super) fn event(self, time: i64, reason: &str, message: &str) -> Record {
        let (namespace, uid) = (self.tenant.0.into(), self.pod_uid());
        let event = proto::Event {
            name: format!("db-0.{time}"),
            reason: reason.into(),
            message: message.replace("{volume}", &format!("for volume \"{}\"", self.tenant.volume())),
            object: Some(proto::Reference { kind: "Pod".into(), namespace, name: "db-0".into(), uid }),
            count: 1,
            first_time_micros: START + time,
            ..Default::default()
        };
        Record::new(START + time, Body::Event(event))
    }

    pub(super) fn held(self) -> Record {
        self.event(self.created, "FailedAttachVolume", &format!("Multi-Attach error {{volume}} {HELD}"))
    }
}

fn error(time: i64, message: &str) -> Option<proto::AttachmentError> {
    (!message.is_empty()).then(|| proto::AttachmentError { time_micros: Some(START + time), message: message.into() })
}

pub(super) fn condition(name: &str, since: i64, message: &str) -> Option<proto::Condition> {
    Some(proto::Condition {
        name: name.into(),
        since_micros: Some(START + since),
        message: message.into(),
        ..Default::default()
    })
}

pub(super) fn file_listing(time: i64, kind: &str, namespace: &str) -> Record {
    Record::new(START + time, Body::FileListing(proto::FileListing { kind: kind.into(), namespace: namespace.into() }))
}

pub(super) fn edit(mut record: Record, change: impl FnOnce(&mut proto::Object)) -> Record {
    let Some(Body::Object(object)) = &mut record.body else { panic!("it is no object") };
    change(object);
    record
}

/// As a table without a namespace shows it.
pub(super) fn as_row(mut record: Record) -> Record {
    let Some(Body::Event(event)) = &mut record.body else { panic!("it is no event") };
    event.object = Some(proto::Reference { kind: "Pod".into(), name: "db-0".into(), ..Default::default() });
    event.name.clear();
    record
}

pub(super) fn node_is(time: i64, name: &str, ready: &str, taint: &str) -> Record {
    let taints = (!taint.is_empty()).then(|| format!("node.kubernetes.io/{taint}")).into_iter().collect();
    let state =
        proto::Node { ready: ready.into(), ready_since_micros: Some(START + time), taints, ..Default::default() };
    at(time, object(time, name, name, State::Node(state)))
}

pub(super) fn node_deleted(time: i64, name: &str) -> Record {
    edit(node_is(time, name, "Unknown", ""), |it| it.deleted = true)
}

/// The episodes that began after the first minute.
pub(super) fn later(records: Vec<Record>) -> Vec<Episode> {
    episodes(records).into_iter().filter(|it| it.started_at >= START + MINUTE).collect()
}

pub(super) fn briefly(episodes: &[Episode]) -> Vec<String> {
    let brief = |it: &Episode| {
        let flags = [(it.stuck, "stuck"), (!it.in_rates, "unrated")].map(|(is, flag)| if is { flag } else { "" });
        let words = [it.operation, &it.node, it.state, it.cause().unwrap_or(""), flags[0], flags[1]];
        words.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    episodes.iter().map(brief).collect()
}
