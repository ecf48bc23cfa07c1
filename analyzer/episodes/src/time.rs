//! Times are microseconds since the Unix epoch throughout, as in the records and the tables.

use std::time::Duration;

use jiff::Timestamp;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Events and objects hold whole seconds, so a failure may seem to come just after the success that followed it.
pub(crate) const ROUNDING: i64 = 2 * SECOND;

/// What is over is not changed by anything that happens this much later. So its facts can leave the fold's state.
pub(crate) const LINGER: i64 = 30 * MINUTE;

/// No real time is as late as this.
pub(crate) const LAST: i64 = 7000 * 365 * DAY;

pub fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

pub fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(1 << 60) as i64
}

pub fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

/// Whether a record's time could be real. Anything else would overflow arithmetic or a calendar.
pub fn is_plausible(micros: i64) -> bool {
    (-100 * 365 * DAY..LAST).contains(&micros)
}

/// A duration as people say it: "45s", "14m", "3h20m", "2d".
pub fn spoken(micros: i64) -> String {
    let micros = micros.max(0);
    match (micros / DAY, micros / HOUR, micros / MINUTE) {
        (_, _, 0..2) => format!("{}s", micros / SECOND),
        (_, 0..2, minutes) => format!("{minutes}m"),
        (_, hours @ 0..8, minutes) if minutes % 60 > 0 => format!("{hours}h{}m", minutes % 60),
        (0..2, hours, _) => format!("{hours}h"),
        (days, ..) => format!("{days}d"),
    }
}
