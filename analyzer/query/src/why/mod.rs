//! What a pod, claim or volume waits for, down to the root cause.

mod diagnosis;
mod link;
mod members;
mod question;

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::link::Link;
use self::link::without_blockers;
pub use self::members::Member;
pub use self::question::{Kind, Question, Subject};
use super::{Examination, Incident, Session, quoted};
use mountwatch_episodes::time;

/// A start is slow if its steps took this long together.
const SLOW_START_SECONDS: f64 = 60.0;
const LONGEST_BOUND_SECONDS: f64 = 3600.0;

/// `docs/reference/commands.md` describes the fields.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WhyAnswer")]
pub struct Answer {
    pub name: String,
    pub standing: Standing,
    pub as_of: Timestamp,
    pub subject: Option<Subject>,
    #[serde(flatten)]
    pub examination: Examination,
    /// Each begins with an open episode of the subject, and ends with the one that all wait for.
    pub chains: Vec<Vec<Link>>,
    /// If nothing is open.
    pub latest: Option<Link>,
    /// Set if it waits with no episode.
    pub since: Option<Timestamp>,
    /// What it then waits for, if that is known.
    pub reason: Option<String>,
    /// Those of a slow start, in order.
    #[serde(default)]
    pub steps: Vec<Link>,
    /// Worst first.
    #[serde(default)]
    pub members: Vec<Member>,
    #[serde(default)]
    pub unlisted: usize,
    pub incidents: Vec<Incident>,
    /// Why the answer may be out of date or incomplete.
    pub doubts: Vec<String>,
}

impl Answer {
    /// Whether no object outside the subject's namespace can change it: the pod waits for no volume, or only for a
    /// Secret or ConfigMap.
    pub fn rests_on_its_namespace(&self) -> bool {
        let lacks_config = |chain: &Vec<Link>| chain.iter().all(|link| link.cause.as_deref() == Some("config_missing"));
        self.subject.as_ref().is_some_and(|subject| subject.kind == Kind::Pod)
            && match self.standing {
                Standing::Healthy => self.steps.is_empty(),
                Standing::NotStorage => true,
                Standing::Waiting => !self.chains.is_empty() && self.chains.iter().all(lacks_config),
                Standing::WentQuiet | Standing::Unknown | Standing::Gone => false,
            }
    }

    /// Its subject, if that is a pod and no object can change the answer but those of its volumes, their nodes and the
    /// drivers there. A count of slots, a search for a node or a volume, and a plugin's rollout need all the cluster's.
    pub fn pod_that_rests_on_its_volumes(&self) -> Option<&Subject> {
        let is_local = |link: &Link| {
            ["attach", "mount", "unmount", "detach"].contains(&link.operation.as_str())
                && !matches!(link.cause.as_deref(), Some("attach_limit" | "driver_unavailable"))
        };
        let is_local = self.chains.iter().flatten().all(is_local)
            && self.examination.diagnosis.as_ref().is_none_or(|it| it.check != "node_plugin");
        self.subject.as_ref().filter(|subject| subject.kind == Kind::Pod && is_local)
    }
}

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Waiting,
    /// It failed, and neither more failures nor a success have been heard of.
    WentQuiet,
    Unknown,
    /// It waits for something else.
    NotStorage,
    /// It was deleted while it waited.
    Gone,
    Healthy,
}

/// A row of the view `waits`.
#[derive(Deserialize)]
struct Wait {
    namespace: Option<String>,
    pod: Option<String>,
    claim: Option<String>,
    since: Timestamp,
    episode: Option<String>,
    reason: Option<String>,
}

impl Wait {
    fn standing(&self) -> Standing {
        match (&self.episode, &self.reason) {
            (Some(_), _) => Standing::Waiting,
            (None, Some(_)) => Standing::NotStorage,
            (None, None) => Standing::Unknown,
        }
    }
}

