//! Cuts YAML into single objects by indentation, without holding the list around them.

use serde::Deserialize;
use serde::de::Error;
use yaml_serde::Value;

use super::objects::{MAX_OBJECT_BYTES, Syntax, without_position};
use super::{Found, Line, utf8};
use crate::kubernetes::{Header, Manifest};
use crate::pattern::{group, pattern};

/// The parser's time for each word grows with the brackets around it, and it refuses too many only at the end.
const MOST_OPEN_BRACKETS: usize = 1000;

/// How many times over a merged mapping may itself merge another.
const DEEPEST_MERGE: usize = 8;

/// The indentation of the document that begins with this line.
pub(super) fn starts_document(line: &str, following: &[u8]) -> Option<usize> {
    let content = line.trim_start();
    if !["apiVersion:", "- apiVersion:", "kind:", "items:"].iter().any(|start| content.starts_with(start)) {
        return None;
    }
    let fits = pattern!(r"^(?:(?:- )?apiVersion: [^ ]+|kind: [A-Z][A-Za-z]+|items:)\s*$").is_match(content);
    (fits && following.contains(&b':')).then_some(line.len() - content.len())
}

pub(super) struct YamlSplitter {
    indent: usize,
    /// Set while inside a list, once its first item shows the indentation.
    item_indent: Option<usize>,
    in_list: bool,
    was_list: bool,
    has_api_version: bool,
    text: Vec<u8>,
    first_line: u64,
}

impl YamlSplitter {
    pub(super) fn new(indent: usize) -> Self {
        Self {
            indent,
            item_indent: None,
            in_list: false,
            was_list: false,
            has_api_version: false,
            text: Vec::new(),
            first_line: 0,
        }
    }

    /// Returns false for a line that cannot be part of the document, which is then over.
    pub(super) fn push(&mut self, line: &Line, found: &mut Found) -> bool {
        let text = utf8(line.bytes);
        let content = text.trim();
        let indent = text.len() - text.trim_start().len();
        let is_item = content == "-" || content.starts_with("- ");
        let says_nothing = content.is_empty() || content.starts_with('#');
        if self.first_line == 0 {
            self.first_line = line.number;
            (self.in_list, self.was_list) = (is_item, is_item);
        }
        let mut dash_at = None;
        if !line.starts || says_nothing {
            // Part of a long or block value, or a comment.
        } else if self.in_list && is_item && indent == *self.item_indent.get_or_insert(indent) {
            self.emit(found);
            self.first_line = line.number;
            dash_at = line.bytes.iter().position(|&byte| byte == b'-');
        } else if indent < self.indent || (indent == self.indent && !is_item) {
            let repeats = content.starts_with("apiVersion:") && std::mem::replace(&mut self.has_api_version, true);
            if indent < self.indent || repeats || !pattern!(r"^[a-z][A-Za-z]*:(?: |$)").is_match(content) {
                return false;
            }
            if std::mem::take(&mut self.in_list) {
                self.emit(found);
            }
            if content.starts_with("items:") {
                (self.in_list, self.was_list) = (true, true);
                found.recognised += 1;
                self.text.clear();
                return true;
            }
        }
        if (self.in_list || !self.was_list) && self.text.len() <= MAX_OBJECT_BYTES {
            // No tab may indent a line, even one that says nothing.
            if !(line.starts && says_nothing && text[..indent].contains('\t')) {
                self.text.extend_from_slice(line.bytes.strip_suffix(b"\r").unwrap_or(line.bytes));
            }
            // Without its dash, an item is a document.
            if let Some(dash) = dash_at {
                self.text[dash] = b' ';
            }
            self.text.extend(line.ends.then_some(b'\n'));
        }
        true
    }

    fn emit(&mut self, found: &mut Found) {
        if !self.text.trim_ascii().is_empty() {
            found.queue_object(Syntax::Yaml, &self.text, self.first_line);
        }
        self.text.clear();
    }

    pub(super) fn finish(mut self, found: &mut Found) {
        self.emit(found);
    }
}

fn most_open_brackets(text: &str) -> usize {
    let (mut open, mut most) = (0usize, 0);
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => (open, most) = (open + 1, most.max(open + 1)),
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    most
}

fn manifest_in(text: &str) -> Result<Manifest, yaml_serde::Error> {
    if most_open_brackets(text) > MOST_OPEN_BRACKETS {
        return Err(Error::custom(format!("more than {MOST_OPEN_BRACKETS} brackets are open at once")));
    }
    // Only merges need a tree of the whole object.
    if !text.contains("<<") {
        return yaml_serde::from_str(text);
    }
    let mut value: Value = yaml_serde::from_str(text)?;
    for _ in text.matches("<<").take(DEEPEST_MERGE) {
        value.apply_merge()?;
    }
    Manifest::deserialize(&value)
}

pub(super) fn parse(text: &str, first_line: u64, found: &mut Found) {
    let parsed = manifest_in(text).map_err(without_position);
    let first = |field: &regex::Regex| field.captures(text).map(|it| group(&it, 1).to_owned());
    let header = || {
        let kind = first(pattern!(r"(?m)^ {0,2}kind: ([A-Za-z]+)"));
        Some(Header { kind, api_version: first(pattern!(r"(?m)^ {0,2}apiVersion: ([^\s]+)")) })
    };
    found.accept(parsed, header, first_line);
}
