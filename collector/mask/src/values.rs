//! Where a credential ends. It may hold any character, so each of these takes too much rather than too little.
//!
//! Each takes the text from the value's first character on, and gives a range of that.

use std::ops::Range;

/// What closes the sentence or the quotation around a value.
const CLOSERS: [char; 8] = ['"', '\'', '\\', ')', ']', '}', ':', '.'];

/// The inside of a quotation, which may itself be quoted to any depth. `None` if none begins here.
pub(crate) fn quoted(text: &str) -> Option<Range<usize>> {
    let backslashes = text.len() - text.trim_start_matches('\\').len();
    let quote = text[backslashes..].chars().next().filter(|it| ['"', '\''].contains(it))?;
    let start = backslashes + 1;
    let line = text[start..].split('\n').next().unwrap_or("");
    for (at, _) in line.match_indices(quote) {
        // Each level of quoting doubles the backslashes, so the closing quote has those of the opening one, after
        // any that belong to the value.
        let escapes = at - line[..at].trim_end_matches('\\').len();
        if escapes % (2 * (backslashes + 1)) == backslashes {
            return Some(start..start + at - backslashes);
        }
    }
    Some(start..start + line.len())
}

/// Up to the next space.
pub(crate) fn word(text: &str) -> Range<usize> {
    quoted(text).unwrap_or_else(|| without_closers(first_word(text)))
}

/// A mount option's value, up to the next `,name=`. A password may hold commas, which mount.cifs writes as two.
pub(crate) fn option(text: &str) -> Range<usize> {
    if let Some(inside) = quoted(text) {
        return inside;
    }
    let word = first_word(text);
    let begins_option = |&at: &usize| !word[..at].ends_with(',') && starts_with_name(&word[at + 1..], "=");
    let begins_json_field = |&at: &usize| word[..at].ends_with('"') && word[at + 1..].starts_with(['"', '\\']);
    let mut commas = word.match_indices(',').map(|(at, _)| at);
    let end = commas.find(|at| begins_option(at) || begins_json_field(at)).unwrap_or(word.len());
    without_closers(&word[..end])
}

/// A field of a Go map or struct, which prints its text bare: up to the next ` Name:`, or the closing bracket.
pub(crate) fn go_field(text: &str) -> Range<usize> {
    if let Some(inside) = quoted(text) {
        return inside;
    }
    let line = text.split('\n').next().unwrap_or("");
    let mut ends = line.match_indices(' ').map(|(at, _)| at);
    let is_end = |&at: &usize| {
        starts_with_name(&line[at + 1..], ":") || line[..at].trim_end_matches([':', '.']).ends_with([']', '}', ','])
    };
    let end = ends.find(is_end).unwrap_or(line.len());
    0..line[..end].trim_end_matches(|it| it == ',' || CLOSERS.contains(&it)).len()
}

/// All of a Go map or a JSON object, from after its opening bracket.
pub(crate) fn bracketed(text: &str, closer: char) -> Range<usize> {
    let line = text.split('\n').next().unwrap_or("");
    let is_end = |&at: &usize| line[at + 1..].chars().next().is_none_or(|next| " ,]}\"\\".contains(next));
    0..line.match_indices(closer).map(|(at, _)| at).find(is_end).unwrap_or(line.len())
}

fn first_word(text: &str) -> &str {
    text.split([' ', '\t', '\r', '\n']).next().unwrap_or("")
}

fn without_closers(word: &str) -> Range<usize> {
    0..word.trim_end_matches(CLOSERS).len()
}

fn starts_with_name(text: &str, separator: &str) -> bool {
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || "_-./".contains(it));
    text.starts_with(|it: char| it.is_ascii_alphabetic()) && rest.starts_with(separator)
}
