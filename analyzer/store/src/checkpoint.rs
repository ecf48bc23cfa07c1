//! The fold's state at one version of the records, with the derived files that held its rows then.
//!
//! `NAME-N.zst` is one cluster's base, and `NAME-changes.zst` has all clusters' heads and new journals. `NAME.json.zst`
//! says which of these, and of earlier checkpoints' files, make up each cluster. It counts once the evaluator names it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use bytes::Bytes;
use futures::future::try_join_all;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::compression::{compress, decompress};
use super::derived::SavedTables;
use super::error::{Result, StoreError, Unusable};
use super::{REQUESTS_AT_ONCE, Store};
use mountwatch_episodes::{FoldState, SavedBulk, SavedCluster, StateError, layout, time};

const FOLDER: &str = "checkpoints";
/// A cut makes a new base each hour. This bounds the files of a cluster whose time stands still.
const MOST_JOURNALS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub records_id: String,
    pub records_version: u64,
    /// The rules and the code that its history was folded with.
    pub rules_hash: String,
    pub fold_hash: String,
    pub tables: SavedTables,
}

/// By cluster, where the latest checkpoint has its state. The next one adds to that.
#[derive(Default, Serialize, Deserialize)]
pub struct StateFiles(BTreeMap<String, ClusterFiles>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct ClusterFiles {
    base: String,
    base_bytes: usize,
    journals: Vec<Section>,
    head: Section,
}

/// One zstd frame of a file.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Section {
    file: String,
    bytes: Range<usize>,
}

#[derive(Serialize, Deserialize)]
struct Manifest<C, F> {
    layout: String,
    /// One of another layout may lack it, and still says which files the tables had.
    #[serde(default)]
    state_files: F,
    checkpoint: C,
}

fn foreign() -> StoreError {
    Unusable::Outdated("the checkpoint is in another release's form").into()
}

fn path(file: &str) -> String {
    format!("{FOLDER}/{file}")
}

fn manifest_path(name: &str) -> String {
    path(&format!("{name}.json.zst"))
}

impl ClusterFiles {
    fn sections(&self) -> impl Iterator<Item = &Section> {
        self.journals.iter().chain([&self.head])
    }

    /// Journals are slower to read than a base of their size.
    fn has_room_for_a_journal(&self) -> bool {
        self.journals.len() < MOST_JOURNALS
            && self.journals.iter().map(|it| it.bytes.len()).sum::<usize>() < self.base_bytes
    }

    fn restore(&self, base: &[u8], changes: &HashMap<&str, Bytes>, fold_state: &FoldState) -> Result<()> {
        let content = |Section { file, bytes }: &Section| {
            let frame = changes[file.as_str()].get(bytes.clone());
            decompress(&path(file), frame.ok_or_else(|| StoreError::damaged(path(file)))?)
        };
        let journals: Vec<_> = self.journals.iter().map(content).collect::<Result<_>>()?;
        match fold_state.restore(&decompress(&path(&self.base), base)?, &journals, &content(&self.head)?) {
            // Their checksums hold, so they are as they were written.
            Err(StateError::Unreadable(_)) => Err(foreign()),
            restored => Ok(restored?),
        }
    }
}

impl StateFiles {
    /// Writes what has changed since these files, and returns the files that then hold the state.
    async fn extended(&self, store: &Store, name: &str, fold_state: &mut FoldState) -> Result<Self> {
        let (changes_file, mut changes) = (format!("{name}-changes.zst"), Vec::new());
        let mut add_section = |frame: Bytes| {
            changes.extend_from_slice(&frame);
            Section { file: changes_file.clone(), bytes: changes.len() - frame.len()..changes.len() }
        };
        let may_extend = |cluster: &str| self.0.get(cluster).is_some_and(ClusterFiles::has_room_for_a_journal);
        let (clusters, mut extended) = (fold_state.cluster_names(), Self::default());
        // A few clusters at a time, so that the state is never in memory whole.
        for first in (0..clusters.len()).step_by(REQUESTS_AT_ONCE) {
            let (turn, mut bases) = (first..clusters.len().min(first + REQUESTS_AT_ONCE), Vec::new());
            for (index, SavedCluster { bulk, head }) in turn.clone().zip(fold_state.save(turn, may_extend, compress)?) {
                let mut files = self.0.get(&clusters[index]).cloned().unwrap_or_default();
                match bulk {
                    SavedBulk::Base(base) => {
                        files = ClusterFiles {
                            base: format!("{name}-{index}.zst"),
                            base_bytes: base.len(),
                            ..ClusterFiles::default()
                        };
                        bases.push((path(&files.base), base));
                    }
                    SavedBulk::Journal(journal) => files.journals.push(add_section(journal)),
                    SavedBulk::Unchanged => {}
                }
                files.head = add_section(head);
                extended.0.insert(clusters[index].clone(), files);
            }
            try_join_all(bases.iter().map(|(path, base)| store.write_bytes(path, base.clone())).collect::<Vec<_>>())
                .await?;
        }
        if !changes.is_empty() {
            store.write_bytes(&path(&changes_file), changes.into()).await?;
        }
        Ok(extended)
    }

