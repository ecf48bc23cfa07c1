//! Consumes the topic. Offsets move only after the store has committed what lies before them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use mountwatch_collector::internal::KafkaOptions;
use mountwatch_proto::{Gap, Record, Rejected, record::Body};
use prost::Message as _;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, Statistics, TopicPartitionList};
use tokio::runtime::Handle;

use super::Shared;
use super::ingest::Writer;
use crate::store::Store;
use crate::time;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

const DEFAULTS: [(&str, &str); 9] = [
    ("auto.offset.reset", "earliest"),
    ("allow.auto.create.topics", "true"),
    ("topic.metadata.refresh.interval.ms", "10000"),
    // A crashed ingester's partitions wait this long for another.
    ("session.timeout.ms", "10000"),
    ("reconnect.backoff.max.ms", "3000"),
    ("queued.max.messages.kbytes", "32768"),
    // Messages are compressed several times over, and the limit above is checked only between fetches.
    ("fetch.max.bytes", "8388608"),
    ("fetch.queue.backoff.ms", "10"),
    ("statistics.interval.ms", "5000"),
];

/// An [`mountwatch_proto::Envelope`] whose records are left encoded.
#[derive(prost::Message)]
struct RawEnvelope {
    #[prost(string, tag = 1)]
    cluster: String,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    records: Vec<Bytes>,
}

struct Observer(Arc<Shared>);

impl ClientContext for Observer {
    fn stats(&self, statistics: Statistics) {
        let partitions = || {
            statistics
                .topics
                .values()
                .flat_map(|topic| topic.partitions.values())
                .filter(|it| it.desired && it.hi_offset >= 0)
        };
        let lag = partitions().map(|it| it.hi_offset - it.committed_offset.max(it.lo_offset).max(0)).sum();
        self.0.kafka_lag.store(lag, Ordering::Relaxed);
        if statistics.cgrp.is_some_and(|group| group.state == "up" && group.join_state == "steady") {
            self.0.report_ingest(None);
        }
    }

    fn error(&self, _: KafkaError, reason: &str) {
        // One warning per outage: its details change with every try.
        if self.0.ingest_problem.borrow().as_deref().is_none_or(|problem| problem == super::STARTING) {
            self.0.report_ingest(Some(format!("Kafka: {reason}")));
        }
    }
}

impl ConsumerContext for Observer {}

pub(super) struct Ingester {
    config: ClientConfig,
    topic: String,
    consumer: Arc<BaseConsumer<Observer>>,
    writer: Writer,
    store: Store,
    /// By partition, the offset that should come next.
    expected: HashMap<i32, i64>,
    uncommitted: HashMap<i32, i64>,
    /// Whether this store's group has committed offsets before; unknown until the store is asked.
    had_offsets: Option<bool>,
}

impl Ingester {
    pub(super) fn new(options: &KafkaOptions, writer: Writer, store: Store) -> Result<Self> {
        // A new store is a new group, and so reads the topic from its start.
        let group = format!("mountwatch-{}", writer.table_id()?);
        let mut config =
            options.client_config(&[&DEFAULTS[..], &[("group.id", &group), ("log_level", "2")]].concat())?;
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        let consumer = subscribe(&config, &options.topic, &writer.shared)?;
        Ok(Self {
            config,
            topic: options.topic.clone(),
            consumer,
            writer,
            store,
            expected: HashMap::new(),
            uncommitted: HashMap::new(),
            had_offsets: None,
        })
    }

    pub(super) fn run(mut self) -> Result<()> {
        let stop = self.writer.shared.stop.clone();
        while !stop.is_cancelled() {
            if let Some(Ok(message)) = self.consumer.clone().poll(Duration::from_millis(100)) {
                self.take(&message);
            }
            if self.writer.is_due() {
                self.commit()?;
            }
        }
        self.commit()
    }

    fn take(&mut self, message: &BorrowedMessage) {
        let (partition, offset) = (message.partition(), message.offset());
        let expected = self.expected.insert(partition, offset + 1);
        if expected != Some(offset) {
            self.check_jump(partition, expected, offset);
        }
        let payload = Bytes::copy_from_slice(message.payload().unwrap_or_default());
        if let Err(error) = self.decode(payload.clone()) {
            tracing::warn!(partition, offset, "keeping an undecodable message aside: {error:#}");
            let rejected = Rejected {
                topic: self.topic.clone(),
                partition,
                offset,
                payload: payload.into(),
                error: format!("{error:#}"),
            };
            self.writer.rows.push("", &Record::new(time::now(), Body::Rejected(rejected)));
        }
        self.uncommitted.insert(partition, offset + 1);
    }

