//! Folds records with no store, for one-off reports and queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use mountwatch_proto::Record;
use rayon::prelude::*;

use crate::classify::Rules;
use crate::fold::{Ledger, Rows};
use crate::query::{Batches, Data, Snapshot};

const RECORDS_PER_TASK: usize = 256;

pub(crate) struct Fold(pub(super) Ledger);

impl Fold {
    pub(crate) fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self(Ledger::new(rules, at))
    }

    pub(crate) fn add(&self, cluster: &str, records: Vec<Record>) -> Result<()> {
        let parts = records.into_par_iter().chunks(RECORDS_PER_TASK);
        parts.try_for_each(|part| self.0.add(part.into_iter().map(|record| Ok((cluster, record)))))
    }

    pub(crate) fn finish(mut self) -> Result<Snapshot> {
        let mut tables: BTreeMap<_, Batches> = BTreeMap::new();
        while let Some(changes) = self.0.fold_some(true, |rows| Rows::batches(&[&rows]))? {
            for (table, batch) in changes.settled.into_flattened() {
                tables.entry(table).or_default().push(batch)?;
            }
        }
        for (table, batch) in self.0.take_node_batches() {
            tables.entry(table).or_default().push(batch)?;
        }
        let tables = tables.into_iter().map(|(table, batches)| (table, Data::Local(Arc::new(batches)))).collect();
        Ok(Snapshot { tables, coverage: self.0.coverage(), ..Snapshot::default() })
    }
}
