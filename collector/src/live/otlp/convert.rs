//! Reads OTLP log records in the shapes that the OpenTelemetry Collector's receivers give them.

use jiff::tz::TimeZone;
use mountwatch_proto::{Event, Record, Reference, record::Body};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use serde::Deserialize;
use serde_json::Value;

use mountwatch_read::clock::{self, Calendar, Draft, Stamp};
use mountwatch_read::kubernetes::{Manifest, shipped_event};
use mountwatch_read::logs::{self, LogReader, Origin};

/// The records in a request, and an error for each log record that could not be read.
pub(super) fn records(request: ExportLogsServiceRequest) -> (Vec<Record>, Vec<String>) {
    let (mut drafts, mut rejected) = (Vec::new(), Vec::new());
    for group in request.resource_logs {
        let resource = object(group.resource.map(|resource| resource.attributes).unwrap_or_default());
        let mut reader = LogReader::default();
        reader.host =
            ["k8s.node.name", "host.name"].iter().find_map(|key| resource[key].as_str()).unwrap_or("").to_owned();
        for log in group.scope_logs.into_iter().flat_map(|scope| scope.log_records) {
            if let Err(error) = read(log, &resource, &mut reader, &mut drafts) {
                rejected.push(format!("{error:#}"));
            }
        }
        reader.close(true, &mut drafts);
    }
    (drafts.into_iter().filter_map(Draft::dated).collect(), rejected)
}

fn read(log: LogRecord, resource: &Value, reader: &mut LogReader, out: &mut Vec<Draft>) -> anyhow::Result<()> {
    let (body, attributes) = (json(log.body), object(log.attributes));
    let micros = |nanos: u64| (nanos > 0).then_some((nanos / 1000) as i64);
    let written = micros(log.time_unix_nano);
    let time = written.or(micros(log.observed_time_unix_nano)).unwrap_or_else(clock::now);
    let text = |from: &Value, key: &str| from[key].as_str().unwrap_or("").to_owned();
    reader.clock.calendar.get_or_insert(Calendar { near: time, zone: TimeZone::UTC });

    if attributes["k8s.event.reason"].is_string() {
        // k8sevents. The start time is the Event's creation, as Go prints times.
        let start = clock::parse_go_time(&text(&attributes, "k8s.event.start_time")).map(|(start, _)| start);
        let event = Event {
            name: text(&attributes, "k8s.event.name"),
            reason: text(&attributes, "k8s.event.reason"),
            message: body.as_str().unwrap_or("").to_owned(),
            warning: log.severity_text.eq_ignore_ascii_case("warning"),
            object: Some(Reference {
                kind: text(resource, "k8s.object.kind"),
                namespace: [&attributes, resource]
                    .iter()
                    .find_map(|it| it["k8s.namespace.name"].as_str())
                    .unwrap_or("")
                    .to_owned(),
                name: text(resource, "k8s.object.name"),
                uid: text(resource, "k8s.object.uid"),
            }),
            host: text(resource, "k8s.node.name"),
            count: attributes["k8s.event.count"].as_u64().unwrap_or(1).clamp(1, u32::MAX.into()) as u32,
            first_time_micros: start.map_or(time, |start| start.as_microsecond().min(time)),
            ..Event::default()
        };
        out.extend(shipped_event(time, event).map(Draft::exact));
    } else if body["metadata"].is_object() || body["object"].is_object() {
        // k8sobjects, in pull or watch mode.
        let is_change = matches!(body["type"].as_str(), Some("MODIFIED" | "DELETED"));
        let Some(mut record) = Manifest::deserialize(body)?.into_record() else { return Ok(()) };
        if let Some(Body::Object(object)) = &mut record.body {
            (object.watched, record.time_micros) = (is_change, time.max(record.time_micros));
        }
        out.push(Draft::exact(record));
    } else if !body["MESSAGE"].is_null() {
        // journald.
        let (message, origin) = logs::journal_entry(&body)?;
        let host = if resource["k8s.node.name"].is_string() { String::new() } else { origin.host.clone() };
        reader.wrapped_text(&message, &Origin { stamp: Stamp::Exact(time), host, ..origin }, out);
    } else if let Some(lines) = body.as_str() {
        // filelog, with or without its container parser.
        if logs::starts_wrapped(lines) || lines.starts_with("{\"log\":") {
            return lines.lines().try_for_each(|line| reader.line(line, out).map(drop));
        }
        let origin = Origin {
            // The time of reading says nothing about the line's time zone.
            stamp: if written.is_some() || !logs::has_header(lines.as_bytes()) {
                Stamp::Exact(time)
            } else {
                Stamp::Unknown
            },
            component: text(resource, "k8s.container.name"),
            stream: ["log.file.path", "log.file.name", "log.iostream"].map(|key| text(&attributes, key)).concat(),
            host: String::new(),
        };
        reader.wrapped_text(lines, &origin, out);
    }
    Ok(())
}

fn object(pairs: Vec<KeyValue>) -> Value {
    Value::Object(pairs.into_iter().map(|pair| (pair.key, json(pair.value))).collect())
}

fn json(value: Option<AnyValue>) -> Value {
    match value.and_then(|value| value.value) {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::BoolValue(flag)) => flag.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        // Go decodes every JSON number as a float.
        Some(any_value::Value::DoubleValue(number)) if number.fract() == 0.0 => (number as i64).into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        Some(any_value::Value::BytesValue(bytes)) => String::from_utf8_lossy(&bytes).into(),
        Some(any_value::Value::ArrayValue(list)) => list.values.into_iter().map(|item| json(Some(item))).collect(),
        Some(any_value::Value::KvlistValue(list)) => object(list.values),
        _ => Value::Null,
    }
}
