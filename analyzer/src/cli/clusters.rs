//! `mountwatch retire` and `mountwatch purge`.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use serde_json::Value;

use super::evaluation::{evaluate_unless_served, progress_bar};
use super::input::{StoreUse, WHOLE_STORE};
use super::{RulesArgs, print_notes};
use crate::clusters::{self, PurgeTarget, RetirementRequest};
use crate::evaluate::read_store;
use crate::source::{Server, ServerArgs};
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::{Purge, time};
use mountwatch_query::{Filter, Knowledge, Library, Scope, Session, quoted};
use mountwatch_store::Store;

const PURGES: &str = "api/v1/purges";
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[group(skip)]
struct KeeperArgs {
    /// The store: a folder, or an s3://, az:// or gs:// URL. --server takes its place
    #[arg(long, env = "MOUNTWATCH_STORE", value_name = "URL", default_value = "mountwatch-store")]
    store: String,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    rules: RulesArgs,
}

/// Who changes the store.
enum Keeper {
    Local(Store, Arc<Rules>),
    Remote(Server),
}

impl KeeperArgs {
    async fn open(&self) -> Result<Keeper> {
        Ok(match &self.server.server {
            Some(url) => Keeper::Remote(self.server.connect(url.clone(), &Filter::default(), None)?),
            None => Keeper::Local(Store::open(&self.store).await?, self.rules.load()?),
        })
    }
}

impl Keeper {
    async fn retire(&self, cluster: String) -> Result<()> {
        match self {
            Self::Local(store, rules) => {
                evaluate_unless_served(store, rules.clone()).await?;
                clusters::retire(store, &cluster).await?;
                evaluate_unless_served(store, rules.clone()).await
            }
            Self::Remote(server) => {
                server.post::<Value>("api/v1/retirements", &RetirementRequest { cluster }).await.map(drop)
            }
        }
    }

    /// Whether the last evaluation shows anything of it.
    async fn knows(&self, PurgeTarget { cluster, namespace }: &PurgeTarget) -> Result<bool> {
        let views = if namespace.is_some() { &["episodes", "volumes", "waits"][..] } else { &["episodes", "clusters"] };
        let within = namespace.as_deref().map(|it| format!("AND namespace = {}", quoted(it))).unwrap_or_default();
        let select = |view| format!("SELECT cluster FROM {view} WHERE cluster = {} {within}", quoted(cluster));
        let sql = format!("{} LIMIT 1", views.iter().map(select).collect::<Vec<_>>().join(" UNION ALL "));
        let rows = match self {
            Self::Local(store, rules) => {
                let usage = StoreUse { may_fold: false, ..WHOLE_STORE };
                let snapshot = Arc::new(read_store(store, rules.clone(), None, usage, &mut Vec::new()).await?);
                let scope = Scope {
                    as_of: time::now(),
                    views_from: None,
                    views_until: None,
                    findings_from: None,
                    expects_data: true,
                };
                let knowledge = Knowledge {
                    rules: rules.clone(),
                    library: Arc::new(Library::load(None, &[])?),
                    fleet: Arc::default(),
                };
                Session::new(snapshot, scope, knowledge, Arc::default())?.plan(&sql).await?.collect().await?
            }
            Self::Remote(server) => server.rows(&sql).await?.try_collect().await?,
        };
        Ok(rows.iter().any(|batch| batch.num_rows() > 0))
    }

    async fn request_purge(&self, target: &PurgeTarget) -> Result<()> {
        match self {
            Self::Local(store, _) => clusters::request_purge(store, target).await,
            Self::Remote(server) => server.post::<Value>(PURGES, target).await.map(drop),
        }
    }

    /// Carries out the purges if no evaluator holds the store, and returns those that are left.
    async fn work_on_purges(&self) -> Result<Vec<PurgeTarget>> {
        match self {
            Self::Local(store, rules) => {
                if !store.pending_purges().await?.is_empty() {
                    evaluate_unless_served(store, rules.clone()).await?;
                }
                clusters::pending_purges(store).await
            }
            Self::Remote(server) => server.get(PURGES, None).await,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct RetireArgs {
    /// The cluster that has been shut down
    cluster: String,
    #[command(flatten)]
    keeper: KeeperArgs,
}

impl RetireArgs {
    pub(super) async fn run(self) -> Result<()> {
        self.keeper.open().await?.retire(self.cluster).await?;
        eprintln!("retired; it comes back if it is heard from again, so stop its collectors");
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct PurgeArgs {
    /// The cluster whose data is to be deleted
    cluster: String,
    /// Only this namespace's
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Do not ask for the cluster's name on standard input
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    keeper: KeeperArgs,
}

impl PurgeArgs {
    pub(super) async fn run(self) -> Result<()> {
        let purge = Purge::new(self.cluster.clone(), self.namespace.clone())?;
        let keeper = self.keeper.open().await?;
        let target = PurgeTarget { cluster: self.cluster, namespace: self.namespace };
        // It goes on, since records can hold what no view shows. A store that cannot be queried can be purged too.
        if let Ok(false) = keeper.knows(&target).await {
            print_notes(&[format!("the store shows nothing of {purge}; check the name")]);
        }
        if !self.yes {
            confirm(&purge)?;
        }
        keeper.request_purge(&target).await?;
        let mut waiting = None;
        while keeper.work_on_purges().await?.contains(&target) {
            if waiting.is_none() {
                waiting = Some(progress_bar()?.with_message("the evaluator is purging, and goes on if you leave"));
            }
            tokio::time::sleep(POLL).await;
        }
        drop(waiting);
        eprintln!("purged {purge}; whatever its collectors still send is stored again");
        Ok(())
    }
}

fn confirm(purge: &Purge) -> Result<()> {
    if std::io::stdin().is_terminal() {
        eprint!("This deletes all history of {purge}, for good. Type the cluster's name to go on: ");
    }
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(
        answer.trim() == purge.cluster,
        "nothing was purged; confirm with the cluster's name on standard input, or with --yes"
    );
    Ok(())
}
