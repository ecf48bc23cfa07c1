//! The purges that have been asked for and are not yet done, and their work on the records.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use deltalake_core::kernel::Add;
use rayon::prelude::*;

use super::delta::{Commit, Delta};
use super::error::{Result, StoreError};
use super::records::{mask_for, prefix_of, rows_of};
use super::{Records, Store};
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time::{self, DAY, MINUTE};
use mountwatch_episodes::{Purge, Sieve};

const FILE: &str = "purges.json";
/// A younger file that no commit names may be that of an ingester at work.
const WRITER_GRACE: i64 = 10 * MINUTE;

impl Store {
    pub async fn pending_purges(&self) -> Result<Vec<Purge>> {
        match self.read_json(FILE).await {
            Err(StoreError::Unusable(error)) => {
                tracing::warn!("{error}, so nothing is being purged; run `mountwatch purge` again");
                Ok(Vec::new())
            }
            stored => Ok(stored?.unwrap_or_default()),
        }
    }

    /// Whoever evaluates the store carries it out.
    pub async fn request_purge(&self, purge: &Purge) -> Result<()> {
        self.change_purges(|pending| {
            pending.retain(|it| !it.has_same_target(purge));
            pending.push(purge.clone());
        })
        .await
    }

    pub async fn end_purges(&self, done: &[Purge]) -> Result<()> {
        self.delete_unfinished_writes()?;
        self.change_purges(|pending| pending.retain(|it| !done.contains(it))).await
    }

    async fn change_purges(&self, change: impl Fn(&mut Vec<Purge>)) -> Result<()> {
        let changed = |mut pending| {
            change(&mut pending);
            Ok(pending)
        };
        self.update_json(FILE, |_| std::future::ready(Ok(Vec::new())), changed).await.map(drop)
    }

    /// A process that is killed leaves these in a folder, where `object_store` does not list them all.
    fn delete_unfinished_writes(&self) -> Result<()> {
        let entries = self.local_folder("").into_iter().flat_map(walkdir::WalkDir::new).flatten();
        for entry in entries.filter(|it| super::synced::is_unfinished(&it.file_name().to_string_lossy())) {
            let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| time::micros(age) > WRITER_GRACE) {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

impl Records {
    /// Writes the files that have any of these purges' records anew without them. It is one commit, since the records
    /// that go are what tells whose the others are.
    pub async fn purge(&mut self, purges: &[Purge], rules: &Rules) -> Result<()> {
        if purges.is_empty() {
            return Ok(());
        }
        let files = self.table.files()?;
        let mut sieves: Vec<_> = purges.iter().map(|it| Sieve::new(it, rules)).collect();
        if purges.iter().any(|it| it.namespace.is_some()) {
            for file in &files {
                match teach(&mut sieves, file, &self.table).await {
                    Err(StoreError::Unusable(_)) => {}
                    taught => taught?,
                }
            }
            sieves.iter_mut().for_each(Sieve::finish_learning);
        }
        let (mut added, mut removed, mut damaged) = (Vec::new(), Vec::new(), Vec::new());
        for file in files {
            match sift(&sieves, &file, &self.table).await {
                Ok(Sifted::Untouched) => continue,
                Ok(Sifted::Replaced(rest)) => added.extend(rest.map(|it| *it)),
                Err(StoreError::Unusable(_)) => {
                    damaged.push(file);
                    continue;
                }
                Err(error) => return Err(error),
            }
            removed.push(file);
        }
        // Nobody can tell what those hold, but a mistyped name must cost nothing. The table goes on naming them, so
        // that their loss stays a gap.
        for file in damaged.into_iter().filter(|_| !removed.is_empty()) {
            self.table.delete(file.path).await?;
        }
        self.table.commit(added, removed, Commit::Compaction).await
    }

    /// Deletes replaced files with no regard for readers. Call it right after a checkpoint.
    pub async fn delete_replaced(&self, now: i64) -> Result<()> {
        // A removal is dated by its committer's clock, which may be ahead of the store's.
        self.table.vacuum(time::now() + DAY, now - WRITER_GRACE).await
    }
}

async fn teach(sieves: &mut [Sieve<'_>], file: &Add, table: &Delta) -> Result<()> {
    for batch in table.read(file, &["cluster", "record"]).await? {
        for (cluster, encoded) in rows_of(&batch?)? {
            sieves.iter_mut().try_for_each(|sieve| sieve.learn(cluster, encoded))?;
        }
    }
    Ok(())
}

enum Sifted {
    Untouched,
    /// With the file of the records that stay, if any do.
    Replaced(Option<Box<Add>>),
}

async fn sift(sieves: &[Sieve<'_>], file: &Add, table: &Delta) -> Result<Sifted> {
    let batches: Vec<_> = table.read(file, &[]).await?.collect::<Result<_>>()?;
    let staying: Vec<_> = batches.par_iter().map(|batch| staying_rows(sieves, batch)).collect::<Result<_>>()?;
    if staying.iter().all(|rows| rows.false_count() == 0) {
        return Ok(Sifted::Untouched);
    }
    let (mut rest, mask) = (table.new_file()?, mask_for(file)?);
    for (batch, rows) in batches.iter().zip(&staying).filter(|(_, rows)| rows.true_count() > 0) {
        rest.write(&mask(filter_record_batch(batch, rows)?)?)?;
    }
    Ok(Sifted::Replaced(match rest.finish()? {
        Some(rest) => Some(Box::new(table.put(rest, prefix_of(file)?).await?)),
        None => None,
    }))
}

fn staying_rows(sieves: &[Sieve<'_>], batch: &RecordBatch) -> Result<BooleanArray> {
    let stays = |(cluster, encoded)| {
        sieves
            .iter()
            .try_fold(true, |stays, sieve| Ok::<_, StoreError>(stays && !sieve.takes(cluster, encoded)?))
            .map(Some)
    };
    rows_of(batch)?.map(stays).collect()
}
