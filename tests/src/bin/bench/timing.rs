//! Times work that is run as a whole process.

use std::time::Instant;

use crate::server::median_and_longest;

pub(crate) const RUNS: usize = 5;

pub(crate) fn median_seconds(mut work: impl FnMut()) -> f64 {
    let run = |_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64()
    };
    median_and_longest((0..RUNS).map(run).collect()).0
}
