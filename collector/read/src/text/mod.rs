//! Reads text in which objects, tables, logs and prose may follow each other in any order.

mod command;
mod damage;
mod describe;
mod event_row;
mod event_table;
mod export;
mod json;
mod lines;
mod object_table;
mod objects;
mod quotes;
mod skim;
mod yaml;

use std::borrow::Cow;
use std::io::{self, Read};

use mountwatch_proto::Object;

use self::command::Command;
pub use self::damage::clean;
use self::describe::Descriptions;
use self::event_table::EventTable;
use self::json::JsonSplitter;
use self::lines::{Line, MAX_LINE_BYTES, Stretch, TakeLines};
use self::object_table::ObjectTable;
use self::objects::Unparsed;
use self::yaml::YamlSplitter;
use crate::clock::{Calendar, Draft};
use crate::logs::{self, LogReader, Taken};

/// What reading a stretch of text gave.
#[derive(Default)]
pub(crate) struct Found {
    pub drafts: Vec<Draft>,
    /// What manifests declare, which may not be in any cluster.
    pub(crate) declared: Vec<Object>,
    /// Line numbers, each with what is wrong there.
    pub problems: Vec<(u64, String)>,
    /// Objects, rows and log lines in a known format, whether or not they are about storage.
    pub(crate) recognised: u64,
    /// The first line of some JSON that is neither an object of Kubernetes nor a log's entry.
    pub(crate) unread_json: Option<u64>,
    /// None are left when it is delivered.
    unparsed: Unparsed,
}

/// The block of lines that is being read, apart from logs, which [`LogReader`] tracks.
#[derive(Default)]
enum Block {
    #[default]
    None,
    Json(JsonSplitter),
    Yaml(YamlSplitter),
    Events(Box<EventTable>),
    Objects(ObjectTable),
}

struct TextReader<'a> {
    block: Block,
    log: LogReader,
    descriptions: Descriptions,
    found: Found,
    /// The latest that the text has shown.
    command: Command,
    /// What is left of a broken JSON object is not to be read as quoted messages.
    in_broken_json: bool,
    /// Someone gave this very text, which is no mere member of a folder or archive.
    is_named: bool,
    /// It is short enough for parts of messages to have been quoted in it.
    is_report: bool,
    excerpt: Option<String>,
    deliver: &'a mut dyn FnMut(&mut Found) -> io::Result<()>,
}

/// Hands on what is found as it goes, and returns the year and zone that the text first showed.
pub fn read(
    input: impl Read,
    log: LogReader,
    is_named: bool,
    deliver: &mut dyn FnMut(&mut Found) -> io::Result<()>,
) -> io::Result<Option<Calendar>> {
    let mut reader = TextReader {
        block: Block::None,
        log,
        descriptions: Descriptions::default(),
        found: Found::default(),
        command: Command::default(),
        in_broken_json: false,
        is_named,
        is_report: false,
        excerpt: None,
        deliver,
    };
    let outcome = lines::for_each(input, &mut reader);
    // What came before a read error, such as the cut end of an archive, is still good.
    reader.end_block();
    reader.log.close(false, &mut reader.found.drafts);
    reader.descriptions.flush(&mut reader.found);
    reader.found.parse_objects();
    reader.quote_unread_excerpt();
    (reader.deliver)(&mut reader.found)?;
    outcome.map(|()| reader.log.clock.first_calendar)
}

