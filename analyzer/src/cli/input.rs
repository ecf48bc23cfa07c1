//! Where a one-off command's data comes from: files, a live cluster, a store or a server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use mountwatch_collector::ReadOptions;
use mountwatch_collector::internal::{Cluster, Extent, KubeOptions};
use mountwatch_proto::Record;
use tokio::sync::mpsc;

use super::KnowledgeArgs;
use crate::evaluate::{self, EncodedRecords, Fold};
use crate::source::{ServerArgs, Source};
use mountwatch_episodes::time::{self, DAY};
use mountwatch_query::{Filter, Library, Scope, Session, Snapshot, Viewer};
use mountwatch_store::Store;

#[derive(clap::Args)]
#[command(mut_arg("server", |it| it.conflicts_with_all(["live", "store", "at"])))]
pub(crate) struct Input {
    /// A file, folder or archive to read, or - for standard input; repeatable
    #[arg(long = "input", value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    /// Read the cluster of the kubeconfig, once
    #[arg(long, conflicts_with = "store")]
    live: bool,
    #[command(flatten)]
    pub(super) kube: KubeOptions,
    /// Read a store: a folder, or an s3://, az:// or gs:// URL
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Only episodes that overlap this long before the time judged, such as 90m or 7d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    pub(super) filter: Filter,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
}

/// How `report` reads a store.
pub(crate) const LAST_DAY: StoreUse = StoreUse { shows_everything: false, may_fold: true, judges_risks: false };
/// How `sql` and the like read a store.
pub(crate) const WHOLE_STORE: StoreUse = StoreUse { shows_everything: true, may_fold: true, judges_risks: false };

/// How `check` reads its source.
pub(crate) const WITH_RISKS: StoreUse = StoreUse { judges_risks: true, ..WHOLE_STORE };

/// How a command reads a store.
#[derive(Clone, Copy)]
pub(crate) struct StoreUse {
    /// Whether the views hold all of it, or its last day, if the user does not say. Findings are always of that day.
    pub(super) shows_everything: bool,
    /// Whether records may be folded in memory when the stored tables are behind.
    pub(crate) may_fold: bool,
    /// Whether records that are folded in memory, as those of files are, must yield risks and drains too.
    pub(crate) judges_risks: bool,
}

/// What lets a command read less than the flags say.
#[derive(Default)]
pub(super) struct Needs<'a> {
    /// Files are folded into no more than this.
    pub(super) reads: Reads<'a>,
    /// In place of the flags'.
    pub(super) filter: Option<Filter>,
    /// How much of a live cluster to list.
    pub(super) extent: Option<Extent>,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Reads<'a> {
    #[default]
    Anything,
    /// Episodes, and what the detectors find in them.
    Findings,
    Statement(&'a str),
}

impl Reads<'_> {
    fn may_include_observations(self, library: &Library) -> bool {
        match self {
            Self::Anything => true,
            Self::Findings => library.detectors_may_read_observations(),
            Self::Statement(sql) => library.may_read_observations(sql),
        }
    }
}

impl Needs<'_> {
    pub(super) fn of_findings() -> Self {
        Self { reads: Reads::Findings, ..Self::default() }
    }
}

impl Input {
    pub(crate) fn is_given(&self) -> bool {
        !self.paths.is_empty() || self.is_live() || self.store.is_some() || self.server.server.is_some()
    }

    pub(super) fn is_live(&self) -> bool {
        self.live || self.kube.is_given()
    }

    pub(super) fn default_to_live(&mut self) {
        self.live |= !self.is_given();
    }

    pub(crate) fn reads_standard_input(&self) -> bool {
        self.paths.iter().any(|path| path.as_os_str() == "-")
    }

    /// The one that `-n` names in full.
    pub(super) fn namespace(&self) -> Option<&str> {
        match &self.filter.namespaces[..] {
            [only] if !only.contains('*') => Some(only),
            _ => None,
        }
    }

    pub(crate) async fn open(&self, usage: StoreUse) -> Result<Source> {
        self.open_for(Needs::default(), usage).await
    }

    /// With a further filter, which can only narrow that of the flags.
    pub(crate) async fn open_within(&self, asked: Filter, usage: StoreUse) -> Result<Source> {
        let is_one_cluster = self.store.is_none() && self.server.server.is_none();
        let own = self.cluster_name();
        ensure!(
            !is_one_cluster || asked.clusters.is_empty() || asked.clusters.contains(&own),
            "the input is one cluster, named {own:?}"
        );
        self.open_for(Needs { filter: Some(self.filter.narrowed_to(asked)?), ..Needs::default() }, usage).await
    }

    /// That of files or a live cluster.
    fn cluster_name(&self) -> String {
        let given = self.filter.clusters.first().cloned();
        given.or_else(|| self.kube.context_name().filter(|_| self.is_live())).unwrap_or_else(|| "default".to_owned())
    }

