//! What has been heard from a cluster, from which sources, and what is known to be missing.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use mountwatch_proto::{Gap, Heartbeat, Rejected, view};
use serde::{Deserialize, Serialize};

use crate::arrival::Arrival;
use crate::identity::listings::Clash;
use crate::identity::topology::Topology;
use crate::time::{DAY, HOUR, SECOND};

/// A source is silent once this many heartbeats have not come.
const MISSED_HEARTBEATS: i64 = 3;
/// Allows for a heartbeat's way through Kafka and the store.
const TRANSIT: i64 = 15 * SECOND;
/// How long the API server keeps an event by default.
const EVENT_LIFE: i64 = HOUR;
const WATCH_STEP: i64 = HOUR / 12;

/// Everything about the fleet's sources at one moment; small enough to keep whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub clusters: BTreeMap<String, Watermark>,
    pub sources: Vec<SourceRow>,
    pub gaps: Vec<GapRow>,
}

impl Coverage {
    /// The latest time that any cluster has been heard at.
    pub fn newest(&self) -> Option<i64> {
        self.clusters.values().map(|watermark| watermark.time).max()
    }

    pub fn keep_clusters(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.clusters.retain(|name, _| is_kept(name));
        self.sources.retain(|it| is_kept(&it.cluster));
        // Messages that could not be read are of no cluster, and may have been any one's.
        self.gaps.retain(|it| it.cluster.is_empty() || is_kept(&it.cluster));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    pub time: i64,
    /// A collector sends heartbeats for it, so that silence means something.
    pub is_live: bool,
    #[serde(default)]
    pub is_retired: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceRow {
    pub cluster: String,
    pub source: String,
    /// Set only for a single node's collector that is in trouble.
    pub node: String,
    pub(crate) first_seen: i64,
    pub(crate) last_seen: i64,
    /// When it counts as silent. Never, for what was read from files.
    pub(crate) due: Option<i64>,
    pub problem: String,
    /// How many nodes' collectors it sums up.
    pub nodes: u32,
}

impl SourceRow {
    /// What a healthy collector has sent since this time is not in the rows yet.
    pub(crate) fn hold_at(&mut self, time: i64) {
        if self.due.is_some() && self.problem.is_empty() && self.last_seen > time {
            (self.last_seen, self.due) = (time, Some(time));
            "the collector works, but its records wait while the evaluator applies a late one to history"
                .clone_into(&mut self.problem);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GapRow {
    pub to: i64,
    pub from: i64,
    pub cluster: String,
    pub source: String,
    pub node: String,
    pub lost: Option<u64>,
    pub reason: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Pulse {
    first: i64,
    /// The newest heartbeat: its time, interval and problem.
    newest: (i64, u32, String),
    /// When the newest healthy one is overdue. One working replica is enough.
    healthy_until: Option<i64>,
    last_healthy: Option<i64>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Rejection {
    time: i64,
    error: String,
    /// The record's own time, if it was set aside for that.
    dated: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sources {
    spans: BTreeMap<Cow<'static, str>, (i64, i64)>,
    /// By source and node.
    pulses: BTreeMap<(String, String), Pulse>,
    /// The steps of time in which events were being watched.
    watched: BTreeSet<i64>,
    gaps: BTreeSet<GapRow>,
    /// By topic, partition and offset, since a redelivered one is stamped anew.
    rejected: BTreeMap<(String, i32, i64), Rejection>,
    newest_cluster_heartbeat: Option<i64>,
    newest_node_heartbeat: Option<i64>,
    retired_at: Option<i64>,
}

impl Rejection {
    fn has_come(&self, arrival: Arrival) -> bool {
        self.dated.is_some_and(|time| arrival.has_come(time))
    }
}

/// When a source counts as silent, if this was its last heartbeat.
pub(crate) fn overdue_at(time: i64, interval_seconds: u32) -> i64 {
    time + MISSED_HEARTBEATS * i64::from(interval_seconds) * SECOND + TRANSIT
}

impl Sources {
    pub(crate) fn saw(&mut self, source: &'static str, time: i64) {
        self.spans
            .entry(source.into())
            .and_modify(|span| *span = (span.0.min(time), span.1.max(time)))
            .or_insert((time, time));
    }

    pub(crate) fn add_heartbeat(
        &mut self,
        time: i64,
        Heartbeat { source, node, interval_seconds, problem, .. }: Heartbeat,
    ) {
        if problem.is_empty() {
            // Time stands still for a cluster whose events cannot be seen: silence is not recovery.
            let newest = match source.as_str() {
                "events" | "otlp" => Some(&mut self.newest_cluster_heartbeat),
                _ => (!node.is_empty()).then_some(&mut self.newest_node_heartbeat),
            };
            newest.into_iter().for_each(|newest| *newest = (*newest).max(Some(time)));
            self.watched.extend((source == "events").then_some(time / WATCH_STEP));
        }
        let pulse = self.pulses.entry((source, node)).or_insert_with(|| Pulse {
            first: time,
            newest: (i64::MIN, 0, String::new()),
            ..Pulse::default()
        });
        pulse.first = pulse.first.min(time);
        if problem.is_empty() {
            pulse.last_healthy = pulse.last_healthy.max(Some(time));
            pulse.healthy_until = pulse.healthy_until.max(Some(overdue_at(time, interval_seconds)));
        }
        pulse.newest = std::mem::take(&mut pulse.newest).max((time, interval_seconds, problem));
    }

    pub(crate) fn retire(&mut self, time: i64) {
        self.retired_at = self.retired_at.max(Some(time));
    }

    pub(crate) fn add_gap(&mut self, cluster: &str, time: i64, Gap { source, node, from_micros, lost, reason }: Gap) {
        self.gaps.insert(GapRow {
            to: time,
            from: from_micros.clamp(0, time.max(0)),
            cluster: cluster.to_owned(),
            source,
            node,
            lost,
            reason,
        });
    }

    pub(crate) fn add_rejected(&mut self, time: i64, Rejected { topic, partition, offset, payload, error }: Rejected) {
        let dated = view::Record::decode(&payload).ok().filter(|_| topic.is_empty()).map(|it| it.time_micros);
        let known = self.rejected.entry((topic, partition, offset)).or_insert(Rejection { time, error, dated });
        known.time = known.time.min(time);
    }

    /// The times under which the records that were set aside, and are now credible, may be stored.
    pub(crate) fn admissible(&self, arrival: Arrival) -> impl Iterator<Item = i64> {
        let due = self.rejected.values().filter(move |it| it.has_come(arrival));
        due.flat_map(|it| it.dated.into_iter().chain([it.time]))
    }

    pub(crate) fn forget_admissible(&mut self, arrival: Arrival) {
        self.rejected.retain(|_, it| !it.has_come(arrival));
    }

    /// Takes what is dated after `limit` to have been heard at `present`. Returns the latest such time.
    pub(crate) fn bring_back(&mut self, limit: i64, present: i64) -> Option<i64> {
        let mut latest = None;
        let mut bring_back = |time: &mut i64| {
            if *time > limit {
                latest = latest.max(Some(std::mem::replace(time, present)));
            }
        };
        self.newest_cluster_heartbeat.iter_mut().chain(&mut self.newest_node_heartbeat).for_each(&mut bring_back);
        self.spans.values_mut().flat_map(|(first, last)| [first, last]).for_each(&mut bring_back);
        for pulse in self.pulses.values_mut().filter(|pulse| pulse.newest.0 > limit) {
            [&mut pulse.first, &mut pulse.newest.0]
                .into_iter()
                .chain(&mut pulse.last_healthy)
                .for_each(&mut bring_back);
            pulse.healthy_until = pulse.last_healthy.map(|time| overdue_at(time, pulse.newest.1));
        }
        self.watched.split_off(&(limit / WATCH_STEP + 1));
        latest
    }

    /// Forgets what was last heard of before `time`, but for the node collectors of nodes that are still there.
    pub(crate) fn forget(&mut self, time: i64, topology: &Topology) {
        self.spans.values_mut().for_each(|(first, last)| *first = time.clamp(*first, *last));
        self.pulses.retain(|(_, node), pulse| pulse.newest.0 >= time || topology.has_host(node) == Some(true));
        self.watched = self.watched.split_off(&(time / WATCH_STEP));
        self.gaps.retain(|gap| gap.to >= time);
        self.rejected.retain(|_, it| it.time >= time);
    }

    /// Of messages, since an object's record may be as old as the object.
    pub(crate) fn began_at(&self) -> Option<i64> {
        ["events", "logs"].into_iter().filter_map(|source| Some(self.spans.get(source)?.0)).min()
    }

    /// A collector's clock is trusted over the clocks of the nodes whose records it sends.
    pub fn watermark(&self) -> Option<Watermark> {
        let newest_record = || self.spans.values().map(|span| span.1).max();
        let first_pulse = || self.pulses.values().map(|pulse| pulse.first).min();
        let time =
            self.newest_cluster_heartbeat.or(self.newest_node_heartbeat).or_else(newest_record).or_else(first_pulse)?;
        let heard = self.pulses.values().map(|pulse| pulse.newest.0).chain(newest_record()).max();
        Some(Watermark { time, is_live: !self.pulses.is_empty(), is_retired: self.retired_at >= heard })
    }

    pub(crate) fn describe(&self, cluster: &str, topology: &Topology, now: i64, coverage: &mut Coverage) {
        let row = |source: &str, first_seen, last_seen| SourceRow {
            cluster: cluster.to_owned(),
            source: source.to_owned(),
            node: String::new(),
            first_seen,
            last_seen,
            due: None,
            problem: String::new(),
            nodes: 0,
        };
        let mut rows: BTreeMap<_, _> =
            self.spans.iter().map(|(source, &(first, last))| ((&**source, ""), row(source, first, last))).collect();
        for ((source, node), pulse) in &self.pulses {
            let (time, interval, problem) = &pulse.newest;
            let due = pulse.healthy_until.unwrap_or(overdue_at(pulse.first, *interval));
            let own = SourceRow {
                node: node.clone(),
                due: Some(due),
                problem: problem.clone(),
                ..row(source, pulse.first, pulse.last_healthy.unwrap_or(pulse.first))
            };
            // A node that has left the cluster is not missed.
            let is_expected = node.is_empty() || topology.has_host(node).unwrap_or(now - time < DAY);
            if !node.is_empty() && is_expected {
                let all = rows.entry((source, "")).or_insert_with(|| row(source, own.first_seen, own.last_seen));
                (all.first_seen, all.last_seen) =
                    (all.first_seen.min(own.first_seen), all.last_seen.max(own.last_seen));
                (all.due, all.nodes) = (all.due.max(own.due), all.nodes + 1);
            }
            if node.is_empty() || (is_expected && due < now) {
                rows.insert((source, node), own);
            }
        }
        coverage.sources.extend(rows.into_values());
        coverage.sources.extend(topology.listings.clash(now).map(|Clash { uids, since }| SourceRow {
            due: Some(since),
            problem: format!("their kube-system namespaces have the UIDs {}", uids.join(" and ")),
            ..row("identity", since, since)
        }));
        coverage.gaps.extend(self.gaps.iter().cloned());
        let gap = |source: &str, from, to, lost, reason| GapRow {
            to,
            from,
            cluster: cluster.to_owned(),
            source: source.to_owned(),
            node: String::new(),
            lost,
            reason,
        };
        for (before, after) in self
            .watched
            .iter()
            .zip(self.watched.iter().skip(1))
            .filter(|(before, after)| (*after - *before - 1) * WATCH_STEP >= EVENT_LIFE)
        {
            coverage.gaps.push(gap(
                "events",
                (before + 1) * WATCH_STEP,
                after * WATCH_STEP,
                None,
                "no collector watched for longer than events are kept".to_owned(),
            ));
        }
        // A wrong clock stamps every record, so those of one hour are one gap.
        let mut early = BTreeMap::<_, Vec<_>>::new();
        for ((topic, partition, offset), noted @ Rejection { time, error, .. }) in &self.rejected {
            if topic.is_empty() {
                early.entry(time / HOUR).or_default().push(noted);
            } else {
                let reason = format!("message {topic}/{partition}@{offset} was kept aside: {error}");
                coverage.gaps.push(gap("kafka", *time, *time, Some(1), reason));
            }
        }
        coverage.gaps.extend(early.into_values().filter_map(|noted| {
            let (first, last) = (noted.iter().min()?, noted.iter().max()?);
            Some(gap("clock", first.time, last.time, Some(noted.len() as u64), last.error.clone()))
        }));
    }
}
