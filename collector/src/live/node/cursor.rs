//! A source's place in its log, kept across restarts.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::live::write_atomically;

/// A stale cursor costs only a repeat, so a busy log need not sync the disk for every batch.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    position: T,
}

pub(super) struct Cursor<T> {
    path: Option<PathBuf>,
    pub(super) position: T,
    saved: Option<(Instant, Vec<u8>)>,
}

impl<T: Default + Serialize + DeserializeOwned> Cursor<T> {
    /// An unreadable cursor means starting over, which repeats records and loses none.
    pub(super) fn load(folder: Option<&Path>, source: &str) -> Self {
        let path = folder.map(|folder| folder.join(format!("{source}.json")));
        let saved = path.as_ref().and_then(|path| serde_json::from_slice::<Saved<T>>(&std::fs::read(path).ok()?).ok());
        Self {
            path,
            position: saved.filter(|saved| saved.version == 1).map(|saved| saved.position).unwrap_or_default(),
            saved: None,
        }
    }

    pub(super) fn save_soon(&mut self) -> Result<()> {
        if self.saved.as_ref().is_some_and(|(at, _)| at.elapsed() < SAVE_INTERVAL) { Ok(()) } else { self.save() }
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let content = serde_json::to_vec(&Saved { version: 1, position: &self.position })?;
        if self.saved.as_ref().is_none_or(|(_, saved)| *saved != content) {
            write_atomically(path, &content)?;
            self.saved = Some((Instant::now(), content));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_save_leaves_the_previous_position() {
        let folder = tempfile::tempdir().unwrap();
        let mut cursor = Cursor::<u64>::load(Some(folder.path()), "files");
        cursor.position = 7;
        cursor.save().unwrap();
        std::fs::write(folder.path().join("files.new"), "{\"version\":1,\"posi").unwrap();
        assert_eq!(Cursor::<u64>::load(Some(folder.path()), "files").position, 7);
    }
}
