use std::path::PathBuf;

use anyhow::{Context, Result};
use rdkafka::ClientConfig;

/// How to reach Kafka.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaOptions {
    /// Bootstrap brokers, as host:port,host:port
    #[arg(long = "kafka", env = "MOUNTWATCH_KAFKA", value_name = "BROKERS")]
    brokers: Option<String>,
    /// The topic that holds the records
    #[arg(long, env = "MOUNTWATCH_TOPIC", default_value = "mountwatch")]
    pub topic: String,
    /// Any librdkafka property, such as security.protocol=SASL_SSL; repeatable, or one per line
    #[arg(short = 'X', long = "kafka-property", env = "MOUNTWATCH_KAFKA_PROPERTIES", hide_env_values = true)]
    #[arg(value_name = "KEY=VALUE", value_delimiter = '\n')]
    properties: Vec<String>,
    /// A file that holds sasl.password
    #[arg(long = "kafka-password-file", env = "MOUNTWATCH_KAFKA_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl KafkaOptions {
    pub fn is_set(&self) -> bool {
        self.brokers.is_some()
    }

    /// The user's properties laid over `defaults`.
    pub fn client_config(&self, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.brokers.as_deref().unwrap_or("")).set("client.id", "mountwatch");
        for (key, value) in defaults {
            config.set(*key, *value);
        }
        for property in self.properties.iter().filter(|line| !line.trim().is_empty()) {
            let (key, value) = property.split_once('=').context("--kafka-property takes KEY=VALUE")?;
            config.set(key.trim(), value.trim());
        }
        if let Some(path) = &self.password_file {
            let password = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            config.set("sasl.password", password.trim_end_matches(['\r', '\n']));
        }
        Ok(config)
    }
}
