//! One Delta table, seen as a set of Parquet files that commits change atomically.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Context;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties};
use deltalake_core::kernel::{self, Action, Add, Remove, StructField};
use deltalake_core::logstore::{StorageConfig, default_logstore};
use deltalake_core::operations::vacuum::{Clock, VacuumMode};
use deltalake_core::protocol::{DeltaOperation, SaveMode, checkpoints};
use deltalake_core::{DeltaTable, DeltaTableError, TableProperty};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::delta_log::DeltaLog;
use super::download::download;
use super::error::{Result, StoreError, Unusable};
use super::new_file::{Encoded, FULL_FILE_BYTES, NewFile};
use super::{Bounds, REQUESTS_AT_ONCE, Store};
use mountwatch_episodes::time::{self, DAY, HOUR, MINUTE};

/// A file that a commit removed stays this long, for queries that began before.
const READER_GRACE: i64 = 30 * MINUTE;
/// A file that no commit names stays this long, in case its writer is only stalled.
const ORPHAN_GRACE: i64 = DAY;
/// Files of like size are merged this many at a time, so each row is rewritten only a few times.
const MERGE_WIDTH: usize = 8;
const LOG_GRACE: i64 = 2 * HOUR;
const BATCH_ROWS: usize = 512;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct StoredFile {
    pub url: url::Url,
    pub bytes: u64,
    pub bounds: Arc<Bounds>,
}

pub(super) struct Delta {
    table: DeltaTable,
    /// Without the partition columns, as in the files.
    schema: SchemaRef,
}

/// How a commit relates to others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Commit {
    /// Depends on nothing, and is retried if another commit comes first.
    Shared,
    /// Moves rows between files without changing them.
    Compaction,
    /// Fails if anyone else has committed since this table was read.
    Exclusive,
}

impl Delta {
    /// `None` if the table does not exist.
    pub(super) async fn open(store: &Store, name: &str, schema: SchemaRef) -> Result<Option<Self>> {
        if store.local_folder(name).is_some_and(|folder| matches!(folder.try_exists(), Ok(false))) {
            return Ok(None);
        }
        let mut table = Self::unloaded(store, name)?;
        let (loaded, log) = tokio::join!(table.load(), DeltaLog::list(store, name));
        let log = log.with_context(|| format!("cannot read {}", table.table_url()))?;
        let damage = match (log.empty_entry(), &loaded) {
            (None, Err(_)) => log.unreadable_file().await?,
            (empty, _) => empty,
        };
        if let Some(damage) = damage {
            return Err(damage.into());
        }
        if let Err(DeltaTableError::NotATable(_)) = loaded {
            return Ok(None);
        }
        loaded.with_context(|| format!("cannot read {}", table.table_url()))?;
        Ok(Some(Self { table, schema }))
    }

    fn unloaded(store: &Store, name: &str) -> Result<DeltaTable> {
        let prefixed = Arc::new(PrefixStore::new(store.objects.clone(), store.path(name)?));
        let url = store.url.join(&format!("{name}/"))?;
        Ok(DeltaTable::new(default_logstore(prefixed, store.objects.clone(), &url, &StorageConfig::default())))
    }

