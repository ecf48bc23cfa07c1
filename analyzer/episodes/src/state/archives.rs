//! What a cluster remembers of the facts that cuts took out of its state, and when it needs them back.
//!
//! An archive has one **piece** of each group that its cut took facts from. A late fact needs only the pieces of its
//! own group. A late change to the whole cluster needs all archives since, and they then leave the stack.

use anyhow::{Context, Result};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::cut::{self, Piece};
use super::packing::Cut;
use super::unpacking::Packed;
use crate::fold::MARGIN;
use crate::identity::names::Name;
use crate::identity::namesakes::{Namesakes, Usage};

/// Names an archive's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArchiveKey {
    /// When its newest facts arrived, in days since the Unix epoch. It expires with that day's records.
    pub day: i64,
    pub hash: u64,
}

impl ArchiveKey {
    pub fn is_of(self, archive: &[u8]) -> bool {
        self.hash == xxhash_rust::xxh3::xxh3_64(archive)
    }
}

#[derive(Serialize, Deserialize)]
struct Archive {
    number: u32,
    key: ArchiveKey,
    cut_at: i64,
    evicted: EvictedNames,
    /// The anchors of the pieces that are back in the state.
    recalled: Vec<Name>,
    need: Need,
}

/// What must come back from an archive before the cluster can be folded.
#[derive(Default, Serialize, Deserialize)]
enum Need {
    #[default]
    Nothing,
    /// The pieces that have any of these names or anchors.
    Pieces(Vec<Name>),
    Everything,
}

/// The names that no fact in the state had any more after a cut.
#[derive(Serialize, Deserialize)]
pub(super) struct EvictedNames {
    /// Sorted, with the anchors of the earlier cuts that its pieces follow. A new fact with one of these needs a piece.
    qualified: Vec<Name>,
    /// Sorted. A new fact with one of these needs to know only which namespaces have used it.
    bare: Vec<(Name, Usage)>,
}

impl EvictedNames {
    pub(super) fn new(mut qualified: Vec<Name>, mut bare: Vec<(Name, Usage)>) -> Self {
        qualified.sort_unstable();
        qualified.dedup();
        bare.sort_unstable_by_key(|(name, _)| *name);
        Self { qualified, bare }
    }

    fn usage(&self, name: Name) -> Option<Usage> {
        self.bare.binary_search_by_key(&name, |(name, _)| *name).ok().map(|index| self.bare[index].1)
    }
}

