//! Batches records into the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use mountwatch_collector::internal::{Cluster, backoff};
use tokio::sync::mpsc;

use super::Shared;
use crate::store::{RecordRows, Records, Store};
use crate::time;

const HEARTBEAT: Duration = Duration::from_secs(30);
const MAX_BACKOFF: Duration = Duration::from_secs(15);

pub(super) struct Writer {
    pub(super) shared: Arc<Shared>,
    pub(super) rows: RecordRows,
    store: Store,
    pub(super) table: Records,
    flush_after: Duration,
    flushed_at: Instant,
}

impl Writer {
    pub(super) async fn open(store: &Store, shared: &Arc<Shared>, flush_after: Duration) -> Result<Self> {
        let table = Records::open_or_create(store).await?;
        Ok(Self {
            shared: shared.clone(),
            rows: RecordRows::default(),
            store: store.clone(),
            table,
            flush_after,
            flushed_at: Instant::now(),
        })
    }

    pub(super) async fn newest_version(&mut self) -> Result<u64> {
        self.table = Records::open_or_create(&self.store).await?;
        Ok(self.table.version())
    }

    pub(super) fn is_due(&self) -> bool {
        self.rows.is_full() || self.flushed_at.elapsed() >= self.flush_after
    }

    /// Tries until the rows are committed; it fails only if the server is stopped first.
    pub(super) async fn flush(&mut self) -> Result<()> {
        self.flushed_at = Instant::now();
        let count = self.rows.len();
        if count == 0 {
            return Ok(());
        }
        let files = std::mem::take(&mut self.rows).finish()?;
        let (mut pauses, mut has_failed) = (backoff(Duration::from_millis(200), MAX_BACKOFF), false);
        while let Err(error) = self.table.append(&files, time::now()).await {
            if self.shared.stop.is_cancelled() {
                return Err(error);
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
pub(super) async fn watch_cluster(cluster: Cluster, name: String, mut writer: Writer) -> Result<()> {
    const BATCH_RECORDS: usize = 4096;
    let (sender, mut receiver) = mpsc::channel(BATCH_RECORDS);
    tokio::spawn(cluster.watch(sender, HEARTBEAT, writer.shared.stop.clone()));
    let mut records = Vec::new();
    loop {
        let received =
            tokio::time::timeout(Duration::from_millis(200), receiver.recv_many(&mut records, BATCH_RECORDS)).await;
        records.drain(..).for_each(|record| writer.rows.push(&name, &record));
        if received == Ok(0) {
            return writer.flush().await;
        }
        if writer.is_due() {
            writer.flush().await?;
        }
    }
}
