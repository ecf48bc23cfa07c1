//! Diagnoses the open episodes. That is outside the fold, so that a changed class or driver refolds nothing.

use mountwatch_diagnose::{Present, Verdict, diagnose};
use rayon::prelude::*;

use super::cluster::Cluster;
use super::fold_state::FoldState;
use crate::rows::{DiagnosisRow, OpenCase};
use crate::time::MINUTE;

/// Routine work is done by then, and blames nobody.
const SILENCE_COUNTS_AFTER: i64 = MINUTE;

impl Cluster {
    pub(super) fn diagnoses(&self, cases: &[OpenCase], present: &Present) -> Vec<DiagnosisRow> {
        let is_due = |it: &&OpenCase| {
            !it.case.cause.is_empty()
                || it.case.is_of_pasted_claim()
                || it.started_at + SILENCE_COUNTS_AFTER <= self.watermark
        };
        cases.iter().filter(is_due).filter_map(|it| row(&self.name, it, diagnose(&it.case, present))).collect()
    }

    /// Returns whether a row has changed.
    fn diagnose(&mut self) -> bool {
        let present = self.present();
        let all: Vec<_> = self.working.values().map(|working| self.diagnoses(&working.cases, &present)).collect();
        let mut has_changed = false;
        for (working, rows) in self.working.values_mut().zip(all) {
            has_changed |= working.rows.diagnoses != rows;
            working.rows.diagnoses = rows;
        }
        has_changed
    }
}

impl FoldState {
    /// Brings the working rows' diagnoses up to date, and returns whether any has changed.
    pub fn diagnose(&mut self) -> bool {
        self.shards.all().into_par_iter().map(Cluster::diagnose).reduce(|| false, |one, other| one | other)
    }
}

/// `None` if no check bears on it.
fn row(cluster: &str, open: &OpenCase, verdict: Verdict) -> Option<DiagnosisRow> {
    let row = DiagnosisRow {
        cluster: cluster.into(),
        namespace: open.case.namespace.as_str().into(),
        episode: open.episode.clone(),
        waiter: open.waiter.clone(),
        started_at: open.started_at,
        ruled_out: verdict.ruled_out.join(", "),
        unchecked: verdict.unchecked.join(","),
        ..DiagnosisRow::default()
    };
    match verdict.diagnosis {
        Some(it) => Some(DiagnosisRow {
            check: it.check,
            object: it.object,
            fault: it.fault,
            summary: it.summary,
            fix: it.fix,
            caution: it.caution,
            ..row
        }),
        None => (!row.ruled_out.is_empty() || !row.unchecked.is_empty()).then_some(row),
    }
}
