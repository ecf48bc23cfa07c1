/// A regular expression compiled on first use, so that a run pays only for the formats it meets.
macro_rules! pattern {
    ($source:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is a valid literal"));
        &*COMPILED
    }};
}
pub(crate) use pattern;

/// The text of a capture group; empty if it took no part in the match.
pub(crate) fn group<'t>(captures: &regex::Captures<'t>, index: usize) -> &'t str {
    captures.get(index).map_or("", |found| found.as_str())
}
