//! Undoes what terminals, web pages and tickets do to text.

use std::borrow::Cow;

use super::quotes::message_opening;
use crate::logs;
use crate::pattern::pattern;

pub(super) const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// Removes colour codes, Markdown's bold, borders, quote marks and carriage returns, and restores plain quotes and spaces.
pub fn clean(line: &str) -> Cow<'_, str> {
    if is_plain(line) && !line.starts_with(['>', '|']) {
        return line.into();
    }
    let line = line.trim_end_matches('\r').trim_start_matches("> ").trim_start_matches("│ ").trim_end_matches('│');
    if let Some(cells) = line.strip_prefix("| ").and_then(|line| line.strip_suffix(" |")) {
        return restore_characters(&cells.replace(" | ", "  ")).into_owned().into();
    }
    restore_characters(line)
}

/// Whether it is one line as klog wrote it, which nothing here would change. Most lines of a large log are.
pub(super) fn is_intact_log_line(line: &str) -> bool {
    logs::find_header(line) == Some(0) && is_plain(line) && logs::find_header(&line[1..]).is_none()
}

fn is_plain(line: &str) -> bool {
    line.is_ascii() && memchr::memchr3(0x1b, b'\r', b'*', line.as_bytes()).is_none()
}

fn restore_characters(line: &str) -> Cow<'_, str> {
    if is_plain(line) {
        return line.into();
    }
    let plain = pattern!(r"\x1b\[[0-9;?]*[A-Za-z]").replace_all(line, "");
    // Three stars are a masked credential, and two before a slash a glob.
    let plain = pattern!(r"(^|[^*])\*\*([A-Za-z][^*]*)\*\*($|[^*])").replace_all(&plain, "$1$2$3");
    let restored = plain.chars().filter_map(|character| match character {
        '“' | '”' | '„' => Some('"'),
        '‘' | '’' => Some('\''),
        space if NO_BREAK_SPACES.contains(&space) => Some(' '),
        '\r' | '\u{feff}' | '\u{200b}' => None,
        other => Some(other),
    });
    restored.collect::<String>().into()
}

/// The lines of a terminal program's window, such as k9s's, which a paste may have run together with their frame.
pub(super) fn framed_lines(line: &str) -> impl Iterator<Item = &str> {
    line.trim_end().strip_suffix("││").unwrap_or(line).split("││")
}

pub(super) fn is_prompt(line: &str) -> bool {
    line.starts_with("```")
        || pattern!(r"^(?:[^ ]*[$#%>❯] |PS [^>]*> |\[[^\]]*\][$#] )(?:kubectl|oc|k|journalctl) ").is_match(line)
}

/// Splits a line wherever a log line, an event row or a description begins in the middle of it. Nothing if none does.
pub(super) fn split_run_together(line: &str) -> Vec<&str> {
    let mut cuts = log_line_starts(line);
    if !cuts.is_empty() {
        // Prose that ran into a log line may quote a message of its own.
        let introduced = pattern!(r#"(?:Error:|skipping:|\):|\]|'|") ?\\?"?$|="$|[0-9a-f]{12}\)?"?\)?: $"#);
        let openings = message_opening().find_iter(line).map(|opening| opening.start());
        cuts.extend(
            openings.filter(|&at| !introduced.is_match(&line[line.floor_char_boundary(at.saturating_sub(24))..at])),
        );
    }
    if logs::find_header(line) != Some(0) || !cuts.is_empty() {
        cuts.extend(super::event_row::row_starts(line));
        cuts.extend(pattern!(r"Name: +[^ ]+ +Namespace: ").find_iter(line).map(|found| found.start()));
    }
    if cuts.is_empty() {
        return Vec::new();
    }
    cuts.push(line.len());
    cuts.sort_unstable();
    let mut from = 0;
    let pieces = cuts.into_iter().map(|cut| &line[std::mem::replace(&mut from, cut)..cut]);
    let pieces: Vec<_> = pieces.filter(|piece| !piece.trim().is_empty()).collect();
    if pieces.len() <= 1 { Vec::new() } else { pieces }
}

/// Where log lines begin, with their syslog prefixes; nothing if the line is one whole log line.
fn log_line_starts(line: &str) -> Vec<usize> {
    const LONGEST_PREFIX: usize = 160;
    let mut starts = Vec::new();
    let mut from = 0;
    while let Some(header) = logs::find_header(&line[from..]).map(|at| from + at) {
        let before = &line[line.floor_char_boundary(header.saturating_sub(LONGEST_PREFIX)).max(from)..header];
        let is_first = from == 0;
        from = header + 1;
        // A header right after a quote is another program's output inside this line's message.
        let is_nested = before.ends_with(['"', '\'']) || before.ends_with("\\n") || before.ends_with("#012");
        if is_nested || (is_first && (header < 24 || logs::starts_wrapped(line))) {
            continue;
        }
        let syslog = pattern!(r"[A-Z][a-z]{2} +[0-9]{1,2} [0-9:.]{8,15} [^ ]+ [^ ]+: $").find(before);
        starts.push(header - syslog.map_or(0, |prefix| prefix.len()));
    }
    starts
}
