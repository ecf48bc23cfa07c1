//! Reads what exists in one cluster, up to the store's newest record.

use std::sync::Arc;

use super::error::{Result, StoreError};
use super::{Checkpoint, Records, Store};
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::{ClusterObjects, FoldState};

impl Store {
    /// `None` if it has no records of that cluster.
    pub async fn objects_of(&self, cluster: &str, rules: Arc<Rules>) -> Result<Option<ClusterObjects>> {
        let Some(mut records) = Records::open(self).await? else { return Ok(None) };
        let mut fold_state = FoldState::new(rules, None);
        fold_state.keep_only(cluster);
        fold_state.skip_observations();
        let records_id = records.id()?;
        let read = async || Checkpoint::read_one(self, cluster, &records_id, &fold_state).await;
        // The evaluator deletes a checkpoint as soon as it has written the next.
        let version = match read().await {
            Err(StoreError::Unusable(_)) => read().await?,
            version => version?,
        };
        let mut unread = records.files_since(version).await?;
        while records.read_day(&mut unread, &fold_state).await?.is_some() {}
        Ok(fold_state.objects()?.into_iter().find(|(name, _)| name == cluster).map(|(_, objects)| objects))
    }
}
