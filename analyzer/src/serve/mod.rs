//! `mountwatch serve`: ingests, evaluates and answers until it is stopped.

mod access;
mod adhoc;
mod alerts;
mod evaluation;
mod http;
mod ingest;
mod kafka;
mod metrics;
mod offsets;
mod postgres;
mod renewal;
mod survey;
mod telemetry;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mountwatch_collector::internal::{Cluster, KafkaOptions, stop_signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::metrics::Metric;
use crate::evaluate::{Retention, State};
use crate::output::{Digest, Report};
use crate::query::{Finding, Knowledge, Snapshot};
use crate::store::Store;
use crate::time;

/// Not yet ingesting, with nothing known to be wrong.
const STARTING: &str = "starting";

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
    kafka: KafkaOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    /// Commit records to the store
    Ingest,
    /// Derive episodes, detect, alert and answer queries
    Evaluate,
}

/// The outcome of the latest evaluation.
struct View {
    snapshot: Arc<Snapshot>,
    state: State,
    report: Report,
    /// What the report was made from if there was no survey, and until when it may be used again.
    stand_in: Option<(Digest, Instant)>,
    metrics: Vec<Metric>,
    /// This process made it, rather than reading another evaluator's.
    is_own: bool,
}

struct Shared {
    knowledge: Knowledge,
    view: watch::Sender<Option<Arc<View>>>,
    ingests: bool,
    evaluates: bool,
    interval: Duration,
    ingested: AtomicU64,
    /// Messages in Kafka that this ingester has yet to read; negative while unknown.
    kafka_lag: AtomicI64,
    /// Why nothing is being ingested.
    ingest_problem: watch::Sender<Option<String>>,
    stop: CancellationToken,
}

impl Shared {
    fn view(&self) -> Option<Arc<View>> {
        self.view.borrow().clone()
    }

    fn is_stale(&self, state: &State) -> bool {
        time::now() - state.evaluated_at > time::micros(8 * self.interval).max(2 * time::MINUTE)
    }

    /// The open findings, led by one that says so if they are out of date.
    fn findings(&self, state: &State) -> Vec<Finding> {
        let stalled = self.is_stale(state).then(|| {
            let summary = format!("nothing has been evaluated for {}", time::spoken(time::now() - state.evaluated_at));
            Finding::blind_spot(
                "evaluation",
                summary,
                "Read the evaluator's log: it cannot reach the store, or is still rebuilding.",
            )
        });
        stalled.into_iter().chain(state.open_findings()).collect()
    }

    /// Records whether ingest works, and logs when that changes.
    fn report_ingest(&self, problem: Option<String>) {
        match (self.ingest_problem.send_replace(problem.clone()), problem) {
            (old, Some(problem)) if old.as_ref() != Some(&problem) => tracing::warn!(?problem, "not ingesting"),
            (Some(_), None) => tracing::info!("ingesting"),
            _ => {}
        }
    }

    fn count_ingested(&self, records: usize) {
        self.ingested.fetch_add(records as u64, Ordering::Relaxed);
    }
}

pub(crate) async fn run(options: Options, knowledge: Knowledge) -> Result<()> {
    let (ingests, evaluates) = (options.role != Some(Role::Evaluate), options.role != Some(Role::Ingest));
    ensure!(evaluates || options.live || options.kafka.is_set(), "--role ingest needs --kafka or --live");
    let access = Arc::new(options.access.check([Some(options.listen), options.postgres_listen].into_iter().flatten())?);
    let shared = Arc::new(Shared {
        knowledge,
        view: watch::Sender::default(),
        ingests: ingests && (options.live || options.kafka.is_set()),
        evaluates,
        interval: options.interval,
        ingested: AtomicU64::default(),
        kafka_lag: AtomicI64::new(-1),
        ingest_problem: watch::Sender::new((ingests && options.kafka.is_set()).then(|| STARTING.to_owned())),
        stop: stop_signal()?,
    });
    let telemetry = telemetry::Telemetry::start(&shared)?;
    let listener = bind(options.listen)?;
    let address = listener.local_addr()?;
    let store = Store::open_or_create(&options.store).await?;
    let adhoc = Arc::new(adhoc::AdHoc::new(shared.clone(), options.limits)?);
    let url = format!("{}://{address}", if access.tls.is_some() { "https" } else { "http" });

    let mut tasks = JoinSet::new();
    if ingests && options.kafka.is_set() {
        let ingester = kafka::Ingester::new(
            &options.kafka,
            ingest::Writer::open(&store, &shared, options.flush).await?,
            store.clone(),
        )?;
        tasks.spawn_blocking(move || ingester.run());
    }
    if ingests && options.live {
        let name = options.cluster.or_else(Cluster::context_name).unwrap_or_else(|| "default".to_owned());
        tasks.spawn(ingest::watch_cluster(
            Cluster::connect().await?,
            name,
            ingest::Writer::open(&store, &shared, options.flush).await?,
        ));
    }
    if evaluates {
        evaluation::check_detectors(&shared.knowledge).await?;
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let owner = format!("{}:{}", host.trim(), address.port());
        let evaluation = evaluation::Loop {
            shared: shared.clone(),
            store: store.clone(),
            owner,
            retention: options.retention,
            log: telemetry.finding_log(),
            survey_threads: query_threads("survey")?,
            engine: Arc::default(),
        };
        // Folding keeps a thread busy for long stretches, which must not be one that serves requests.
        tasks.spawn_blocking(move || tokio::runtime::Handle::current().block_on(evaluation.run()));
        tasks.spawn(alerts::Sender::new(options.alerts, &url, shared.clone())?.run(store));
    }
    if let Some(address) = options.postgres_listen {
        let listener = bind(address)?;
        tracing::info!("listening for Postgres clients on {}", listener.local_addr()?);
        tasks.spawn(postgres::serve(listener, adhoc.clone(), access.clone(), shared.stop.clone()));
    }
    tracing::info!("listening on {url}");
    tasks.spawn(http::serve(listener, shared.clone(), adhoc, access));

    let mut outcome = Ok(());
    while let Some(ended) = tasks.join_next().await {
        shared.stop.cancel();
        outcome = outcome.and(ended.map_err(Into::into).and_then(|result| result));
    }
    telemetry.stop().await;
    outcome
}

fn half_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).max(1)
}

/// Leaked: it lives as long as the process, and may not be dropped from within another runtime.
fn query_threads(name: &str) -> Result<&'static tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(half_the_cores()).thread_name(name).thread_stack_size(crate::query::STACK_BYTES);
    Ok(Box::leak(Box::new(builder.enable_all().build()?)))
}

fn bind(address: SocketAddr) -> Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
