//! The clusters, each behind a lock of its own, so that threads with records of different ones never wait for each other.

use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use foldhash::HashMap;

use super::cluster::Cluster;

/// The packed facts of all clusters. Each has an equal share, beyond which its own move to disk.
const BYTES_IN_MEMORY: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Shards(RwLock<Directory>);

/// It changes only when a cluster is first heard of.
#[derive(Default)]
struct Directory {
    all: Vec<Mutex<Cluster>>,
    index_of_name: HashMap<String, usize>,
}

impl Directory {
    fn insert(&mut self, cluster: Cluster) {
        if !self.index_of_name.contains_key(&cluster.name) {
            self.index_of_name.insert(cluster.name.clone(), self.all.len());
            self.all.push(Mutex::new(cluster));
        }
    }
}

fn lock(shard: &Mutex<Cluster>) -> MutexGuard<'_, Cluster> {
    shard.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shards {
    fn directory(&self) -> RwLockReadGuard<'_, Directory> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn len(&self) -> usize {
        self.directory().all.len()
    }

    /// How many bytes of packed facts each may keep in memory.
    pub(super) fn memory_share(&self) -> usize {
        BYTES_IN_MEMORY / self.len().max(1)
    }

    /// Unless one of its name is there already.
    pub(super) fn insert(&self, cluster: Cluster) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(cluster);
    }

    /// Begins the cluster if it is new.
    pub(super) fn with<T>(&self, name: &str, work: impl FnOnce(&mut Cluster) -> T) -> T {
        if !self.directory().index_of_name.contains_key(name) {
            self.insert(Cluster::named(name));
        }
        let directory = self.directory();
        work(&mut lock(&directory.all[directory.index_of_name[name]]))
    }

    /// Locks one at a time.
    pub(super) fn map<T>(&self, mut work: impl FnMut(&mut Cluster) -> T) -> Vec<T> {
        self.directory().all.iter().map(|shard| work(&mut lock(shard))).collect()
    }

    /// In the order in which they were first heard of.
    pub(super) fn all(&mut self) -> Vec<&mut Cluster> {
        let shards = &mut self.0.get_mut().unwrap_or_else(PoisonError::into_inner).all;
        shards.iter_mut().map(|shard| shard.get_mut().unwrap_or_else(PoisonError::into_inner)).collect()
    }

    pub(super) fn take_all(&mut self) -> Vec<Cluster> {
        let clusters = self.all().into_iter().map(std::mem::take).collect();
        *self = Self::default();
        clusters
    }
}
