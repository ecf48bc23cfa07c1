//! Measurements that the docs quote. `tests/bench` builds and runs them.

mod collectors;
mod detection;
mod drains;
mod false_pages;
mod feed;
mod history;
mod ingest;
mod interfaces;
mod live;
mod page;
mod replay;
mod server;
mod timing;
mod writes;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use clap::Parser;
use mountwatch_tests::product::{Run, binary, project};
use mountwatch_tests::services::python;

/// The product's, for the parts that run its code in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Cli {
    /// Recall, slice accuracy and time to detect for each kind of fault
    Detection {
        #[arg(long, default_value_t = 5)]
        seeds: u64,
        /// Only faults whose name holds this
        #[arg(long, default_value = "")]
        only: String,
        /// The healthy fleets, of two days each, that the fixed threshold is tuned on
        #[arg(long, default_value_t = 45)]
        fleets: u64,
    },
    /// Whether two faults with one error, which overlap in time, are two incidents of which the second pages
    Pairs {
        #[arg(long, default_value_t = 5)]
        seeds: u64,
    },
    /// How much of a 5,000-node fleet a bad and a harmless version reach before the gate decides
    Rollout {
        #[arg(long, default_value_t = 5)]
        seeds: u64,
    },
    /// Pages on healthy fleets with rollouts
    FalsePages {
        /// Each runs for two days
        #[arg(long, default_value_t = 45)]
        fleets: u64,
        #[arg(long, default_value_t = 0.25)]
        every_hours: f64,
    },
    /// Every command, route and assistant's tool, on 50 nodes and on 5,000
    Interfaces {
        #[arg(long, default_value_t = 77)]
        seed: u64,
    },
    /// A drain of 500 nodes in a cluster of 5,000
    Drain,
    /// `why` on a real API server with 5,000 nodes
    Why,
    /// The round trip of a small query over HTTP
    Queries,
    /// How an evaluation grows with the number of findings
    Findings,
    /// The page's first view, a search, and twenty open pages, with 200 clusters
    Page {
        #[arg(long, default_value_t = 400)]
        nodes: usize,
        #[arg(long, default_value_t = 90.0)]
        days: f64,
    },
    /// Peak memory of the node and cluster collectors
    Collectors,
    /// Speed and size beside ClickHouse, DuckDB and ripgrep; `speed --help` lists its parts
    #[command(disable_help_flag = true)]
    Speed {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// The part of `speed` that consumes a backlog
    #[command(hide = true)]
    Ingest { records: u64, linger_seconds: f64, folder: PathBuf },
    /// The part of `speed` that runs an evaluator
    #[command(hide = true)]
    History { nodes: usize, hours: usize, folder: PathBuf },
}

/// The peers are Python packages, and too large to install for every test run.
fn speed(arguments: &[String]) {
    let folder = project().join("tests/speed");
    python().args(["-m", "pip", "install", "--quiet", "-r"]).arg(folder.join("requirements.txt")).text();
    let mut driver = python();
    driver.arg("-B").arg(folder).args(arguments).env("MOUNTWATCH", binary("mountwatch"));
    panic!("cannot run Python: {}", driver.exec());
}

fn main() {
    match Cli::parse() {
        Cli::Detection { seeds, only, fleets } => detection::faults(seeds, &only, fleets),
        Cli::Pairs { seeds } => detection::pairs(seeds),
        Cli::Rollout { seeds } => detection::rollout(seeds),
        Cli::FalsePages { fleets, every_hours } => false_pages::count(fleets, every_hours).expect("the detectors run"),
        Cli::Interfaces { seed } => interfaces::all(seed),
        Cli::Drain => drains::large_pool(),
        Cli::Why => live::why(),
        Cli::Queries => server::small_queries(),
        Cli::Findings => server::many_findings(),
        Cli::Page { nodes, days } => page::views(nodes, days),
        Cli::Collectors => collectors::memory(),
        Cli::Speed { arguments } => speed(&arguments),
        Cli::Ingest { records, linger_seconds, folder } => ingest::backlog(records, linger_seconds, &folder),
        Cli::History { nodes, hours, folder } => history::evaluations(nodes, hours, &folder),
    }
}
