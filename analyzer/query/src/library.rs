//! The SQL files in `queries/`, the user's own detectors, and the named settings that they use.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, File, include_dir};
use serde::{Deserialize, Serialize};

use super::catalog::DETECTED;
use super::tokens::{reads_table, substitute, words};
use super::{Pace, quoted};

static QUERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../queries");

const MADE_OF_DETECTORS: [&str; 5] =
    ["findings", "finding_episodes", "incidents", "incident_episodes", "stored_incidents"];

/// A file's leading comment describes it, and may hold `-- key: value` directives.
#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    pub sql: String,
    pub(super) is_users: bool,
}

fn comments(sql: &str) -> impl Iterator<Item = &str> {
    sql.lines().map_while(|line| line.strip_prefix("--")).map(str::trim)
}

pub(super) fn directive<'s>(sql: &'s str, key: &str) -> Option<&'s str> {
    comments(sql).find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}

impl Query {
    pub fn title(&self) -> &str {
        comments(&self.sql).next().unwrap_or("")
    }

    pub fn directive(&self, key: &str) -> Option<&str> {
        directive(&self.sql, key)
    }

    pub fn parameters(&self) -> Vec<&str> {
        self.directive("parameters").unwrap_or("").split_whitespace().collect()
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Setting {
    /// A number, or a duration such as `10m`, which SQL sees as seconds.
    pub(super) value: String,
    pub(super) meaning: String,
}

#[derive(Serialize, Deserialize)]
pub struct Library {
    pub(crate) views: BTreeMap<String, Query>,
    /// Pieces of SQL that a query can name as `$name`.
    pub(super) expressions: BTreeMap<String, Query>,
    pub(super) detectors: BTreeMap<String, Query>,
    pub questions: BTreeMap<String, Query>,
    pub panels: BTreeMap<String, Query>,
    pub metrics: BTreeMap<String, Query>,
    pub(super) settings: BTreeMap<String, Setting>,
}

/// The SQL files in a folder and in those within it, by name.
fn embedded(folder: &str) -> BTreeMap<String, Query> {
    let folders = QUERIES.get_dir(folder).into_iter().flat_map(|folder| folder.dirs().chain([folder]));
    let query = |file: &File| {
        let name = file.path().file_name()?.to_str()?.strip_suffix(".sql")?;
        Some((name.to_owned(), Query { sql: file.contents_utf8()?.to_owned(), is_users: false }))
    };
    folders.flat_map(Dir::files).filter_map(query).collect()
}

fn number(value: &str) -> Option<f64> {
    let plain = value.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    plain.or_else(|| Some(humantime::parse_duration(value).ok()?.as_secs_f64()))
}

impl Library {
    /// A user's detector replaces a built-in one of the same name. `overrides` are `name=value`.
    pub fn load(user_detectors: Option<&Path>, overrides: &[String]) -> Result<Self> {
        let settings =
            QUERIES.get_file("settings.toml").and_then(|file| file.contents_utf8()).context("no settings")?;
        let (mut views, mut detectors) = (embedded("views"), embedded("detectors"));
        views
            .extend(embedded("steps").into_iter().chain(detectors.extract_if(.., |name, _| name.starts_with("step_"))));
        let mut library = Self {
            views,
            expressions: embedded("expressions"),
            detectors,
            questions: embedded("questions"),
            panels: embedded("panels"),
            metrics: embedded("metrics"),
            settings: toml::from_str(settings)?,
        };
        if let Some(folder) = user_detectors {
            for entry in std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
                let path = entry?.path();
                if let Some(name) = path.file_stem().filter(|_| path.extension().is_some_and(|it| it == "sql")) {
                    let sql =
                        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
                    library.detectors.insert(
                        name.to_string_lossy().into_owned(),
                        Query { sql: sql.trim_start_matches('\u{feff}').to_owned(), is_users: true },
                    );
                }
            }
        }
        for view in MADE_OF_DETECTORS {
            if let Some((name, _)) =
                library.detectors.iter().find(|(_, query)| query.is_users && reads_table(&query.sql, view))
            {
                bail!("the detector {name} reads the {view} view, which is made of the detectors");
            }
        }
        for assignment in overrides {
            let (name, value) = assignment.split_once('=').context("--set takes NAME=VALUE")?;
            let Some(setting) = library.settings.get_mut(name) else {
                bail!("no setting is named {name}; `mountwatch sql 'SELECT * FROM settings'` lists them")
            };
            ensure!(number(value).is_some(), "{name} takes a number or a duration such as 10m, not {value:?}");
            value.clone_into(&mut setting.value);
        }
        Ok(library)
    }

    pub fn detectors_of(&self, pace: Pace) -> impl Iterator<Item = &String> {
        let pace_of = |query: &Query| match query.directive("survey") {
            _ if query.is_users => Pace::Apart,
            Some(_) => Pace::Survey,
            None => Pace::EveryEvaluation,
        };
        self.detectors.iter().filter(move |(_, query)| pace_of(query) == pace).map(|(name, _)| name)
    }

    /// False only if no word of the statement leads to that table, through any number of views and detectors.
    pub fn may_read_observations(&self, sql: &str) -> bool {
        let (mut ahead, mut seen) = (words(sql).collect::<Vec<_>>(), HashSet::new());
        while let Some(word) = ahead.pop() {
            if word.starts_with("stored_observations") {
                return true;
            }
            let detectors = DETECTED.contains(&&*word).then(|| self.detectors.values()).into_iter().flatten();
            let queries = self.views.get(&word).into_iter().chain(self.expressions.get(&word)).chain(detectors);
            if seen.insert(word) {
                ahead.extend(queries.flat_map(|it| words(&it.sql).chain(words(it.directive("needs").unwrap_or("")))));
            }
        }
        false
    }

    pub fn detectors_may_read_observations(&self) -> bool {
        DETECTED.iter().any(|table| self.may_read_observations(table))
    }

    pub fn setting(&self, name: &str) -> Option<f64> {
        number(&self.settings.get(name)?.value)
    }

    /// The SQL of a ready-made question, with its arguments filled in as text.
    pub fn question(&self, name: &str, arguments: &[String]) -> Result<String> {
        let query = self
            .questions
            .get(name)
            .with_context(|| format!("no question is named {name}; `mountwatch ask` lists them"))?;
        let parameters = query.parameters();
        ensure!(
            parameters.len() == arguments.len(),
            "usage: mountwatch ask {name} {}",
            parameters.join(" ").to_uppercase()
        );
        Ok(substitute(&query.sql, |name| Some(quoted(&arguments[parameters.iter().position(|it| *it == name)?]))))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_built_in_detector_reads_what_detectors_make() {
        let library = super::Library::load(None, &[]).unwrap();
        for (name, query) in &library.detectors {
            assert!(!super::MADE_OF_DETECTORS.iter().any(|view| super::reads_table(&query.sql, view)), "{name}");
        }
    }

    #[test]
    fn observations_are_found_behind_views_and_detectors() {
        let library = super::Library::load(None, &[]).unwrap();
        let may_read = |table: &str| library.may_read_observations(&format!("SELECT * FROM {table} -- observations"));
        for table in ["OBSERVATIONS", "nodes, public.\"observations\"", "'observations'", "attach_slots"] {
            assert!(may_read(table), "{table}");
        }
        // The steps are those that join findings into incidents.
        for table in ["episodes", "attach_failure_rates", "incidents", "step_waiters", "step_changes"] {
            assert!(!may_read(table), "{table}");
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ours.sql"), "SELECT * FROM observations").unwrap();
        let with_ours = super::Library::load(Some(folder.path()), &[]).unwrap();
        assert!(with_ours.may_read_observations("SELECT * FROM incidents"));
    }
}
