//! What an administrator can do to a cluster in a store, directly or through a server.

use anyhow::{Context, Result};
use mountwatch_proto::{Record, Retirement, record::Body};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evaluate::State;
use mountwatch_episodes::{Purge, time};
use mountwatch_store::{RecordRows, Records, Store};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RetirementRequest {
    pub(crate) cluster: String,
}

/// A cluster, or one of its namespaces.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PurgeTarget {
    pub(crate) cluster: String,
    pub(crate) namespace: Option<String>,
}

pub(crate) async fn retire(store: &Store, cluster: &str) -> Result<()> {
    let clusters = State::load(store).await?.coverage.clusters;
    let heard = clusters.get(cluster).with_context(|| {
        format!("the store has no cluster {cluster:?}; `mountwatch sql 'SELECT * FROM clusters'` lists them")
    })?;
    let mut rows = RecordRows::default();
    // Its clock may have been a little ahead of ours.
    rows.push(cluster, &Record::new(time::now().max(heard.time), Body::Retirement(Retirement {})));
    Ok(Records::open_or_create(store).await?.append(&rows.finish()?, time::now()).await?)
}

pub(crate) async fn request_purge(store: &Store, target: &PurgeTarget) -> Result<()> {
    Ok(store.request_purge(&Purge::new(target.cluster.clone(), target.namespace.clone())?).await?)
}

pub(crate) async fn pending_purges(store: &Store) -> Result<Vec<PurgeTarget>> {
    let pending = store.pending_purges().await?;
    Ok(pending.into_iter().map(|Purge { cluster, namespace, .. }| PurgeTarget { cluster, namespace }).collect())
}
