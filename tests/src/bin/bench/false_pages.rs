//! Judges healthy fleets that have a harmless rollout, and counts what would have woken someone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time::DAY;
use mountwatch_query::{Knowledge, Library, Scope, Session};
use mountwatch_tests::sim::{self, Fleet, HOUR};
use serde::Deserialize;

use crate::detection::{HEALTHY_DAYS, for_seeds, healthy};
use crate::replay::Replay;

/// Every fleet has a few stuck volumes, and to warn of those is right.
const JUDGEMENTS: &str = "\
    SELECT kind, id, severity, summary FROM findings \
    WHERE severity = 'critical' OR (severity = 'warning' AND kind <> 'retry_storm') \
    UNION ALL SELECT 'verdict', component, verdict, version FROM upgrades";
const FALSE_PAGES: &str = "false pages";
const WRONG_VERDICTS: &str = "wrong verdicts";

/// A finding, or the verdict on a version.
#[derive(Deserialize)]
struct Judgement {
    #[serde(flatten)]
    key: Key,
    summary: String,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: String,
    id: String,
    severity: String,
}

impl Key {
    /// What it counts as, if the look before did not have it.
    fn news(&self, before: &BTreeSet<Self>) -> Option<String> {
        let was_passed = before.contains(&Self { severity: "no_regression".to_owned(), ..self.clone() });
        match &*self.severity {
            _ if before.contains(self) => None,
            "critical" => Some(FALSE_PAGES.to_owned()),
            "warning" => Some(format!("warnings of a {}", self.kind)),
            "no_regression" => Some("versions passed".to_owned()),
            "insufficient_evidence" if !was_passed => None,
            _ => Some(WRONG_VERDICTS.to_owned()),
        }
    }
}

async fn news_of(fleet: &Fleet, every_hours: f64, knowledge: &Knowledge) -> Result<Vec<String>> {
    let mut records = Vec::new();
    fleet.stream(|sent| records.push(sent), drop);
    let mut ahead = &records[..];
    let mut replay = Replay::new(knowledge.rules.clone());
    let mut before = BTreeSet::new();
    let mut all_news = Vec::new();
    for look in 1..=(fleet.hours / every_hours) as u32 {
        let hour = f64::from(look) * every_hours;
        let as_of = sim::timestamp(hour * HOUR).as_microsecond();
        let arrived;
        (arrived, ahead) = ahead.split_at(ahead.partition_point(|sent| sent.time <= hour * HOUR));
        let snapshot = Arc::new(replay.catch_up(arrived, as_of)?);
        let from = Some(as_of - DAY);
        let scope = Scope { as_of, views_from: from, views_until: None, findings_from: from, expects_data: true };
        let session = Session::new(snapshot, scope, knowledge.clone(), Arc::default())?;
        let judgements: Vec<Judgement> = session.rows(JUDGEMENTS).await?;
        for Judgement { key, summary } in &judgements {
            if let Some(news) = key.news(&before) {
                eprintln!("seed {}, hour {hour}: {news}: {summary}", fleet.seed);
                all_news.push(news);
            }
        }
        before = judgements.into_iter().map(|it| it.key).collect();
    }
    eprintln!("seed {} is done", fleet.seed);
    Ok(all_news)
}

pub(crate) fn count(fleets: u64, every_hours: f64) -> Result<()> {
    let knowledge = Knowledge {
        rules: Arc::new(Rules::load(&[])?),
        library: Arc::new(Library::load(None, &[])?),
        fleet: Arc::default(),
    };
    let by_fleet = for_seeds(fleets, |seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        runtime.block_on(news_of(&healthy(seed), every_hours, &knowledge))
    });
    let mut counts = BTreeMap::from([FALSE_PAGES, WRONG_VERDICTS].map(|news| (news.to_owned(), 0)));
    for all_news in by_fleet {
        for news in all_news? {
            *counts.entry(news).or_default() += 1;
        }
    }
    println!("{} fleet-days, judged every {every_hours} hours: {counts:?}", fleets as f64 * HEALTHY_DAYS);
    Ok(())
}
