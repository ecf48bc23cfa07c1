//! Kafka: the connection settings that both binaries take, and the collector's sink.

mod options;
mod sink;

pub use self::options::KafkaOptions;
pub(crate) use self::sink::KafkaSink;
