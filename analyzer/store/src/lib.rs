//! The store: Delta tables in a folder or on an object store.
//!
//! `records` is the truth, and any number of ingesters append to it. The other tables are derived
//! from it by one evaluator. `docs/reference/store.md` describes the format.

mod archives;
mod checkpoint;
mod checksums;
mod compression;
mod delta;
mod delta_log;
mod derived;
mod download;
mod error;
mod expiry;
mod file_name;
mod frozen;
mod masking;
mod new_file;
mod objects;
mod purges;
mod record_rows;
mod records;
mod shelves;
mod slices;
mod stamps;
mod statistics;
mod synced;
mod table_writer;
mod verified;

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::archives::Archives;
pub use self::checkpoint::{Checkpoint, StateFiles};
use self::checksums::{from_sealed_json, to_sealed_json};
pub use self::delta::StoredFile;
pub use self::derived::{Derived, Files};
pub use self::error::{Result, StoreError, Unusable};
pub use self::expiry::Expiry;
pub use self::record_rows::RecordRows;
pub use self::records::{Records, Unread};
pub use self::stamps::Stamps;
pub use self::statistics::Bounds;
pub use self::verified::VerifiedFiles;

/// Raised whenever an older release could misread what a newer one writes.
const FORMAT: u32 = 2;
const MARKER: &str = "mountwatch.json";
const UPDATE_TRIES: usize = 5;
/// An object store takes far longer to answer than to send a small file.
const REQUESTS_AT_ONCE: usize = 8;

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
}

#[derive(Clone)]
pub struct Store {
    /// Ends with a slash.
    url: Url,
    /// Rooted at the bucket or file system, not at `url`.
    objects: Arc<dyn ObjectStore>,
}

impl Store {
    /// Opens an existing store.
    pub async fn open(location: &str) -> anyhow::Result<Self> {
        let store = Self::at(location, false).with_context(|| format!("cannot open the store {location}"))?;
        ensure!(store.format().await?.is_some(), "{location} is not a mountwatch store: it has no {MARKER}");
        Ok(store)
    }

    pub async fn open_or_create(location: &str) -> anyhow::Result<Self> {
        let store = Self::at(location, true).with_context(|| format!("cannot create the store {location}"))?;
        if store.format().await?.is_none() {
            let marker = serde_json::to_vec(&Marker { format: FORMAT })?;
            match store.objects.put_opts(&store.path(MARKER)?, marker.into(), PutMode::Create.into()).await {
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => {}
                Err(error) => return Err(error).with_context(|| format!("cannot create the store {location}")),
            }
        }
        Ok(store)
    }

    /// A store that another process has opened. It need not be in reach now.
    pub fn reopen(url: &Url) -> anyhow::Result<Self> {
        Self::at(url.as_str(), false)
    }

    fn at(location: &str, create: bool) -> anyhow::Result<Self> {
        let url = location.contains("://").then(|| Url::parse(location)).transpose()?;
        let folder = match url {
            Some(url) if url.scheme() != "file" => return Self::remote(url),
            Some(url) => url.to_file_path().ok().context("not a local path")?,
            None => location.into(),
        };
        if create {
            std::fs::create_dir_all(&folder)?;
        }
        let url = Url::from_directory_path(folder.canonicalize()?).ok().context("not a local path")?;
        Ok(Self { url, objects: Arc::new(synced::SyncedFolder::default()) })
    }

