//! Sends simulated records to Kafka as collectors would.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use mountwatch_proto::{Envelope, Record};
use mountwatch_tests::product::{mountwatch, text_of};
use mountwatch_tests::services::{Kafka, PATIENCE, Process, free_ports, metric};
use mountwatch_tests::sim::{Fleet, Sent, cluster_name, healthy};
use prost::Message;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

pub(crate) const TOPIC: &str = "mountwatch";

/// 500 nodes to a cluster. The rollout goes on to the end, and takes as long whatever the history.
pub(crate) fn fleet(nodes: usize, hours: f64) -> Fleet {
    let mut fleet = healthy(Fleet { clusters: nodes.div_ceil(500), nodes, hours, ..Fleet::new(2) });
    fleet.rollout.iter_mut().for_each(|rollout| (rollout.from_hour, rollout.hours) = (hours - 12.0, 48.0));
    fleet
}

pub(crate) struct Feed {
    producer: ThreadedProducer<DefaultProducerContext>,
    /// Length-delimited envelopes, for the peers.
    copy: Option<BufWriter<File>>,
    /// A message holds one cluster's records of this many seconds.
    linger: f64,
    due_at: f64,
    waiting: Vec<Vec<Record>>,
    pub(crate) records: u64,
    pub(crate) messages: u64,
}

impl Feed {
    pub(crate) fn new(kafka: &Kafka, clusters: usize, linger: f64, copy: Option<&Path>) -> Self {
        let mut config = rdkafka::ClientConfig::new();
        config.set("bootstrap.servers", kafka.address()).set("compression.type", "zstd").set("linger.ms", "50");
        Self {
            producer: config.set("queue.buffering.max.kbytes", "65536").create().expect("the settings are valid"),
            copy: copy.map(|path| BufWriter::new(File::create(path).expect("the folder is writable"))),
            linger,
            due_at: f64::NEG_INFINITY,
            waiting: vec![Vec::new(); clusters],
            records: 0,
            messages: 0,
        }
    }

    pub(crate) fn push(&mut self, Sent { time, cluster, record }: Sent) {
        if time >= self.due_at {
            self.send_all();
            self.due_at = time + self.linger;
        }
        self.waiting[cluster].push(record);
        self.records += 1;
    }

    fn send_all(&mut self) {
        let waiting: Vec<_> = self.waiting.iter_mut().map(std::mem::take).collect();
        // A listing would not fit in one message.
        for (cluster, records) in
            waiting.iter().enumerate().flat_map(|(at, all)| all.chunks(1000).map(move |it| (at, it)))
        {
            let envelope = Envelope { cluster: cluster_name(cluster), records: records.to_vec() };
            let delimited = envelope.encode_length_delimited_to_vec();
            self.copy.iter_mut().for_each(|copy| copy.write_all(&delimited).expect("the folder is writable"));
            let payload = &delimited[delimited.len() - envelope.encoded_len()..];
            while let Err((error, _)) =
                self.producer.send(BaseRecord::to(TOPIC).key(&envelope.cluster).payload(payload))
            {
                assert_eq!(error.rdkafka_error_code(), Some(rdkafka::error::RDKafkaErrorCode::QueueFull));
                std::thread::sleep(Duration::from_millis(10));
            }
            self.messages += 1;
        }
    }

    pub(crate) fn flush(&mut self) {
        self.send_all();
        self.copy.iter_mut().for_each(|copy| copy.flush().expect("the folder is writable"));
        self.producer.flush(Duration::from_secs(300)).expect("the broker takes it all");
    }
}

pub(crate) struct Server {
    pub(crate) process: Process,
    port: u16,
}

impl Server {
    pub(crate) fn start(store: &Path, port: u16, flags: &[&str]) -> Self {
        let mut command = mountwatch(["serve", "--store", text_of(store), &format!("--listen=127.0.0.1:{port}")]);
        Self { process: Process::start(command.args(flags)), port }
    }

    pub(crate) fn ingester(kafka: &Kafka, store: &Path) -> Self {
        Self::start(store, free_ports(), &["--role=ingest", "--flush=1s", "--kafka", &kafka.address()])
    }

    pub(crate) fn metric(&self, name: &str) -> Option<f64> {
        metric(self.port, &format!("mountwatch_{name}"))
    }

    /// Waits for as long as the count keeps rising. It looks often, because the wait is timed.
    pub(crate) fn await_ingested(&self, records: u64) {
        let (mut known, mut rose_at) = (0.0, Instant::now());
        while known < records as f64 {
            std::thread::sleep(Duration::from_millis(50));
            match self.metric("ingest_records_total").filter(|&it| it > known) {
                Some(count) => (known, rose_at) = (count, Instant::now()),
                None => assert!(rose_at.elapsed() < PATIENCE, "no more is ingested: {}", self.process.log()),
            }
        }
    }
}
