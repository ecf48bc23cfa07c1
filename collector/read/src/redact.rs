//! Masks credentials and bounds the size of text before it leaves the collector.

use std::borrow::Cow;

use crate::pattern::pattern;

const MASK: &str = "***";
const MAX_TEXT_BYTES: usize = 16 * 1024;

/// Text that is safe to ship.
pub(crate) fn scrub(text: String) -> String {
    shorten(mask(text))
}

pub(crate) fn scrub_attribute(key: &str, value: String) -> String {
    let is_secret =
        pattern!(r"(?i-u)(?:pass(?:word|wd|phrase)?|token|[a-z_]key|^sig|signature|credentials?)$").is_match(key);
    // Controllers log the object that they work on as key="namespace/name".
    let is_key = key.eq_ignore_ascii_case("key") && !pattern!(r"^[a-z0-9.-]+(?:/[a-z0-9.-]+)?$").is_match(&value);
    if is_secret || is_key { MASK.to_owned() } else { scrub(value) }
}

fn mask(mut text: String) -> String {
    // One cheap search spares nearly every line the six below. Ignoring case would keep it from being vectorised.
    let hint = pattern!(
        r#"pass|(?:secret|key|token|sig|signature|credentials?)\\?"?[=:]|--(?:key|secret|token)|://|bearer |user(?:name)?="#
    );
    if !hint.is_match(&text.to_ascii_lowercase()) {
        return text;
    }
    let secrets = [
        // Mount options, flags and query strings. mount.cifs writes a comma in a password as two.
        pattern!(
            r#"((?i-u:pass(?:word2?|wd|phrase)?|secret|key|token|sig|signature|credentials?)=)(?:\\?"[^"\n]*"|'[^'\n]*'|(?:,,|[^ \t\n,&;"\\\]])+)"#
        ),
        pattern!(
            r#"((?i-u:pass(?:word|wd|phrase)|(?:account|secret|access|user|admin)_?key|token)\\?": ?\\?")[^"\\]+"#
        ),
        pattern!(
            r"((?i-u:--(?:password|passphrase|key|secret|token)|password(?:_in)? (?:-v|--value)) )[^ \t\n\]-][^ \t\n\]]*"
        ),
        pattern!(r"((?i-u:bearer) )[A-Za-z0-9._~+/=-]{16,}"),
        pattern!(r"((?i-u:user(?:name)?)=[^ \t\n,%]+%)[^ \t\n,]+"),
    ];
    for secret in secrets {
        if let Cow::Owned(masked) = secret.replace_all(&text, format!("${{1}}{MASK}")) {
            text = masked;
        }
    }
    match pattern!(r"(://[^ \t\n/:@]*:)[^ \t\n/]+@").replace_all(&text, format!("${{1}}{MASK}@")) {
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
    fn credentials_are_masked() {
        for text in [
            "-o vers=3.0,username=a,password=s3cr3t,uid=0",
            "-o password=x,,s3cr3t,uid=0",
            "-o password=\"a s3cr3t\",uid=0",
            "-o user=bob%s3cr3t,uid=0",
            "-t ceph -o name=admin,secret=s3cr3t== 10.0.0.1:/",
            "rbd map img --id admin --key=s3cr3t",
            "rbd map img --key s3cr3t --id admin",
            "iscsiadm -n node.session.auth.password -v s3cr3t",
            "Get https://admin:s3cr3t@array.example/api: EOF",
            "Get https://admin:p@s3cr3t@array.example/api: EOF",
            "https://x.blob.example/c?sv=2020&sig=s3cr3t&se=1",
            "AccountName=x;AccountKey=s3cr3t;Endpoint=y",
            r#"request {"user":"a","password":"s3cr3t"}"#,
            r#"request {\"password\":\"s3cr3t\"}"#,
            "Authorization: Bearer s3cr3ts3cr3ts3cr3ts3cr3t",
        ] {
            let masked = scrub(text.to_owned());
            assert!(!masked.contains("s3cr3t") && masked.contains(MASK), "{masked}");
        }
    }

    #[test]
    fn structured_credentials_are_masked() {
        for key in ["PASSWORD", "userKey", "secret_key", "key", "sig"] {
            assert_eq!(scrub_attribute(key, "AQB+s3cr3t==".to_owned()), MASK);
        }
        assert_eq!(scrub_attribute("key", "shop/data-0".to_owned()), "shop/data-0");
    }

    #[test]
    fn names_of_secrets_are_evidence_and_stay() {
        for text in [r#"secret "db-password" not found"#, "references non-existent secret key: tls.crt"] {
            assert_eq!(scrub(text.to_owned()), text);
        }
    }

    #[test]
    fn long_text_keeps_both_ends() {
        let short = scrub(format!("start{}end", "é".repeat(50_000)));
        assert!(short.len() < MAX_TEXT_BYTES + 16 && short.starts_with("start") && short.ends_with("end"));
    }
}
