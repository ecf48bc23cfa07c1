//! Folds records a stretch at a time, as an evaluator does, but with the tables in memory and at simulated times.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::Int64Type;
use futures::FutureExt;
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time::DAY;
use mountwatch_episodes::{ArchiveKey, Arrival, FoldState, RowId, Rows, Table};
use mountwatch_query::{Batches, Data, Room, Snapshot};
use mountwatch_tests::sim::{Sent, cluster_name};
use prost::Message;

/// Smaller batches are joined with the next.
const BATCH_ROWS: usize = 8192;

pub(crate) struct Replay {
    state: FoldState,
    archives: HashMap<ArchiveKey, Vec<u8>>,
    settled: BTreeMap<Table, Vec<RecordBatch>>,
    /// By table and cluster, the rows that are replaced whole.
    shared: BTreeMap<(Table, String), RecordBatch>,
}

impl Replay {
    pub(crate) fn new(rules: Arc<Rules>) -> Self {
        let (archives, settled, shared) = Default::default();
        Self { state: FoldState::new(rules, None), archives, settled, shared }
    }

    /// The tables, once these further records have arrived at `now`.
    pub(crate) fn catch_up(&mut self, records: &[Sent], now: i64) -> Result<Snapshot> {
        let encoded: Vec<_> = records.iter().map(|it| (cluster_name(it.cluster), it.record.encode_to_vec())).collect();
        self.state.add(encoded.iter().map(|(cluster, record)| (cluster.as_str(), &record[..])), Arrival::at(now))?;
        let read = async |key| Some(self.archives[&key].clone());
        let folding = self.state.recall_and_fold(read, |rows| Rows::batches(&[&rows]));
        for pass in folding.now_or_never().expect("the archives are at hand")? {
            self.retract(&pass.retracted)?;
            self.settle(pass.settled.into_flattened())?;
        }
        self.state.arrived_on(now.div_euclid(DAY));
        for (cluster, batches) in self.state.take_shared_batches() {
            self.shared.extend(batches.into_iter().map(|(table, batch)| ((table, cluster.clone()), batch)));
        }
        self.state.diagnose();
        let snapshot = self.snapshot()?;
        self.archives.extend(self.state.cut(0..self.state.cluster_count(), |archive| Ok(archive.to_vec()))?);
        Ok(snapshot)
    }

    fn settle(&mut self, rows: Vec<(Table, RecordBatch)>) -> Result<()> {
        for (table, batch) in rows {
            let batches = self.settled.entry(table).or_default();
            let unfilled = batches.pop_if(|last| last.num_rows() < BATCH_ROWS);
            batches.push(concat_batches(&table.schema(), unfilled.iter().chain([&batch]))?);
        }
        Ok(())
    }

    fn retract(&mut self, rows: &[RowId]) -> Result<()> {
        for (table, batches) in &mut self.settled {
            let hashes: HashSet<_> = rows.iter().filter(|row| row.table == *table).map(|row| row.hash).collect();
            for batch in batches.iter_mut().filter(|_| !hashes.is_empty()) {
                let column = batch["row_hash"].as_primitive::<Int64Type>();
                *batch = filter_record_batch(batch, &BooleanArray::from_unary(column, |it| !hashes.contains(&it)))?;
            }
        }
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let working = self.state.working_rows(Rows::batches).into_flattened();
        let settled = self.settled.iter().flat_map(|(table, all)| all.iter().map(|batch| (*table, batch.clone())));
        let shared = self.shared.iter().map(|((table, _), batch)| (*table, batch.clone()));
        let mut tables = BTreeMap::<_, Batches>::new();
        for (table, batch) in settled.chain(shared).chain(working).filter(|(_, batch)| batch.num_rows() > 0) {
            // With a room to itself, no batch goes to disk.
            tables.entry(table).or_default().0.push(Arc::<Room>::default().keep(batch)?);
        }
        let tables = tables.into_iter().map(|(table, batches)| (table, Data::Local(Arc::new(batches)))).collect();
        Ok(Snapshot { tables, coverage: self.state.coverage(), ..Snapshot::default() })
    }
}