impl Archive {
    fn need_piece(&mut self, name: Name) {
        match &mut self.need {
            Need::Nothing => self.need = Need::Pieces(vec![name]),
            Need::Pieces(names) => names.push(name),
            Need::Everything => {}
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Archives {
    /// Oldest first.
    stack: Vec<Archive>,
    made: u32,
}

impl Archives {
    pub(super) fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = ArchiveKey> {
        self.stack.iter().map(|archive| archive.key)
    }

    pub(super) fn next_number(&self) -> u32 {
        self.made
    }

    pub(super) fn last_cut(&self) -> Option<i64> {
        self.stack.last().map(|archive| archive.cut_at)
    }

    /// Returns the content of its file.
    pub(super) fn push(
        &mut self,
        cut_at: i64,
        day: i64,
        pieces: &[Piece],
        evicted: EvictedNames,
    ) -> Result<(ArchiveKey, Vec<u8>)> {
        let bytes = postcard::to_stdvec(pieces)?;
        let key = ArchiveKey { day, hash: xxhash_rust::xxh3::xxh3_64(&bytes) };
        self.stack.push(Archive { number: self.made, key, cut_at, evicted, recalled: Vec::new(), need: Need::Nothing });
        self.made += 1;
        Ok((key, bytes))
    }

    /// False if its archive has expired.
    pub(super) fn has(&self, cut: &Cut) -> bool {
        self.stack.first().is_some_and(|oldest| oldest.number <= cut.archive)
    }

    /// The past that this cut took from a group has changed.
    pub(super) fn need_piece_of(&mut self, cut: &Cut) -> Result<()> {
        let archive = self.stack.iter_mut().find(|it| it.number == cut.archive && !it.recalled.contains(&cut.anchor));
        archive.context("a group was not joined with its recalled facts")?.need_piece(cut.anchor);
        Ok(())
    }

    /// A fact or a recalled piece has this name, and nothing in the state did.
    pub(super) fn need_name(&mut self, name: Name) {
        if let Some(archive) = self.stack.iter_mut().rfind(|it| it.evicted.qualified.binary_search(&name).is_ok()) {
            archive.need_piece(name);
        }
    }

    /// Those from one number to another that are left.
    pub(super) fn need_between(&mut self, numbers: Option<(u32, u32)>) {
        if let Some((oldest, newest)) = numbers {
            self.need_all_from(|archive| (oldest..=newest).contains(&archive.number));
        }
    }

    /// Something at this time has changed.
    pub(super) fn need_since(&mut self, time: i64) {
        self.need_all_from(|archive| time < archive.cut_at + MARGIN);
    }

    fn need_all_from(&mut self, is_first: impl Fn(&Archive) -> bool) {
        for archive in self.stack.iter_mut().skip_while(|archive| !is_first(archive)) {
            archive.need = Need::Everything;
        }
    }

    /// What was known of a bare name when it last left the state.
    pub(super) fn usage(&self, name: Name) -> Option<Usage> {
        self.stack.iter().rev().find_map(|archive| archive.evicted.usage(name))
    }

    /// The next one to read. The newest goes first, since it has the latest word on a bare name.
    pub(super) fn needed(&self) -> Option<ArchiveKey> {
        self.needed_index().map(|index| self.stack[index].key)
    }

    pub(super) fn needs_a_whole_one(&self) -> bool {
        self.stack.iter().any(|archive| matches!(archive.need, Need::Everything))
    }

    fn needed_index(&self) -> Option<usize> {
        self.stack.iter().rposition(|archive| !matches!(archive.need, Need::Nothing))
    }

    /// Takes the content of the [`Self::needed`] one, and returns what is needed of it.
    pub(super) fn recall(&mut self, bytes: &[u8], namesakes: &mut Namesakes) -> Result<Vec<Piece>> {
        let index = self.needed_index().context("no archive is needed")?;
        let archive = &mut self.stack[index];
        let mut pieces: Vec<Piece> = postcard::from_bytes(bytes)?;
        pieces.retain(|piece| !archive.recalled.contains(&piece.anchor));
        if let Need::Pieces(names) = std::mem::take(&mut archive.need) {
            let needed = pieces_with(names.into_iter().collect(), pieces)?;
            archive.recalled.extend(needed.iter().map(|piece| piece.anchor));
            return Ok(needed);
        }
        for (name, usage) in self.stack.remove(index).evicted.bare {
            namesakes.restore(name, usage);
        }
        pieces.into_iter().map(with_mentions).collect()
    }

    pub(super) fn forget(&mut self, before_day: i64) {
        self.stack.drain(..self.stack.iter().rposition(|it| it.key.day < before_day).map_or(0, |last| last + 1));
    }
}

fn with_mentions(piece: Piece) -> Result<Piece> {
    let mentions = cut::mentions(&Packed::new(piece.packed[..].into(), Vec::new()).unpack()?.facts);
    Ok(Piece { mentions, ..piece })
}

/// Only one group can have a name, and so only one piece of an archive.
fn pieces_with(mut names: HashSet<Name>, mut pieces: Vec<Piece>) -> Result<Vec<Piece>> {
    // Anchors are known without unpacking, so a search for those alone ends at once.
    pieces.sort_by_key(|piece| !piece.anchors().any(|anchor| names.contains(&anchor)));
    let mut found = Vec::new();
    for piece in pieces {
        let sought = names.len();
        if sought == 0 {
            break;
        }
        let piece = with_mentions(piece)?;
        for name in piece.anchors().chain(piece.mentions.iter().filter_map(|it| it.qualified_name())) {
            names.remove(&name);
        }
        if names.len() < sought {
            found.push(piece);
        }
    }
    Ok(found)
}