/// Several times as fast as `String::from_utf8_lossy`.
fn utf8(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

impl TakeLines for TextReader<'_> {
    fn is_whole(&mut self, text: &[u8]) {
        self.is_report = text.len() <= quotes::LONGEST_REPORT;
        self.excerpt = quotes::excerpt(text).filter(|_| self.is_named);
        self.log.is_picked_out = self.excerpt.is_some() || (self.is_named && !text.contains(&b'\n'));
    }

    fn line(&mut self, line: &Line) -> io::Result<()> {
        self.read_line(line);
        self.deliver_if_many()
    }

    fn stretch(&mut self, text: &[u8], number: u64) -> io::Result<Option<Stretch>> {
        let Block::Json(splitter) = &mut self.block else { return Ok(None) };
        let taken = splitter.take_item(text, number, &mut self.found);
        self.deliver_if_many().map(|()| taken)
    }

    fn skips_noise(&mut self, lines: u64) -> bool {
        let skips = matches!(self.block, Block::None) && self.log.is_between_lines();
        if skips {
            self.found.recognised += lines;
            self.log.close(true, &mut self.found.drafts);
        }
        skips
    }
}

impl TextReader<'_> {
    fn deliver_if_many(&mut self) -> io::Result<()> {
        let findings = self.found.drafts.len() + self.found.declared.len() + self.found.problems.len();
        if findings < 256 && !self.found.unparsed.is_full() {
            return Ok(());
        }
        self.found.parse_objects();
        (self.deliver)(&mut self.found)
    }

    fn read_line(&mut self, line: &Line) {
        if self.continue_document(line) {
            return;
        }
        if !line.starts {
            return;
        }
        let is_only_line = line.number == 1 && (line.following.is_empty() || !line.ends);
        if is_only_line && line.bytes.trim_ascii().contains(&b'\r') {
            let problem = r"lines end in a carriage return alone, so some may be lost; convert them with tr '\r' '\n'";
            self.found.problems.push((line.number, problem.to_owned()));
        }
        let text = utf8(line.bytes);
        if line.ends && damage::is_intact_log_line(&text) {
            return self.piece(&text, line.number);
        }
        // Within a message, JSON is a provider's answer.
        let stands_alone = matches!(self.block, Block::None) && !self.log.is_in_message();
        if json::starts_document(&text, line.following, stands_alone)
            && (!logs::is_wrapped_json(&text) || export::starts_entry(&text))
        {
            self.begin(Block::Json(JsonSplitter::default()));
            self.continue_document(line);
        } else if self.in_broken_json && text.trim_start().starts_with('"') {
            // Reported once, with the line that the object began on.
        } else if !line.ends {
            self.found.problems.push((line.number, format!("line longer than {} MiB", MAX_LINE_BYTES >> 20)));
        } else if let Some(indent) = yaml::starts_document(&text, line.following) {
            self.begin(Block::Yaml(YamlSplitter::new(indent)));
            self.continue_document(line);
        } else if text.starts_with('{') {
            self.piece(text.trim_end(), line.number);
        } else {
            damage::framed_lines(&text).for_each(|framed| self.pasted_line(&clean(framed), line.number));
        }
    }

    fn pasted_line(&mut self, text: &str, number: u64) {
        match &damage::split_run_together(text)[..] {
            [] => self.piece(text, number),
            pieces => pieces.iter().for_each(|piece| self.piece(quotes::without_prose(piece), number)),
        }
    }

    /// An excerpt in no known form is one error, however many lines it has.
    fn quote_unread_excerpt(&mut self) {
        let is_unread = self.found.recognised == 0 && self.found.drafts.is_empty();
        let Some(text) = self.excerpt.take().filter(|text| is_unread && quotes::reads_as_error(text)) else { return };
        let lines: Vec<_> = text.lines().map(clean).filter(|line| !damage::is_prompt(line)).collect();
        self.log.quoted_message(quotes::without_prose(&lines.join("\n")), &mut self.found.drafts);
        self.log.close(false, &mut self.found.drafts);
        self.found.recognised += 1;
        self.found.unread_json = None;
    }

    /// Offers the line to an open JSON or YAML document, and says whether it was taken.
    fn continue_document(&mut self, line: &Line) -> bool {
        let (taken, open) = match &mut self.block {
            Block::Json(splitter) => (splitter.push(line, &mut self.found), splitter.is_open() || !line.ends),
            Block::Yaml(splitter) => (splitter.push(line, &mut self.found), true),
            _ => return false,
        };
        if !taken || !open {
            self.end_block();
        }
        taken
    }

    /// One line, or one part of a line that lost its line breaks.
    fn piece(&mut self, text: &str, number: u64) {
        if let Some(row) = event_row::parse_printed(text) {
            self.found.recognised += 1;
            return self.event_row(row);
        }
        if !text.starts_with('{') && logs::find_header(text).is_none() && self.table_line(text) {
            self.found.recognised += 1;
            return;
        }
        let taken = self.log.line(text, &mut self.found.drafts).unwrap_or_else(|error| {
            self.found.problems.push((number, format!("{error:#}")));
            Taken::AsLog
        });
        if taken == Taken::AsLog {
            self.found.recognised += 1;
            return self.end_block();
        }
        if let Block::Events(table) = &mut self.block
            && table.awaits_message()
        {
            return table.continue_row(text);
        }
        // A part of a message stands for itself only where there is nothing for it to be a part of.
        let stands_alone = taken == Taken::No && matches!(self.block, Block::None) && !self.descriptions.is_open();
        let fragment = || (stands_alone && self.is_report).then(|| quotes::fragment(text, self.excerpt.is_some()))?;
        if let Some(message) = quotes::message(text).or_else(fragment) {
            if taken == Taken::Tentatively {
                self.log.give_back_line();
            }
            self.end_block();
            self.found.recognised += 1;
            return self.log.quoted_message(message, &mut self.found.drafts);
        }
        if stands_alone && text.starts_with("{\"") {
            self.found.unread_json.get_or_insert(number);
        }
        if describe::starts_description(text) || damage::is_prompt(text) {
            self.begin(Block::None);
        } else if let Block::Events(table) = &mut self.block {
            table.continue_row(text);
        }
        self.descriptions.push(text, &mut self.found);
        if let Some(command) = Command::parse(text) {
            self.command = command;
        } else {
            self.found.drafts.extend(self.command.listing_shown_by(text));
        }
    }

    /// Takes a header or row of one of kubectl's tables.
    fn table_line(&mut self, text: &str) -> bool {
        if let Some(table) = ObjectTable::from_header(text, &self.command.namespace) {
            self.found.drafts.extend(self.command.listing_of_table(table.kind));
            self.begin(Block::Objects(table));
        } else if let Some(header) = event_row::parse_header(text) {
            self.begin_events(header);
        } else if let Some(row) = event_row::parse(text) {
            self.event_row(row);
        } else if let Block::Objects(table) = &self.block {
            match table.row(text) {
                Some(draft) => self.found.drafts.push(draft),
                None => {
                    self.end_block();
                    return false;
                }
            }
        } else {
            return false;
        }
        true
    }

    fn event_row(&mut self, row: event_row::Row) {
        if !matches!(self.block, Block::Events(_)) {
            self.begin_events(event_row::Header::default());
        }
        if let Block::Events(table) = &mut self.block {
            table.push(row, &mut self.found);
            self.descriptions.clear();
        }
    }

    fn begin_events(&mut self, header: event_row::Header) {
        let subject = self.descriptions.flush(&mut self.found).filter(|_| !header.names_objects);
        self.begin(Block::Events(Box::new(EventTable::new(header, subject, self.command.namespace.clone()))));
    }

    fn begin(&mut self, block: Block) {
        self.end_block();
        self.log.close(false, &mut self.found.drafts);
        self.block = block;
    }

    fn end_block(&mut self) {
        match std::mem::take(&mut self.block) {
            Block::Json(splitter) => {
                self.in_broken_json = splitter.is_open();
                splitter.finish(&mut self.found);
            }
            Block::Yaml(splitter) => splitter.finish(&mut self.found),
            Block::Events(table) => table.finish(&mut self.found),
            Block::Objects(_) | Block::None => {}
        }
    }
}

#[cfg(test)]
mod tests;
