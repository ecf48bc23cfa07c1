//! `mountwatch serve`: ingests, evaluates and answers until it is stopped.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use anyhow::{Result, ensure};
use mountwatch_collector::internal::{Cluster, KafkaOptions, KubeOptions, listen, stop_signal};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::api::{access, adhoc, http, postgres};
use crate::evaluate::{DetectorLimits, Retention, leader};
use crate::export::{alerts, telemetry};
use crate::fleet_file;
use crate::ingest::{self, kafka};
use crate::shared::{STARTING, Shared};
use crate::threads::query_threads;
use mountwatch_query::Knowledge;
use mountwatch_store::Store;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The store, created if need be: a folder, or an s3://, az:// or gs:// URL
    #[arg(long, env = "MOUNTWATCH_STORE", value_name = "URL", default_value = "mountwatch-store")]
    store: String,
    /// Where to serve the page, the API and /metrics
    #[arg(long, env = "MOUNTWATCH_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8750")]
    listen: SocketAddr,
    /// Also speak the Postgres wire protocol, at this address
    #[arg(long, env = "MOUNTWATCH_POSTGRES_LISTEN", value_name = "ADDR")]
    postgres_listen: Option<SocketAddr>,
    /// Watch the cluster of the current kubeconfig, with no Kafka
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    kube: KubeOptions,
    /// The name to give the --live cluster [default: the kubeconfig's context]
    #[arg(long, env = "MOUNTWATCH_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
    /// Run only this role. A store takes any number of ingesters and one evaluator
    #[arg(long, env = "MOUNTWATCH_ROLE", value_enum)]
    role: Option<Role>,
    /// The longest that a record waits to be committed to the store
    #[arg(long, env = "MOUNTWATCH_FLUSH", value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    flush: Duration,
    /// The time from one evaluation to the next
    #[arg(long, env = "MOUNTWATCH_INTERVAL", value_name = "DURATION", default_value = "15s", value_parser = humantime::parse_duration)]
    interval: Duration,
    #[command(flatten)]
    retention: Retention,
    #[command(flatten)]
    alerts: alerts::Options,
    #[command(flatten)]
    access: access::Options,
    #[command(flatten)]
    limits: adhoc::Limits,
    #[command(flatten)]
    detector_limits: DetectorLimits,
    #[command(flatten)]
    kafka: KafkaOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    /// Commit records to the store
    Ingest,
    /// Derive episodes, detect, alert and answer queries
    Evaluate,
}

/// Kafka and the store may not answer at all. Whatever is cut short is read again after a restart.
const STOP_WITHIN: Duration = Duration::from_secs(8);

pub(crate) async fn run(mut options: Options, knowledge: Knowledge, fleet_path: Option<PathBuf>) -> Result<()> {
    options.live |= options.kube.is_given();
    let (stop, mut failure) = (stop_signal()?, None);
    let deadline = async {
        stop.cancelled().await;
        tokio::time::sleep(STOP_WITHIN).await;
    };
    tokio::select! {
        started = serve(options, knowledge, fleet_path, stop.clone(), &mut failure) => started?,
        () = deadline => tracing::warn!("stopping without waiting any longer for Kafka or the store"),
    }
    failure.map_or(Ok(()), Err)
}

/// `failure` gets the first error of a task, which may be long before the others have ended.
async fn serve(
    options: Options,
    knowledge: Knowledge,
    fleet_path: Option<PathBuf>,
    stop: CancellationToken,
    failure: &mut Option<anyhow::Error>,
) -> Result<()> {
    let (ingests, evaluates) = (options.role != Some(Role::Evaluate), options.role != Some(Role::Ingest));
    ensure!(evaluates || options.live || options.kafka.is_set(), "--role ingest needs --kafka or --live");
    let access = Arc::new(options.access.check([Some(options.listen), options.postgres_listen].into_iter().flatten())?);
    access.check_fleet(&knowledge.fleet)?;
    let shared = Arc::new(Shared {
        knowledge: watch::Sender::new(knowledge),
        fleet_problem: watch::Sender::default(),
        view: watch::Sender::default(),
        ingests: ingests && (options.live || options.kafka.is_set()),
        evaluates,
        interval: options.interval,
        ingested: AtomicU64::default(),
        kafka_lag: AtomicI64::new(-1),
        ingest_problem: watch::Sender::new((ingests && options.kafka.is_set()).then(|| STARTING.to_owned())),
        evaluation_problem: watch::Sender::default(),
        read_error: watch::Sender::default(),
        wake_evaluator: Notify::new(),
        stop,
    });
    let telemetry = telemetry::Telemetry::start(&shared)?;
    let listener = listen(options.listen).await?;
    let address = listener.local_addr()?;
    let store = Store::open_or_create(&options.store).await?;
    let adhoc = Arc::new(adhoc::AdHoc::new(shared.clone(), &store, options.limits));
    let url = format!("{}://{address}", if access.tls.is_some() { "https" } else { "http" });

    let mut tasks = JoinSet::new();
    if let Some(path) = fleet_path {
        tasks.spawn(fleet_file::follow(path, shared.clone(), access.clone()));
    }
    if let Some(issuer) = access.issuer.clone() {
        tasks.spawn(issuer.follow_keys(shared.stop.clone()));
    }
    if ingests && options.kafka.is_set() {
        let ingester =
            kafka::Ingester::new(&options.kafka, ingest::Writer::open(&store, &shared).await?, options.flush)?;
        tasks.spawn_blocking(move || ingester.run());
    }
    if ingests && options.live {
        let name = options.cluster.or_else(|| options.kube.context_name()).unwrap_or_else(|| "default".to_owned());
        tasks.spawn(ingest::watch_cluster(
            Cluster::connect(&options.kube).await?,
            name,
            ingest::Writer::open(&store, &shared).await?,
            options.flush,
        ));
    }
    if evaluates {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let owner = format!("{}:{}", host.trim(), address.port());
        let evaluation = leader::Loop {
            shared: shared.clone(),
            store: store.clone(),
            owner,
            retention: options.retention,
            log: telemetry.change_log(),
            survey_threads: query_threads("survey")?,
            engine: Arc::default(),
            detector_workers: Arc::new(options.detector_limits.workers(&shared.knowledge(), &store)),
        };
        evaluation.check_detectors().await?;
        // Folding keeps a thread busy for long stretches, which must not be one that serves requests.
        tasks.spawn_blocking(move || tokio::runtime::Handle::current().block_on(evaluation.run()));
        tasks.spawn(alerts::Sender::new(options.alerts, &url, shared.clone())?.run(store.clone()));
    }
    if let Some(address) = options.postgres_listen {
        let listener = listen(address).await?;
        tracing::info!("listening for Postgres clients on {}", listener.local_addr()?);
        tasks.spawn(postgres::serve(listener, adhoc.clone(), access.clone(), shared.stop.clone()));
    }
    tracing::info!("listening on {url}");
    tasks.spawn(http::serve(listener, shared.clone(), store, adhoc, access));

    while let Some(ended) = tasks.join_next().await {
        shared.stop.cancel();
        if let Err(error) = ended.map_err(Into::into).flatten() {
            failure.get_or_insert(error);
        }
    }
    telemetry.stop().await;
    Ok(())
}
