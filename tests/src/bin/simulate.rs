//! Writes a simulated fleet as files, or sends it to Kafka, along with its ground truth.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use mountwatch_tests::product::{Run, collector};
use mountwatch_tests::sim::{self, Fleet, SCENARIOS, Scenario};
use serde_json::json;

/// Writes FOLDER/CLUSTER/{watch.json,kubelet.log} and FOLDER/truth.json.
#[derive(Parser)]
struct Cli {
    /// healthy, example, or a kind of fault; a wrong name lists them
    scenario: String,
    folder: PathBuf,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 4)]
    clusters: usize,
    #[arg(long, default_value_t = 600)]
    nodes: usize,
    #[arg(long, default_value_t = 12.0)]
    hours: f64,
    /// Also send the files to these brokers
    #[arg(long, value_name = "BROKERS")]
    kafka: Option<String>,
}

fn main() -> Result<()> {
    let Cli { scenario, folder, seed, clusters, nodes, hours, kafka } = Cli::parse();
    let base = Fleet { clusters, nodes, hours, ..Fleet::new(seed) };
    let fleet = match scenario.as_str() {
        "example" => sim::example(),
        "healthy" => sim::healthy(base),
        name => Scenario::named(name)
            .with_context(|| format!("the faults are: {}", SCENARIOS.map(|it| it.name).join(", ")))?
            .fleet(base, 24.0),
    };
    let simulation = fleet.simulate();
    simulation.write(&folder)?;
    let faults = fleet.faults.iter().map(|it| json!({"operation": it.operation, "slice": it.slice, "share": it.share, "from": sim::timestamp(it.hours.start * sim::HOUR)}));
    let trials = simulation.trials.iter().map(|it| json!({"cluster": sim::cluster_name(it.cluster), "operation": it.operation, "volume": it.volume, "node": it.node, "started_at": sim::timestamp(it.started), "failures": it.failures}));
    std::fs::write(
        folder.join("truth.json"),
        json!({"faults": faults.collect::<Vec<_>>(), "episodes": trials.collect::<Vec<_>>()}).to_string(),
    )?;
    for (brokers, cluster) in
        kafka.iter().flat_map(|brokers| (0..fleet.clusters).map(move |index| (brokers, sim::cluster_name(index))))
    {
        collector(["files", "--kafka", brokers, "--cluster", &cluster]).arg(folder.join(&cluster)).text();
    }
    Ok(())
}
