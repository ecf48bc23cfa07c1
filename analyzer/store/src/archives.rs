//! The facts that have left the fold's state, kept in case a late record bears on them.

use std::collections::HashSet;

use bytes::Bytes;
use futures::future::try_join_all;

use super::compression::{compress, decompress};
use super::error::{Result, Unusable};
use super::{REQUESTS_AT_ONCE, Store};
use mountwatch_episodes::time::HOUR;
use mountwatch_episodes::{ArchiveKey, FoldState};

const FOLDER: &str = "archives";
/// One that the state does not name stays this long, in case another process has just made it.
const GRACE: i64 = HOUR / 2;

pub struct Archives {
    store: Store,
    unsent: Vec<(ArchiveKey, Bytes)>,
    /// The first cluster that the pass under way has not come to.
    next_cluster: usize,
}

fn file_name(key: ArchiveKey) -> String {
    format!("{}-{:016x}.zst", key.day, key.hash)
}

impl Archives {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), unsent: Vec::new(), next_cluster: 0 }
    }

    /// Cuts a few more clusters, if they are due. Returns false once a pass over all of them is complete.
    pub fn cut_some(&mut self, fold_state: &mut FoldState) -> Result<bool> {
        let count = fold_state.cluster_count();
        let clusters = self.next_cluster.min(count)..count.min(self.next_cluster + REQUESTS_AT_ONCE);
        self.next_cluster = if clusters.is_empty() { 0 } else { clusters.end };
        self.unsent.extend(fold_state.cut(clusters, compress)?);
        Ok(self.next_cluster > 0)
    }

    /// It can be tried again.
    pub async fn upload(&mut self) -> Result<()> {
        let write = async |(key, file): &(ArchiveKey, Bytes)| {
            self.store.write_bytes(&format!("{FOLDER}/{}", file_name(*key)), file.clone()).await
        };
        try_join_all(self.unsent.iter().map(write).collect::<Vec<_>>()).await?;
        self.unsent.clear();
        Ok(())
    }

    /// The same archives, for a state that is lent.
    pub async fn for_a_loan(&mut self) -> Result<Self> {
        self.upload().await?;
        Ok(Self::new(&self.store))
    }

    /// Takes on the new archives of a state that was lent.
    pub fn adopt(&mut self, other: Self) {
        self.unsent.extend(other.unsent);
    }

    pub async fn read(&self, key: ArchiveKey) -> Result<Vec<u8>> {
        let name = format!("{FOLDER}/{}", file_name(key));
        let file = match self.unsent.iter().find(|(unsent, _)| *unsent == key) {
            Some((_, file)) => file.clone(),
            None => self.store.read_bytes(&name).await?,
        };
        let content = decompress(&name, &file)?;
        match key.is_of(&content) {
            true => Ok(content),
            false => Err(Unusable::Damaged(format!("{name} is another archive")).into()),
        }
    }

    /// The content of some that the state needs, each with its cluster.
    pub async fn read_needed(&self, fold_state: &FoldState) -> Result<Vec<(usize, Vec<u8>)>> {
        let read = async |(cluster, key): (usize, ArchiveKey)| self.read(key).await.map(|content| (cluster, content));
        let needed = fold_state.needed_archives().into_iter().take(REQUESTS_AT_ONCE);
        try_join_all(needed.map(read).collect::<Vec<_>>()).await
    }

    /// Deletes those that have expired or were recalled. The state must be that of the latest checkpoint.
    pub async fn clean(&self, fold_state: &FoldState, now: i64) -> Result<()> {
        self.delete_others(fold_state, now - GRACE).await
    }

    /// Deletes those that the state does not name, if they were written before this time.
    pub async fn delete_others(&self, fold_state: &FoldState, before: i64) -> Result<()> {
        let named: HashSet<_> = fold_state.archives()?.into_iter().map(file_name).collect();
        self.store.delete_in(FOLDER, |name, written_at| written_at < before && !named.contains(name)).await
    }
}
