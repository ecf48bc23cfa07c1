//! Joins the kubelet's timeouts to the episodes that explain them.

use foldhash::HashMap;

use super::cast::Cast;
use super::placing::Placed;
use super::runs::{ending, is_awaited};
use super::timeline::{Key, Run};
use crate::classify::Operation;

/// A timeout that nothing explains makes an episode of its own, for each volume that it names.
pub(super) fn join<'a>(runs: &mut Vec<Run<'a>>, placed: &[Placed<'a>], cast: &Cast<'a>) {
    if !placed.iter().any(Placed::is_wait) {
        return;
    }
    let mut by_pod: HashMap<Option<usize>, Vec<usize>> = HashMap::default();
    for (index, run) in
        runs.iter().enumerate().filter(|(_, run)| matches!(run.key.operation, Operation::Attach | Operation::Mount))
    {
        run.pods.iter().for_each(|&pod| by_pod.entry(Some(pod)).or_default().push(index));
    }
    let failed: Vec<_> = runs.iter().map(|run| run.has_failed(placed)).collect();
    for (index, item) in placed.iter().enumerate().filter(|(_, item)| item.is_wait()) {
        let names = &item.reading.subject.waiting_for;
        let mut volumes: Vec<_> = names.iter().map(|name| cast.resolve_volume(name, "", item.pod)).collect();
        volumes.extend(volumes.is_empty().then_some(""));
        let own = by_pod.entry(item.pod).or_default();
        let is_open = |&at: &usize| runs[at].is_open_at(item.time - item.sighting.time_error);
        let has_failed = |&at: &usize| failed.get(at) == Some(&true);
        let is_named = |&at: &usize| volumes.contains(&runs[at].key.volume);
        // With no pod spec at hand, the timeout's "data" and the failure's "pvc-…" cannot be matched by name.
        let may_be_named = |&at: &usize| {
            let is_alias_known = cast.pod(item.pod).is_some_and(|pod| {
                pod.volumes().iter().any(|entry| {
                    entry.name == runs[at].key.volume || cast.volume_behind(pod, entry) == Some(runs[at].key.volume)
                })
            });
            volumes == [""] || !is_alias_known
        };
        let open = || own.iter().copied().filter(is_open);
        let explained =
            open().filter(has_failed).find(is_named).or_else(|| open().filter(has_failed).find(may_be_named));
        let attaching = || {
            open().filter(is_named).find(|&at| runs[at].key.operation == Operation::Attach && runs[at].end.is_none())
        };
        if let Some(at) = explained.or_else(attaching) {
            runs[at].add(index, item);
            continue;
        }
        for volume in volumes {
            let waited_for = |&at: &usize| {
                let run = &runs[at];
                let is_exactly_open =
                    run.end.is_none_or(|end| end.when().latest() >= item.time - item.sighting.time_error);
                run.key.volume == volume && (is_exactly_open || run.key.operation == Operation::Mount)
            };
            let at = own.iter().copied().find(waited_for).unwrap_or_else(|| {
                let key = Key { pod: item.pod, volume, ..Key::of(Operation::Mount) };
                let mut run = Run { pods: item.pod.into_iter().collect(), ..Run::new(key, item.since) };
                run.end = ending(&run, cast);
                run.is_awaited = is_awaited(&run, cast);
                runs.push(run);
                own.push(runs.len() - 1);
                runs.len() - 1
            });
            runs[at].add(index, item);
        }
    }
}
