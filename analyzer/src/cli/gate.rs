use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mountwatch_collector::internal::printable;
use serde_json::Value;

use super::input::{Input, Needs, WHOLE_STORE};
use super::{Format, print, print_notes};
use crate::output::{Terminal, Tone};
use mountwatch_query::{Gate, GateOutcome, Verdict};

/// As often as a server evaluates by default.
const POLL: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The version being rolled out, such as kubelet_version=v1.34.2
    #[arg(value_name = "COMPONENT=VERSION")]
    version: String,
    /// Ask again while the verdict is wait, for at most this long
    #[arg(long, value_name = "DURATION", conflicts_with = "at", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// How to print the verdict
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let (component, version) =
            self.version.split_once('=').context("give COMPONENT=VERSION, such as kubelet_version=v1.34.2")?;
        let gate = Gate::new(component, version)?;
        ensure!(
            self.wait.is_none() || !self.input.reads_standard_input(),
            "--wait reads its input again and again, which standard input does not allow"
        );
        let began = Instant::now();
        let mut last_reason = String::new();
        let outcome = loop {
            let source = self.input.open_for(Needs::of_findings(), WHOLE_STORE).await?;
            let outcome = source.gate(gate.clone()).await?;
            let left = self.wait.unwrap_or_default().saturating_sub(began.elapsed());
            if outcome.verdict != Verdict::Wait || left.is_zero() {
                print_notes(source.notes());
                break outcome;
            }
            if last_reason != outcome.reason {
                eprintln!("waiting: {}", printable(&outcome.reason));
                last_reason = outcome.reason;
            }
            tokio::time::sleep(left.min(POLL)).await;
        };
        let printed = print(match self.format {
            Format::Text => text(&outcome),
            Format::Json => serde_json::to_string_pretty(&outcome)? + "\n",
        });
        // A closed pipe must not turn into a pass.
        match outcome.verdict {
            Verdict::Pass => printed.map(|()| ExitCode::SUCCESS),
            Verdict::Fail => Ok(ExitCode::from(1)),
            Verdict::Wait => Ok(ExitCode::from(3)),
        }
    }
}

fn text(GateOutcome { verdict, reason, gate, rollouts, .. }: &GateOutcome) -> String {
    let (word, tone) = match verdict {
        Verdict::Pass => ("PASS", Tone::Good),
        Verdict::Fail => ("FAIL", Tone::Bad),
        Verdict::Wait => ("WAIT", Tone::Doubtful),
    };
    let clusters = rollouts.iter().map(|row| {
        let cell = |column: &str| row[column].as_str().map_or_else(|| row[column].to_string(), str::to_owned);
        let place = format!("    {}: {} nodes", cell("cluster"), cell("nodes"));
        if row["previous_version"] == Value::Null {
            return format!("{place}; it replaced nothing");
        }
        let [to_come, failed, episodes, old_failed, old_episodes, old] =
            ["nodes_to_come", "failed", "episodes", "old_failed", "old_episodes", "previous_version"].map(cell);
        format!("{place}, {to_come} to come; {failed} of {episodes} sampled episodes failed, beside {old_failed} of {old_episodes} on {old}")
    });
    let headline = format!("{}={}: {reason}.", gate.component, gate.version);
    let terminal = Terminal::of_stdout();
    let lines = [terminal.headline(word, tone, &headline)].into_iter().chain(clusters.map(|it| terminal.indented(&it)));
    lines.map(|line| line + "\n").collect()
}
