//! A clock that was far ahead leaves no cluster's time in the future.

use super::*;
use crate::time::DAY;

#[test]
fn heartbeats_and_listings_from_a_clock_that_jumped_end_and_hide_nothing() {
    let mut evaluator = Evaluator::default();
    evaluator.add(&[heartbeat(0), heartbeat(60 * DAY), listing(60 * DAY, "Pod", "")]);
    assert_eq!(evaluator.state.keep_to(START + MINUTE), Some(START + 60 * DAY));
    evaluator.add(&[pod(MINUTE, 0, false), event(MINUTE, 0, "a", 1, LIMIT), heartbeat(2 * MINUTE)]);
    assert_eq!(evaluator.state.keep_to(START + 2 * MINUTE), None);

    let coverage = evaluator.state.coverage();
    assert_eq!(coverage.newest(), Some(START + 2 * MINUTE));
    assert!(coverage.sources.iter().all(|source| source.due < Some(START + 5 * MINUTE)));
    let states =
        |parts: &[&Rows]| parts.iter().flat_map(|it| &it.episodes).map(|it| (it.state, it.stuck)).collect::<Vec<_>>();
    assert_eq!(evaluator.state.working_rows(states).concat(), [("failing", false)]);
}
