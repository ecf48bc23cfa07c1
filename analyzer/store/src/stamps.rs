//! What each derived table held after the evaluator's last commit. A log that has lost an entry, or the end of one,
//! still loads, and only this shows that it is short.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::delta::Delta;
use super::error::{Result, Unusable};
use mountwatch_episodes::{Table, stable_id};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stamps(BTreeMap<Table, Stamp>);

#[derive(Clone, Serialize, Deserialize)]
struct Stamp {
    id: String,
    version: u64,
    files: String,
    /// Of the files' bounds and checksums. Earlier releases kept none.
    statistics: Option<String>,
}

impl Stamp {
    fn of(delta: &Delta) -> Result<Self> {
        let files = delta.files()?;
        let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
        let statistics: Vec<_> = files.iter().filter_map(|file| file.stats.as_deref()).collect();
        let (files, statistics) = (stable_id(&paths), Some(stable_id(&statistics)));
        Ok(Self { id: delta.id()?, version: delta.version(), files, statistics })
    }

    fn holds_for(&self, found: &Self) -> bool {
        let has_same_files =
            found.files == self.files && (self.statistics.is_none() || found.statistics == self.statistics);
        found.id == self.id && (found.version > self.version || (found.version == self.version && has_same_files))
    }
}

impl Stamps {
    pub(super) fn of<'d>(tables: impl Iterator<Item = (Table, &'d Delta)>) -> Result<Self> {
        tables.map(|(table, delta)| Ok((table, Stamp::of(delta)?))).collect::<Result<_>>().map(Self)
    }

    /// The table must have been opened after the stamps were read.
    pub(super) fn check(&self, table: Table, delta: Option<&Delta>) -> Result<()> {
        let Some(stamp) = self.0.get(&table) else { return Ok(()) };
        let found = delta.map(Stamp::of).transpose()?;
        let is_whole = found.is_some_and(|it| stamp.holds_for(&it));
        let damage = || Unusable::Damaged(format!("{}/_delta_log lacks what was committed to it", table.name()));
        if is_whole { Ok(()) } else { Err(damage().into()) }
    }
}
