//! Judges simulated fleets every quarter of an hour, beside a fixed threshold on the failure ratio.

use std::collections::BTreeMap;
use std::sync::Mutex;

use mountwatch_tests::product::{Run, import_simulation, mountwatch, sql, text_of};
use mountwatch_tests::services::scratch;
use mountwatch_tests::sim::{self, Fault, Fleet, HOUR, PAIRS, SCENARIOS, Scenario, Trial};
use serde_json::{Value, json};

const LOOK: f64 = HOUR / 4.0;
const INCIDENTS: &str = "SELECT id, severity, cause, slice, clusters, summary FROM incidents";
/// The stuck volumes that every simulated fleet has. They are real, and no part of the fault.
const BACKGROUND_CAUSE: &str = "deadline_exceeded";
pub(crate) const HEALTHY_DAYS: f64 = 2.0;

struct Judged {
    trials: Vec<Trial>,
    store: tempfile::TempDir,
}

impl Judged {
    fn new(fleet: &Fleet) -> Self {
        let (simulation, store) = (fleet.simulate(), scratch());
        import_simulation(&simulation, store.path());
        Self { trials: simulation.trials, store }
    }

    fn source(&self, seconds: f64) -> [String; 2] {
        [format!("--store={}", text_of(self.store.path())), format!("--at={}", sim::timestamp(seconds))]
    }

    fn at(&self, seconds: f64, query: &str) -> Vec<Value> {
        sql(query, &self.source(seconds).each_ref().map(String::as_str))
    }

    /// The verdict, and how many nodes have the version.
    fn gate(&self, seconds: f64, (component, version): (&str, &str)) -> (String, u64) {
        let output =
            mountwatch(["gate", &format!("{component}={version}"), "--format=json"]).args(self.source(seconds)).fed("");
        let outcome: Value = serde_json::from_slice(&output.stdout).expect("the gate gives a verdict");
        (outcome["verdict"].as_str().unwrap_or("").to_owned(), outcome["upgrades"][0]["nodes"].as_u64().unwrap_or(0))
    }
}

fn looks(from: f64, until: f64) -> impl Iterator<Item = f64> {
    (1..).map(move |look| from + f64::from(look) * LOOK).take_while(move |time| *time <= until)
}

/// The outcome of `work` for each seed, on every core.
pub(crate) fn for_seeds<T: Send>(seeds: u64, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let (next, outcomes) = (Mutex::new(1..=seeds), Mutex::new(BTreeMap::new()));
    let take = || next.lock().expect("no worker fails").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let worker = std::thread::Builder::new().stack_size(mountwatch_query::STACK_BYTES);
            let spawned = worker.spawn_scoped(scope, || {
                for (seed, outcome) in std::iter::from_fn(take).map(|seed| (seed, work(seed))) {
                    outcomes.lock().expect("no worker fails").insert(seed, outcome);
                }
            });
            spawned.expect("a thread can start");
        }
    });
    outcomes.into_inner().expect("no worker fails").into_values().collect()
}

/// What the usual alert watches, given perfect counts: the worst share of a cluster's last hour that has failed, of at least ten.
fn worst_ratio(trials: &[Trial], seconds: f64, operation: &str) -> f64 {
    let mut counts: BTreeMap<_, (f64, f64)> = BTreeMap::new();
    for trial in trials.iter().filter(|it| it.operation == operation && (seconds - HOUR..seconds).contains(&it.started))
    {
        let (failed, total) = counts.entry(trial.cluster).or_default();
        (*failed, *total) = (*failed + f64::from(u8::from(trial.failures > 0)), *total + 1.0);
    }
    counts.into_values().filter(|(_, total)| *total >= 10.0).map(|(failed, total)| failed / total).fold(0.0, f64::max)
}

fn base(seed: u64) -> Fleet {
    Fleet { clusters: 4, nodes: 400, ..Fleet::new(seed) }
}

pub(crate) fn healthy(seed: u64) -> Fleet {
    sim::healthy(Fleet { hours: 24.0 * HEALTHY_DAYS, ..base(1000 + seed) })
}

/// For each operation, the lowest threshold that no healthy fleet exceeds.
fn tuned_thresholds(fleets: u64) -> BTreeMap<&'static str, f64> {
    let operations = ["attach", "mount", "detach"];
    let highest = for_seeds(fleets, |seed| {
        let (fleet, mut trials) = (healthy(seed), Vec::new());
        fleet.stream(drop, |trial| trials.push(trial));
        operations
            .map(|it| looks(0.0, fleet.hours * HOUR).map(|time| worst_ratio(&trials, time, it)).fold(0.0, f64::max))
    });
    (0..3).map(|index| (operations[index], highest.iter().map(|it| it[index]).fold(0.0, f64::max))).collect()
}

/// Never counts as the latest.
fn median(mut minutes: Vec<Option<f64>>) -> String {
    minutes.sort_by(|one, other| one.unwrap_or(f64::MAX).total_cmp(&other.unwrap_or(f64::MAX)));
    minutes[minutes.len() / 2].map_or("never".to_owned(), |minutes| format!("{minutes} min"))
}

fn is_exact(incidents: &[Value], scenario: &Scenario, fault: &Fault) -> bool {
    let [incident] = incidents else { return false };
    let wanted: BTreeMap<_, _> = fault.slice.iter().map(|(column, value)| (*column, json!(value))).collect();
    let named =
        incident["slice"].as_object().into_iter().flatten().map(|(column, value)| (column.as_str(), value.clone()));
    let mut place: BTreeMap<_, _> = named
        .filter(|(column, _)| !["cause", "operation", "signature", "error_code", "cluster"].contains(column))
        .collect();
    // An incident names its driver and its one cluster whether or not the fault is particular to them.
    place.extend(
        incident["clusters"]
            .as_array()
            .filter(|it| it.len() == 1 && wanted.contains_key("cluster"))
            .map(|it| ("cluster", it[0].clone())),
    );
    place.retain(|column, _| *column != "driver" || wanted.contains_key("driver"));
    // Some kubelets report a hang as a timeout, which is a symptom and claims no cause.
    place == wanted && incident["cause"].as_str().filter(|it| *it != "mount_timeout") == scenario.cause
}

