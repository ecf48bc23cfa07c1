//! The names under which programs print a credential. Every form uses this one list.

use std::sync::LazyLock;

use regex::Regex;

/// A name counts if it ends with one of these, in any case: `client_secret`, `--secret-key`, `AccountKey`.
pub(crate) const ENDINGS: &str =
    "pass(?:word2?|wd|phrase)?|secret|key|token|sig|signature|credentials?|authorization|_pwd";

/// How surely a name's value is a credential.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Secrecy {
    /// By itself, the word is also Kubernetes' own: for a Secret's name, a label's key or an entry of a work queue.
    Possible,
    Certain,
}

impl Secrecy {
    /// `None` for the name of anything else.
    pub(crate) fn of(name: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| crate::pattern(&format!("(?i-u)(?:{ENDINGS})$")));
        let is_bare = ["key", "secret"].iter().any(|word| name.eq_ignore_ascii_case(word));
        NAME.is_match(name).then_some(if is_bare { Self::Possible } else { Self::Certain })
    }
}
