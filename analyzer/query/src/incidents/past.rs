//! The incidents that have ended, as a viewer sees them.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{History, Incident};
use crate::catalog::Catalog;
use crate::{Session, Severity};
use mountwatch_episodes::time::{self, SECOND};

const MOST_LISTED: usize = 50;

/// The time judged, beside as long a time before it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Recap {
    pub seconds: i64,
    /// The worst of those that ended in it.
    pub ended: Vec<Incident>,
    /// All that did.
    pub period: Tally,
    /// Null if no server had the store for all of that time.
    pub period_before: Option<Tally>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub incidents: usize,
    pub critical: usize,
    pub pod_minutes: i64,
}

impl Tally {
    fn of(incidents: &[Incident]) -> Self {
        Self {
            incidents: incidents.len(),
            critical: incidents.iter().filter(|it| it.severity == Severity::Critical).count(),
            pod_minutes: incidents.iter().map(|it| it.impact.pod_minutes).sum(),
        }
    }
}

impl Catalog {
    /// The latest first, after those of `open`.
    async fn with_those_ended_since(&self, from: Option<i64>, mut open: Vec<Incident>) -> Result<Vec<Incident>> {
        if let Some(store) = &self.snapshot.store {
            let ended = History(store).since(from).await?;
            match self.sight.viewer.sees_all() {
                true => open.extend(ended),
                false => open.extend(ended.iter().filter_map(|it| self.sight.resolved(it, &self.knowledge.rules))),
            }
        }
        // An evaluator that dies between filing one and saving its state may leave it open, or file it again.
        let (mut seen, until) = (HashSet::new(), self.scope.views_until.map(time::timestamp));
        open.retain(|it| seen.insert(it.id.clone()) && until.is_none_or(|until| it.started_at < Some(until)));
        Ok(open)
    }

    /// The open ones, and then those that ended in the time that the views hold.
    pub(crate) async fn all_incidents(&self) -> Result<Vec<Incident>> {
        self.with_those_ended_since(self.scope.views_from, self.assessment().await?.incidents.clone()).await
    }
}

impl Session {
    pub async fn incidents(&self) -> Result<Vec<Incident>> {
        self.catalog.all_incidents().await
    }

    /// The one whose id begins with this.
    pub async fn incident(&self, id: &str) -> Result<Incident> {
        let has_the_id = |incident: &Incident| incident.id.starts_with(id);
        let mut found = Vec::new();
        if let Some(served) = self.catalog.served_assessment(|_| true).await? {
            found = self.catalog.with_those_ended_since(self.scope().views_from, served.incidents.clone()).await?;
        }
        // The id may be from a report with other settings, or on a cluster that the server no longer judges.
        if !found.iter().any(has_the_id) {
            found = self.incidents().await?;
        }
        found.retain(has_the_id);
        match found.len() {
            0 => bail!("no incident that you may see has the id {id:?}; the view incidents lists them"),
            1 => Ok(found.remove(0)),
            count => bail!("{count} incidents have an id that begins with {id:?}; give more of it"),
        }
    }

    /// Only a server sees an incident end.
    pub async fn recap(&self) -> Result<Option<Recap>> {
        let (scope, snapshot) = (self.scope(), &self.catalog.snapshot);
        let Some((from, served_since)) = scope.findings_from.zip(snapshot.served_since) else { return Ok(None) };
        let length = scope.views_until.unwrap_or(scope.as_of) - from;
        let mut ended = self.catalog.with_those_ended_since(Some(from - length), Vec::new()).await?;
        ended.retain(|it| it.merged_into.is_none());
        let (mut ended, before): (Vec<_>, Vec<_>) =
            ended.into_iter().partition(|it| it.resolved_at >= Some(time::timestamp(from.max(0))));
        let (period, period_before) = (Tally::of(&ended), (served_since <= from - length).then(|| Tally::of(&before)));
        ended.sort_by_key(|it| Reverse((it.severity, it.impact.pod_minutes)));
        ended.truncate(MOST_LISTED);
        Ok(Some(Recap { seconds: length / SECOND, ended, period, period_before }))
    }
}
