//! What a request asks to see, within what its token allows.

use anyhow::{Context, anyhow};
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;

use super::access::Grant;
use super::adhoc::Range;
use crate::worker::Refusal;
use mountwatch_query::{Filter, Viewer};

pub(super) struct Asked {
    pub(super) range: Range,
    pub(super) viewer: Viewer,
    /// The parameters that are no filter.
    pub(super) others: Vec<(String, String)>,
}

impl<S: Send + Sync> FromRequestParts<S> for Asked {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let read = || {
            let Grant(granted) = parts.extensions.get().cloned().context("the route is not guarded")?;
            let (mut range, mut asked, mut others) = (Range::default(), Filter::default(), Vec::new());
            for (key, value) in Query::<Vec<(String, String)>>::try_from_uri(&parts.uri)?.0 {
                let time = || value.parse().with_context(|| format!("{key} takes a time such as 2026-03-02T02:00:00Z"));
                match key.as_str() {
                    "since" => {
                        range.since =
                            Some(humantime::parse_duration(&value).context("since takes a duration such as 6h")?)
                    }
                    "from" => range.from = Some(time()?),
                    "to" => range.to = Some(time()?),
                    key if Filter::KEYS.contains(&key) => asked.add(key, value)?,
                    _ => others.push((key, value)),
                }
            }
            anyhow::ensure!(range.to.is_none_or(|to| range.from < Some(to)), "the range ends before it begins");
            Ok(Self { range, viewer: Viewer { granted, asked }, others })
        };
        read().map_err(Refusal::Failed)
    }
}

impl Asked {
    /// A misspelt filter would otherwise give the whole fleet.
    pub(super) fn taking_only(self, others: &[&str]) -> Result<Self, Refusal> {
        let Some((unknown, _)) = self.others.iter().find(|(key, _)| !others.contains(&key.as_str())) else {
            return Ok(self);
        };
        let known = [&Filter::KEYS[..], &["since", "from", "to"], others].concat().join(", ");
        Err(Refusal::Failed(anyhow!("there is no parameter {unknown:?}; this route takes {known}")))
    }

    pub(super) fn other(&self, name: &str) -> Option<String> {
        self.others.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.clone())
    }
}
