//! Cuts JSON into single objects without holding the list around them.

use super::lines::Stretch;
use super::objects::{MAX_OBJECT_BYTES, Syntax, without_position};
use super::{Found, Line, export};
use crate::pattern::pattern;

/// Unless it `stands_alone`, its first key must be one that Kubernetes' objects or an export's entries begin with.
pub(super) fn starts_document(line: &str, following: &[u8], stands_alone: bool) -> bool {
    let line = line.trim();
    if !line.starts_with(['{', '[']) {
        return false;
    }
    let opening =
        pattern!(r#"^\[?\s*\{\s*(?:"(?:apiVersion|kind|type|object|metadata|items|count|involvedObject|spec)"\s*:|$)"#);
    let opens = |text: &str| opening.is_match(text) || export::starts_entry(text);
    match line {
        "[" => following.trim_ascii() == b"{",
        "{" => {
            following.trim_ascii().starts_with(b"\"")
                && (stands_alone || opens(&format!("{{{}", String::from_utf8_lossy(following))))
        }
        _ => opens(line) || (line.starts_with("{\"") && line.contains("\"metadata\"")),
    }
}

#[derive(Default)]
pub(super) struct JsonSplitter {
    /// The object being read: an item of the list if one is open, else the document.
    text: Vec<u8>,
    first_line: u64,
    first_indent: usize,
    /// A line of the object was no deeper than its first, so indentation says nothing here.
    flat: bool,
    depth: usize,
    /// The depth at which the items of an open list lie.
    items_depth: Option<usize>,
    was_list: bool,
    in_string: bool,
    escaped: bool,
}

impl JsonSplitter {
    pub(super) fn is_open(&self) -> bool {
        self.depth > 0
    }

    /// Returns false for a line that cannot be part of the document, which is then over.
    pub(super) fn push(&mut self, line: &Line, found: &mut Found) -> bool {
        let content = line.bytes.trim_ascii_start();
        let indent = line.bytes.len() - content.len();
        if let Some(first) = content.first().filter(|_| line.starts) {
            let is_value =
                || pattern!(r"^(?:-?[0-9.]+|true|false|null),?\s*$").is_match(&String::from_utf8_lossy(content));
            if !b"\"{}[],".contains(first) && !is_value() {
                return false;
            }
            // A sibling begins while this object is open: it lost a bracket or its end.
            if !self.text.is_empty() && indent <= self.first_indent {
                if *first == b'{' && !self.flat {
                    return false;
                }
                self.flat |= *first == b'"';
            }
            (self.in_string, self.escaped) = (false, false);
        }
        let bytes = if line.starts { content } else { line.bytes };
        let (mut from, mut next) = (0, 0);
        while let Some(at) = self.next_bracket(bytes, next) {
            next = at + 1;
            match bytes[at] {
                b'{' | b'[' => {
                    if self.depth <= 1 && bytes[at] == b'[' && self.items_depth.is_none() {
                        self.keep(&bytes[std::mem::replace(&mut from, at)..at]);
                        let key = self.text.trim_ascii_end().strip_suffix(b":").map(<[u8]>::trim_ascii_end);
                        if self.depth == 0
                            || key.is_some_and(|key| key.ends_with(b"\"items\"") || key.ends_with(b"\"events\""))
                        {
                            (self.items_depth, self.was_list) = (Some(self.depth + 1), true);
                            found.recognised += self.depth as u64;
                            self.text.clear();
                        }
                    } else if self.depth == self.items_depth.unwrap_or(0) {
                        (from, self.first_line, self.first_indent) = (at, line.number, indent);
                        self.was_list &= self.depth > 0;
                    }
                    self.depth += 1;
                }
                b'}' | b']' if self.depth > 0 => {
                    let was_in_object = self.in_object();
                    self.depth -= 1;
                    if was_in_object && !self.in_object() {
                        self.text.extend_from_slice(&bytes[from..=at]);
                        found.queue_object(Syntax::Json, &self.text, self.first_line);
                        self.text.clear();
                    }
                    self.items_depth = self.items_depth.filter(|&items| self.depth >= items);
                }
                _ => {}
            }
        }
        self.keep(&bytes[from..]);
        true
    }

    /// Takes the item that `text` begins with, if it is indented as kubectl does it. Such a line has its brackets at its
    /// ends, so its strings need no reading.
    pub(super) fn take_item(&mut self, text: &[u8], first_line: u64, found: &mut Found) -> Option<Stretch> {
        if self.items_depth != Some(self.depth) {
            return None;
        }
        let stretch = indented_object(text, &mut self.text);
        if stretch.is_some() {
            self.first_line = first_line;
            found.queue_object(Syntax::Json, &self.text, first_line);
        }
        self.text.clear();
        stretch
    }

    /// The first from `at` on that is in no string.
    fn next_bracket(&mut self, bytes: &[u8], mut at: usize) -> Option<usize> {
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) {
                // Whatever it is, it is part of the string.
            } else if self.in_string {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..])?;
                self.escaped = bytes[at] == b'\\';
                self.in_string = self.escaped;
            } else if matches!(bytes[at], b'{' | b'}' | b'[' | b']') {
                return Some(at);
            } else {
                self.in_string = bytes[at] == b'"';
            }
            at += 1;
        }
        None
    }

    fn in_object(&self) -> bool {
        self.items_depth.map_or(self.depth > 0 && !self.was_list, |items| self.depth > items)
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.in_object() && self.text.len() <= MAX_OBJECT_BYTES {
            self.text.extend_from_slice(bytes);
        }
    }

    pub(super) fn finish(self, found: &mut Found) {
        if self.in_object() {
            found.problems.push((self.first_line, "broken JSON: the object does not end".to_owned()));
        } else if self.items_depth.is_some() {
            found.problems.push((self.first_line, "broken JSON: the list does not end after this item".to_owned()));
        }
    }
}

/// Copies it to `object` without its indentation. `None` unless it ends in `text`, as deep as it began.
fn indented_object(text: &[u8], object: &mut Vec<u8>) -> Option<Stretch> {
    let first_indent = text.iter().position(|&byte| byte != b' ').filter(|&at| text[at] == b'{')?;
    let (mut start, mut depth) = (0, 0);
    for (end, lines) in memchr::memchr_iter(b'\n', text).zip(1..) {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        let content = line.trim_ascii_start();
        let (is_nested, content) = (line.len() - content.len() > first_indent, content.trim_ascii_end());
        match (is_nested, depth, content) {
            (false, 0, b"{") | (true, 1.., [b'"' | b'{' | b'[', ..]) => {}
            (true, 2.., [b'}' | b']', ..]) => depth -= 1,
            (false, 1, b"}" | b"},") => {
                object.push(b'}');
                return Some(Stretch { bytes: start, lines });
            }
            _ => return None,
        }
        depth += usize::from(matches!(content, [.., b'{' | b'[']));
        object.extend_from_slice(content);
    }
    None
}

pub(super) fn parse(text: &str, first_line: u64, found: &mut Found) {
    if export::starts_entry(text) {
        match serde_json::from_str(text) {
            Ok(entry) => export::read(&entry, first_line, found),
            Err(error) => found.problems.push((first_line, format!("broken JSON: {}", without_position(error)))),
        }
    } else if pattern!(r#""(?:metadata|kind)""#).is_match(text) {
        let parsed = serde_json::from_str(text).map_err(without_position);
        found.accept(parsed, || serde_json::from_str(text).ok(), first_line);
    } else {
        found.unread_json.get_or_insert(first_line);
    }
}
