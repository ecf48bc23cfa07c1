//! Kubernetes' backoff and its event recorder, which aggregates, counts and then filters spam.

use std::collections::{HashMap, HashSet};

pub(super) const BACKOFF_CAP: f64 = 122.0;
const AGGREGATE_FROM: usize = 10;
const BURST: f64 = 25.0;
const SECONDS_PER_TOKEN: f64 = 300.0;

/// When an operation that keeps failing is tried, from `start` until `end`.
pub(super) fn tries(start: f64, end: f64, cap: f64) -> impl Iterator<Item = (f64, f64)> {
    std::iter::successors(Some((start, 0.5f64)), move |(time, wait)| Some((time + wait + 0.1, (wait * 2.0).min(cap))))
        .take_while(move |it| it.0 < end)
}

/// One write of an Event to the API server.
pub(super) struct Write {
    pub(super) series: usize,
    pub(super) count: u32,
    pub(super) first: f64,
    pub(super) message: String,
}

/// One component's events of one type about one object.
#[derive(Default)]
pub(super) struct Recorder {
    messages: HashSet<String>,
    /// By message, or under the empty one for the aggregate: the series' number, count and first time.
    series: HashMap<String, (usize, u32, f64)>,
    /// Tokens spent, and when that was last reckoned.
    spent: (f64, f64),
}

impl Recorder {
    /// `None` if the spam filter drops the write. The count advances all the same.
    pub(super) fn record(&mut self, time: f64, message: &str) -> Option<Write> {
        let is_aggregated = !self.messages.contains(message) && self.messages.len() + 1 >= AGGREGATE_FROM;
        if !is_aggregated {
            self.messages.insert(message.to_owned());
        }
        let next = self.series.len();
        let (series, count, first) =
            self.series.entry(if is_aggregated { "" } else { message }.to_owned()).or_insert((next, 0, time));
        *count += 1;
        let spent = (self.spent.0 - (time - self.spent.1) / SECONDS_PER_TOKEN).max(0.0);
        let is_written = spent + 1.0 <= BURST;
        self.spent = (spent + f64::from(is_written), time);
        let prefix = if is_aggregated { "(combined from similar events): " } else { "" };
        is_written.then(|| Write {
            series: *series,
            count: *count,
            first: *first,
            message: format!("{prefix}{message}"),
        })
    }
}

/// The expected figures were measured on Kubernetes 1.34, over the 809 seconds after the first failure.
#[cfg(test)]
mod tests {
    use super::*;

    fn final_counts(messages: impl Fn(usize) -> Vec<String>) -> Vec<u32> {
        let (mut recorder, mut counts) = (Recorder::default(), std::collections::BTreeMap::new());
        for (index, (time, _)) in tries(0.0, 809.0, 122.0).enumerate() {
            counts.extend(
                messages(index)
                    .iter()
                    .filter_map(|message| recorder.record(time, message))
                    .map(|it| (it.series, it.count)),
            );
        }
        counts.into_values().collect()
    }

    #[test]
    fn a_stuck_mount_is_one_event_with_a_count_of_fourteen() {
        assert_eq!(final_counts(|_| vec!["secret not found".to_owned()]), [14]);
    }

    #[test]
    fn errors_with_request_ids_are_combined_from_the_tenth() {
        assert_eq!(final_counts(|index| vec![format!("request {index}")]), [1, 1, 1, 1, 1, 1, 1, 1, 1, 5]);
    }

    #[test]
    fn three_stuck_volumes_of_one_pod_show_29_of_their_42_failures() {
        assert_eq!(final_counts(|_| ["a", "b", "c"].map(str::to_owned).into()).iter().sum::<u32>(), 29);
    }
}
