//! What nobody will mend for now. Its episodes stay in sight, and count towards no alert and no impact.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Session;
use crate::sight::Sight;
use crate::why::{Kind, Question, Subject};
use mountwatch_episodes::Purge;
use mountwatch_episodes::time::{self, DAY};
use mountwatch_store::{Store, StoreError};

const FILE: &str = "acknowledgements.json";
const LONGEST_DAYS: i64 = 366;
const MOST_REASON_CHARACTERS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    pub cluster: String,
    pub namespace: Option<String>,
    /// The column of `episodes` that has the name.
    pub kind: String,
    pub name: String,
    pub reason: String,
    pub created_at: Timestamp,
    pub ends_at: Timestamp,
}

/// What can be asked. Each is answered with the acknowledgements that it concerns.
#[derive(Clone, Serialize, Deserialize)]
pub enum AckRequest {
    List,
    Add { subject: Question, duration: Duration, reason: String },
    Undo(Question),
}

impl Acknowledgement {
    /// If the file is damaged there are none, and their alerts come back.
    pub async fn all_in_force(store: &Store) -> Result<Vec<Self>> {
        match store.read_json(FILE).await {
            Err(StoreError::Unusable(error)) => {
                tracing::warn!("{error}, so nothing is acknowledged; the next `mountwatch ack` begins it again");
                Ok(Vec::new())
            }
            stored => Ok(in_force(stored?.unwrap_or_default())),
        }
    }

    pub async fn purge(store: &Store, purges: &[Purge]) -> Result<()> {
        retain_and_add(store, |it| !purges.iter().any(|purge| purge.covers(&it.cluster, it.namespace.as_deref())), None)
            .await
    }

    fn subject(&self) -> (&str, Option<&str>, &str, &str) {
        (&self.cluster, self.namespace.as_deref(), &self.kind, &self.name)
    }

    pub(crate) fn is_seen_by(&self, sight: &Sight) -> bool {
        sight.sees(&self.cluster, self.namespace.as_deref())
    }

    /// Whether it covers what has its name in this namespace. A detach may not know its volume's.
    pub(crate) fn reaches(&self, namespace: Option<&str>) -> bool {
        self.namespace.as_deref() == namespace || (self.kind == "volume" && namespace.is_none())
    }

    pub(crate) fn note(&self) -> String {
        format!("acknowledged until {}: {}", self.ends_at.strftime("%F %H:%M UTC"), self.reason)
    }

    fn answers_to(&self, question: &Question) -> bool {
        let (namespace, name) = question.namespace_and_name();
        self.name == name
            && question.kind.is_none_or(|kind| kind.column() == self.kind)
            && namespace.is_none_or(|namespace| self.namespace.as_deref() == Some(namespace))
    }
}

fn in_force(mut all: Vec<Acknowledgement>) -> Vec<Acknowledgement> {
    all.retain(|it| it.ends_at.as_microsecond() > time::now());
    all
}

/// Puts `new`, or nothing, in place of any that is about the same as `old`.
async fn replace(store: &Store, old: &Acknowledgement, new: Option<&Acknowledgement>) -> Result<()> {
    retain_and_add(store, |it| it.subject() != old.subject(), new).await
}

async fn retain_and_add(
    store: &Store,
    stays: impl Fn(&Acknowledgement) -> bool,
    new: Option<&Acknowledgement>,
) -> Result<()> {
    let change = |stored| Ok(in_force(stored).into_iter().filter(&stays).chain(new.cloned()).collect::<Vec<_>>());
    store.update_json(FILE, |_| std::future::ready(Ok(Vec::new())), change).await?;
    Ok(())
}

impl Session {
    pub async fn ack(&self, request: &AckRequest) -> Result<Vec<Acknowledgement>> {
        let store = self.catalog.snapshot.store.as_ref();
        let store = store.context("acknowledgements are kept in a store that has data; give --store or --server")?;
        let mut seen = Acknowledgement::all_in_force(store).await?;
        seen.retain(|it| it.is_seen_by(&self.catalog.sight));
        match request {
            AckRequest::List => Ok(seen),
            AckRequest::Add { subject, duration, reason } => {
                let new = self.acknowledgement_of(subject, *duration, reason.trim()).await?;
                replace(store, &new, Some(&new)).await.map(|()| vec![new])
            }
            AckRequest::Undo(subject) => {
                seen.retain(|it| it.answers_to(subject));
                match &seen[..] {
                    [] => bail!("{:?} is not acknowledged; `mountwatch ack --list` shows what is", subject.name),
                    [only] => replace(store, only, None).await?,
                    many => {
                        bail!("{} acknowledgements have that name; give the kind, namespace or --cluster", many.len())
                    }
                }
                Ok(seen)
            }
        }
    }

    async fn acknowledgement_of(
        &self,
        question: &Question,
        duration: Duration,
        reason: &str,
    ) -> Result<Acknowledgement> {
        let length = time::micros(duration);
        ensure!(
            (1..=LONGEST_DAYS * DAY).contains(&length),
            "give a duration above zero, of at most {LONGEST_DAYS} days"
        );
        ensure!(
            (1..=MOST_REASON_CHARACTERS).contains(&reason.chars().count()),
            "give a reason, of at most {MOST_REASON_CHARACTERS} characters"
        );
        let Subject { kind, cluster, namespace, name } = self.subject_to_acknowledge(question).await?;
        let namespace = if kind == Kind::Namespace { Some(name.clone()) } else { namespace };
        let now = time::now();
        Ok(Acknowledgement {
            cluster,
            namespace,
            kind: kind.column().to_owned(),
            name,
            reason: mountwatch_mask::text(reason).into_owned(),
            created_at: time::timestamp(now),
            ends_at: time::timestamp(now + length),
        })
    }

    /// It is sought among the viewer's rows, so a team finds only its own.
    async fn subject_to_acknowledge(&self, question: &Question) -> Result<Subject> {
        let is_bare = question.namespace_and_name().0.is_none();
        let wider = [Some(Kind::Deployment), is_bare.then_some(Kind::Namespace)].into_iter().flatten();
        for kind in [question.kind].into_iter().chain(wider.filter(|_| question.kind.is_none()).map(Some)) {
            if let Some(subject) = self.subject_of(&Question { kind, name: question.name.clone() }).await? {
                ensure!(subject.kind != Kind::Node, "a node cannot be acknowledged; name what waits on it");
                return Ok(subject);
            }
        }
        bail!("no pod, claim, volume, workload or namespace that you may see is named {:?}", question.name)
    }
}