    /// Credentials and endpoints come from each cloud's usual environment variables.
    fn remote(mut url: Url) -> anyhow::Result<Self> {
        let objects: Arc<dyn ObjectStore> = match url.scheme() {
            "s3" | "s3a" => Arc::new(object_store::aws::AmazonS3Builder::from_env().with_url(url.as_str()).build()?),
            "az" | "abfs" | "abfss" => {
                Arc::new(object_store::azure::MicrosoftAzureBuilder::from_env().with_url(url.as_str()).build()?)
            }
            "gs" => Arc::new(object_store::gcp::GoogleCloudStorageBuilder::from_env().with_url(url.as_str()).build()?),
            other => bail!("{other}:// is not supported; use a folder, s3://, az:// or gs://"),
        };
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self { url, objects })
    }

    /// `None` if there is no store here.
    async fn format(&self) -> Result<Option<u32>> {
        let Some(Marker { format }) = self.read_json(MARKER).await? else { return Ok(None) };
        if format > FORMAT {
            let url = &self.url;
            return Err(anyhow!(
                "{url} has format {format}, and this release reads up to {FORMAT}; upgrade mountwatch"
            )
            .into());
        }
        Ok(Some(format))
    }

    /// Keeps older releases out from now on.
    async fn raise_format(&self) -> Result<()> {
        if self.format().await? == Some(FORMAT) {
            Ok(())
        } else {
            self.write_json(MARKER, &Marker { format: FORMAT }).await
        }
    }

    /// Delta refuses a local path that does not exist, where an object store has no folders to miss.
    fn local_folder(&self, name: &str) -> Option<std::path::PathBuf> {
        (self.url.scheme() == "file").then(|| self.url.join(name).ok()?.to_file_path().ok())?
    }

    fn path(&self, name: &str) -> anyhow::Result<Path> {
        Ok(Path::from_url_path(self.url.join(name)?.path())?)
    }

    pub async fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some((bytes, _)) = self.read_versioned(name).await? else { return Ok(None) };
        from_sealed_json(&bytes).map(Some).ok_or_else(|| StoreError::damaged(format!("{}{name}", self.url)))
    }

    async fn read_versioned(&self, name: &str) -> anyhow::Result<Option<(Bytes, UpdateVersion)>> {
        let read = async {
            let found = match self.objects.get(&self.path(name)?).await {
                Err(object_store::Error::NotFound { .. }) => return anyhow::Ok(None),
                found => found?,
            };
            let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok(Some((found.bytes().await?, version)))
        };
        read.await.with_context(|| format!("cannot read {}{name}", self.url))
    }

    /// Writes what `change` makes of the file's content, and returns that. If anyone else writes in between, however
    /// long this process stalls, `change` is asked again about theirs. `stand_in` gives the content of a file that is
    /// missing or damaged, and is told whether it is the latter.
    pub async fn update_json<T, F>(
        &self,
        name: &str,
        stand_in: impl Fn(bool) -> F,
        change: impl Fn(T) -> anyhow::Result<T>,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        for _ in 0..UPDATE_TRIES {
            let (bytes, version) = self.read_versioned(name).await?.unzip();
            let stored = match bytes.and_then(|bytes| from_sealed_json(&bytes)) {
                Some(stored) => stored,
                None => stand_in(version.is_some()).await?,
            };
            let (changed, mode) = (change(stored)?, version.map_or(PutMode::Create, PutMode::Update));
            match self.objects.put_opts(&self.path(name)?, to_sealed_json(&changed)?.into(), mode.into()).await {
                Err(object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. }) => {}
                written => {
                    return Ok(written.map(|_| changed).with_context(|| format!("cannot write {}{name}", self.url))?);
                }
            }
        }
        Err(anyhow!("cannot write {}{name}: others keep changing it", self.url).into())
    }

    pub async fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_bytes(name, to_sealed_json(value)?.into()).await
    }

    async fn read_bytes(&self, name: &str) -> Result<Bytes> {
        let path = self.path(name)?;
        let read = async { download::download(self.objects.get(&path).await?).await };
        read.await.map_err(|error| StoreError::of_reading(format!("{}{name}", self.url), error))
    }

    async fn write_bytes(&self, name: &str, bytes: Bytes) -> Result<()> {
        let written = self.objects.put(&self.path(name)?, bytes.into()).await;
        Ok(written.map(drop).with_context(|| format!("cannot write {}{name}", self.url))?)
    }

    /// When a file was written, by the store's own clock.
    pub async fn written_at(&self, name: &str) -> Result<i64> {
        let found = self.objects.head(&self.path(name)?).await;
        Ok(found.with_context(|| format!("cannot read {}{name}", self.url))?.last_modified.timestamp_micros())
    }

    pub async fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let files: Vec<_> = self.objects.list(Some(&self.path(folder)?)).try_collect().await?;
        Ok(files.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect())
    }

    /// Deletes those of a folder's files for which this holds, given the name and when the file was written.
    pub async fn delete_in(&self, folder: &str, is_needless: impl Fn(&str, i64) -> bool) -> Result<()> {
        let mut files: Vec<_> = self.objects.list(Some(&self.path(folder)?)).try_collect().await?;
        files.retain(|file| is_needless(file.location.filename().unwrap_or(""), file.last_modified.timestamp_micros()));
        let mut deleted = self.objects.delete_stream(stream::iter(files).map(|file| Ok(file.location)).boxed());
        while let Some(outcome) = deleted.next().await {
            match outcome {
                Err(object_store::Error::NotFound { .. }) => {}
                outcome => drop(outcome.with_context(|| format!("cannot clean {}{folder}", self.url))?),
            }
        }
        Ok(())
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// What a query engine needs to read the tables' files.
    pub fn objects(&self) -> (Url, Arc<dyn ObjectStore>) {
        (self.url.clone(), self.objects.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn an_update_that_stalls_overwrites_nothing_written_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_or_create(folder.path().to_str().unwrap()).await.unwrap();
        let add = |letter: &'static str| move |text: String| Ok(text + letter);
        let empty = |_| async { Ok(String::new()) };
        // The first round finds no file, and the second one to replace.
        for wanted in ["ba", "baba"] {
            let has_stalled = Cell::new(false);
            let stalling = |text| {
                if !has_stalled.replace(true) {
                    let rival =
                        || tokio::runtime::Handle::current().block_on(store.update_json("lease", empty, add("b")));
                    tokio::task::block_in_place(rival)?;
                }
                add("a")(text)
            };
            assert_eq!(store.update_json("lease", empty, stalling).await.unwrap(), wanted);
            assert_eq!(store.read_json::<String>("lease").await.unwrap().unwrap(), wanted);
        }
    }
}
