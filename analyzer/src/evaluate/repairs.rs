//! What was found wrong in the store and mended. It is told for a while, since a disk, a clock or a person caused it.

use serde::{Deserialize, Serialize};

use mountwatch_episodes::time::{self, HOUR};
use mountwatch_query::{Finding, Severity};

const TOLD_FOR: i64 = HOUR;
const MOST_KEPT: usize = 20;

/// What was wrong, and when that was found.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Repairs(Vec<(String, i64)>);

impl Repairs {
    pub(crate) fn note(&mut self, damage: impl IntoIterator<Item = String>) {
        let new = Self(damage.into_iter().map(|what| (what, time::now())).collect());
        self.merge(&new);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.0.retain(is_recent);
        for repair in other.0.iter().filter(|it| is_recent(it)) {
            if self.0.len() < MOST_KEPT && self.0.iter().all(|known| known.0 != repair.0) {
                self.0.push(repair.clone());
            }
        }
    }

    pub(crate) fn recent(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|it| is_recent(it)).map(|(what, _)| what.as_str())
    }

    pub(super) fn of_damage(&self) -> Option<Finding> {
        let next_step = "Check the store's disk, and what else writes or deletes there.";
        self.finding("repairs", "the store was damaged and has been mended", next_step)
    }

    pub(super) fn of_clocks(&self) -> Option<Finding> {
        let next_step = "Check the clocks of the machines that evaluate and ingest this store.";
        self.finding("clocks", "a clock is or was wrong", next_step)
    }

    fn finding(&self, key: &str, headline: &str, next_step: &str) -> Option<Finding> {
        let mut finding = Finding::blind_spot(key, format!("{headline}: {}", self.recent().next()?), next_step);
        (finding.severity, finding.trend) = (Severity::Warning, Some("over".to_owned()));
        finding.evidence = Some(self.recent().collect::<Vec<_>>().join("; "));
        Some(finding)
    }
}

fn is_recent((_, found_at): &(String, i64)) -> bool {
    (time::now() - found_at).abs() < TOLD_FOR
}
