//! Masks a record that is already encoded.

use std::borrow::Cow;

use mountwatch_proto::view::{self, Body, State};
use mountwatch_proto::{self as owned, Record};
use prost::Message;

/// The record with its credentials masked, or `None` if it has none. `view` is `encoded`, decoded.
///
/// A record that is masked loses any fields which only a newer collector knows.
pub fn record(view: &view::Record, encoded: &[u8]) -> Option<Vec<u8>> {
    if !has_credentials(view) {
        return None;
    }
    let mut record = Record::decode(encoded).ok()?;
    match record.body.as_mut()? {
        owned::record::Body::Event(event) => mask(&mut event.message),
        owned::record::Body::Log(line) => {
            mask(&mut line.message);
            for owned::Attribute { key, value } in &mut line.attributes {
                *value = crate::attribute(key, value).into_owned();
            }
        }
        owned::record::Body::Object(object) => match object.state.as_mut()? {
            owned::object::State::Attachment(it) => {
                it.attach_error.iter_mut().chain(&mut it.detach_error).for_each(|error| mask(&mut error.message));
            }
            owned::object::State::Pod(it) => {
                let conditions = [&mut it.unscheduled, &mut it.no_sandbox, &mut it.container_wait];
                conditions.into_iter().flatten().for_each(|condition| mask(&mut condition.message));
            }
            owned::object::State::Claim(it) => {
                it.conditions.iter_mut().for_each(|condition| mask(&mut condition.message))
            }
            owned::object::State::Snapshot(it) => mask(&mut it.error),
            _ => return None,
        },
        owned::record::Body::Rejected(rejected) => {
            rejected.payload = masked_payload(&rejected.topic, &rejected.payload)?
        }
        owned::record::Body::Carried(carried) => mask(&mut carried.message),
        _ => return None,
    }
    Some(record.encode_to_vec())
}

fn has_credentials(record: &view::Record) -> bool {
    let changes = |masked: Cow<str>| matches!(masked, Cow::Owned(_));
    match &record.body {
        Some(Body::Event(event)) => changes(crate::text(event.message)),
        Some(Body::Log(line)) => {
            changes(crate::text(line.message))
                || line.attributes.iter().any(|it| changes(crate::attribute(it.key, it.value)))
        }
        Some(Body::Object(view::Object { state: Some(state), .. })) => match state {
            State::Attachment(it) => {
                it.attach_error.iter().chain(&it.detach_error).any(|error| changes(crate::text(error.message)))
            }
            State::Pod(it) => {
                let mut conditions = [&it.unscheduled, &it.no_sandbox, &it.container_wait].into_iter().flatten();
                conditions.any(|condition| changes(crate::text(condition.message)))
            }
            State::Claim(it) => it.conditions.iter().any(|condition| changes(crate::text(condition.message))),
            State::Snapshot(it) => changes(crate::text(it.error)),
            _ => false,
        },
        Some(Body::Rejected(rejected)) => masked_payload(rejected.topic, rejected.payload).is_some(),
        Some(Body::Carried(carried)) => changes(crate::text(carried.message)),
        _ => false,
    }
}

fn masked_payload(topic: &str, payload: &[u8]) -> Option<Vec<u8>> {
    // A Kafka message that could not be decoded has no fields to go by.
    if !topic.is_empty() {
        let text = String::from_utf8_lossy(payload);
        let masked = crate::text(&text);
        return matches!(masked, Cow::Owned(_)).then(|| masked.as_bytes().to_vec());
    }
    // A record that was set aside for its time is the payload of another. That is never nested further.
    let inner = view::Record::decode(payload).ok().filter(|it| !matches!(it.body, Some(Body::Rejected(_))))?;
    record(&inner, payload)
}

fn mask(text: &mut String) {
    *text = crate::text(text).into_owned();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_could_not_be_decoded_is_masked_as_text() {
        let payload = b"\xff mount -o password=hunter2secret,ro".to_vec();
        let rejected = owned::Rejected { topic: "mountwatch".into(), payload, ..Default::default() };
        let encoded = Record::new(1, owned::record::Body::Rejected(rejected)).encode_to_vec();
        let masked = record(&view::Record::decode(&encoded).unwrap(), &encoded).unwrap();
        let masked = String::from_utf8_lossy(&masked);
        assert!(masked.contains("mount -o password=") && !masked.contains("hunter2"), "{masked}");
    }
}
