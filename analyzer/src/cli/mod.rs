//! The `mountwatch` command line.

mod ack;
mod check;
mod clusters;
mod evaluation;
mod explain;
mod gate;
mod import;
mod incident;
pub(crate) mod input;
mod prompt;
mod report;
mod rules;
mod serve;
mod sql;
mod why;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Parser, Subcommand};
use mountwatch_collector::internal::{
    choose_crypto_provider, exit_code, parse_arguments, print_completions, printable,
};

use crate::{fleet_file, mcp, worker};
use mountwatch_episodes::classify::Rules;
use mountwatch_query::{Knowledge, Library, STACK_BYTES};

/// Finds why Kubernetes volumes do not attach or mount, in one paste or across a fleet.
#[derive(Parser)]
#[command(name = "mountwatch", version)]
#[command(
    after_help = "Examples:\n  kubectl describe pod web-0 | mountwatch report -\n  mountwatch report --live\n  mountwatch serve --kafka kafka:9092 --store s3://bucket/mountwatch"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say who is stuck, why, where it concentrates, and what the input cannot show
    #[command(
        after_help = "Examples:\n  mountwatch report events.json kubelet.log\n  mountwatch report must-gather.tar.gz --format html > report.html\n  \
        mountwatch report --store ./history --since 6h --fail-on critical"
    )]
    Report(report::Args),
    /// Say what a pod, claim or volume waits for, or what waits in a workload, node or namespace; exits with 1 if it is unknown
    #[command(
        after_help = "Examples:\n  mountwatch why shop/web-0\n  mountwatch why shop/web-0 --server https://mountwatch:8750 --cluster prod-eu"
    )]
    Why(why::Args),
    /// Say what a drain will break, or list standing risks: exits with 0 for safe, 1 for unsafe and 3 for unknown
    #[command(after_help = "Examples:\n  mountwatch check --drain node-7 --live && kubectl drain node-7\n  \
        mountwatch check --pool general --cluster prod-eu --server https://mountwatch:8750\n  mountwatch check --input dump/")]
    Check(check::Args),
    /// Tell one incident's course, impact, changes, diagnosis and recovery, as for a postmortem
    #[command(after_help = "Example:\n  mountwatch incident 3f2a9c --server https://mountwatch:8750 --format markdown")]
    Incident(incident::Args),
    /// Take what nobody will mend out of alerts and impact for a while; it stays in sight
    #[command(
        after_help = "Examples:\n  mountwatch ack shop/web --for 7d --reason 'waits for a new disk' --server https://mountwatch:8750\n  \
        mountwatch ack --list --store ./history\n  mountwatch ack shop/web --undo --store ./history"
    )]
    Ack(ack::Args),
    /// Run SQL on the views; with no query, open a prompt
    #[command(after_help = "Examples:\n  mountwatch sql 'SELECT * FROM attach_failure_rates' --input dump/\n  \
        mountwatch sql 'SELECT cause, count(*) FROM episodes GROUP BY 1' --store ./history --format csv\n  mountwatch sql 'SHOW TABLES'")]
    Sql(sql::SqlArgs),
    /// Answer a ready-made question; with no name, list them
    #[command(
        after_help = "Examples:\n  mountwatch ask stuck --store ./history\n  mountwatch ask timeline web-0 --input dump/"
    )]
    Ask(sql::AskArgs),
    /// Say whether a rollout may go on: exits with 0 for pass, 1 for fail and 3 for wait
    #[command(after_help = "Examples:\n  mountwatch gate kubelet_version=v1.34.2 --store ./history\n  \
        mountwatch gate kernel_version=6.12.40 --cluster staging --wait 6h --store s3://bucket/mountwatch")]
    Gate(gate::Args),
    /// Classify one message
    #[command(
        after_help = "Examples:\n  mountwatch explain 'MountVolume.SetUp failed for volume \"tls\" : secret \"web\" not found'\n  \
        mountwatch explain --jsonl < messages.jsonl"
    )]
    Explain(explain::Args),
    /// Test rule files
    #[command(subcommand, after_help = "Example:\n  mountwatch rules test ours.toml")]
    Rules(rules::Command),
    /// Add files to a store; repeating it changes nothing
    #[command(after_help = "Example:\n  mountwatch import dump/ kubelet.log.gz --store ./history --cluster prod-eu")]
    Import(import::ImportArgs),
    /// Derive a store's episodes from its records again, as after a change of rules
    #[command(after_help = "Example:\n  mountwatch rebuild --store ./history --rules ours.toml")]
    Rebuild(import::RebuildArgs),
    /// Record that a cluster has been shut down: its findings end, and its history stays
    #[command(after_help = "Example:\n  mountwatch retire prod-old --store s3://bucket/mountwatch")]
    Retire(clusters::RetireArgs),
    /// Delete a cluster's or a namespace's data from every file of a store, for good
    #[command(after_help = "Examples:\n  mountwatch purge prod-old --store s3://bucket/mountwatch\n  \
        mountwatch purge prod-eu -n shop --yes --server https://mountwatch:8750")]
    Purge(clusters::PurgeArgs),
    /// Give an AI assistant read-only tools, by the Model Context Protocol on standard input and output
    #[command(after_help = "Example:\n  mountwatch mcp --server https://mountwatch:8750 --token-file token")]
    Mcp(mcp::Args),
    /// Ingest, keep history, detect, alert, and serve the page, SQL and metrics
    #[command(after_help = "Examples:\n  mountwatch serve --live\n  \
        mountwatch serve --kafka kafka:9092 --store s3://bucket/mountwatch --alertmanager http://alertmanager:9093")]
    Serve {
        #[command(flatten)]
        options: Box<serve::Options>,
        #[command(flatten)]
        knowledge: KnowledgeArgs,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  mountwatch completions zsh > ~/.zfunc/_mountwatch")]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct RulesArgs {
    /// A TOML file of your own causes and rules; repeatable
    #[arg(long = "rules", env = "MOUNTWATCH_RULES", value_name = "FILE")]
    rule_files: Vec<PathBuf>,
}