    pub(super) async fn open_for(&self, needs: Needs<'_>, usage: StoreUse) -> Result<Source> {
        let (paths, filter) = (&self.paths, needs.filter.as_ref().unwrap_or(&self.filter));
        ensure!(
            !self.kube.is_given() || (self.store.is_none() && self.server.server.is_none()),
            "--context and --kubeconfig choose a live cluster; with --store or --server, give --cluster"
        );
        if let Some(url) = &self.server.server {
            ensure!(paths.is_empty(), "give files or --server, not both");
            return self.server.connect(url.clone(), filter, self.since).map(Source::Remote);
        }
        ensure!(
            paths.is_empty() || self.store.is_none(),
            "give files or --store, not both; `mountwatch import` adds files to a store"
        );
        let (knowledge, mut notes) = (self.knowledge.load()?, Vec::new());
        let at = self.read.at.map(|at| at.as_microsecond());
        let (snapshot, at) = match &self.store {
            Some(store) => {
                let (store, rules) = (Store::open(store).await?, knowledge.rules.clone());
                let mut snapshot = evaluate::read_store(&store, rules, at, usage, &mut notes).await?;
                if self.since.is_some() || self.knowledge.changes_detectors() {
                    snapshot.served_clusters.clear();
                }
                (snapshot, at)
            }
            None if !self.is_given() => (Snapshot::default(), at),
            None => {
                ensure!(
                    self.filter.clusters.len() < 2,
                    "files and --live are one cluster, so give --cluster only once"
                );
                let cluster = self.cluster_name();
                let listed = match self.is_live() {
                    true => self.list_cluster(needs.extent, &mut notes).await?,
                    false => EncodedRecords::default(),
                };
                let at = at.or(self.is_live().then(time::now));
                let (mut fold, rules) = (Fold::new(knowledge.rules.clone(), at), knowledge.rules.clone());
                rayon::spawn(move || rules.compile());
                if !needs.reads.may_include_observations(&knowledge.library) {
                    fold.0.skip_observations();
                }
                fold.add(&cluster, &listed)?;
                if !paths.is_empty() {
                    let fill = |batch: &mut EncodedRecords, record: &Record| {
                        batch.push(record);
                        batch.is_full()
                    };
                    notes.extend(read_files(paths, &self.read, fill, async |batch| fold.add(&cluster, &batch)).await?);
                }
                (fold.finish(usage.judges_risks)?, at)
            }
        };
        let default_time = if self.store.is_some() { evaluate::stored_time } else { evaluate::default_time };
        let as_of = at.unwrap_or_else(|| default_time(&snapshot.coverage));
        let since = self.since.map(|since| as_of - time::micros(since).min(100 * 365 * DAY));
        let findings_from = since.or(self.store.is_some().then_some(as_of - DAY));
        let views_from = if usage.shows_everything { since } else { findings_from };
        let scope = Scope { as_of, views_from, views_until: None, findings_from, expects_data: self.store.is_some() };
        let mut asked = filter.clone();
        if self.store.is_none() {
            asked.clusters.clear();
        }
        let session = Session::new(Arc::new(snapshot), scope, knowledge, Arc::default())?;
        if !self.is_given() {
            return Ok(Source::Missing(session));
        }
        Ok(Source::Local(session.seen_by(Viewer { granted: None, asked })?, notes))
    }

    async fn list_cluster(&self, extent: Option<Extent>, notes: &mut Vec<String>) -> Result<EncodedRecords> {
        let extent = extent.unwrap_or_else(|| Extent::Cluster { or_namespace: self.namespace().map(str::to_owned) });
        let (sender, mut receiver) = mpsc::channel(2048);
        let listing = tokio::spawn(Cluster::connect(&self.kube).await?.list(extent, sender));
        let mut records = EncodedRecords::default();
        while let Some(record) = receiver.recv().await {
            records.push(&record);
        }
        notes.extend(listing.await??);
        Ok(records)
    }
}

/// Reads on one thread while `take` works on another, and returns the reader's notes. `fill` adds a record
/// to a batch, and says whether that is now full.
pub(super) async fn read_files<Batch: Default + Send + 'static>(
    paths: &[PathBuf],
    options: &ReadOptions,
    fill: impl Fn(&mut Batch, &Record) -> bool + Send + 'static,
    mut take: impl AsyncFnMut(Batch) -> Result<()>,
) -> Result<Vec<String>> {
    let (sender, mut receiver) = mpsc::channel(8);
    let (paths, options) = (paths.to_vec(), options.clone());
    let reading = tokio::task::spawn_blocking(move || {
        let send = |batch| sender.blocking_send(batch).map_err(|_| anyhow!("reading was cancelled"));
        let mut batch = Batch::default();
        let summary = mountwatch_collector::read(&paths, &options, &mut |record| {
            if fill(&mut batch, &record) { send(std::mem::take(&mut batch)) } else { Ok(()) }
        })?;
        send(batch).map(|()| summary.notes)
    });
    while let Some(batch) = receiver.recv().await {
        take(batch).await?;
    }
    reading.await?
}
