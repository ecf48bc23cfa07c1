//! Joins the kubelet's timeouts to the episodes that explain them.

use foldhash::{HashMap, HashSet};

use super::placing::Placed;
use super::runs::{ending, is_awaited};
use super::timeline::{End, Key, Run};
use crate::classify::Operation;
use crate::identity::index::ObjectIndex;
use crate::identity::objects::When;
use crate::time::{MINUTE, ROUNDING};

/// The kubelet waits this long for a pod's volumes, and a little more.
const KUBELET_WAITS: i64 = 2 * MINUTE;

/// A timeout that nothing explains makes an episode of its own, for each volume that it names.
pub(super) fn join<'a>(runs: &mut Vec<Run<'a>>, placed: &[Placed<'a>], objects: &ObjectIndex<'a>) {
    if !placed.iter().any(Placed::is_timeout) {
        return;
    }
    let mut by_pod: HashMap<Option<usize>, Vec<usize>> = HashMap::default();
    for (index, run) in
        runs.iter().enumerate().filter(|(_, run)| matches!(run.key.operation, Operation::Attach | Operation::Mount))
    {
        run.pods.iter().for_each(|&pod| by_pod.entry(Some(pod)).or_default().push(index));
        if run.pods.is_empty() && run.members.iter().any(|&member| placed[member].classification.is_anonymous) {
            by_pod.entry(None).or_default().push(index);
        }
    }
    let mut ever_named: HashMap<Option<usize>, HashSet<&str>> = HashMap::default();
    for item in placed.iter().filter(|item| item.is_timeout()) {
        ever_named.entry(item.pod).or_default().extend(item.classification.subject.awaited_volumes());
    }
    // After a wait, the kubelet's complaints are left over from it.
    let explains = |run: &Run<'a>| run.failures(placed).any(|it| it.has_cause() || run.waited_since.is_none());
    let failed: Vec<_> = runs.iter().map(explains).collect();
    for (index, item) in placed.iter().enumerate().filter(|(_, item)| item.is_timeout()) {
        let names: Vec<_> = item.classification.subject.awaited_volumes().collect();
        let resolved = names.iter().map(|name| objects.resolve_volume(name, "", item.pod));
        let is_foreign = |volume: &&str| objects.tenancy.is_foreign(volume, item.provenance.author, item.time());
        let mut volumes: Vec<_> = resolved.filter(|volume| !is_foreign(volume)).collect();
        volumes.extend(volumes.is_empty().then_some(""));
        let awaited: HashSet<_> = volumes.iter().copied().collect();
        let own = by_pod.entry(item.pod).or_default();
        // With no pod spec at hand, the timeout's "data" and the failure's "pvc-…" cannot be matched by name.
        let is_alias_known = |volume: &'a str| {
            item.pod.is_some_and(|pod| objects.entry_of(pod, volume).is_some())
                || ever_named[&item.pod].contains(volume)
        };
        for &at in own.iter().filter(|_| !names.is_empty()) {
            let run = &mut runs[at];
            let is_left_out = !awaited.contains(run.key.volume) && is_alias_known(run.key.volume);
            if run.key.operation == Operation::Mount && run.end.is_none() && is_left_out {
                end_unless_failing_since(run, item, placed);
            }
        }
        let is_open = |&at: &usize| runs[at].is_open_at(item.earliest());
        let has_failed = |&at: &usize| failed.get(at) == Some(&true);
        let is_named = |&at: &usize| awaited.contains(runs[at].key.volume);
        let may_be_named = |&at: &usize| volumes == [""] || !is_alias_known(runs[at].key.volume);
        let open = || own.iter().copied().filter(is_open);
        let explained =
            open().filter(has_failed).find(is_named).or_else(|| open().filter(has_failed).find(may_be_named));
        let had_to_wait = |at: &usize| {
            let Run { waited_since, start, .. } = runs[*at];
            // By then it has had all of the kubelet's time to itself.
            let fair_from = runs[*at].ends_by().min(start + KUBELET_WAITS) + ROUNDING;
            waited_since.is_some_and(|since| since <= item.time() && item.earliest() <= fair_from)
                && (is_named(at) || may_be_named(at))
        };
        if let Some(at) = own.iter().copied().find(had_to_wait).filter(|_| explained.is_none()) {
            runs[at].excused.push(index);
            continue;
        }
        let attaching = || {
            open().filter(is_named).find(|&at| runs[at].key.operation == Operation::Attach && runs[at].end.is_none())
        };
        if let Some(at) = explained.or_else(attaching) {
            runs[at].add(index, item);
            continue;
        }
        let restarted =
            objects.pod(item.pod).and_then(|pod| pod.restart_by(item.time())).map_or(i64::MIN, |it| it.since);
        let waited_for = |at: &&usize| {
            let run = &runs[**at];
            run.ends_by() >= item.earliest() || (run.key.operation == Operation::Mount && run.ends_by() > restarted)
        };
        let mut first_runs: HashMap<_, _> =
            own.iter().rev().filter(waited_for).map(|&at| (runs[at].key.volume, at)).collect();
        for volume in volumes {
            let at = *first_runs.entry(volume).or_insert_with(|| {
                let key = Key { pod: item.pod, volume, ..Key::of(Operation::Mount) };
                let mut run = Run { pods: item.pod.into_iter().collect(), ..Run::new(key, item.since()) };
                run.end = ending(&run, objects);
                run.is_awaited = is_awaited(&run, objects);
                runs.push(run);
                own.push(runs.len() - 1);
                runs.len() - 1
            });
            runs[at].add(index, item);
        }
    }
}

/// A timeout lists the volumes that are not mounted, so one that it leaves out is.
fn end_unless_failing_since<'a>(run: &mut Run<'a>, timeout: &Placed, placed: &[Placed<'a>]) {
    let last_failure = run.failures(placed).map(|it| it.time()).fold(run.start, i64::max);
    if last_failure + ROUNDING < timeout.earliest() {
        (run.end, run.is_end_reported) = (Some(End::Success(When::By(timeout.earliest() - 1))), true);
    }
}