impl RulesArgs {
    fn load(&self) -> Result<Arc<Rules>> {
        let rules = Rules::load(&self.rule_files)?;
        print_notes(rules.warnings());
        Ok(Arc::new(rules))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rules and detectors")]
struct KnowledgeArgs {
    #[command(flatten)]
    rules: RulesArgs,
    /// A folder of your own detectors, as .sql files
    #[arg(long, env = "MOUNTWATCH_QUERIES", value_name = "DIR")]
    queries: Option<PathBuf>,
    /// Change a threshold, such as storm_after=20m; the settings view lists them
    #[arg(long = "set", env = "MOUNTWATCH_SETTINGS", value_name = "NAME=VALUE", value_delimiter = ',')]
    settings: Vec<String>,
    /// A TOML file that gives labels to clusters, teams to namespaces, and tokens to teams
    #[arg(long, env = "MOUNTWATCH_FLEET", value_name = "FILE")]
    fleet: Option<PathBuf>,
}

impl KnowledgeArgs {
    fn changes_detectors(&self) -> bool {
        self.queries.is_some() || !self.settings.is_empty()
    }

    fn load(&self) -> Result<Knowledge> {
        Ok(Knowledge {
            rules: self.rules.load()?,
            library: Arc::new(Library::load(self.queries.as_deref(), &self.settings)?),
            fleet: Arc::new(self.fleet.as_deref().map(fleet_file::load).transpose()?.unwrap_or_default()),
        })
    }
}

/// Runs the command line.
pub fn main() -> ExitCode {
    // What lasts lies scattered among short-lived buffers, so huge pages would hold a sixth more. A sandbox may forbid this.
    nix::sys::prctl::set_thp_disable(true).ok();
    choose_crypto_provider();
    if std::env::args_os().nth(1).is_some_and(|it| it == worker::ARGUMENT) {
        return exit_code(worker::main().map(|()| ExitCode::SUCCESS));
    }
    let Cli { command } = parse_arguments();
    let run = move || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let outcome = runtime.block_on(run(command));
        runtime.shutdown_background();
        outcome
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
    exit_code(
        thread
            .map_err(Into::into)
            .and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
    )
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Report(args) => return args.run().await,
        Command::Gate(args) => return args.run().await,
        Command::Why(args) => return args.run().await,
        Command::Check(args) => return args.run().await,
        Command::Rules(command) => return command.run(),
        Command::Incident(args) => args.run().await,
        Command::Ack(args) => args.run().await,
        Command::Retire(args) => args.run().await,
        Command::Purge(args) => args.run().await,
        Command::Mcp(args) => args.run().await,
        Command::Sql(args) => args.run().await,
        Command::Ask(args) => args.run().await,
        Command::Explain(args) => args.run(),
        Command::Import(args) => args.run().await,
        Command::Rebuild(args) => args.run().await,
        Command::Serve { options, knowledge } => serve::run(*options, knowledge.load()?, knowledge.fleet).await,
        Command::Completions { shell } => print_completions::<Cli>(shell),
    }
    .map(|()| ExitCode::SUCCESS)
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Unlike `print!`, does not panic on a closed pipe.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut output = std::io::stdout().lock();
    Ok(output.write_all(text.as_ref()).and_then(|()| output.flush())?)
}

fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
}
