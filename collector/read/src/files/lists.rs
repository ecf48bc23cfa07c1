//! Notes which kinds the input lists, so that what such a list lacks is known to be gone.

use std::collections::BTreeMap;

use mountwatch_proto::{FileListing, Record, object::State, record::Body};

use crate::kubernetes::Kind;

#[derive(Default)]
pub(super) struct Lists {
    /// By kind.
    lists: BTreeMap<&'static str, List>,
    /// The newest time that the API server gave. Logs are often saved later than objects are.
    newest: Option<i64>,
}

struct List {
    first_uid: String,
    /// One object may have been asked for by name, and more are probably all.
    has_several: bool,
    /// Empty if its objects are in several, or in none.
    namespace: String,
}

impl Lists {
    /// Takes a record whose time is exact.
    pub(super) fn note(&mut self, record: &Record) {
        if matches!(record.body, Some(Body::Event(_) | Body::Object(_))) {
            self.newest = self.newest.max(Some(record.time_micros));
        }
        // People cut tables and descriptions down to what they think matters, and those have no UIDs.
        let Some(Body::Object(object)) = &record.body else { return };
        let kind = match object.state {
            _ if object.uid.is_empty() => return,
            Some(State::Pod(_)) => Kind::Pod,
            Some(State::Claim(_)) => Kind::Claim,
            Some(State::Volume(_)) => Kind::Volume,
            _ => return,
        };
        let first = || List { first_uid: object.uid.clone(), has_several: false, namespace: object.namespace.clone() };
        let list = self.lists.entry(kind.name()).or_insert_with(first);
        list.has_several |= list.first_uid != object.uid;
        if list.namespace != object.namespace {
            list.namespace.clear();
        }
    }

    pub(super) fn into_records(self) -> impl Iterator<Item = Record> {
        self.lists.into_iter().filter(|(_, list)| list.has_several).filter_map(move |(kind, list)| {
            let listing = FileListing { kind: kind.to_owned(), namespace: list.namespace };
            Some(Record::new(self.newest?, Body::FileListing(listing)))
        })
    }
}
