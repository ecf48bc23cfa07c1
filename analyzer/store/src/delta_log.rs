//! Finds what is wrong with a table's Delta log. The library takes an empty entry for a commit of nothing, and does not
//! tell a damaged entry from one that is out of reach.

use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt};
use parquet::file::metadata::ParquetMetaDataReader;
use serde::de::IgnoredAny;

use super::Store;
use super::error::{Result, Unusable};

pub(super) struct DeltaLog<'s> {
    store: &'s Store,
    folder: String,
    files: Vec<ObjectMeta>,
}

fn name_of(file: &ObjectMeta) -> &str {
    file.location.filename().unwrap_or("")
}

fn version_of(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok()
}

impl<'s> DeltaLog<'s> {
    pub(super) async fn list(store: &'s Store, table: &str) -> anyhow::Result<Self> {
        let folder = format!("{table}/_delta_log");
        let mut files: Vec<_> = store.objects.list(Some(&store.path(&folder)?)).try_collect().await?;
        let is_read = |name: &str| name.ends_with(".json") || name.ends_with(".parquet") || name == "_last_checkpoint";
        files.retain(|file| {
            is_read(name_of(file)) && !name_of(file).starts_with(['.', '#']) && !name_of(file).starts_with("_commit")
        });
        files.sort_by(|one, other| other.location.cmp(&one.location));
        Ok(Self { store, folder, files })
    }

    fn damaged(&self, name: &str) -> Unusable {
        Unusable::DamagedLog { file: format!("{}/{name}", self.folder), version: version_of(name) }
    }

    pub(super) fn empty_entry(&self) -> Option<Unusable> {
        self.files
            .iter()
            .find(|file| file.size == 0 && version_of(name_of(file)).is_some())
            .map(|file| self.damaged(name_of(file)))
    }

    /// Reads the whole log, so ask only once it has failed to load.
    pub(super) async fn unreadable_file(&self) -> Result<Option<Unusable>> {
        for file in &self.files {
            let bytes = self.store.objects.get(&file.location).await?.bytes().await?;
            let is_whole = match name_of(file).ends_with(".parquet") {
                true => ParquetMetaDataReader::new().parse_and_finish(&bytes).is_ok(),
                false => serde_json::Deserializer::from_slice(&bytes).into_iter::<IgnoredAny>().all(|it| it.is_ok()),
            };
            if !is_whole {
                return Ok(Some(self.damaged(name_of(file))));
            }
        }
        let versions: Vec<_> = self.files.iter().filter_map(|file| version_of(name_of(file))).collect();
        let missing = versions.windows(2).find(|pair| pair[0] > pair[1] + 1);
        Ok(missing.map(|pair| self.damaged(&format!("{:020}.json", pair[0] - 1))))
    }
}