    /// Keeps every record that decodes, even if another in the message does not.
    fn decode(&mut self, payload: Bytes) -> Result<()> {
        let envelope = RawEnvelope::decode(payload)?;
        ensure!(!envelope.cluster.is_empty(), "it names no cluster");
        let records = envelope.records.iter().map(|bytes| {
            Record::decode(&bytes[..]).map(|it| self.writer.rows.push_encoded(&envelope.cluster, &it, bytes))
        });
        Ok(records.fold(Ok(()), Result::and)?)
    }

    fn committed(&self, partitions: impl Iterator<Item = i32>) -> Result<Vec<i64>> {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            list.add_partition(&self.topic, partition);
        }
        let list = self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?;
        let offsets = list
            .elements()
            .into_iter()
            .map(|it| it.error().map(|()| if let Offset::Offset(offset) = it.offset() { Some(offset) } else { None }));
        Ok(offsets.filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    /// Offsets jump after a rebalance too. Messages are lost only if the broker no longer has what was due.
    fn check_jump(&mut self, partition: i32, expected: Option<i64>, offset: i64) {
        let due =
            expected.max(self.committed([partition].into_iter()).ok().and_then(|offsets| offsets.first().copied()));
        let Some(due) = due.filter(|&due| due != offset) else { return };
        match self.consumer.fetch_watermarks(&self.topic, partition, REQUEST_TIMEOUT) {
            Ok((first, end)) if (first..=end).contains(&due) => {}
            _ if due < offset => self.report_gap(
                Some((offset - due) as u64),
                format!("partition {partition} dropped messages before they were read"),
            ),
            Ok(_) => self.report_gap(None, format!("partition {partition} lost its newest messages")),
            Err(_) => {}
        }
    }

    fn report_gap(&mut self, lost: Option<u64>, reason: String) {
        tracing::warn!(?lost, reason, "messages were lost");
        let gap = Gap { source: "kafka".to_owned(), node: String::new(), from_micros: time::now(), lost, reason };
        self.writer.rows.push("", &Record::new(time::now(), Body::Gap(gap)));
    }

    fn commit(&mut self) -> Result<()> {
        let runtime = Handle::current();
        runtime.block_on(self.writer.flush())?;
        // Offsets that cannot be checked or committed now are committed with the next batch.
        match self.were_offsets_deleted(&runtime) {
            Ok(true) => return self.start_over(&runtime),
            Ok(false) if !self.uncommitted.is_empty() => {}
            _ => return Ok(()),
        }
        let assigned = self.consumer.assignment()?;
        let mut offsets = TopicPartitionList::new();
        for (partition, offset) in
            self.uncommitted.iter().filter(|(partition, _)| assigned.find_partition(&self.topic, **partition).is_some())
        {
            offsets.add_partition_offset(&self.topic, *partition, Offset::Offset(*offset))?;
        }
        if self.consumer.commit(&offsets, CommitMode::Sync).is_ok() {
            self.uncommitted.clear();
            self.remember_offsets(&runtime, true);
        }
        Ok(())
    }

    fn marker(&self) -> String {
        format!("kafka-{}.json", crate::hash::stable_id(&[&self.topic, self.config.get("group.id").unwrap_or("")]))
    }

    fn remember_offsets(&mut self, runtime: &Handle, has_offsets: bool) {
        if self.had_offsets != Some(has_offsets)
            && runtime.block_on(self.store.write_json(&self.marker(), &has_offsets)).is_ok()
        {
            self.had_offsets = Some(has_offsets);
        }
    }

    /// A topic made anew reuses its offsets, and a running consumer would skip what lies before its old
    /// position. The only sign is that the broker has dropped the group's offsets.
    fn were_offsets_deleted(&mut self, runtime: &Handle) -> Result<bool> {
        if self.had_offsets.is_none() {
            self.had_offsets = Some(runtime.block_on(self.store.read_json(&self.marker()))?.unwrap_or(false));
        }
        if self.had_offsets != Some(true) {
            return Ok(false);
        }
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), REQUEST_TIMEOUT)?;
        let partitions = metadata.topics().first().context("no such topic")?.partitions();
        ensure!(!partitions.is_empty(), "no partitions yet");
        Ok(self.committed(partitions.iter().map(|partition| partition.id()))?.is_empty())
    }

    fn start_over(&mut self, runtime: &Handle) -> Result<()> {
        self.report_gap(
            None,
            "the topic was made anew or the group's offsets expired; whatever was unread is gone".to_owned(),
        );
        runtime.block_on(self.writer.flush())?;
        self.remember_offsets(runtime, false);
        (self.expected, self.uncommitted) = Default::default();
        self.consumer = subscribe(&self.config, &self.topic, &self.writer.shared)?;
        Ok(())
    }
}

fn subscribe(config: &ClientConfig, topic: &str, shared: &Arc<Shared>) -> Result<Arc<BaseConsumer<Observer>>> {
    let consumer: BaseConsumer<_> =
        config.create_with_context(Observer(shared.clone())).context("cannot set up the Kafka client")?;
    consumer.subscribe(&[topic])?;
    Ok(Arc::new(consumer))
}
