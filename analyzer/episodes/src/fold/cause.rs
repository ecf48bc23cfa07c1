//! Which of a run's failures count, and which of them says why it fails.

use std::collections::BTreeMap;

use super::handover;
use super::placing::Placed;
use super::timeline::{End, Run};
use crate::classify::{MULTI_ATTACH, Outcome};
use crate::identity::index::ObjectIndex;
use crate::time::{MINUTE, ROUNDING};

/// Retries come at most five minutes apart, so an error that still held would have been repeated within this long.
const REPEATS_WITHIN: i64 = 8 * MINUTE;

/// The failures that count: symptoms only where nothing deeper is known.
pub(super) fn counted<'p, 'a>(run: &Run<'a>, placed: &'p [Placed<'a>]) -> Vec<&'p Placed<'a>> {
    let mut failures: Vec<_> = run.failures(placed).collect();
    let is_watched = run.attachment.is_some() || run.wait.is_some() || matches!(run.end, Some(End::Success(_)));
    if run.wait.is_some_and(|wait| wait.is_held) {
        failures.retain(|it| it.classification.cause() == Some(MULTI_ATTACH));
    } else if failures.iter().any(|it| it.has_cause()) {
        failures.retain(|it| it.has_cause());
    } else if is_watched && !failures.iter().any(|it| it.is_timeout()) {
        // The kubelet complains that a volume is not attached yet during healthy attaches too.
        failures.clear();
    }
    failures
}

/// The latest of the deepest failures that have not lapsed. An open run may have none left, if it got past them all.
pub(super) fn telling<'p, 'a>(
    run: &Run<'a>,
    counted: &[&'p Placed<'a>],
    placed: &'p [Placed<'a>],
    objects: &ObjectIndex,
) -> Option<&'p Placed<'a>> {
    let rank = |it: &&Placed| {
        (
            it.classification.depth(),
            it.classification.cause() != Some("unknown"),
            !it.is_timeout(),
            it.time(),
            it.provenance.source,
        )
    };
    let last = counted.iter().copied().max_by_key(|it| it.time())?;
    let progress = stages_passed(run, placed);
    let is_passed = |it: &Placed| {
        (run.is_past_failures && it.has_cause())
            || progress.iter().any(|(&passed, &time)| {
                it.classification.stage.is_some_and(|stage| stage <= passed) && it.time() < time
            })
    };
    let is_superseded = |it: &Placed| {
        let (age, diagnosis) = (last.earliest() - it.time(), it.classification.diagnosis.as_ref());
        let holder_let_go = || {
            let holder = handover::holder(run.key, it.time()..it.time() + 1, true, objects);
            holder.and_then(|index| objects.attachments[index].gone).is_some_and(|gone| gone.latest() < last.time())
        };
        it.classification.cause() != last.classification.cause()
            && it.has_cause()
            && age > ROUNDING
            && (age > REPEATS_WITHIN
                || diagnosis.is_some_and(|it| it.is_precondition || (it.cause == MULTI_ATTACH && holder_let_go())))
    };
    let current = counted.iter().copied().filter(|it| !is_passed(it) && !is_superseded(it)).max_by_key(rank);
    current.or_else(|| match run.end {
        Some(End::Success(_)) => Some(last),
        _ => {
            let later_timeout =
                run.failures(placed).filter(|it| it.is_timeout() && it.time() > last.time()).max_by_key(rank);
            later_timeout.or(run.end.map(|_| last))
        }
    })
}

/// Each stage that has succeeded, with the latest time that shows it.
fn stages_passed(run: &Run, placed: &[Placed]) -> BTreeMap<u8, i64> {
    let passed = |item: &Placed| {
        let stage = item.classification.stage?.checked_sub(u8::from(item.outcome() != Outcome::Success))?;
        Some((stage, item.earliest()))
    };
    let mut stages = BTreeMap::new();
    for (stage, time) in run.members.iter().filter_map(|&index| passed(&placed[index])) {
        stages.entry(stage).and_modify(|latest: &mut i64| *latest = time.max(*latest)).or_insert(time);
    }
    stages
}
