//! Masks credentials and bounds the size of text before it leaves the collector.

use std::borrow::Cow;

const MAX_TEXT_BYTES: usize = 16 * 1024;

/// Text that is safe to ship.
pub(crate) fn scrub(text: String) -> String {
    shorten(masked(text, mountwatch_mask::text))
}

pub(crate) fn scrub_attribute(key: &str, value: String) -> String {
    shorten(masked(value, |value| mountwatch_mask::attribute(key, value)))
}

fn masked(text: String, mask: impl Fn(&str) -> Cow<str>) -> String {
    match mask(&text) {
        Cow::Owned(masked) => masked,
        Cow::Borrowed(_) => text,
    }
}

/// Keeps both ends: the subject comes first and the deepest cause last.
fn shorten(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    let head = text.floor_char_boundary(MAX_TEXT_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_TEXT_BYTES / 2);
    format!("{} […] {}", &text[..head], &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_keeps_both_ends() {
        let short = scrub(format!("start{}end", "é".repeat(50_000)));
        assert!(short.len() < MAX_TEXT_BYTES + 16 && short.starts_with("start") && short.ends_with("end"));
    }
}
