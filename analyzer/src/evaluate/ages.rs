//! How old the store's content has been proved to be. A clock can jump by any amount, so what it says is no proof.
//! Time that an evaluator has spent running is.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use mountwatch_episodes::time::{self, DAY};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ages {
    /// For how long servers have evaluated the store, by the monotonic clock.
    served: i64,
    /// The time that both the clock and the records had reached when that count began.
    began_at: Option<i64>,
    /// By day, what `served` was when the evaluator's clock or an ingester's last said that it was that day.
    days: BTreeMap<i64, i64>,
    #[serde(skip)]
    ticked_at: Option<Instant>,
}

impl Ages {
    /// `heard_at` is the time of the newest record.
    pub(super) fn tick(&mut self, heard_at: Option<i64>) {
        let elapsed = self.ticked_at.replace(Instant::now()).map_or(0, |last| time::micros(last.elapsed()));
        self.advance(elapsed, time::now(), heard_at);
    }

    fn advance(&mut self, elapsed: i64, now: i64, heard_at: Option<i64>) {
        self.served += elapsed;
        self.began_at.get_or_insert(now.min(heard_at.unwrap_or(0)));
        self.days.insert(now.div_euclid(DAY), self.served);
    }

    /// Records have just arrived, and are filed under this day.
    pub(super) fn note_arrival(&mut self, day: i64) {
        if self.began_at.is_some() {
            self.days.insert(day, self.served);
        }
    }

    /// Whatever is dated before the result is at least this old.
    pub(super) fn older_than(&self, age: i64, now: i64) -> i64 {
        let recent_day = self.days.iter().find(|(_, served)| self.served - **served < age).map(|(day, _)| day * DAY);
        let before_the_count = (self.served < age).then(|| self.began_at.unwrap_or(0) + self.served - age);
        recent_day.into_iter().chain(before_the_count).fold(now - age, i64::min)
    }

    pub(super) fn forget_older_than(&mut self, age: i64) {
        self.days.retain(|_, served| self.served - *served < age);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mountwatch_episodes::time::HOUR;

    const START: i64 = 20_000 * DAY;
    const KEEP: i64 = 14 * DAY;

    /// Runs for some days from the true time `from`, with a clock that is off by `error`.
    fn run(ages: &mut Ages, from: i64, days: i64, error: i64) -> i64 {
        for hour in 1..=24 * days {
            let now = from + hour * HOUR;
            ages.advance(HOUR, now + error, Some(now));
            assert!(ages.older_than(KEEP, now + error) <= now - KEEP + HOUR, "hour {hour}, off by {error}");
        }
        from + days * DAY
    }

    #[test]
    fn no_clock_ages_anything_and_a_right_one_delays_nothing() {
        for error in [HOUR, 60 * DAY, 365 * DAY, -60 * DAY] {
            let mut ages = Ages::default();
            let now = run(&mut ages, START, 20, 0);
            assert_eq!(ages.older_than(KEEP, now) / DAY, (now - KEEP) / DAY);
            let now = run(&mut ages, now, 3, error);
            let now = run(&mut ages, now, 15, 0);
            assert_eq!(ages.older_than(KEEP, now) / DAY, (now - KEEP) / DAY);
        }
    }

    #[test]
    fn what_a_slow_ingester_files_under_an_old_day_is_kept_for_as_long_as_the_rest() {
        let mut ages = Ages::default();
        let now = run(&mut ages, START, 20, 0);
        ages.note_arrival(now / DAY - 60);
        let later = run(&mut ages, now, 13, 0);
        assert_eq!(ages.older_than(KEEP, later), now - 60 * DAY);
        let later = run(&mut ages, later, 2, 0);
        assert_eq!(ages.older_than(KEEP, later) / DAY, (later - KEEP) / DAY);
    }
}