    /// A table of an earlier release gains the columns that it lacks.
    pub(super) async fn open_or_create(
        store: &Store,
        name: &str,
        schema: SchemaRef,
        partitions: &[&str],
    ) -> Result<Self> {
        let columns =
            schema.fields().iter().map(|field| StructField::nullable(field.name(), delta_type(field.data_type())));
        if let Some(mut delta) = Self::open(store, name, schema.clone()).await? {
            let stored = delta.table.snapshot()?.schema();
            let new: Vec<_> = columns.filter(|column| stored.field(column.name()).is_none()).collect();
            if !new.is_empty() {
                let widened = delta.table.add_columns().with_fields(new).await;
                delta.table = widened.with_context(|| format!("cannot add columns to the table {name}"))?;
            }
            return Ok(delta);
        }
        store.local_folder(name).map(std::fs::create_dir_all).transpose()?;
        let created = Self::unloaded(store, name)?
            .create()
            .with_table_name(name)
            .with_columns(
                columns.chain(partitions.iter().map(|name| StructField::nullable(*name, kernel::DataType::STRING))),
            )
            .with_partition_columns(partitions.iter().copied())
            // Left on, every commit would list the whole log; `clean` does it instead.
            .with_configuration_property(TableProperty::EnableExpiredLogCleanup, Some("false"))
            .with_configuration_property(TableProperty::CheckpointInterval, Some("20"))
            .with_configuration_property(TableProperty::LogRetentionDuration, Some("interval 2 hours"))
            .with_configuration_property(TableProperty::DeletedFileRetentionDuration, Some("interval 2 hours"))
            .with_commit_properties(CommitProperties::default().with_max_retries(0))
            .await;
        // Another process may have created it first, and then its table is the one.
        if let Some(delta) = Self::open(store, name, schema).await? {
            return Ok(delta);
        }
        let error = created.err().context("it vanished")?;
        Err(anyhow::Error::new(error).context(format!("cannot create the table {name}")).into())
    }

    pub(super) fn id(&self) -> Result<String> {
        Ok(self.table.snapshot()?.metadata().id().to_owned())
    }

    pub(super) fn version(&self) -> u64 {
        self.table.version().unwrap_or(0)
    }

    pub(super) async fn refresh(&mut self) -> Result<()> {
        Ok(self.table.update_state().await?)
    }

    pub(super) fn files(&self) -> Result<Vec<Add>> {
        let described = |file: kernel::LogicalFileView| Add {
            path: file.path().into_owned(),
            partition_values: file.partition_values_map(),
            size: file.size(),
            stats: file.stats(),
            ..Add::default()
        };
        let mut files: Vec<_> = self.table.snapshot()?.log_data().iter().map(described).collect();
        files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(files)
    }

    pub(super) fn for_queries(&self, files: &[Add]) -> Result<Vec<StoredFile>> {
        let stored = |file: &Add| {
            let bounds = Arc::new(Bounds::of(file)?);
            Ok(StoredFile { url: self.table.table_url().join(&file.path)?, bytes: file.size as u64, bounds })
        };
        files.iter().map(stored).collect()
    }

    /// The files of new rows in one commit.
    pub(super) async fn added_in(&self, version: u64) -> Result<Vec<Add>> {
        let entry = self.table.log_store().read_commit_entry(version).await?;
        let entry = entry.ok_or(Unusable::Outdated("the log has been cleaned past this reader"))?;
        let actions = deltalake_core::logstore::get_actions(version, &entry)?.into_iter();
        let added = actions.filter_map(|action| if let Action::Add(add) = action { Some(add) } else { None });
        Ok(added.filter(|add| add.data_change).collect())
    }

    /// The same, for all commits after `version`.
    pub(super) async fn added_since(&self, version: u64) -> Result<Vec<Add>> {
        let commits = stream::iter(version + 1..=self.version()).map(|next| self.added_in(next));
        commits.buffered(REQUESTS_AT_ONCE).try_concat().await
    }

    fn url_of(&self, file: &Add) -> String {
        format!("{}{}", self.table.table_url(), file.path)
    }

    /// Fails with [`Unusable`] if it is missing, or not as it was written.
    pub(super) async fn verified_bytes(&self, file: &Add) -> Result<Bytes> {
        let url = self.url_of(file);
        let get = async { download(self.table.object_store().get(&file.path.as_str().into()).await?).await };
        let bytes = get.await.map_err(|error| StoreError::of_reading(&url, error))?;
        let is_whole = Bounds::of(file)?.block_checksums.hold_for_file(&bytes);
        if is_whole { Ok(bytes) } else { Err(StoreError::damaged(url)) }
    }

