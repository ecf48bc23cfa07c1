//! Follows findings and incidents from one evaluation to the next.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Assessment, Detected, Incident, Member, explanatory_power};
use crate::{Finding, Severity};
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time::{self, MINUTE};

/// A finding must stay away this long to be resolved, so that one at its threshold does not flap.
const RESOLVE_AFTER: i64 = MINUTE / 2;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracker {
    findings: Vec<Tracked>,
    incidents: Vec<Incident>,
    /// By id, each open incident as it was at its worst and best explained, which is how history tells it.
    peaks: BTreeMap<String, Incident>,
    members: BTreeMap<String, Vec<Member>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tracked {
    finding: Finding,
    /// The id that its detector last gave it, if it has kept that of a finding that it succeeded.
    detected_as: Option<String>,
    /// Format 1 did not keep it, and a built-in one is named after its kind.
    detector: Option<String>,
    missing_since: Option<i64>,
    /// Format 1 kept resolved findings too.
    #[serde(skip_serializing)]
    resolved_at: Option<i64>,
}

impl Tracker {
    fn open(&self) -> impl Iterator<Item = &Tracked> {
        self.findings.iter().filter(|it| it.resolved_at.is_none())
    }

    pub fn assessment(&self) -> Assessment {
        Assessment {
            incidents: self.incidents.clone(),
            findings: self.open().map(|it| it.finding.clone()).collect(),
            members: self.members.clone(),
        }
    }

    /// What follows from the detectors seeing this now, and the incidents that have resolved. The `held` detectors
    /// have failed or have yet to run, so their findings stay as they are.
    pub fn advanced(
        &self,
        detected: Detected,
        held: &HashSet<String>,
        now: i64,
        rules: &Rules,
    ) -> (Self, Vec<Incident>) {
        let tracked = self.follow(detected.findings, held, now);
        let findings = tracked.iter().map(|it| it.finding.clone()).collect();
        let Assessment { incidents, findings, members } =
            Assessment::of(Detected { findings, ..detected }, &self.assessment(), &now.to_string(), rules);
        let mut tracked: HashMap<_, _> = tracked.into_iter().map(|it| (it.finding.id.clone(), it)).collect();
        let findings = findings
            .into_iter()
            .filter_map(|finding| Some(Tracked { finding: finding.clone(), ..tracked.remove(&finding.id)? }));

        let standing = |it: &Incident| (it.severity, explanatory_power(&it.kind));
        let peak =
            |new: &Incident| self.peaks.get(&new.id).filter(|old| standing(old) > standing(new)).unwrap_or(new).clone();
        let peaks: BTreeMap<_, _> = incidents.iter().map(|it| (it.id.clone(), peak(it))).collect();
        let next = Self { findings: findings.collect(), incidents, peaks, members };

        let incident_of: HashMap<_, _> = next.open().map(|it| (&it.finding.id, &it.finding.incident)).collect();
        let resolved = self.incidents.iter().filter(|it| !next.peaks.contains_key(&it.id)).map(|last| Incident {
            resolved_at: Some(time::timestamp(now)),
            merged_into: last.findings.iter().find_map(|id| (*incident_of.get(id)?).clone()),
            started_at: last.started_at,
            impact: last.impact.clone(),
            course: last.course.clone(),
            ..self.peaks.get(&last.id).unwrap_or(last).clone()
        });
        let resolved = resolved.collect();
        (next, resolved)
    }

    fn follow(&self, mut detected: Vec<Finding>, held: &HashSet<String>, now: i64) -> Vec<Tracked> {
        Finding::rank(&mut detected);
        let blind = detected.iter().filter(|it| it.kind == "blind_spot" && it.trend.as_deref() == Some("silent"));
        let blind: HashSet<_> = blind.flat_map(|it| it.clusters.iter().flatten()).cloned().collect();
        let mut missing: BTreeMap<_, _> =
            self.open().map(|it| (it.detected_as.as_ref().unwrap_or(&it.finding.id), it)).collect();
        let mut pairs: Vec<_> = detected.into_iter().map(|new| (missing.remove(&new.id), new)).collect();
        for (old, new) in pairs.iter_mut().filter(|(old, new)| old.is_none() && new.is_statistical()) {
            *old = missing.extract_if(.., |_, old| new.succeeds(&old.finding)).next().map(|(_, old)| old);
        }

        let kept_ids: HashSet<_> = self.open().map(|it| &it.finding.id).collect();
        let seen = pairs.into_iter().map(|(old, mut finding)| {
            let id = match old {
                Some(Tracked { finding: old, .. }) => {
                    // A new severity is a new alert, which is worth a page only on the way up. Info is no alert.
                    finding.severity = if finding.severity == Severity::Info {
                        Severity::Info
                    } else {
                        finding.severity.max(old.severity)
                    };
                    old.id.clone()
                }
                // Its successor still goes by its id.
                None if kept_ids.contains(&finding.id) => mountwatch_episodes::repeat_id(&finding.id, now),
                None => finding.id.clone(),
            };
            let detected_as = Some(std::mem::replace(&mut finding.id, id)).filter(|it| *it != finding.id);
            Tracked {
                detector: Some(finding.detector.clone()),
                finding,
                detected_as,
                missing_since: None,
                resolved_at: None,
            }
        });
        let unseen = missing.into_values().filter_map(|old| {
            let Finding { kind, clusters, .. } = &old.finding;
            let is_held = held.contains(old.detector.as_ref().unwrap_or(kind))
                || (kind != "blind_spot" && clusters.iter().flatten().any(|it| blind.contains(it)));
            let missing_since = (!is_held).then(|| old.missing_since.unwrap_or(now).min(now));
            let is_over = missing_since.is_some_and(|since| now - since >= RESOLVE_AFTER || old.finding.is_immediate());
            (!is_over).then(|| Tracked { missing_since, ..old.clone() })
        });
        seen.chain(unseen).collect()
    }
}
