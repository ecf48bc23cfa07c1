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
        owned::record::Body::Object(owned::Object { state: Some(owned::object::State::Attachment(it)), .. }) => {
            for error in it.attach_error.iter_mut().chain(&mut it.detach_error) {
                mask(&mut error.message);
            }
        }
        owned::record::Body::Rejected(rejected) => rejected.payload = masked_payload(&rejected.payload)?,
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
        Some(Body::Object(view::Object { state: Some(State::Attachment(it)), .. })) => {
            it.attach_error.iter().chain(&it.detach_error).any(|error| changes(crate::text(error.message)))
        }
        Some(Body::Rejected(rejected)) => rejected.topic.is_empty() && masked_payload(rejected.payload).is_some(),
        _ => false,
    }
}

/// A record that was set aside for its time is the payload of another. That is never nested further.
fn masked_payload(payload: &[u8]) -> Option<Vec<u8>> {
    let inner = view::Record::decode(payload).ok().filter(|it| !matches!(it.body, Some(Body::Rejected(_))))?;
    record(&inner, payload)
}

fn mask(text: &mut String) {
    *text = crate::text(text).into_owned();
}