    /// The named columns, or all if none is named.
    pub(super) async fn read(
        &self,
        file: &Add,
        columns: &[&str],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (url, bytes) = (self.url_of(file), self.verified_bytes(file).await?);
        let damaged = move || StoreError::damaged(&url);
        // Another Delta writer may have noted other Arrow types for the same Parquet ones, such as string views.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options).map_err(|_| damaged())?;
        let reader = reader.with_batch_size(BATCH_ROWS);
        let projection = match columns {
            [] => ProjectionMask::all(),
            _ => ProjectionMask::columns(reader.parquet_schema(), columns.iter().copied()),
        };
        let batches = reader.with_projection(projection).build().map_err(|_| damaged())?;
        Ok(batches.map(move |batch| batch.map_err(|_| damaged())))
    }

    pub(super) fn new_file(&self) -> Result<NewFile> {
        Ok(NewFile::new(self.schema.clone())?)
    }

    /// Uploads the file under a new name that begins with `prefix`. It counts once a commit names it.
    pub(super) async fn put(&self, Encoded { bytes, statistics }: Encoded, prefix: String) -> Result<Add> {
        let path = format!("{prefix}-{}.parquet", uuid::Uuid::new_v4().simple());
        let size = bytes.len() as u64;
        let written = self.table.object_store().put(&path.as_str().into(), bytes.into()).await;
        written.with_context(|| format!("cannot write to {}", self.table.table_url()))?;
        Ok(Add { stats: Some(statistics), ..addition(path, size) })
    }