    async fn restore(&self, store: &Store, fold_state: &FoldState) -> Result<()> {
        let read = async |file: &str| store.read_bytes(&path(file)).await;
        let clusters: Vec<_> = self.0.values().collect();
        let shared: BTreeSet<_> = clusters.iter().flat_map(|it| it.sections()).map(|it| it.file.as_str()).collect();
        let contents = try_join_all(shared.iter().map(|file| read(file)).collect::<Vec<_>>()).await?;
        let changes: HashMap<_, _> = shared.into_iter().zip(contents).collect();
        for turn in clusters.chunks(REQUESTS_AT_ONCE) {
            let bases = try_join_all(turn.iter().map(|it| read(&it.base)).collect::<Vec<_>>()).await?;
            turn.par_iter().zip(bases).try_for_each(|(files, base)| files.restore(&base, &changes, fold_state))?;
        }
        Ok(())
    }

    /// Deletes what earlier checkpoints wrote and this one, of that name, does not need. A later file may be of another
    /// process's checkpoint, which it is about to name.
    pub async fn delete_others(&self, store: &Store, name: &str) -> Result<()> {
        let sections = self.0.values().flat_map(ClusterFiles::sections).map(|it| it.file.as_str());
        let needed: BTreeSet<_> = self.0.values().map(|it| it.base.as_str()).chain(sections).collect();
        store.delete_in(FOLDER, |file, _| file < name && !needed.contains(file)).await
    }
}

impl Checkpoint {
    /// Returns its name, which sorts after that of the `previous` one whatever the clock says. `files` are those of the
    /// checkpoint that the state was last written to or read from, and become this one's.
    pub async fn write(
        &self,
        store: &Store,
        previous: Option<&str>,
        files: &mut StateFiles,
        fold_state: &mut FoldState,
    ) -> Result<String> {
        let earlier = previous.and_then(|name| name.split('-').next()?.parse::<i64>().ok()).unwrap_or(0);
        let name = format!("{:016}-{}", time::now().max(earlier + 1), uuid::Uuid::new_v4().simple());
        let state_files = files.extended(store, &name, fold_state).await?;
        let manifest = serde_json::to_vec(&Manifest { layout: layout(), state_files: &state_files, checkpoint: self })?;
        store.write_bytes(&manifest_path(&name), compress(&manifest)?).await?;
        *files = state_files;
        fold_state.begin_journals();
        Ok(name)
    }

    async fn manifest(store: &Store, name: &str) -> Result<Manifest<Self, StateFiles>> {
        let path = manifest_path(name);
        serde_json::from_slice(&decompress(&path, &store.read_bytes(&path).await?)?).map_err(|_| foreign())
    }

    /// `None` if they are unusable too.
    pub(super) async fn tables(store: &Store, name: &str) -> Result<Option<SavedTables>> {
        match Self::manifest(store, name).await {
            Err(StoreError::Unusable(_)) => Ok(None),
            manifest => Ok(Some(manifest?.checkpoint.tables)),
        }
    }

    /// Fills an empty state.
    pub async fn read(store: &Store, name: &str, fold_state: &FoldState) -> Result<(Self, StateFiles)> {
        let manifest = Self::manifest(store, name).await?;
        if manifest.layout != layout() {
            return Err(foreign());
        }
        manifest.state_files.restore(store, fold_state).await?;
        Ok((manifest.checkpoint, manifest.state_files))
    }

    /// Gives an empty state one cluster of the newest checkpoint, and returns the version of `records` that this holds.
    /// `None` if there is none to go on from.
    pub(super) async fn read_one(
        store: &Store,
        cluster: &str,
        records_id: &str,
        fold_state: &FoldState,
    ) -> Result<Option<u64>> {
        let files = store.names_in(FOLDER).await?;
        let names: BTreeSet<_> = files.iter().filter_map(|file| file.strip_suffix(".json.zst")).collect();
        let mut outcome = Ok(None);
        // An evaluator that had lost its lease may have left the newest, and files that it extends may be gone.
        for name in names.into_iter().rev() {
            outcome = Self::read_one_of(store, name, cluster, records_id, fold_state).await;
            if !matches!(outcome, Err(StoreError::Unusable(_))) {
                break;
            }
        }
        outcome
    }

    async fn read_one_of(
        store: &Store,
        name: &str,
        cluster: &str,
        records_id: &str,
        fold_state: &FoldState,
    ) -> Result<Option<u64>> {
        let Manifest { layout: own_layout, mut state_files, checkpoint } = Self::manifest(store, name).await?;
        if own_layout != layout() || checkpoint.records_id != records_id {
            return Ok(None);
        }
        state_files.0.retain(|name, _| name == cluster);
        state_files.restore(store, fold_state).await?;
        Ok(Some(checkpoint.records_version))
    }
}