impl Session {
    pub async fn why(&self, question: &Question) -> Result<Answer> {
        let subject = self.subject_of(question).await?;
        let mut answer = Answer {
            name: question.name.clone(),
            standing: Standing::Unknown,
            as_of: time::timestamp(self.scope().as_of),
            subject: None,
            examination: Examination::default(),
            chains: Vec::new(),
            latest: None,
            since: None,
            reason: None,
            steps: Vec::new(),
            members: Vec::new(),
            unlisted: 0,
            incidents: Vec::new(),
            doubts: self.doubts(subject.as_ref()).await?,
        };
        if let Some(subject) = &subject {
            match subject.kind.has_members() {
                true => self.answer_for_members(subject, &mut answer).await?,
                false => self.answer_for_one(subject, &mut answer).await?,
            }
            self.add_diagnosis(subject, &mut answer).await?;
        }
        for link in answer.chains.iter_mut().flatten().chain(&mut answer.latest).chain(&mut answer.steps) {
            link.advise(&answer.examination.ruled_out, self)?;
        }
        answer.doubts.extend(self.doubt_of_silent_mount(&answer.chains).await?);
        Ok(Answer { subject, incidents: self.incidents_of(&answer.chains).await?, ..answer })
    }

    async fn answer_for_one(&self, subject: &Subject, answer: &mut Answer) -> Result<()> {
        let wait = if subject.kind == Kind::Volume { None } else { self.waits(subject, 1).await?.pop() };
        let own = self.episodes_of(subject, wait.as_ref()).await?;
        let is_mounted = |it: &Link| it.operation == "mount" && it.ended_at.is_some();
        let went_quiet = own.iter().rev().take_while(|it| !is_mounted(it)).any(|it| it.state == "unknown");
        answer.standing = match (wait.as_ref().map(Wait::standing), own.last()) {
            _ if own.iter().any(Link::is_alive) => Standing::Waiting,
            (Some(Standing::NotStorage), _) => Standing::NotStorage,
            _ if went_quiet => Standing::WentQuiet,
            (Some(_), _) => Standing::Unknown,
            (None, Some(latest)) if latest.state == "abandoned" => Standing::Gone,
            (None, Some(_)) => Standing::Healthy,
            (None, None) => self.standing_of_unused(subject).await?,
        };
        if let Some(wait) = wait.filter(|wait| answer.standing == wait.standing() && wait.episode.is_none()) {
            (answer.since, answer.reason) = (Some(wait.since), wait.reason);
        }
        if subject.kind == Kind::Pod && answer.standing == Standing::Healthy {
            answer.steps = self.steps_if_slow(&own).await?;
        }
        let is_told = |it: &&Link| it.is_alive() || (answer.standing == Standing::WentQuiet && it.state == "unknown");
        answer.chains = self.chains(without_blockers(own.iter().filter(is_told).cloned().collect())).await?;
        answer.latest = own.last().filter(|_| answer.chains.is_empty()).cloned();
        Ok(())
    }

    /// Longest first.
    async fn waits(&self, subject: &Subject, most: usize) -> Result<Vec<Wait>> {
        self.rows(&format!("SELECT * FROM waits WHERE {} ORDER BY since, pod, claim LIMIT {most}", subject.condition()))
            .await
    }

    /// In the order in which they were last heard of.
    async fn episodes_of(&self, subject: &Subject, wait: Option<&Wait>) -> Result<Vec<Link>> {
        let mut own =
            self.links(&format!("{} ORDER BY last_seen_at, started_at, operation, id", subject.condition())).await?;
        let starts = own.iter().filter(|it| subject.kind == Kind::Pod && !it.is_cleanup()).map(|it| it.started_at);
        if let Some(last_start) = starts.max() {
            own.retain(|it| !it.is_cleanup() || (it.is_alive() && it.started_at > last_start));
        }
        // An attach that several pods wait for names only the first.
        if let Some(id) = wait.and_then(|it| it.episode.as_ref()).filter(|id| own.iter().all(|it| it.id != **id)) {
            own.extend(self.link(&subject.cluster, id).await?);
        }
        Ok(own)
    }

