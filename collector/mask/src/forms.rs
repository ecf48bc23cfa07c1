//! The forms in which programs print a credential.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::names::{ENDINGS, Secrecy};
use crate::{pattern, values};

/// A pattern for what leads up to a credential, and how to find that in the text after the match.
struct Form {
    /// `NAME` stands for any credential's name, and `QUOTE` for a quotation mark at any depth of quoting.
    lead: &'static str,
    value: fn(Lead) -> Option<Range<usize>>,
}

struct Lead<'t> {
    captures: Captures<'t>,
    before: &'t str,
    after: &'t str,
}

const FORMS: [Form; 9] = [
    // Mount options, query strings and connection strings.
    Form { lead: "NAME=", value: |lead| Some(values::option(lead.after)) },
    // JSON, YAML, HTTP headers, protobuf's text, and Go's maps and structs.
    Form { lead: r"(?<name>NAME)(?<quote>QUOTE)?:(?<space> ?)", value: after_colon },
    // Flags, and iscsiadm's settings.
    Form {
        lead: r"(?:\B--NAME|password(?:_in)? (?:-v|--value)) +",
        value: |lead| (!lead.after.starts_with('-')).then(|| values::word(lead.after)),
    },
    // A map's entry in protobuf's text, and a container's variable.
    Form {
        lead: r"(?:secrets: ?[<{] ?key: ?QUOTE[^\x22\\]*|(?:key|name)(?:QUOTE)?: ?QUOTENAME)QUOTE,? ?(?:QUOTE)?value(?:QUOTE)?: ?",
        value: |lead| values::quoted(lead.after),
    },
    // The secrets of a CSI request, whatever they are called.
    Form { lead: r"secrets:map\[(?:string\]string\{)?", value: whole_go_map },
    Form { lead: r"secretsQUOTE: ?\{", value: |lead| Some(values::bracketed(lead.after, '}')) },
    Form { lead: r"\bbearer ", value: |lead| Some(values::word(lead.after)).filter(|token| token.len() >= 16) },
    // mount.cifs takes `user=name%password`.
    Form { lead: r"user(?:name)?=[^\s,%]+%", value: |lead| Some(values::option(lead.after)) },
    Form { lead: r"://[^\s/:@]*:", value: url_password },
];

pub(crate) fn credentials_in(text: &str) -> Vec<Range<usize>> {
    // One search spares nearly every line those of the forms. Ignoring case would keep it from being vectorised.
    static HINT: LazyLock<Regex> = LazyLock::new(|| pattern(&FORMS.map(|form| hint(form.lead)).join("|")));
    static LEADS: LazyLock<[Regex; FORMS.len()]> =
        LazyLock::new(|| FORMS.map(|form| pattern(&format!("(?i){}", expand(form.lead)))));

    let mut spans = Vec::new();
    if !HINT.is_match(&text.to_ascii_lowercase()) {
        return spans;
    }
    for (form, lead) in FORMS.iter().zip(&*LEADS) {
        let mut from = 0;
        while let Some(captures) = lead.captures_at(text, from) {
            let Range { start, end } = captures.get_match().range();
            from = end;
            let value = (form.value)(Lead { captures, before: &text[..start], after: &text[end..] });
            if let Some(value) = value.filter(|it| !it.is_empty()) {
                spans.push(end + value.start..end + value.end);
                from = end + value.end;
            }
        }
    }
    spans
}

fn expand(lead: &str) -> String {
    let lead = lead.replace("NAME", &format!("[a-zA-Z0-9_.-]*(?-u:{ENDINGS})")).replace("QUOTE", r#"\\*["']"#);
    lead.replace(r"\b", r"(?-u:\b)").replace(r"\B", r"(?-u:\B)")
}

/// Matches in lower case wherever the lead does. It begins with a word that can be searched for, not with any name.
fn hint(lead: &str) -> String {
    let rest = ["NAME", "(?<name>NAME)"].into_iter().find_map(|name| lead.strip_prefix(name));
    let lead = rest.map_or(lead.to_owned(), |rest| format!("(?:{ENDINGS}){rest}"));
    expand(&lead.replace(r"\b", "").replace(r"\B", ""))
}

/// Errors are chained with colons too, as in `failed to get token: connection refused`, and those are evidence.
fn after_colon(Lead { captures, before, after }: Lead) -> Option<Range<usize>> {
    let name = &captures["name"];
    if name.to_ascii_lowercase().ends_with("authorization") {
        return authorization(after);
    }
    if name.eq_ignore_ascii_case("key") {
        // A label's or a map's key, unless it is a Ceph user's.
        let value = values::word(after);
        return after[value.clone()].ends_with("==").then_some(value);
    }
    let (is_certain, has_space) = (Secrecy::of(name) == Some(Secrecy::Certain), !captures["space"].is_empty());
    let is_field = captures.name("quote").is_some() || !has_space;
    if let Some(inside) = values::quoted(after) {
        return (is_field || is_certain).then_some(inside);
    }
    if captures.name("quote").is_some() {
        // A quoted object's name in an error, or JSON that has no text here.
        return None;
    }
    if !has_space && is_within_brackets(before) {
        return Some(values::go_field(after));
    }
    let word = values::word(after);
    let begins_line = before.trim_end_matches([' ', '\t', '-']).ends_with('\n');
    let is_whole_line = begins_line && after[word.end..].chars().next().is_none_or(|next| next == '\n');
    let is_error_code = after[word.end..].starts_with(':');
    (is_certain && (is_whole_line || (looks_random(&after[word.clone()]) && !is_error_code))).then_some(word)
}

/// What follows the scheme, in a header or in Go's print of one.
fn authorization(text: &str) -> Option<Range<usize>> {
    static SCHEME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?i)^[\[\\"']*(?:basic|bearer|token|negotiate|ntlm|sharedkey(?:lite)?|aws|pveapitoken) "#)
    });
    let start = SCHEME.find(text)?.end();
    let value = values::word(&text[start..]);
    let is_prose = text[start..][value.clone()].bytes().all(|byte| byte.is_ascii_lowercase());
    (!is_prose).then_some(start + value.start..start + value.end)
}

fn whole_go_map(lead: Lead) -> Option<Range<usize>> {
    let closer = if lead.captures[0].ends_with('{') { '}' } else { ']' };
    Some(values::bracketed(lead.after, closer))
}

fn url_password(lead: Lead) -> Option<Range<usize>> {
    let authority = lead.after.split([' ', '\t', '\n', '/']).next()?;
    Some(0..authority.rfind('@')?)
}

/// It looks no further back than a struct is long, so that hostile text costs no more than other text.
fn is_within_brackets(before: &str) -> bool {
    let mut depth = 0;
    for byte in before.bytes().rev().take(4096) {
        match byte {
            b']' | b'}' => depth += 1,
            b'[' | b'{' if depth == 0 => return true,
            b'[' | b'{' => depth -= 1,
            _ => {}
        }
    }
    false
}

/// Neither a word, a status code, a path nor an address.
fn looks_random(word: &str) -> bool {
    let is_address = word.starts_with('/') || word.contains("://");
    let has = |test: fn(&u8) -> bool| word.as_bytes().iter().any(test);
    word.len() >= 6 && has(u8::is_ascii_alphabetic) && has(u8::is_ascii_digit) && !is_address
}
