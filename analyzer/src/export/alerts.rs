//! Keeps Alertmanager in step with the open findings.
//!
//! An alert's labels are its identity, so they hold only what stays the same while a finding lasts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mountwatch_collector::internal::printable;
use serde_json::{Value, json};
use url::Url;

use crate::evaluate::State;
use crate::shared::Shared;
use mountwatch_episodes::time::{self, MINUTE};
use mountwatch_query::{Finding, Severity};
use mountwatch_store::Store;

const RESEND: Duration = Duration::from_secs(15);
/// An alert outlasts this long an outage of ours, so that a restart causes no second page.
const FINDING_LIFE: i64 = 60 * MINUTE;
const WATCHDOG_LIFE: i64 = 3 * MINUTE;
/// A resolution is repeated this long, in case a replica missed it.
const RESOLVED_FOR: i64 = 5 * MINUTE;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Alerts")]
pub(crate) struct Options {
    /// An Alertmanager to send findings to; repeat it for each replica
    #[arg(
        long = "alertmanager",
        env = "MOUNTWATCH_ALERTMANAGERS",
        hide_env_values = true,
        value_name = "URL",
        value_delimiter = ','
    )]
    alertmanagers: Vec<Url>,
    /// The address of this server's page, for the links in alerts [default: from --listen]
    #[arg(long, env = "MOUNTWATCH_EXTERNAL_URL", value_name = "URL")]
    external_url: Option<Url>,
}

pub(crate) struct Sender {
    shared: Arc<Shared>,
    client: reqwest::Client,
    targets: Vec<String>,
    page: Url,
    /// By id and severity, the findings that have been sent, and when each was last open.
    sent: BTreeMap<(String, Severity), (Finding, i64)>,
}

impl Sender {
    pub(crate) fn new(options: Options, own_url: &str, shared: Arc<Shared>) -> Result<Self> {
        let targets = options
            .alertmanagers
            .iter()
            .map(|url| format!("{}/api/v2/alerts", url.as_str().trim_end_matches('/')))
            .collect();
        let client = reqwest::Client::builder().timeout(Duration::from_secs(10)).build()?;
        Ok(Self {
            shared,
            client,
            targets,
            page: options.external_url.map_or_else(|| own_url.parse(), Ok)?,
            sent: BTreeMap::new(),
        })
    }

    pub(crate) async fn run(mut self, store: Store) -> Result<()> {
        let (mut changes, stop) = (self.shared.view.subscribe(), self.shared.stop.clone());
        // What was firing or had just resolved before a restart may still be firing in Alertmanager.
        for tracked in State::load(&store).await?.findings {
            let was_open_at = tracked.resolved_at.unwrap_or_else(time::now);
            self.sent.insert((tracked.finding.id.clone(), tracked.finding.severity), (tracked.finding, was_open_at));
        }
        while stop.run_until_cancelled(tokio::time::timeout(RESEND, changes.changed())).await.is_some() {
            if let Some(view) = self.shared.view().filter(|_| !self.targets.is_empty()) {
                let alerts = self.alerts(&view.state);
                futures::future::join_all(self.targets.iter().map(|target| self.post(target, &alerts))).await;
            }
        }
        Ok(())
    }

    fn alerts(&mut self, state: &State) -> Vec<Value> {
        let now = time::now();
        self.sent.extend(self.shared.findings(state).into_iter().map(|it| ((it.id.clone(), it.severity), (it, now))));
        self.sent
            .retain(|(_, severity), (_, was_open_at)| *severity > Severity::Info && now - *was_open_at < RESOLVED_FOR);
        let mut alerts: Vec<_> = self
            .sent
            .values()
            .map(|(finding, was_open_at)| self.alert(finding, *was_open_at, *was_open_at == now))
            .collect();
        if !self.shared.is_stale(state) {
            alerts.push(json!({
                "labels": {"alertname": "MountwatchWatchdog", "severity": "none"},
                "annotations": {"summary": "Always firing while mountwatch evaluates. Page when it stops."},
                "startsAt": time::timestamp(now),
                "endsAt": time::timestamp(now + WATCHDOG_LIFE),
                "generatorURL": self.page.as_str(),
            }));
        }
        alerts
    }

    fn alert(&self, finding: &Finding, was_open_at: i64, is_open: bool) -> Value {
        let capitalised = finding
            .kind
            .split('_')
            .flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)));
        let mut link = self.page.clone();
        link.query_pairs_mut().append_pair("finding", &finding.id);
        let slice: Vec<_> = finding.slice.iter().map(|(column, value)| format!("{column}={value}")).collect();
        let annotations = [
            ("summary", Some(finding.summary.clone())),
            (
                "where",
                Some(format!(
                    "{} in {}",
                    slice.join(", "),
                    finding.clusters.as_ref().map_or("the fleet".to_owned(), |it| it.join(", "))
                )),
            ),
            ("since", finding.started_at.map(|time| time.strftime("%F %T UTC").to_string())),
            ("cause", finding.cause.clone()),
            ("evidence", finding.evidence.clone()),
            ("note", finding.note.clone()),
            ("next_step", finding.advice.next_step.clone()),
            ("caution", finding.advice.caution.clone()),
        ];
        let annotations: BTreeMap<_, _> =
            annotations.into_iter().filter_map(|(key, text)| Some((key, printable(&text?)))).collect();
        json!({
            "labels": {
                "alertname": format!("Mountwatch{}", capitalised.collect::<String>()),
                "severity": finding.severity,
                "finding": finding.id,
                "cluster": finding.slice.get("cluster").map_or("", |it| it),
                "namespace": finding.slice.get("namespace").map_or("", |it| it),
            },
            "annotations": annotations,
            "startsAt": time::timestamp(finding.started_at.map_or(was_open_at, |it| it.as_microsecond().min(was_open_at))),
            "endsAt": time::timestamp(if is_open { was_open_at + FINDING_LIFE } else { was_open_at }),
            "generatorURL": link.as_str(),
        })
    }

    async fn post(&self, target: &str, alerts: &[Value]) {
        if let Err(error) =
            self.client.post(target).json(alerts).send().await.and_then(reqwest::Response::error_for_status)
        {
            let host = error.url().and_then(Url::host_str).unwrap_or("").to_owned();
            tracing::warn!(host, "cannot send alerts: {:#}", anyhow::Error::new(error.without_url()));
        }
    }
}
