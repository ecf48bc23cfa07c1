//! Dates records whose source gives no year, no zone, or only an age.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use memchr::memmem::Finder;
use mountwatch_proto::Record;

use crate::pattern::pattern;

/// Stands in for the missing year, so that 29 February can be held.
pub(crate) const LEAP_YEAR: i16 = 2000;
pub const SECOND: i64 = 1_000_000;

static RETRY_NOTICE: LazyLock<Finder> = LazyLock::new(|| Finder::new("No retries permitted until "));

pub fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

/// The time that a line shows.
#[derive(Clone, Copy, Debug, Default)]
pub enum Stamp {
    Exact(i64),
    /// Local time, in [`LEAP_YEAR`].
    Yearless(DateTime),
    #[default]
    Unknown,
}

impl Stamp {
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(time) = text.parse::<Timestamp>() {
            return Some(Self::Exact(time.as_microsecond()));
        }
        let syslog = || DateTime::strptime("%Y %b %e %H:%M:%S%.f", format!("{LEAP_YEAR} {text}"));
        let local = text.parse::<DateTime>().or_else(|_| syslog()).ok()?;
        local.with().year(LEAP_YEAR).build().ok().map(Self::Yearless)
    }
}

/// A record, and what its times still lack.
pub struct Draft {
    pub record: Record,
    pub(crate) basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    Exact,
    /// The time is a local time in [`LEAP_YEAR`], counted as if it were UTC.
    Yearless,
    /// The times count back from zero, which is when the text was printed: at or after the given time.
    Age {
        printed_by: Option<i64>,
    },
    /// As `Age`, where the text itself shows when it was printed.
    AgeFrom(i64),
}

impl Draft {
    pub fn exact(record: Record) -> Self {
        Self { record, basis: Basis::Exact }
    }

    /// For live sources, whose readers always have a calendar: only lines with no time at all lack a date.
    pub fn dated(self) -> Option<Record> {
        (self.basis == Basis::Exact).then_some(self.record)
    }
}

/// A known moment near the lines of a log, and the zone that they are written in.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub near: i64,
    pub zone: TimeZone,
}

impl Calendar {
    /// Reads a local time in whichever year puts it closest.
    pub fn place(&self, local: DateTime) -> i64 {
        let year = Timestamp::from_microsecond(self.near).map_or(LEAP_YEAR, |it| Offset::UTC.to_datetime(it).year());
        let in_year = |year| in_year(local, year, &self.zone);
        match in_year(year) {
            Some(time) if (time - self.near).abs() < 180 * 86_400 * SECOND => time,
            _ => (year - 4..=year + 1)
                .filter_map(in_year)
                .min_by_key(|time| (time - self.near).abs())
                .unwrap_or(self.near),
        }
    }
}

pub(crate) fn in_year(local: DateTime, year: i16, zone: &TimeZone) -> Option<i64> {
    Some(zone.to_timestamp(local.with().year(year).build().ok()?).ok()?.as_microsecond())
}

/// Learns a log's year and zone from the lines that show them.
#[derive(Default)]
pub struct LogClock {
    pub calendar: Option<Calendar>,
    /// What the log showed first, for the lines that came before.
    pub(crate) first_calendar: Option<Calendar>,
    /// The user gave the year or zone, so every line waits for the caller to date it.
    pub(crate) overridden: bool,
}

impl LogClock {
    fn learn(&mut self, near: i64, offset: Offset) {
        let calendar = Calendar { near, zone: TimeZone::fixed(offset) };
        self.first_calendar.get_or_insert_with(|| calendar.clone());
        self.calendar = Some(calendar);
    }

    /// The header's own time is kept, so that a line has one time whichever wrapper it came in.
    pub(crate) fn learn_from_wrapper(&mut self, local: DateTime, wrapper: Stamp) {
        let Stamp::Exact(near) = wrapper else { return };
        let as_utc = Calendar { near, zone: TimeZone::UTC }.place(local);
        let quarter_hours = ((as_utc - near) as f64 / (900 * SECOND) as f64).round() as i32;
        if let Some(offset) = Offset::from_seconds(quarter_hours * 900).ok().filter(|_| quarter_hours.abs() <= 56) {
            self.learn(near, offset);
        }
    }

    /// Go prints times with year and zone. A retry line says when the next try is due; any other
    /// time counts only if nothing better is known and it is close to the line's own.
    pub(crate) fn learn_from_message(&mut self, stamp: Stamp, message: &str) {
        let Stamp::Yearless(written) = stamp else { return };
        let due = RETRY_NOTICE.find(message.as_bytes()).map(|at| &message[at + RETRY_NOTICE.needle().len()..]);
        let any = || pattern!(r"[0-9]{4}-[0-9-]{5} [0-9:.]{8,} [+-][0-9]{4}").find(message).map(|found| found.as_str());
        let Some((time, local)) = due.or_else(|| self.calendar.is_none().then(any)?).and_then(parse_go_time) else {
            return;
        };
        let is_close =
            || written.with().year(local.year()).build().is_ok_and(|it| it.duration_since(local).as_hours().abs() < 2);
        let offset = local.duration_since(Offset::UTC.to_datetime(time)).as_secs() as i32;
        if let Some(offset) = Offset::from_seconds(offset).ok().filter(|_| due.is_some() || is_close()) {
            self.learn(time.as_microsecond(), offset);
        }
    }

    pub(crate) fn date(&self, stamp: Stamp, mut record: Record) -> Draft {
        let (time, basis) = match (stamp, self.calendar.as_ref().filter(|_| !self.overridden)) {
            (Stamp::Exact(time), _) => (time, Basis::Exact),
            (Stamp::Yearless(local), Some(calendar)) => (calendar.place(local), Basis::Exact),
            (Stamp::Yearless(local), None) => (in_year(local, LEAP_YEAR, &TimeZone::UTC).unwrap_or(0), Basis::Yearless),
            (Stamp::Unknown, _) => (0, Basis::Age { printed_by: None }),
        };
        record.time_micros = time;
        Draft { record, basis }
    }
}

/// The instant and the local time in text that begins like `2026-03-01 09:00:00.5 +0100`.
pub fn parse_go_time(text: &str) -> Option<(Timestamp, DateTime)> {
    let parsed = jiff::fmt::strtime::BrokenDownTime::parse_prefix("%Y-%m-%d %H:%M:%S%.f %z", text).ok()?.0;
    Some((parsed.to_timestamp().ok()?, parsed.to_datetime().ok()?))
}

/// The local time that a [`Basis::Yearless`] record holds.
pub(crate) fn local_time(record: &Record) -> DateTime {
    Offset::UTC.to_datetime(Timestamp::from_microsecond(record.time_micros).unwrap_or_default())
}
