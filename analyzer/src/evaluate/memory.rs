//! Folds records with no store, for one-off reports and queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use mountwatch_proto::Record;

use crate::classify::Rules;
use crate::fold::{Ledger, Rows, Table, Tabular};
use crate::query::{Data, Snapshot};

pub(crate) struct Fold(Ledger);

impl Fold {
    pub(crate) fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self(Ledger::new(rules, at))
    }

    pub(crate) fn add(&mut self, cluster: &str, records: Vec<Record>) -> Result<()> {
        self.0.add(cluster, records)
    }

    pub(crate) fn finish(mut self) -> Result<Snapshot> {
        let mut tables: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut add = |rows: &[&Rows]| {
            Rows::batches(rows).into_iter().for_each(|(table, batch)| tables.entry(table).or_default().push(batch))
        };
        while let Some(changes) = self.0.fold_some()? {
            add(&[&changes.settled]);
        }
        add(&self.0.working_rows());
        let (nodes, plugins) = self.0.take_node_rows().unwrap_or_default();
        tables.extend([
            (Table::Nodes, vec![Tabular::batch_of(&nodes)]),
            (Table::Plugins, vec![Tabular::batch_of(&plugins)]),
        ]);
        let tables = tables.into_iter().map(|(table, batches)| (table, Data::Memory(batches))).collect();
        let snapshot = Snapshot { tables, coverage: self.0.coverage(), ..Snapshot::default() };
        // Freeing millions of facts takes as long as folding them, and nobody need wait for it.
        std::thread::spawn(move || drop(self));
        Ok(snapshot)
    }
}
