//! The consumer group's offsets, and what they reveal of messages that the store lacks.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::{Offset, TopicPartitionList};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Offsets<'a, C: ConsumerContext> {
    pub(super) consumer: &'a BaseConsumer<C>,
    pub(super) topic: &'a str,
}

struct Committed {
    offset: i64,
    /// The version of `records` that held everything before the offset.
    records_version: Option<u64>,
}

/// How many messages, if that is known, and why.
pub(super) type Loss = (Option<u64>, String);

impl<C: ConsumerContext> Offsets<'_, C> {
    /// None if the topic does not exist yet.
    fn partitions(&self) -> Result<Vec<i32>> {
        let metadata = self.consumer.fetch_metadata(Some(self.topic), REQUEST_TIMEOUT)?;
        Ok(metadata.topics().first().context("no such topic")?.partitions().iter().map(|it| it.id()).collect())
    }

    fn committed(&self, partitions: &[i32]) -> Result<Vec<Committed>> {
        let (mut list, mut committed) = (TopicPartitionList::new(), Vec::new());
        if partitions.is_empty() {
            return Ok(committed);
        }
        for &partition in partitions {
            list.add_partition(self.topic, partition);
        }
        for entry in self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?.elements() {
            entry.error()?;
            if let Offset::Offset(offset) = entry.offset() {
                committed.push(Committed { offset, records_version: entry.metadata().parse().ok() });
            }
        }
        Ok(committed)
    }

    /// `offsets` are by partition.
    pub(super) fn commit(&self, offsets: impl IntoIterator<Item = (i32, i64)>, records_version: u64) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            let mut entry = list.add_partition(self.topic, partition);
            entry.set_offset(Offset::Offset(offset))?;
            entry.set_metadata(records_version.to_string());
        }
        Ok(self.consumer.commit(&list, CommitMode::Sync)?)
    }

    /// Offsets jump after a rebalance too. Messages are lost only if the broker no longer has what was due.
    pub(super) fn lost_in_jump(&self, partition: i32, expected: Option<i64>, offset: i64) -> Option<Loss> {
        let committed = self.committed(&[partition]).ok().and_then(|offsets| Some(offsets.first()?.offset));
        let due = expected.max(committed).filter(|&due| due != offset)?;
        match self.consumer.fetch_watermarks(self.topic, partition, REQUEST_TIMEOUT) {
            Ok((first, end)) if (first..=end).contains(&due) => None,
            _ if due < offset => Some((
                Some((offset - due) as u64),
                format!("partition {partition} dropped messages before they were read"),
            )),
            Ok(_) => Some((None, format!("partition {partition} lost its newest messages"))),
            Err(_) => None,
        }
    }

    pub(super) fn are_all_gone(&self) -> Result<bool> {
        let partitions = self.partitions()?;
        ensure!(!partitions.is_empty(), "no partitions yet");
        Ok(self.committed(&partitions)?.is_empty())
    }

    /// The newest version of `records` that any offset relies on.
    pub(super) fn records_version(&self) -> Result<Option<u64>> {
        Ok(self.committed(&self.partitions()?)?.iter().filter_map(|it| it.records_version).max())
    }

    /// Moves the group to the topic's start. The broker refuses while the group has members.
    pub(super) fn rewind(&self, records_version: u64) -> Result<()> {
        let first =
            |partition| Ok((partition, self.consumer.fetch_watermarks(self.topic, partition, REQUEST_TIMEOUT)?.0));
        self.commit(self.partitions()?.into_iter().map(first).collect::<Result<Vec<_>>>()?, records_version)
    }
}
