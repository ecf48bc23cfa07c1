//! Times work that is run as a whole process.

use std::time::Instant;

use crate::server::median_and_longest;

pub(crate) const RUNS: usize = 5;

pub(crate) fn seconds_once(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub(crate) fn median_seconds(mut work: impl FnMut()) -> f64 {
    median_and_longest((0..RUNS).map(|_| seconds_once(&mut work)).collect()).0
}
