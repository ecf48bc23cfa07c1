//! Turns messages into observation rows.

use std::collections::BTreeMap;

use anyhow::Result;

use super::placing::Placed;
use super::timeline::Run;
use crate::classify::{Depth, Outcome};
use crate::identity::fact::Wordings;
use crate::identity::index::ObjectIndex;
use crate::rows::{Episode, Observation, Quoted};

/// Each lacks what it quotes, and comes with its message. `episodes` are those of `runs`, and `order` has the
/// indexes of `placed`.
pub(super) fn rows<'p, 'a>(
    runs: &[Run],
    episodes: &[Episode],
    placed: &'p [Placed<'a>],
    objects: &ObjectIndex,
    order: impl Iterator<Item = usize>,
) -> impl Iterator<Item = (Observation, &'p Placed<'a>)> {
    let mut owners: Vec<Option<&Episode>> = vec![None; placed.len()];
    let mut occurrences: Vec<_> = placed.iter().map(|item| item.occurrences).collect();
    for (run, episode) in runs.iter().zip(episodes) {
        run.members.iter().chain(&run.excused).for_each(|&index| owners[index] = owners[index].or(Some(episode)));
        discount_echoes(run, placed, &mut occurrences);
    }
    order.map(move |index| {
        let (item, episode) = (&placed[index], owners[index]);
        let pod = objects.pod(item.pod);
        // An attachment's error names no namespace, and would be hidden from the team whose episode it explains.
        let namespace = Some(pod.map_or(item.claim[0], |pod| pod.namespace)).filter(|it| !it.is_empty());
        let row = Observation {
            fact_id: item.fact.id,
            time: item.time(),
            source: item.provenance.source.word(),
            cluster: objects.context.cluster.into(),
            namespace: namespace.or(episode.map(|it| it.namespace.as_str())).unwrap_or("").into(),
            pod: pod.map_or("", |pod| pod.name).into(),
            node: item.node.into(),
            volume: episode.filter(|_| item.is_timeout()).map_or(item.volume, |it| &it.volume).into(),
            episode: episode.map(|it| it.id.clone()).unwrap_or_default(),
            operation: item.operation,
            outcome: item.outcome(),
            cause: item.classification.cause().unwrap_or("").into(),
            occurrences: occurrences[index],
            quoted: Quoted::default(),
        };
        (row, item)
    })
}

pub(super) fn quoted(item: &Placed, wordings: &dyn Wordings) -> Result<Quoted> {
    let classification = item.classification;
    let (error_code, signature) = classification.diagnosis.map(|it| (it.error_code, it.signature)).unwrap_or_default();
    Ok(Quoted {
        message: wordings.message(item.fact)?,
        reason: classification.reason.into(),
        error_code: error_code.into(),
        signature: signature.into(),
        backoff_micros: classification.backoff_micros,
    })
}

/// Within one source, only the fullest tally keeps its occurrences, so that they can be summed.
fn discount_echoes(run: &Run, placed: &[Placed], occurrences: &mut [u32]) {
    if run.members.windows(2).all(|pair| placed[pair[0]].tally == placed[pair[1]].tally) {
        return;
    }
    let class = |it: &Placed| {
        (it.provenance.source, it.outcome(), it.is_timeout(), it.classification.depth() == Some(Depth::Symptom))
    };
    let mut totals: BTreeMap<_, u64> = BTreeMap::new();
    for &index in &run.members {
        *totals.entry((class(&placed[index]), placed[index].tally)).or_default() += u64::from(occurrences[index]);
    }
    for &index in &run.members {
        let own = class(&placed[index]);
        let fullest =
            totals.range((own, 0)..=(own, u64::MAX)).max_by_key(|(_, total)| **total).map(|((_, tally), _)| *tally);
        if fullest != Some(placed[index].tally) && own.1 == Outcome::Failure {
            occurrences[index] = 0;
        }
    }
}
