//! Batches records into the store.

mod commits;
pub(crate) mod kafka;
mod offsets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use mountwatch_collector::internal::{Cluster, backoff};
use tokio::sync::mpsc;

use crate::shared::Shared;
use mountwatch_episodes::time;
use mountwatch_store::{RecordRows, Records, Store};

const HEARTBEAT: Duration = Duration::from_secs(30);
const MAX_BACKOFF: Duration = Duration::from_secs(15);

/// Records that wait for a commit.
struct Batch {
    rows: RecordRows,
    flush_after: Duration,
    began: Instant,
}

impl Batch {
    fn new(flush_after: Duration) -> Self {
        Self { rows: RecordRows::default(), flush_after, began: Instant::now() }
    }

    fn is_due(&self) -> bool {
        self.rows.is_full() || self.began.elapsed() >= self.flush_after
    }

    fn take(&mut self) -> RecordRows {
        std::mem::replace(self, Self::new(self.flush_after)).rows
    }
}

pub(crate) struct Writer {
    shared: Arc<Shared>,
    store: Store,
    table: Records,
}

impl Writer {
    pub(crate) async fn open(store: &Store, shared: &Arc<Shared>) -> Result<Self> {
        Ok(Self { shared: shared.clone(), store: store.clone(), table: Records::open_or_create(store).await? })
    }

    async fn newest_version(&mut self) -> Result<u64> {
        self.table = Records::open_or_create(&self.store).await?;
        Ok(self.table.version())
    }

    /// Tries until the rows are committed; it fails only if the server is stopped first.
    async fn append(&mut self, rows: RecordRows) -> Result<()> {
        let count = rows.count();
        if count == 0 {
            return Ok(());
        }
        let files = rows.finish()?;
        let (mut pauses, mut has_failed) = (backoff(Duration::from_millis(200), MAX_BACKOFF), false);
        while let Err(error) = self.table.append(&files, time::now()).await {
            if self.shared.stop.is_cancelled() {
                return Err(error.into());
            }
            has_failed = true;
            self.shared.report_ingest(Some(format!("{error:#}")));
            self.shared.stop.run_until_cancelled(tokio::time::sleep(pauses.next().unwrap_or(MAX_BACKOFF))).await;
            // The log may have been cleaned past the version that this writer knows.
            if let Ok(Some(table)) = Records::open(&self.store).await {
                self.table = table;
            }
        }
        if has_failed {
            self.shared.report_ingest(None);
        }
        self.shared.count_ingested(count);
        Ok(())
    }
}

/// The embedded pipeline: a channel stands in for Kafka.
pub(crate) async fn watch_cluster(
    cluster: Cluster,
    name: String,
    mut writer: Writer,
    flush_after: Duration,
) -> Result<()> {
    const BATCH_RECORDS: usize = 4096;
    let (sender, mut receiver) = mpsc::channel(BATCH_RECORDS);
    tokio::spawn(cluster.watch(sender, HEARTBEAT, writer.shared.stop.clone()));
    let (mut records, mut batch) = (Vec::new(), Batch::new(flush_after));
    loop {
        let received =
            tokio::time::timeout(Duration::from_millis(200), receiver.recv_many(&mut records, BATCH_RECORDS)).await;
        records.drain(..).for_each(|record| batch.rows.push(&name, &record));
        if received == Ok(0) {
            return writer.append(batch.take()).await;
        }
        if batch.is_due() {
            writer.append(batch.take()).await?;
        }
    }
}
