//! Consumes the topic. Offsets move only after the store has committed what lies before them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use mountwatch_collector::internal::{KafkaOptions, KafkaSettings, TokenSource};
use mountwatch_proto::{Record, Rejected, record::Body, view::Envelope};
use rdkafka::client::OAuthToken;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, Message, Statistics};
use tokio::runtime::Handle;

use super::commits::{Committer, Topic, report_gap};
use super::offsets::Offsets;
use super::{Batch, Writer};
use crate::shared::Shared;
use mountwatch_episodes::time;

const POLL: Duration = Duration::from_millis(100);
/// Reading the clock costs as much as taking a small message.
const MESSAGES_AT_ONCE: usize = 256;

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

struct Observer {
    shared: Arc<Shared>,
    tokens: TokenSource,
}

impl ClientContext for Observer {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.tokens.token()
    }

    fn stats(&self, statistics: Statistics) {
        let partitions = || {
            statistics
                .topics
                .values()
                .flat_map(|topic| topic.partitions.values())
                .filter(|it| it.desired && it.hi_offset >= 0)
        };
        let lag = partitions().map(|it| it.hi_offset - it.committed_offset.max(it.lo_offset).max(0)).sum();
        self.shared.kafka_lag.store(lag, Ordering::Relaxed);
        if statistics.cgrp.is_some_and(|group| group.state == "up" && group.join_state == "steady") {
            self.shared.report_ingest(None);
        }
    }

    fn error(&self, _: KafkaError, reason: &str) {
        self.report_once(format!("Kafka: {reason}"));
    }
}

impl Observer {
    /// One warning per outage: its details change with every try.
    fn report_once(&self, problem: String) {
        if self.shared.ingest_problem.borrow().as_deref().is_none_or(|problem| problem == crate::shared::STARTING) {
            self.shared.report_ingest(Some(problem));
        }
    }
}

impl ConsumerContext for Observer {}

pub(crate) struct Ingester {
    settings: KafkaSettings,
    topic: String,
    shared: Arc<Shared>,
    consumer: BaseConsumer<Observer>,
    committer: Committer,
    intake: Intake,
}

/// What has been read since the last commit began.
struct Intake {
    batch: Batch,
    /// By partition, the offset that should come next.
    expected: HashMap<i32, i64>,
    /// The same, for the partitions that the batch has messages of.
    reached: HashMap<i32, i64>,
}

impl Ingester {
    pub(crate) fn new(options: &KafkaOptions, writer: Writer, flush_after: Duration) -> Result<Self> {
        // A new store is a new group, and so reads the topic from its start.
        let group = format!("mountwatch-{}", writer.table.id()?);
        let mut settings = options.settings(&[&DEFAULTS[..], &[("group.id", &group), ("log_level", "2")]].concat())?;
        settings.config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        let (expected, reached) = Default::default();
        Ok(Self {
            topic: options.topic.clone(),
            shared: writer.shared.clone(),
            consumer: connect(&settings, &writer.shared)?,
            committer: Committer::new(writer, &options.topic, settings.config.get("group.id").unwrap_or("")),
            intake: Intake { batch: Batch::new(flush_after), expected, reached },
            settings,
        })
    }

    pub(crate) fn run(mut self) -> Result<()> {
        let (stop, runtime) = (self.shared.stop.clone(), Handle::current());
        // The first OAUTHBEARER token is asked for in a poll.
        self.consumer.poll(POLL);
        let offsets = Offsets { consumer: &self.consumer, topic: &self.topic };
        while let Err(error) = runtime.block_on(self.committer.rewind_if_restored(&offsets)) {
            // Polling hears the client's own account of the failure, which says more.
            while !stop.is_cancelled() && self.consumer.poll(POLL).is_some() {}
            self.consumer.context().report_once(format!("Kafka: {error:#}"));
            if stop.is_cancelled() {
                return Ok(());
            }
        }
        self.consumer.subscribe(&[&self.topic])?;
        loop {
            let is_last = stop.is_cancelled();
            let topic = self.commit_and_read_on(&runtime)?;
            if is_last {
                return Ok(());
            }
            if topic == Topic::MadeAnew {
                (self.intake.expected, self.intake.reached) = Default::default();
                self.consumer = connect(&self.settings, &self.shared)?;
                self.consumer.subscribe(&[&self.topic])?;
            }
        }
    }

    /// Reads the next batch while another thread commits the last one.
    fn commit_and_read_on(&mut self, runtime: &Handle) -> Result<Topic> {
        let offsets = Offsets { consumer: &self.consumer, topic: &self.topic };
        let (rows, reached) = (self.intake.batch.take(), std::mem::take(&mut self.intake.reached));
        std::thread::scope(|scope| {
            let commit = scope.spawn(|| runtime.block_on(self.committer.commit(rows, reached, &offsets)));
            while !self.intake.batch.is_due() && !self.shared.stop.is_cancelled() {
                // The end of a backlog need not wait for more.
                if !self.intake.poll(&offsets) && self.intake.batch.rows.is_sizeable() {
                    break;
                }
            }
            commit.join().map_err(|_| anyhow!("a commit crashed"))?
        })
    }
}

impl Intake {
    /// Says whether anything came.
    fn poll(&mut self, offsets: &Offsets<Observer>) -> bool {
        let mut has_taken = false;
        for timeout in [POLL].into_iter().chain([Duration::ZERO; MESSAGES_AT_ONCE]) {
            let Some(Ok(message)) = offsets.consumer.poll(timeout) else { break };
            self.take(&message, offsets);
            has_taken = true;
            if self.batch.rows.is_full() {
                break;
            }
        }
        has_taken
    }

    fn take(&mut self, message: &BorrowedMessage, offsets: &Offsets<Observer>) {
        let (partition, offset) = (message.partition(), message.offset());
        let expected = self.expected.insert(partition, offset + 1);
        if expected != Some(offset)
            && let Some(loss) = offsets.lost_in_jump(partition, expected, offset)
        {
            report_gap(&mut self.batch.rows, loss);
        }
        let payload = message.payload().unwrap_or_default();
        if let Err(error) = self.decode(payload) {
            tracing::warn!(partition, offset, "keeping an undecodable message aside: {error:#}");
            let (topic, error) = (offsets.topic.to_owned(), format!("{error:#}"));
            let rejected = Rejected { topic, partition, offset, payload: payload.to_vec(), error };
            self.batch.rows.push("", &Record::new(time::now(), Body::Rejected(rejected)));
        }
        self.reached.insert(partition, offset + 1);
    }

    /// Keeps every record that decodes, even if another in the message does not.
    fn decode(&mut self, payload: &[u8]) -> Result<()> {
        let Envelope { cluster, records } = Envelope::decode(payload)?;
        ensure!(!cluster.is_empty(), "it names no cluster");
        records.iter().map(|encoded| self.batch.rows.push_encoded(cluster, encoded)).fold(Ok(()), Result::and)
    }
}

fn connect(settings: &KafkaSettings, shared: &Arc<Shared>) -> Result<BaseConsumer<Observer>> {
    let observer = Observer { shared: shared.clone(), tokens: settings.tokens.clone() };
    settings.config.create_with_context(observer).context("cannot set up the Kafka client")
}
