//! Resolved incidents in the store, in one file for each day on which some resolved.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use futures::future::try_join_all;

use super::{Incident, IncidentState};
use crate::sight::Remainder;
use mountwatch_episodes::Purge;
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time::{self, DAY};
use mountwatch_store::{Store, StoreError};

const FOLDER: &str = "incidents";

pub struct History<'s>(pub &'s Store);

fn day_of(file_name: &str) -> Option<i64> {
    file_name.strip_suffix(".json")?.parse().ok()
}

impl History<'_> {
    /// Repeating it changes nothing. Says so if the day's file had to be begun again.
    pub async fn add(&self, resolved: &[Incident]) -> Result<Option<String>> {
        let Some(time) = resolved.iter().find_map(|it| it.resolved_at) else { return Ok(None) };
        let ids: HashSet<_> = resolved.iter().map(|it| &it.id).collect();
        let add = |stored: Vec<Incident>| {
            Ok(stored.into_iter().filter(|it| !ids.contains(&it.id)).chain(resolved.iter().cloned()).collect())
        };
        let (file, was_damaged) = (format!("{FOLDER}/{}.json", time.as_microsecond() / DAY), Cell::new(false));
        let none = |is_damaged| {
            was_damaged.set(is_damaged);
            std::future::ready(Ok(Vec::new()))
        };
        self.0.update_json(&file, none, add).await?;
        Ok(was_damaged
            .get()
            .then(|| format!("{file} was damaged; the incidents that resolved earlier that day are lost")))
    }

    /// Those that resolved at `from` or later, the latest first.
    pub(crate) async fn since(&self, from: Option<i64>) -> Result<Vec<Incident>> {
        let from = from.unwrap_or(0).max(0);
        let mut names = self.0.names_in(FOLDER).await?;
        names.retain(|name| day_of(name).is_some_and(|day| day >= from / DAY));
        let paths: Vec<_> = names.iter().map(|name| format!("{FOLDER}/{name}")).collect();
        let reads: Vec<_> = paths.iter().map(|path| self.0.read_json::<Vec<Incident>>(path)).collect();
        let mut resolved: Vec<_> = try_join_all(reads).await?.into_iter().flatten().flatten().collect();
        resolved.retain(|it| it.resolved_at >= Some(time::timestamp(from)));
        resolved.iter_mut().for_each(mask);
        // Format 2 began with no state in these files.
        resolved
            .iter_mut()
            .filter(|it| it.state == IncidentState::Open)
            .for_each(|it| it.state = IncidentState::Resolved);
        resolved.sort_by_key(|it| Reverse(it.resolved_at));
        Ok(resolved)
    }

    /// Deletes the days before this time, and masks the credentials in the others.
    pub async fn clean(&self, before: i64) -> Result<()> {
        self.0.delete_in(FOLDER, |name, _| day_of(name).is_some_and(|day| day < before / DAY)).await?;
        let masked = |stored: &Incident| {
            let mut incident = stored.clone();
            mask(&mut incident);
            Some(incident)
        };
        // Queries that need a damaged file name it.
        self.rewrite(masked).await.map(drop)
    }

    /// Says which damaged files went too, as nobody can tell what they hold.
    pub async fn purge(&self, purges: &[Purge], rules: &Rules) -> Result<Vec<String>> {
        let remainder = Remainder::after(purges, rules);
        let damaged = self.rewrite(|incident| remainder.of_incident(incident)).await?;
        self.0.delete_in(FOLDER, |name, _| damaged.iter().any(|it| it == name)).await?;
        Ok(damaged.iter().map(|name| format!("{FOLDER}/{name} was damaged, and a purge has deleted it")).collect())
    }

    /// Changes or drops each incident, and returns the names of the files that are damaged.
    async fn rewrite(&self, change: impl Fn(&Incident) -> Option<Incident>) -> Result<Vec<String>> {
        let mut damaged = Vec::new();
        for name in self.0.names_in(FOLDER).await?.into_iter().filter(|name| day_of(name).is_some()) {
            let file = format!("{FOLDER}/{name}");
            let stored = match self.0.read_json::<Vec<Incident>>(&file).await {
                Err(StoreError::Unusable(_)) => {
                    damaged.push(name);
                    continue;
                }
                stored => stored?.unwrap_or_default(),
            };
            let changed: Vec<_> = stored.iter().filter_map(&change).collect();
            if changed != stored {
                self.0.write_json(&file, &changed).await?;
            }
        }
        Ok(damaged)
    }
}

/// An earlier release may have quoted a credential.
fn mask(incident: &mut Incident) {
    let Incident { summary, evidence, note, .. } = incident;
    for text in [summary].into_iter().chain(evidence).chain(note) {
        *text = mountwatch_mask::text(text).into_owned();
    }
}