    pub(super) async fn commit(&mut self, added: Vec<Add>, removed: Vec<Add>, kind: Commit) -> Result<()> {
        if added.is_empty() && removed.is_empty() {
            return Ok(());
        }
        let data_change = kind != Commit::Compaction;
        let operation = match kind {
            Commit::Compaction => DeltaOperation::Optimize { predicate: None, target_size: FULL_FILE_BYTES },
            _ if removed.is_empty() => {
                DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None }
            }
            _ => DeltaOperation::Update { predicate: None },
        };
        let remove = |Add { path, partition_values, size, .. }| Remove {
            path,
            data_change,
            deletion_timestamp: Some(time::now() / 1000),
            extended_file_metadata: Some(true),
            partition_values: Some(partition_values),
            size: Some(size),
            ..Remove::default()
        };
        let actions = removed
            .into_iter()
            .map(remove)
            .map(Action::Remove)
            .chain(added.into_iter().map(|add| Action::Add(Add { data_change, ..add })));
        let properties = CommitProperties::default().with_max_retries(if kind == Commit::Exclusive { 0 } else { 15 });
        let committed = CommitBuilder::from(properties)
            .with_actions(actions.collect())
            // Otherwise an append is taken to have read every file, and a retention delete aborts it.
            .with_read_files(Vec::new())
            .build(Some(self.table.snapshot()?), self.table.log_store(), operation)
            .await;
        self.table.state =
            Some(committed.with_context(|| format!("cannot commit to {}", self.table.table_url()))?.snapshot());
        Ok(())
    }

    /// Sets of small files that are worth merging. Files of different `family` are never in one set. That also says
    /// whether the family is complete, so that no more files of like size are worth waiting for.
    pub(super) fn mergeable<'f, F: Ord>(
        files: &'f [Add],
        family: impl Fn(&'f Add) -> Option<(bool, F)>,
    ) -> Vec<Vec<Add>> {
        let mut classes: BTreeMap<_, Vec<Add>> = BTreeMap::new();
        for file in files.iter().filter(|file| file.size < FULL_FILE_BYTES / 2) {
            let Some((is_complete, family)) = family(file) else { continue };
            let size_class = (!is_complete).then(|| (file.size / 32_768).max(1).ilog(MERGE_WIDTH as i64));
            classes.entry((family, size_class)).or_default().push(file.clone());
        }
        let sets = classes.iter().flat_map(|((_, size_class), files)| {
            let least = if size_class.is_some() { MERGE_WIDTH } else { 2 };
            files.chunks(4 * MERGE_WIDTH).filter(move |files| files.len() >= least)
        });
        sets.map(<[Add]>::to_vec).collect()
    }

    /// The Parquet files in its folder, whether or not the log names them.
    pub(super) async fn files_in_folder(&self) -> Result<Vec<Add>> {
        let files: Vec<_> = self.table.object_store().list(None).try_collect().await?;
        let files = files.into_iter().map(|file| addition(file.location.to_string(), file.size));
        Ok(files.filter(|file| file.path.ends_with(".parquet") && !file.path.starts_with('_')).collect())
    }

    /// Those of these files that are missing, or not of the size that was written.
    pub(super) async fn damaged<'f>(&self, files: &'f [Add]) -> Result<Vec<&'f Add>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let sizes: HashMap<_, _> = self.files_in_folder().await?.into_iter().map(|it| (it.path, it.size)).collect();
        let mut damaged = Vec::new();
        // A folder that is out of reach may list as empty.
        for file in files.iter().filter(|file| sizes.get(&file.path) != Some(&file.size)) {
            match self.table.object_store().head(&Path::from(file.path.as_str())).await {
                Ok(found) if found.size == file.size as u64 => {}
                Ok(_) | Err(object_store::Error::NotFound { .. }) => damaged.push(file),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(damaged)
    }

    /// Deletes files and log entries that no reader or writer can still need. `now` is by the clock that dates the
    /// store's files.
    pub(super) async fn clean(&self, now: i64) -> Result<()> {
        self.vacuum(now - READER_GRACE, now - ORPHAN_GRACE).await?;
        let before = (now - LOG_GRACE) / 1000;
        checkpoints::cleanup_expired_logs_for(self.version(), &*self.table.log_store(), before, None).await?;
        Ok(())
    }

    /// Deletes the files that commits removed before one time, and those that none names if written before the other.
    pub(super) async fn vacuum(&self, removed_before: i64, written_before: i64) -> Result<()> {
        // What has been committed since this table was read is no orphan.
        let mut table = self.table.clone();
        table.update_state().await?;
        for (mode, before) in [(VacuumMode::Lite, removed_before), (VacuumMode::Full, written_before)] {
            let vacuum = table.clone().vacuum().with_clock(Arc::new(StoppedClock { millis: before / 1000 }));
            let vacuum = vacuum
                .with_mode(mode)
                .with_retention_period(chrono::Duration::zero())
                .with_enforce_retention_duration(false);
            // Deleting them here keeps the table's version, which an exclusive writer relies on, unchanged.
            for path in vacuum.with_dry_run(true).await?.1.files_deleted {
                self.delete(path).await?;
            }
        }
        Ok(())
    }

    /// The paths of the Parquet files in its folder that it does not name.
    pub(super) async fn unnamed_files(&self) -> Result<Vec<String>> {
        let named: HashSet<_> = self.files()?.into_iter().map(|file| file.path).collect();
        Ok(self.files_in_folder().await?.into_iter().map(|it| it.path).filter(|path| !named.contains(path)).collect())
    }

    pub(super) async fn delete(&self, path: String) -> Result<()> {
        match self.table.object_store().delete(&path.into()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

#[derive(Debug)]
struct StoppedClock {
    millis: i64,
}

impl Clock for StoppedClock {
    fn current_timestamp_millis(&self) -> i64 {
        self.millis
    }
}

fn addition(path: String, size: u64) -> Add {
    let folders = path.split('/').filter_map(|folder| folder.split_once('='));
    let partition_values = folders.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).collect();
    Add { path, partition_values, size: size as i64, modification_time: time::now() / 1000, ..Add::default() }
}

fn delta_type(arrow: &DataType) -> kernel::DataType {
    match arrow {
        DataType::Int64 => kernel::DataType::LONG,
        DataType::Float64 => kernel::DataType::DOUBLE,
        DataType::Boolean => kernel::DataType::BOOLEAN,
        DataType::Timestamp(..) => kernel::DataType::TIMESTAMP,
        DataType::Binary => kernel::DataType::BINARY,
        _ => kernel::DataType::STRING,
    }
}
