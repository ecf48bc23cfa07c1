//! Folds one group of facts into rows.
//!
//! Its messages are tied to objects and counted ([`placing`]) and cut into runs ([`runs`]). Objects add the runs that no
//! message shows ([`mounts`], [`claims`], [`pod_status`]), and each run becomes an episode ([`episode`]). Last, episodes are
//! linked to what blocks them ([`chain`], [`holder`]), and to who waits now ([`waits`]).

mod carrying;
mod cases;
mod cause;
mod chain;
mod claims;
mod episode;
mod false_alarms;
mod finished;
mod handover;
mod holder;
mod mounts;
mod observation;
mod placing;
mod pod_status;
mod runs;
mod timeline;
mod timeouts;
mod volumes;
mod waits;

use anyhow::Result;

pub(crate) use self::carrying::Carry;
pub(crate) use self::finished::{Finished, MARGIN};
use self::placing::Placed;
use self::timeline::Run;
use crate::identity::Context;
use crate::identity::fact::{Fact, Wordings};
use crate::identity::index::ObjectIndex;
use crate::rows::{Episode, Observation, OpenCase, Rows};

#[derive(Default)]
pub(crate) struct Folded {
    pub rows: Rows,
    /// The watermark at which a row would change with no new fact.
    pub(crate) wake_at: Option<i64>,
    /// Even once that wait has gone quiet, a listing may end it by showing that the holder is gone.
    pub(crate) waits_for_holder: bool,
    /// The nodes that bear on the rows.
    pub nodes: Vec<u64>,
}

/// A group, cut into runs.
pub(crate) struct Fold<'a> {
    facts: &'a [Fact<'a>],
    wordings: &'a dyn Wordings,
    objects: ObjectIndex<'a>,
    placed: Vec<Placed<'a>>,
    runs: Vec<Run<'a>>,
}

impl<'a> Fold<'a> {
    /// `facts` are in order. `spent_ids` are those of episodes whose facts are in an archive. The rows have no
    /// observations.
    pub(crate) fn new(
        facts: &'a [Fact<'a>],
        wordings: &'a dyn Wordings,
        spent_ids: &[&str],
        context: Context<'a>,
    ) -> Result<(Self, Folded)> {
        let objects = ObjectIndex::new(facts, context);
        let placed = placing::place(facts, &objects);
        let mut runs = runs::cut(&placed, &objects);
        let wake_at = mounts::add_from_pods(&mut runs, &placed, &objects);
        pod_status::add_restarts(&mut runs, &objects);
        timeouts::join(&mut runs, &placed, &objects);
        claims::add_from_claims(&mut runs, &placed, &objects);
        pod_status::add_scheduling(&mut runs, &objects);
        pod_status::add_unexplained(&mut runs, &objects);
        let waits_for_holder =
            runs.iter().any(|run| run.end.is_none() && run.wait.is_some_and(|it| it.holder.is_some()));
        let mut folded = Folded { wake_at, waits_for_holder, ..Folded::default() };
        folded.rows.volumes = volumes::rows(&objects);
        episode::write(&runs, &placed, &objects, wordings, spent_ids, &mut folded)?;
        chain::link(&runs, &objects, &mut folded.rows.episodes);
        holder::judge(&runs, &placed, &objects, &mut folded);
        waits::write(&runs, &placed, &objects, wordings, &mut folded)?;
        Ok((Self { facts, wordings, objects, placed, runs }, folded))
    }

    /// Each is made only when it is asked for. `episodes` are its own, here and below.
    pub(crate) fn observations(&self, episodes: &[Episode]) -> impl Iterator<Item = Result<Observation>> {
        let mut as_packed: Vec<_> = (0..self.placed.len() as u32).collect();
        as_packed.sort_unstable_by_key(|&index| (self.placed[index as usize].fact.packed_at.segment, index));
        let order = as_packed.into_iter().map(|index| index as usize);
        let rows = observation::rows(&self.runs, episodes, &self.placed, &self.objects, order);
        rows.map(|(row, item)| Ok(Observation { quoted: observation::quoted(item, self.wordings)?, ..row }))
    }

    pub(crate) fn cases(&self, rows: &Rows) -> Vec<OpenCase> {
        cases::of(self.facts, &self.runs, rows, &self.objects)
    }

    /// Oldest first, with enough to recognise them by.
    pub(crate) fn bare_observations(&self, episodes: &[Episode]) -> Vec<Observation> {
        observation::rows(&self.runs, episodes, &self.placed, &self.objects, 0..self.placed.len())
            .map(|(row, _)| row)
            .collect()
    }

    /// What stands for the messages that its open episodes had by this time.
    pub(crate) fn carry_until(&self, time: i64, episodes: &[Episode]) -> Result<Carry> {
        carrying::until(time, &self.runs, episodes, &self.placed, &self.objects, self.wordings)
    }

    /// The facts that were finished with by this time.
    pub(crate) fn finished_by(&self, time: i64, episodes: &[Episode]) -> Option<Finished> {
        finished::by(time, self.facts, &self.runs, episodes, &self.placed, &self.objects)
    }
}