/// The minutes until the fault is found, and whether it is exact when it first pages. One that does not page is
/// judged two hours after it was found.
fn follow(scenario: &Scenario, fleet: &Fleet, judged: &Judged) -> (Option<f64>, bool) {
    let (fault, mut found) = (&fleet.faults[0], None);
    let onset = fault.hours.start * HOUR;
    for time in looks(onset, fleet.hours * HOUR) {
        let mut incidents = judged.at(time, INCIDENTS);
        incidents.retain(|it| it["cause"] != BACKGROUND_CAUSE);
        let is_about_it = |it: &Value| it["cause"].as_str().filter(|it| *it != "mount_timeout") == scenario.cause;
        found = found.or(incidents.iter().any(is_about_it).then_some(time));
        let has_waited = found.is_some_and(|found| time >= found + 2.0 * HOUR) && !incidents.is_empty();
        if has_waited || incidents.iter().any(|it| it["severity"] == "critical") {
            let is_exact = is_exact(&incidents, scenario, fault);
            if !is_exact {
                eprintln!(
                    "{}, seed {}, after {} min: {}",
                    scenario.name,
                    fleet.seed,
                    (time - onset) / 60.0,
                    json!(incidents)
                );
            }
            return (found.map(|found| (found - onset) / 60.0), is_exact);
        }
    }
    (found.map(|found| (found - onset) / 60.0), false)
}

pub(crate) fn faults(seeds: u64, only: &str, healthy_fleets: u64) {
    let thresholds = tuned_thresholds(healthy_fleets);
    println!("Thresholds that {healthy_fleets} healthy fleets never exceed: {thresholds:.2?}\n");
    println!("| Fault | Found | One exact incident | Median time to find | The threshold's |\n|---|---|---|---|---|");
    for scenario in SCENARIOS.iter().filter(|scenario| scenario.name.contains(only)) {
        let runs = for_seeds(seeds, |seed| {
            let fleet = scenario.fleet(Fleet { hours: 15.0, ..base(seed) }, 24.0);
            let (Fault { operation, hours, .. }, judged) = (&fleet.faults[0], Judged::new(&fleet));
            let fired = looks(hours.start * HOUR, fleet.hours * HOUR)
                .find(|&time| worst_ratio(&judged.trials, time, operation) > thresholds[operation]);
            (follow(scenario, &fleet, &judged), fired.map(|time| (time - hours.start * HOUR) / 60.0))
        });
        let (outcomes, fired): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        let (found, exact): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        let (count, exact) = (found.iter().flatten().count(), exact.iter().filter(|it| **it).count());
        println!("| {} | {count}/{seeds} | {exact}/{seeds} | {} | {} |", scenario.name, median(found), median(fired));
    }
}

/// Each pair is judged two hours after its second fault began.
pub(crate) fn pairs(seeds: u64) {
    println!("| Pair | One incident each | The second paged by itself |\n|---|---|---|");
    for pair in &PAIRS {
        let query =
            format!("SELECT severity, summary FROM incidents WHERE cause = '{}' ORDER BY started_at", pair.cause);
        let runs = for_seeds(seeds, |seed| {
            let fleet = pair.fleet(seed);
            let (judged, time) = (Judged::new(&fleet), (fleet.faults[1].hours.start + 2.0) * HOUR);
            let incidents = judged.at(time, &query);
            let outcome = (incidents.len() == 2, incidents.iter().skip(1).any(|it| it["severity"] == "critical"));
            if outcome != (true, true) {
                let findings = judged.at(time, "SELECT incident, severity, started_at, summary FROM findings");
                eprintln!("{}, seed {seed}: {}", pair.name, json!(findings));
            }
            outcome
        });
        let (exact, paged) = (runs.iter().filter(|it| it.0).count(), runs.iter().filter(|it| it.1).count());
        println!("| {} | {exact}/{seeds} | {paged}/{seeds} |", pair.name);
    }
}

/// A kubelet goes over 5,000 nodes in a day, and leaves 4% of its attaches stuck, or none.
pub(crate) fn rollout(seeds: u64) {
    let scenario = Scenario::named("kubelet-breaks-attaches").expect("it is one of the scenarios");
    let version = scenario.rolls_out.expect("it has a rollout");
    for share in [0.04, 0.0] {
        let lines = for_seeds(seeds, |seed| {
            let mut fleet = scenario.fleet(Fleet { clusters: 10, nodes: 5000, hours: 12.0, ..Fleet::new(seed) }, 24.0);
            fleet.faults[0].share = share;
            let (judged, end) = (Judged::new(&fleet), fleet.hours * HOUR);
            let mut verdicts = looks(fleet.faults[0].hours.start * HOUR, end).map(|time| judged.gate(time, version));
            let first = verdicts.find(|(verdict, _)| verdict != "wait");
            let first = first.map_or("no verdict".to_owned(), |(verdict, nodes)| {
                format!("{verdict} at {:.1}% of the nodes", nodes as f64 / 50.0)
            });
            let (last, nodes) = judged.gate(end, version);
            format!("{}% stuck, seed {seed}: {first}; {last} at {:.1}%", share * 100.0, nodes as f64 / 50.0)
        });
        println!("{}", lines.join("\n"));
    }
}
