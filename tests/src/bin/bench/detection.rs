//! Judges simulated fleets as time goes by, beside a fixed threshold on the failure ratio.

use std::collections::{BTreeMap, BTreeSet};

use mountwatch_tests::product::{import_simulation, sql, text_of};
use mountwatch_tests::services::scratch;
use mountwatch_tests::sim::{self, Fleet, HOUR, SCENARIOS, Scenario, Simulation};
use serde_json::{Value, json};

/// Minutes after a fault begins at which the fleet is judged.
const LOOKS: [f64; 9] = [5.0, 15.0, 30.0, 60.0, 120.0, 180.0, 240.0, 360.0, 720.0];

struct Judged {
    simulation: Simulation,
    store: tempfile::TempDir,
}

impl Judged {
    fn new(fleet: &Fleet) -> Self {
        let (simulation, store) = (fleet.simulate(), scratch());
        import_simulation(&simulation, store.path());
        Self { simulation, store }
    }

    fn at(&self, seconds: f64, query: &str) -> Vec<Value> {
        sql(query, &["--store", text_of(self.store.path()), "--at", &sim::timestamp(seconds).to_string()])
    }

    /// The usual alert, given perfect counts: over a tenth of a cluster's last hour failed, of at least ten.
    fn over_threshold(&self, seconds: f64) -> BTreeSet<(usize, &'static str)> {
        let mut counts: BTreeMap<_, (u32, u32)> = BTreeMap::new();
        let trials = self.simulation.trials.iter().filter(|trial| ["attach", "mount"].contains(&trial.operation));
        for trial in trials.filter(|trial| (seconds - HOUR..seconds).contains(&trial.started)) {
            let (failed, total) = counts.entry((trial.cluster, trial.operation)).or_default();
            (*failed, *total) = (*failed + u32::from(trial.failures > 0), *total + 1);
        }
        counts
            .into_iter()
            .filter(|(_, (failed, total))| *total >= 10 && failed * 10 > *total)
            .map(|(key, _)| key)
            .collect()
    }
}

fn median(mut minutes: Vec<f64>) -> String {
    minutes.sort_by(f64::total_cmp);
    minutes.get(minutes.len() / 2).map_or("-".to_owned(), |minutes| format!("{minutes} min"))
}

fn base(seed: u64) -> Fleet {
    Fleet { clusters: 4, nodes: 400, ..Fleet::new(seed) }
}

pub(crate) fn faults(seeds: u64, only: &str) {
    println!(
        "| Fault | Found | With the exact slice | Median time to find | Threshold fired | Its median time |\n|---|---|---|---|---|---|"
    );
    for scenario in SCENARIOS.iter().filter(|scenario| scenario.name.contains(only)) {
        let (mut found, mut exact, mut fired) = (Vec::new(), 0, Vec::new());
        for seed in 1..=seeds {
            let fleet = scenario.fleet(Fleet { hours: 15.0, ..base(seed) }, 24.0);
            let (fault, judged) = (&fleet.faults[0], Judged::new(&fleet));
            let time = |minutes: f64| fault.hours.start * HOUR + minutes * 60.0;
            let wanted = json!(fault.slice.iter().cloned().collect::<BTreeMap<_, _>>());
            let mut first = None;
            let is_exact = LOOKS.into_iter().any(|minutes| {
                let rows = judged
                    .at(time(minutes), &format!("SELECT cause, slice FROM findings WHERE kind = '{}'", scenario.kind));
                // Noise has storms and hotspots of its own, which are no find.
                let is_related = |row: &&Value| {
                    scenario.cause.map_or_else(
                        || fault.slice.iter().any(|(column, value)| row["slice"][column] == *value),
                        |cause| row["cause"] == cause,
                    )
                };
                let related: Vec<_> = rows.iter().filter(is_related).collect();
                first = first.or((!related.is_empty()).then_some(minutes));
                matches!(related[..], [row] if scenario.cause.is_some() || row["slice"] == wanted)
            });
            found.extend(first);
            exact += u64::from(is_exact);
            fired.extend(LOOKS.into_iter().find(|&minutes| {
                judged.over_threshold(time(minutes)).iter().any(|(_, operation)| *operation == fault.operation)
            }));
        }
        println!(
            "| {} | {}/{seeds} | {exact}/{seeds} | {} | {}/{seeds} | {} |",
            scenario.name,
            found.len(),
            median(found.clone()),
            fired.len(),
            median(fired.clone())
        );
    }
}

pub(crate) fn rollout(seeds: u64) {
    let scenario = Scenario::named("kubelet-breaks-attaches").expect("it is one of the scenarios");
    for seed in 1..=seeds {
        let fleet = scenario.fleet(Fleet { clusters: 10, nodes: 5000, hours: 9.0, ..Fleet::new(seed) }, 24.0);
        let judged = Judged::new(&fleet);
        let query = "SELECT nodes FROM upgrades WHERE component = 'kubelet_version' AND verdict = 'regressed'";
        let flagged = (1..=12).find_map(|look| {
            Some((look * 30, judged.at(3.0 * HOUR + f64::from(look) * 1800.0, query).pop()?["nodes"].as_f64()?))
        });
        match flagged {
            Some((minutes, nodes)) => {
                println!("seed {seed}: flagged after {minutes} min, on {nodes} nodes ({:.1}%)", nodes / 50.0)
            }
            None => println!("seed {seed}: not flagged within 6 hours"),
        }
    }
}

pub(crate) fn false_pages(fleets: u64, every_hours: f64) {
    const DAYS: u64 = 2;
    let (mut pages, mut warnings, mut threshold_pages) = (0, 0, 0);
    for seed in 1..=fleets {
        let judged = Judged::new(&sim::healthy(Fleet { hours: 24.0 * DAYS as f64, ..base(1000 + seed) }));
        let (mut seen, mut firing) = (BTreeSet::new(), BTreeSet::new());
        for time in (1..=(24.0 * DAYS as f64 / every_hours) as u32).map(|look| f64::from(look) * every_hours * HOUR) {
            for row in judged.at(time, "SELECT id, severity, summary FROM findings WHERE kind IN ('hotspot', 'upgrade_regression') AND severity <> 'info'") {
                if seen.insert((row["id"].to_string(), row["severity"].to_string())) {
                    *if row["severity"] == "critical" { &mut pages } else { &mut warnings } += 1;
                    eprintln!("seed {}, hour {}: {} {}", 1000 + seed, time / HOUR, row["severity"], row["summary"]);
                }
            }
            let now_firing = judged.over_threshold(time);
            threshold_pages += now_firing.difference(&firing).count();
            firing = now_firing;
        }
    }
    println!(
        "{} fleet-days: {pages} false pages and {warnings} warnings; the fixed threshold paged {threshold_pages} times",
        fleets * DAYS
    );
}
