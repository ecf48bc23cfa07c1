//! Links each episode to the one that blocks it, and gives it the cause at the root of that chain.
//!
//! ```text
//! unmount ─ detach ─ (wait for the holder) attach ─ mount        provision, bind or a claim's deletion ─ schedule
//! ```

use foldhash::HashMap;

use super::timeline::Run;
use crate::classify::Depth;
use crate::classify::Operation::{Attach, Bind, Delete, Detach, Mount, Provision, Schedule, Unmount};
use crate::identity::index::ObjectIndex;
use crate::rows::Episode;

fn is_of_claim(run: &Run) -> bool {
    matches!(run.key.operation, Provision | Bind) || (run.key.operation == Delete && run.key.volume.is_empty())
}

/// `episodes` are those of `runs`.
pub(super) fn link(runs: &[Run], objects: &ObjectIndex, episodes: &mut [Episode]) {
    // Only what is in trouble holds anything up, and that is rare.
    let is_troubled =
        |index: &usize| runs[*index].end.is_none() || episodes[*index].stuck || episodes[*index].failures > 0;
    let troubled: Vec<_> = (0..runs.len()).filter(is_troubled).collect();
    let mut by_subject: HashMap<_, Vec<_>> = HashMap::default();
    for &index in &troubled {
        let (operation, episode) = (runs[index].key.operation, &episodes[index]);
        let subject = if is_of_claim(&runs[index]) { &episode.claim } else { &episode.volume };
        by_subject.entry((operation, subject.as_str())).or_default().push(index);
    }
    let blocker_of = |index: usize| {
        let (run, episode) = (&runs[index], &episodes[index]);
        let volume = episode.volume.as_str();
        let pod = objects.pod(run.key.pod);
        let awaited = match run.key.operation {
            Attach if run.wait.is_some() => vec![(Detach, volume)],
            Detach => vec![(Unmount, volume)],
            // A pod that names its node itself goes there with or without a volume.
            Mount => vec![(Attach, volume), (Provision, &episode.claim), (Bind, &episode.claim)],
            Schedule => pod?
                .volumes()
                .iter()
                .flat_map(|it| [Provision, Bind, Delete].map(|operation| (operation, it.claim)))
                .collect(),
            _ => return None,
        };
        let blocks = |&other: &usize| {
            let (earlier, theirs) = (&runs[other], &episodes[other]);
            let is_needed = match run.key.operation {
                Attach => earlier.attachment.is_some() && earlier.attachment == run.wait.and_then(|wait| wait.holder),
                _ if is_of_claim(earlier) => episode.namespace == theirs.namespace,
                Schedule => false,
                _ => theirs.node == episode.node && theirs.state != "unknown",
            };
            let waited = run.time_in_question(episode);
            is_needed && earlier.start <= waited.end && earlier.ends_by() >= waited.start
        };
        let named = awaited.iter().filter(|(_, subject)| !subject.is_empty());
        let candidates = named.filter_map(|awaited| by_subject.get(awaited)).flatten().copied();
        let rank = |&other: &usize| {
            (episodes[other].failures > 0, runs[other].start, runs[other].key.operation == Bind, other)
        };
        candidates.filter(blocks).max_by_key(rank)
    };
    let blockers: HashMap<_, _> = troubled.iter().filter_map(|&index| Some((index, blocker_of(index)?))).collect();
    for index in troubled {
        let chain = std::iter::successors(Some(index), |index| blockers.get(index).copied());
        let explains = |at: &usize| episodes[*at].depth > Some(Depth::Symptom);
        let root = chain.filter(explains).last().unwrap_or(index);
        episodes[index].root_cause = episodes[root].cause.clone();
        episodes[index].blocked_by = blockers.get(&index).map(|&other| episodes[other].id.clone()).unwrap_or_default();
    }
}
