//! A bounded queue on disk between the watches and Kafka. Events expire within an hour, so the
//! watches cannot wait for Kafka as a log can.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use mountwatch_proto::{Envelope, Record, record::Body};
use prost::Message;
use tokio::sync::{Notify, mpsc};

use crate::live::{Live, gap, write_atomically};
use mountwatch_read::clock;

const BATCH_RECORDS: usize = 2048;
const LINGER: Duration = Duration::from_millis(250);
/// What the smallest file takes on most file systems.
const BLOCK_BYTES: u64 = 4096;

/// One file per batch, named by its number.
pub(super) struct Spool {
    folder: PathBuf,
    limit: u64,
    /// The number and size of each file, oldest first.
    files: VecDeque<(u64, u64)>,
    bytes: u64,
    next: u64,
    loss: Option<Loss>,
}

/// An ongoing overflow. Its file is rewritten as it grows, so that a crash cannot hide it.
struct Loss {
    file: u64,
    since: i64,
    records: u64,
}

impl Spool {
    pub(super) fn open(folder: PathBuf, limit: u64) -> Result<Self> {
        let entries = std::fs::create_dir_all(&folder).and_then(|()| std::fs::read_dir(&folder));
        let entries = entries.with_context(|| format!("cannot use {}", folder.display()))?.flatten();
        let mut files: Vec<(u64, u64)> = entries
            .filter_map(|entry| {
                Some((entry.file_name().to_str()?.parse().ok()?, entry.metadata().ok()?.len().max(BLOCK_BYTES)))
            })
            .collect();
        files.sort_unstable();
        let (bytes, next) =
            (files.iter().map(|(_, size)| size).sum(), files.last().map_or(0, |(number, _)| number + 1));
        Ok(Self { folder, limit, files: files.into(), bytes, next, loss: None })
    }

    /// Moves records from the channel to Kafka until the channel closes and the spool is empty.
    pub(super) async fn forward(
        mut self,
        mut receiver: mpsc::Receiver<Record>,
        live: &Live,
        relist: &Notify,
    ) -> Result<()> {
        let (mut sending, mut batch, mut open) = (None, Vec::new(), true);
        let mut linger = tokio::time::interval(LINGER);
        loop {
            if sending.is_none() {
                sending = self.oldest(relist).map(|records| Box::pin(async move { live.send("", &records).await }));
            }
            if sending.is_none() && !open {
                return Ok(());
            }
            let room = BATCH_RECORDS - batch.len();
            let is_due = tokio::select! {
                sent = async { sending.as_mut()?.await.then_some(()) }, if sending.is_some() => {
                    if sent.is_none() {
                        tracing::warn!(bytes = self.bytes, folder = %self.folder.display(), "stopping with records unsent");
                        return Ok(());
                    }
                    sending = None;
                    self.remove_oldest()?;
                    false
                }
                received = receiver.recv_many(&mut batch, room), if open => {
                    open = received > 0;
                    !open || batch.len() == BATCH_RECORDS
                }
                _ = linger.tick() => true,
            };
            if is_due && !batch.is_empty() {
                live.status.dropped.inc_by(self.push(std::mem::take(&mut batch)));
            }
            live.status.spool_bytes.set(self.bytes as i64);
        }
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:020}"))
    }

    fn write(&self, number: u64, records: Vec<Record>, room: u64) -> Result<u64> {
        let bytes = zstd::encode_all(&Envelope { cluster: String::new(), records }.encode_to_vec()[..], 1)?;
        let size = BLOCK_BYTES.max(bytes.len() as u64);
        anyhow::ensure!(size <= room, "the spool is full");
        write_atomically(&self.path(number), &bytes).map(|()| size)
    }

    fn append(&mut self, size: u64) {
        self.files.push_back((self.next, size));
        self.next += 1;
        self.bytes += size;
    }

    /// Returns how many records were dropped.
    fn push(&mut self, records: Vec<Record>) -> u64 {
        let facts = records.iter().filter(|record| !matches!(record.body, Some(Body::Heartbeat(_)))).count() as u64;
        if self.loss.is_none() {
            // An empty spool takes a batch of any size, or a small limit would let nothing through.
            let room = if self.files.is_empty() { u64::MAX } else { self.limit.saturating_sub(self.bytes) };
            match self.write(self.next, records, room) {
                Ok(size) => self.append(size),
                Err(_) if facts == 0 => {}
                Err(error) => {
                    tracing::warn!("dropping records: {error:#}");
                    self.loss = Some(Loss { file: self.next, since: clock::now(), records: 0 });
                    self.append(BLOCK_BYTES);
                }
            }
        }
        let Some(loss) = &mut self.loss else { return 0 };
        loss.records += facts;
        let (file, report) = (loss.file, loss.report());
        // If the disk is full as well, the copy in memory still gets through.
        self.write(file, vec![report], u64::MAX).ok();
        facts
    }

    fn oldest(&mut self, relist: &Notify) -> Option<Vec<Record>> {
        let &(number, _) = self.files.front()?;
        if let Some(loss) = self.loss.take_if(|loss| loss.file == number) {
            relist.notify_waiters();
            return Some(vec![loss.report()]);
        }
        let read =
            || anyhow::Ok(Envelope::decode(&zstd::decode_all(std::fs::File::open(self.path(number))?)?[..])?.records);
        Some(read().unwrap_or_else(|error| {
            vec![gap("events", "", clock::now(), None, &format!("a spool file was damaged: {error}"))]
        }))
    }

    fn remove_oldest(&mut self) -> Result<()> {
        let Some((number, size)) = self.files.pop_front() else { return Ok(()) };
        self.bytes -= size;
        match std::fs::remove_file(self.path(number)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error).context("cannot clear the spool"),
            _ => Ok(()),
        }
    }
}

impl Loss {
    fn report(&self) -> Record {
        gap(
            "events",
            "",
            self.since,
            Some(self.records),
            "the collector's spool overflowed while Kafka was out of reach",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(time: i64) -> Vec<Record> {
        vec![Record::new(time, Body::Log(Default::default()))]
    }

    #[test]
    fn an_overflow_is_counted_and_survives_a_crash() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path().into(), 2 * BLOCK_BYTES).unwrap();
        let dropped: Vec<_> = (1..=5).map(|time| spool.push(batch(time))).collect();
        assert_eq!(dropped, [0, 0, 1, 1, 1]);

        let mut reopened = Spool::open(folder.path().into(), 2 * BLOCK_BYTES).unwrap();
        let mut drained = Vec::new();
        while let Some(records) = reopened.oldest(&Notify::new()) {
            drained.extend(records);
            reopened.remove_oldest().unwrap();
        }
        assert_eq!(drained[..2], [batch(1), batch(2)].concat());
        assert!(matches!(&drained[2..], [Record { body: Some(Body::Gap(gap)), .. }] if gap.lost == Some(3)));
    }
}
