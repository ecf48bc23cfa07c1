use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use mountwatch_collector::ReadOptions;
use mountwatch_proto::Record;

use super::evaluation::{evaluate, evaluate_unless_served, server_of};
use super::input::read_files;
use super::{RulesArgs, print_notes};
use mountwatch_episodes::time;
use mountwatch_store::{RecordRows, Records, Store};

#[derive(clap::Args)]
pub(super) struct ImportArgs {
    /// Files, folders or archives; - is standard input
    #[arg(required_unless_present = "inputs", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The same as a PATH; repeatable
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// The store, created if need be: a folder, or an s3://, az:// or gs:// URL
    #[arg(long, value_name = "URL")]
    store: String,
    /// The cluster that the files are from
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    cluster: String,
    /// Only add the records; `rebuild` or `serve` derives the episodes later. Faster for many imports
    #[arg(long)]
    records_only: bool,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    rules: RulesArgs,
}

impl ImportArgs {
    pub(super) async fn run(self) -> Result<()> {
        let rules = self.rules.load()?;
        let store = Store::open_or_create(&self.store).await?;
        let mut table = Records::open_or_create(&store).await?;
        let (cluster, mut count, mut early) = (self.cluster, 0, 0);
        let fill = move |rows: &mut RecordRows, record: &Record| {
            rows.push(&cluster, record);
            rows.is_full()
        };
        let append = async |rows: RecordRows| {
            (count, early) = (count + rows.count(), early + rows.from_the_future);
            Ok(table.append(&rows.finish()?, time::now()).await?)
        };
        let mut notes = read_files(&[self.paths, self.inputs].concat(), &self.read, fill, append).await?;
        if early > 0 {
            notes.push(format!("set aside {early} dated in the future, until their time comes; check the time zone, and see the gaps view"));
        }
        print_notes(&notes);
        if !self.records_only {
            evaluate_unless_served(&store, rules).await?;
        }
        eprintln!("imported {count} records");
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct RebuildArgs {
    /// The store: a folder, or an s3://, az:// or gs:// URL
    #[arg(long, value_name = "URL")]
    store: String,
    #[command(flatten)]
    rules: RulesArgs,
}

impl RebuildArgs {
    pub(super) async fn run(self) -> Result<()> {
        let store = Store::open(&self.store).await?;
        if let Some(server) = server_of(&store).await? {
            bail!("{server} is evaluating this store; restart it with the new rules, and it rebuilds");
        }
        evaluate(&store, self.rules.load()?, true).await
    }
}
