//! Sets aside a record that is dated after it arrived. Believed, it would move its cluster's time, hide a silence, or
//! end episodes that are open. It is admitted once its time has come, since the wrong clock may have been the ingester's.

use mountwatch_proto::{Record, Rejected, record::Body, view};
use prost::Message;

use crate::time::{self, DAY, MINUTE};

/// Clocks that are kept in step differ by far less.
pub const CLOCK_SKEW: i64 = 5 * MINUTE;

#[derive(Clone, Copy)]
pub struct Arrival {
    time: i64,
    latest_credible: i64,
    /// The time at which they are read.
    present: i64,
}

impl Arrival {
    pub fn at(time: i64) -> Self {
        Self { time, latest_credible: time + CLOCK_SKEW, present: time }
    }

    /// For records that arrived within a day of `time`, or whose time zone may be wrong with no harm to others.
    pub fn within_a_day_of(time: i64) -> Self {
        Self { time, latest_credible: time + DAY + CLOCK_SKEW, present: time }
    }

    /// For stored records, which an ingester has judged already unless it was of the first release.
    pub fn on_day(day: i64, present: i64) -> Self {
        Self { time: day * DAY, latest_credible: present.max((day + 1) * DAY) + CLOCK_SKEW, present }
    }

    /// Whether a record of this time, which was set aside, can now be believed.
    pub(crate) fn has_come(self, time: i64) -> bool {
        time <= self.present + CLOCK_SKEW
    }

    /// The record within one that was set aside, with its bytes, if its time has come.
    pub(crate) fn admitted_from<'a>(self, record: &view::Record<'a>) -> Option<(&'a [u8], view::Record<'a>)> {
        let Some(view::Body::Rejected(rejected)) = &record.body else { return None };
        let inner = view::Record::decode(rejected.payload).ok().filter(|_| rejected.topic.is_empty())?;
        self.has_come(inner.time_micros).then_some((rejected.payload, inner))
    }

    pub fn is_credible(self, time: i64) -> bool {
        time <= self.latest_credible
    }

    /// What takes the place of a record whose time is not credible.
    pub fn set_aside(self, record: &Record) -> Record {
        let date = match time::is_plausible(record.time_micros) {
            true => time::timestamp(record.time_micros).strftime("%F %T UTC").to_string(),
            false => "beyond the calendar".to_owned(),
        };
        let error = format!("{} is dated {date}, which is in the future, and was set aside", name(record));
        let (offset, payload) = (record.id() as i64, record.encode_to_vec());
        Record::new(self.time, Body::Rejected(Rejected { offset, payload, error, ..Rejected::default() }))
    }
}

fn name(record: &Record) -> String {
    let qualified = |namespace: &str, name: &str| format!("{namespace}/{name}").trim_start_matches('/').to_owned();
    match &record.body {
        Some(Body::Event(event)) => {
            let object = event.object.as_ref().map(|it| qualified(&it.namespace, &it.name)).unwrap_or_default();
            format!("the {} event of {object}", event.reason)
        }
        Some(Body::Log(line)) if !line.host.is_empty() => format!("a log line of {}", line.host),
        Some(Body::Log(_)) => "a log line".to_owned(),
        Some(Body::Object(object)) => format!("the state of {}", qualified(&object.namespace, &object.name)),
        Some(Body::Heartbeat(heartbeat)) => {
            format!("a heartbeat for {}", qualified(&heartbeat.node, &heartbeat.source))
        }
        Some(Body::Listing(listing)) => format!("a listing of every {}", listing.kind),
        Some(Body::FileListing(listing)) => format!("a file's list of every {}", listing.kind),
        _ => "a record".to_owned(),
    }
}
