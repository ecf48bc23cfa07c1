//! Words a remedy for one failure, with its names in place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use mountwatch_diagnose::is_pasteable;
use mountwatch_episodes::classify::Rules;

const PLACEHOLDERS: [&str; 5] = ["namespace", "pod", "volume", "node", "driver"];
/// What a command does without, by the words before a name that is unknown. It then lists everything, or uses the
/// current namespace.
const WITHOUT_NAME: [(&str, &str); 9] = [
    (" -n ", ""),
    (" | grep ", ""),
    (" --field-selector spec.nodeName=", " -o wide"),
    (" pv ", " pv"),
    (" csinode ", " csinode"),
    (" get node ", " get node"),
    (" describe node ", " describe node"),
    (" get pod ", " get pod"),
    (" describe pod ", " describe pod"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// Whether retrying alone can clear it.
    pub retry: Option<String>,
    pub next_step: Option<String>,
    pub caution: Option<String>,
}

fn filled(text: &str, placeholder: &str, name: Option<&String>) -> String {
    let mark = format!("<{placeholder}>");
    match name.filter(|name| is_pasteable(name)) {
        Some(name) => text.replace(&mark, name),
        None => {
            let commands = WITHOUT_NAME
                .iter()
                .fold(text.to_owned(), |text, (before, instead)| text.replace(&format!("{before}{mark}"), instead));
            commands
                .replace(&format!("{placeholder} {mark}"), placeholder)
                .replace(&mark, &format!("the {placeholder}"))
        }
    }
}

impl Advice {
    /// `example` is one episode: the names for the placeholders, and its `operation` and `message`.
    pub fn on(cause: &str, example: &BTreeMap<String, String>, rules: &Rules) -> Self {
        let text = |key: &str| example.get(key).map_or("", String::as_str);
        let Some(remedy) = rules.remedy(cause, text("operation"), text("driver"), text("message")) else {
            return Self::default();
        };
        let fill =
            |text: &str| PLACEHOLDERS.iter().fold(text.to_owned(), |text, it| filled(&text, it, example.get(*it)));
        let source = remedy.source.map(|address| format!(" See {address}")).unwrap_or_default();
        Self {
            retry: Some(remedy.retry.word().to_owned()),
            next_step: Some(fill(remedy.check) + &source),
            caution: remedy.caution.map(fill),
        }
    }

    /// For a row of `episodes`, whose own next step knows more than its cause does.
    pub(crate) fn for_episode(row: &BTreeMap<String, String>, rules: &Rules) -> Self {
        let general = Self::on(row.get("cause").map_or("", String::as_str), row, rules);
        match row.get("next_step") {
            Some(step) => Self { retry: None, next_step: Some(step.clone()), ..general },
            None => general,
        }
    }

    /// An hour of retries has shown what they are worth.
    pub fn after_failing_for(self, seconds: i64) -> Self {
        Self { retry: self.retry.filter(|retry| seconds < 3600 || retry == "no"), ..self }
    }

    /// Says which cluster its commands are for.
    pub fn in_cluster(self, cluster: Option<&String>) -> Self {
        let place = cluster.map(|name| format!("In {name}: ")).unwrap_or_default();
        Self { next_step: self.next_step.map(|step| place + &step), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_works_without_the_names_that_are_unknown_or_unsafe() {
        let rules = Rules::load(&[]).unwrap();
        let step = |cause: &str, names: &[(&str, &str)]| {
            Advice::on(cause, &names.iter().map(|(key, name)| (key.to_string(), name.to_string())).collect(), &rules)
                .next_step
                .unwrap()
        };
        assert!(rules.causes().all(|cause| !step(&cause.id, &[]).contains('<')));
        let unknown = step("driver_unavailable", &[("node", "a; rm -rf")]);
        assert!(
            unknown.contains("get csinode -o yaml lists the driver") && unknown.contains("pods -A -o wide."),
            "{unknown}"
        );
        assert!(step("driver_unavailable", &[("node", "n-1")]).contains("spec.nodeName=n-1"));
    }
}
