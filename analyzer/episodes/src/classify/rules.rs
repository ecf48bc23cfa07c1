//! Loads the built-in rules and the user's own.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Context, Result, anyhow, ensure};
use bumpalo::Bump;
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

use super::diagnosis::{Cache, normalised};
use super::matcher::{Matcher, Rule};
use super::subject::unescape;
use super::vocabulary::{Depth, Operation, Outcome, Retry, Role, Scope};

static PHRASES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../rules/phrases");
pub(super) static REMEDIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../rules/remedies");
const CAUSES: &str = include_str!("../../../rules/causes.toml");
const STATEMENTS: &str = include_str!("../../../rules/statements.toml");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    cause: Vec<Cause>,
    rule: Vec<Rule>,
    /// Read into `rule`.
    remedy: Vec<Rule>,
    statement: Vec<Statement>,
    reasons: HashMap<String, Meaning>,
}

/// What a cause means to an operator; `rules/causes.toml` explains the fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    pub id: String,
    #[serde(default = "specific")]
    pub(crate) depth: Depth,
    #[serde(default)]
    pub scope: Scope,
    pub title: String,
    #[serde(default)]
    pub retry: Retry,
    #[serde(default)]
    pub(crate) precondition: bool,
    #[serde(default)]
    pub check: String,
    pub caution: Option<String>,
}

/// What to do about one failure.
pub struct Remedy<'r> {
    pub check: &'r str,
    pub retry: Retry,
    pub caution: Option<&'r str>,
    pub source: Option<&'r str>,
}

fn specific() -> Depth {
    Depth::Specific
}

#[derive(Deserialize)]
struct Statement {
    any: Vec<String>,
    #[serde(flatten)]
    meaning: Meaning,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Meaning {
    pub(super) operation: Option<Operation>,
    pub(super) outcome: Outcome,
    #[serde(default)]
    pub(super) role: Role,
    #[serde(default)]
    pub(super) wraps: bool,
    pub(super) stage: Option<u8>,
}

pub struct Rules {
    causes: BTreeMap<String, Cause>,
    statements: (AhoCorasick, Vec<Meaning>),
    pub(super) reasons: HashMap<String, Meaning>,
    user_rules: Vec<Rule>,
    /// Compiled on the first failure, which a query on a store never meets.
    matcher: OnceLock<Matcher>,
    pub(super) cache: Cache,
    hash: String,
    user_files: Vec<(String, String)>,
}

fn built_in_rules() -> impl Iterator<Item = &'static str> {
    let files = PHRASES.files().chain(REMEDIES.files());
    files.filter(|file| file.path().extension().is_some_and(|it| it == "toml")).filter_map(|file| file.contents_utf8())
}

fn parse(text: &str) -> Result<File> {
    let mut file: File = toml::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let line = error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        anyhow!("line {}: {}", line + 1, error.message())
    })?;
    file.rule.iter_mut().for_each(|rule| rule.names_cause = true);
    file.rule.append(&mut file.remedy);
    Ok(file)
}

impl Rules {
    pub fn load(user_files: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((path.display().to_string(), text))
        };
        Self::of(user_files.iter().map(read).collect::<Result<_>>()?)
    }

    /// Takes the name and text of each of the user's files.
    pub fn of(user_files: Vec<(String, String)>) -> Result<Self> {
        let built_in = [CAUSES, STATEMENTS].map(|text| ("the built-in rules".to_owned(), text.to_owned()));
        let texts = [&built_in[..], &user_files].concat();
        let (mut causes, mut all) = (BTreeMap::new(), File::default());
        for (name, text) in &texts {
            let file = parse(text).with_context(|| name.clone())?;
            causes.extend(file.cause.into_iter().map(|cause| (cause.id.clone(), cause)));
            for rule in &file.rule {
                ensure!(
                    causes.contains_key(&rule.cause),
                    "{name}: no cause has the id {:?}; add a [[cause]] for it",
                    rule.cause
                );
                ensure!(rule.is_well_formed(), "{name}: a [[rule]] needs `any`, and only a [[remedy]] takes `drivers`");
            }
            let phrases = file.rule.iter().flat_map(Rule::patterns).chain(file.statement.iter().flat_map(|it| &it.any));
            ensure!(!phrases.flat_map(|phrase| phrase.split(" * ")).any(str::is_empty), "{name}: a pattern is empty");
            let is_complete = |it: &Meaning| it.operation.is_some() || it.outcome == Outcome::Unrelated;
            let mut meanings = file.statement.iter().map(|it| &it.meaning).chain(file.reasons.values());
            ensure!(meanings.all(is_complete), "{name}: a statement has no operation");
            all.rule.extend(file.rule);
            // The user's come first, and so win over an equal phrase.
            all.statement.splice(..0, file.statement);
            all.reasons.extend(file.reasons);
        }
        let phrases = all.statement.iter().flat_map(|it| it.any.iter().map(|phrase| (phrase, it.meaning)));
        let (phrases, meanings): (Vec<_>, Vec<_>) = phrases.unzip();
        let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(phrases)?;
        let mut sources: Vec<&str> = built_in_rules().chain([env!("CARGO_PKG_VERSION")]).collect();
        sources.extend(texts.iter().map(|(_, text)| text.as_str()));
        Ok(Self {
            causes,
            statements: (searcher, meanings),
            reasons: all.reasons,
            user_rules: all.rule,
            matcher: OnceLock::new(),
            cache: Cache::default(),
            hash: crate::hash::stable_id(&sources),
            user_files,
        })
    }

    /// As they were when they were read.
    pub fn user_files(&self) -> &[(String, String)] {
        &self.user_files
    }

    /// Changes whenever the same records might give other episodes.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn cause(&self, id: &str) -> Option<&Cause> {
        self.causes.get(id)
    }

    /// The advice of the heaviest rule for this cause that has some and matches the message, else the cause's own.
    pub fn remedy(&self, cause: &str, operation: &str, driver: &str, message: &str) -> Option<Remedy<'_>> {
        let general = self.cause(cause)?;
        let has_advice = |rule: &Rule| rule.check.is_some() || rule.retry.is_some() || rule.caution.is_some();
        let driver = if driver.is_empty() { message } else { driver };
        let is_wanted = |rule: &Rule| {
            rule.cause == cause && has_advice(rule) && rule.applies_to(operation) && rule.is_for_driver(driver)
        };
        let rule = self.matcher().best(&normalised(unescape(message, &Bump::new())), is_wanted).map(|(rule, _)| rule);
        Some(Remedy {
            check: rule.and_then(|it| it.check.as_deref()).unwrap_or(&general.check),
            retry: rule.and_then(|it| it.retry).unwrap_or(general.retry),
            caution: rule.and_then(|it| it.caution.as_deref()).or(general.caution.as_deref()),
            source: rule.and_then(|it| it.source.as_deref()),
        })
    }

    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.causes.values()
    }

    /// The first statement in the text, and where its phrase ends.
    pub(super) fn statement_in(&self, text: &str) -> Option<(Meaning, usize)> {
        self.statements.0.find(text).map(|found| (self.statements.1[found.pattern()], found.end()))
    }

    /// Does now what the first failure would otherwise wait for.
    pub fn compile(&self) {
        self.matcher();
    }

    pub(super) fn matcher(&self) -> &Matcher {
        self.matcher.get_or_init(|| {
            let rules = built_in_rules().flat_map(|text| parse(text).expect("the built-in rules are tested").rule);
            Matcher::new(rules.chain(self.user_rules.iter().cloned()).collect())
        })
    }
}
