//! Masks credentials. Collectors do it before a record leaves them, and the analyzer does it again for older collectors.
//! Masking twice gives what masking once does, so both copies of a record are the same.
//!
//! ```
//! let masked = mountwatch_mask::text("mount -o user=app,password=hunter2,vers=3.0");
//! assert_eq!(masked, "mount -o user=app,password=***,vers=3.0");
//! ```

mod forms;
mod names;
mod records;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;

use self::names::Secrecy;
pub use self::records::record;

const MASK: &str = "***";

/// The text with its credentials masked. It is borrowed if that changes nothing.
pub fn text(text: &str) -> Cow<'_, str> {
    let mut credentials = forms::credentials_in(text);
    if credentials.iter().all(|span| &text[span.clone()] == MASK) {
        return text.into();
    }
    credentials.sort_by_key(|span| span.start);
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for span in credentials {
        if span.start >= copied {
            masked.push_str(&text[copied..span.start]);
            masked.push_str(MASK);
        }
        copied = copied.max(span.end);
    }
    masked.push_str(&text[copied..]);
    masked.into()
}

/// The value of a structured log line's field, with its credentials masked.
pub fn attribute<'v>(key: &str, value: &'v str) -> Cow<'v, str> {
    let is_credential = match Secrecy::of(key) {
        Some(Secrecy::Certain) => true,
        // Controllers log the object that they work on as key="namespace/name".
        Some(Secrecy::Possible) => !names_an_object(value),
        None => false,
    };
    if is_credential && value != MASK { MASK.to_owned().into() } else { text(value) }
}

fn names_an_object(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    value.splitn(2, '/').all(is_name)
}

fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is valid")
}
