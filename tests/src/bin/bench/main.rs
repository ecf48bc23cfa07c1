//! Measurements that the docs quote. `tests/bench` builds and runs them.

mod collectors;
mod detection;
mod history;
mod readers;

use clap::Parser;

#[derive(Parser)]
enum Cli {
    /// Recall, slice accuracy and time to detect for each kind of fault
    Detection {
        #[arg(long, default_value_t = 5)]
        seeds: u64,
        /// Only faults whose name holds this
        #[arg(long, default_value = "")]
        only: String,
    },
    /// How much of a 5,000-node fleet a bad version reaches before it is flagged
    Rollout {
        #[arg(long, default_value_t = 5)]
        seeds: u64,
    },
    /// Pages on healthy fleets with rollouts
    FalsePages {
        /// Each runs for two days
        #[arg(long, default_value_t = 46)]
        fleets: u64,
        #[arg(long, default_value_t = 4.0)]
        every_hours: f64,
    },
    /// How reading time grows on hostile text
    Readers,
    /// Peak memory of the node and cluster collectors
    Collectors,
    /// Time, memory and size with one and ten times the history
    History {
        #[arg(long, default_value_t = 2000)]
        nodes: usize,
    },
}

fn main() {
    match Cli::parse() {
        Cli::Detection { seeds, only } => detection::faults(seeds, &only),
        Cli::Rollout { seeds } => detection::rollout(seeds),
        Cli::FalsePages { fleets, every_hours } => detection::false_pages(fleets, every_hours),
        Cli::Readers => readers::scaling(),
        Cli::Collectors => collectors::memory(),
        Cli::History { nodes } => history::growth(nodes),
    }
}