    /// Of a claim or volume to which nothing has been done.
    async fn standing_of_unused(&self, subject: &Subject) -> Result<Standing> {
        let phases = if subject.kind == Kind::Claim { "'Bound'" } else { "'Bound', 'Available', 'Released'" };
        let sql = format!("SELECT phase FROM volumes WHERE {} AND phase IN ({phases})", subject.condition());
        let is_sound = subject.kind != Kind::Pod && !self.rows::<BTreeMap<String, String>>(&sql).await?.is_empty();
        Ok(if is_sound { Standing::Healthy } else { Standing::Unknown })
    }

    /// Those of a pod's latest start, each after what it waited for.
    async fn steps_if_slow(&self, own: &[Link]) -> Result<Vec<Link>> {
        let Some(scheduled) = own.iter().filter_map(|it| it.pod_scheduled_at).max() else { return Ok(Vec::new()) };
        let led_to_it = |it: &Link| {
            it.operation == "schedule"
                && it.ended_at.is_some_and(|end| end.duration_since(scheduled).abs() < SignedDuration::from_mins(1))
        };
        let mut own: Vec<_> = own.iter().filter(|it| it.pod_scheduled_at == Some(scheduled) || led_to_it(it)).collect();
        own.sort_by_key(|it| (it.started_at, it.ended_at));
        // A container's restart overwrites the time of the first start, and leaves a bound that says nothing.
        let telling = own.iter().filter(|it| it.is_timed() || it.elapsed_seconds < LONGEST_BOUND_SECONDS);
        if telling.map(|it| it.elapsed_seconds).sum::<f64>() < SLOW_START_SECONDS {
            return Ok(Vec::new());
        }
        let mut steps: Vec<Link> = Vec::new();
        for step in own {
            if let Some(id) = step.blocked_by.as_ref().filter(|id| steps.iter().all(|it| it.id != **id)) {
                steps.extend(self.link(&step.cluster, id).await?);
            }
            steps.push(step.clone());
        }
        Ok(steps)
    }

    async fn incidents_of(&self, chains: &[Vec<Link>]) -> Result<Vec<Incident>> {
        let links = || chains.iter().flatten();
        let Some(first) = links().next() else { return Ok(Vec::new()) };
        let served = self.catalog.served_assessment(|cluster| cluster == first.cluster).await?;
        let assessment = match &served {
            Some(served) => served,
            None => self.assessment().await?,
        };
        let episodes = assessment.episodes();
        let has_a_link =
            |incident: &&Incident| links().any(|link| episodes.contains(&(incident.id.as_str(), link.id.as_str())));
        Ok(assessment.incidents.iter().filter(has_a_link).cloned().collect())
    }

    async fn doubt_of_silent_mount(&self, chains: &[Vec<Link>]) -> Result<Option<String>> {
        let mut roots = chains.iter().filter_map(|chain| chain.last());
        let Some(mount) = roots.find(|it| it.operation == "mount" && it.cause.is_none()) else { return Ok(None) };
        let sql = format!(
            "SELECT source FROM stored_sources WHERE source = 'events' AND cluster = {}",
            quoted(&mount.cluster)
        );
        let doubt = "there are no events, and without them a sandbox or an image pull that hangs looks like a mount";
        Ok(self.rows::<BTreeMap<String, String>>(&sql).await?.is_empty().then(|| doubt.to_owned()))
    }

    async fn doubts(&self, subject: Option<&Subject>) -> Result<Vec<String>> {
        let within = subject.map(|it| format!("AND cluster = {}", quoted(&it.cluster))).unwrap_or_default();
        let sql = format!(
            "SELECT concat(cluster, CASE state WHEN 'retired' THEN ' is retired, and was last heard ' ELSE ' was last heard ' END, \
                 spoken(to_unixtime($as_of) - to_unixtime(min(last_seen_at))), ' ago') AS doubt \
             FROM coverage WHERE state IN ('silent', 'failing', 'retired') AND source IN ('events', 'otlp', 'pods') {within} \
             GROUP BY cluster, state ORDER BY 1 LIMIT 5"
        );
        Ok(self.rows::<BTreeMap<String, String>>(&sql).await?.into_iter().flat_map(BTreeMap::into_values).collect())
    }
}
