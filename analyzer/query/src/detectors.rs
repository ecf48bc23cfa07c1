//! Runs the detectors, each by itself, so that one that fails costs only its own findings.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use futures::TryStreamExt;

use super::catalog::Catalog;
use super::{Finding, Session, plainly, side_by_side, to_json};

/// More from one detector is a mistake, and would slow every evaluation down.
const MAX_USERS_FINDINGS: usize = 10_000;

/// When a server runs a detector.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    EveryEvaluation,
    /// Beside the evaluations, because it reads a long window. The directive `survey` asks for this.
    Survey,
    /// In another process, because it is a user's.
    Apart,
}

/// By detector, its findings or why it failed.
pub type Outcomes = BTreeMap<String, Result<Vec<Finding>, String>>;

impl Catalog {
    #[tracing::instrument(name = "detector", level = "debug", skip(self))]
    async fn detector_rows(&self, name: &str) -> Result<Vec<u8>> {
        let detector = &self.knowledge.library.detectors[name];
        let (mut batches, mut rows) = (Vec::new(), 0);
        if self.has_needs_of(detector).await.map_err(plainly)? {
            let mut stream =
                self.plan(&detector.sql).await.map_err(plainly)?.execute_stream().await.map_err(plainly)?;
            while let Some(batch) = stream.try_next().await.map_err(plainly)? {
                rows += batch.num_rows();
                ensure!(
                    !detector.is_users || rows <= MAX_USERS_FINDINGS,
                    "it gives more than {MAX_USERS_FINDINGS} rows"
                );
                batches.push(batch);
            }
        }
        to_json(&batches)
    }

    fn completed(&self, name: &str, rows: Vec<Finding>) -> Vec<Finding> {
        let (rules, clusters) = (&self.knowledge.rules, self.snapshot.coverage.clusters.len());
        rows.into_iter().map(|row| row.completed(name, rules, clusters)).collect()
    }

    async fn findings_of(&self, name: &str) -> Result<Vec<Finding>> {
        Ok(self.completed(name, serde_json::from_slice(&self.detector_rows(name).await?)?))
    }

    async fn outcomes(self: Arc<Self>, names: Vec<String>) -> Outcomes {
        let run = |name: &String| {
            let (catalog, name) = (self.clone(), name.clone());
            async move { catalog.findings_of(&name).await.map_err(|error| format!("{error:#}")) }
        };
        let outcomes = side_by_side(names.iter().map(run).collect()).await;
        names.into_iter().zip(outcomes).collect()
    }

    /// For an answer that is given once, and so must be whole.
    pub(super) async fn all_findings(&self) -> Result<Vec<Finding>> {
        let names = self.knowledge.library.detectors.keys().cloned().collect();
        let mut findings = Vec::new();
        for (name, outcome) in self.weakly()()?.outcomes(names).await {
            findings.extend(outcome.map_err(|error| anyhow!("the detector {name} failed: {error}"))?);
        }
        Ok(findings)
    }
}

impl Session {
    /// Runs the detectors of one pace, whatever findings the snapshot has.
    pub async fn detect(&self, pace: Pace) -> Outcomes {
        self.catalog.clone().outcomes(self.knowledge().library.detectors_of(pace).cloned().collect()).await
    }

    pub async fn plan_detector(&self, name: &str) -> Result<()> {
        let detector = &self.knowledge().library.detectors[name];
        self.catalog.has_needs_of(detector).await.map_err(plainly)?;
        self.catalog.plan(&detector.sql).await.map_err(plainly)?.into_optimized_plan().map(drop).map_err(plainly)
    }

    /// As JSON, for [`Self::findings_in`] in another process.
    pub async fn detector_rows(&self, name: &str) -> Result<Vec<u8>> {
        self.catalog.detector_rows(name).await
    }

    pub fn findings_in(&self, detector: &str, rows: impl std::io::Read) -> Result<Vec<Finding>> {
        Ok(self.catalog.completed(detector, serde_json::from_reader(rows)?))
    }
}
