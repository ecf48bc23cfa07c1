//! Parses the objects that were cut out of JSON and YAML, many at a time and on all cores.

use rayon::prelude::*;

use super::damage::NO_BREAK_SPACES;
use super::{Found, json, utf8, yaml};
use crate::clock::Draft;
use crate::kubernetes::{Header, Manifest};

/// etcd stores no object over 1.5 MiB; indentation adds to that.
pub(super) const MAX_OBJECT_BYTES: usize = 8 * 1024 * 1024;
/// Enough to keep the cores busy until the last object of a batch.
const BATCH_BYTES: usize = 1024 * 1024;
/// Fewer are not worth another thread.
const OBJECTS_PER_TASK: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Json,
    Yaml,
}

struct ObjectText {
    syntax: Syntax,
    bytes: Vec<u8>,
    first_line: u64,
}

#[derive(Default)]
pub(super) struct Unparsed {
    objects: Vec<ObjectText>,
    bytes: usize,
}

impl Unparsed {
    pub(super) fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }
}

impl Found {
    pub(super) fn queue_object(&mut self, syntax: Syntax, bytes: &[u8], first_line: u64) {
        if bytes.len() > MAX_OBJECT_BYTES {
            return self.problems.push((first_line, format!("object larger than {} MiB", MAX_OBJECT_BYTES >> 20)));
        }
        self.unparsed.bytes += bytes.len();
        self.unparsed.objects.push(ObjectText { syntax, bytes: bytes.to_vec(), first_line });
    }

    pub(super) fn parse_objects(&mut self) {
        let objects = std::mem::take(&mut self.unparsed).objects;
        if objects.len() <= OBJECTS_PER_TASK {
            self.append(parse(&objects));
        } else {
            for found in objects.par_chunks(OBJECTS_PER_TASK).map(parse).collect::<Vec<_>>() {
                self.append(found);
            }
        }
        self.problems.sort_by_key(|(line, _)| *line);
    }

    fn append(&mut self, other: Self) {
        self.drafts.extend(other.drafts);
        self.declared.extend(other.declared);
        self.problems.extend(other.problems);
        self.recognised += other.recognised;
        self.unread_json = self.unread_json.into_iter().chain(other.unread_json).min();
    }

    /// Records a parsed object, or its fault unless it is of a kind that is not read anyway.
    pub(super) fn accept(
        &mut self,
        parsed: Result<Manifest, String>,
        header: impl FnOnce() -> Option<Header>,
        line: u64,
    ) {
        match parsed {
            Ok(manifest) => {
                self.recognised += u64::from(manifest.metadata.is_some() || manifest.object.is_some());
                if manifest.is_declaration() {
                    self.declared.extend(manifest.into_declared());
                } else {
                    self.drafts.extend(manifest.into_record().map(Draft::exact));
                }
            }
            Err(_) if header().is_some_and(|it| it.is_of_other_kind()) => self.recognised += 1,
            Err(error) => self.problems.push((line, format!("broken object: {error}"))),
        }
    }
}

fn parse(objects: &[ObjectText]) -> Found {
    let mut found = Found::default();
    for object in objects {
        let mut text = utf8(&object.bytes);
        // A web page puts these in, and a message that had one would match no rule.
        if !text.is_ascii() {
            text = text.replace(NO_BREAK_SPACES, " ").into();
        }
        match object.syntax {
            Syntax::Json => json::parse(&text, object.first_line, &mut found),
            Syntax::Yaml => yaml::parse(&text, object.first_line, &mut found),
        }
    }
    found
}

/// The parser counts lines from the start of the object, which would mislead.
pub(super) fn without_position(error: impl ToString) -> String {
    let text = error.to_string();
    text.lines().next().unwrap_or("").split(" at line ").next().unwrap_or("").to_owned()
}
