use std::process::ExitCode;

use anyhow::{Result, bail};
use mountwatch_collector::internal::{Cluster, Extent};

use super::input::{Input, Needs, WHOLE_STORE};
use super::{Format, print, print_notes};
use crate::output;
use mountwatch_query::{Question, Standing, Subject, WhyAnswer};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// A pod, claim or volume, such as shop/web-0. Or a kind and then a name: pod, pvc, pv, deployment, statefulset, node or namespace
    #[arg(value_name = "[KIND] NAME", required = true, num_args = 1..=2)]
    words: Vec<String>,
    /// How to print the answer
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    input: Input,
}

pub(super) fn question_in(words: &[String]) -> Result<Question> {
    match words {
        [name] => Question::new(None, name),
        [kind, name] => Question::new(Some(kind), name),
        _ => bail!("give one name, as in shop/web-0, or a kind and a name, as in deployment web -n shop"),
    }
}

impl Args {
    pub(super) async fn run(mut self) -> Result<ExitCode> {
        let question = question_in(&self.words)?;
        self.input.default_to_live();
        let (answer, notes) = match self.input.is_live() && self.input.paths.is_empty() {
            true => self.ask_cluster(question).await?,
            false => self.ask(&question, None).await?,
        };
        print_notes(&notes);
        print(match self.format {
            Format::Text => output::why::text(&answer),
            Format::Json => serde_json::to_string_pretty(&answer)? + "\n",
        })?;
        Ok(ExitCode::from(u8::from(answer.standing == Standing::Unknown)))
    }

    /// With the notes on the source.
    async fn ask(&self, question: &Question, extent: Option<Extent>) -> Result<(WhyAnswer, Vec<String>)> {
        let source = self.input.open_for(Needs { extent, ..Needs::of_findings() }, WHOLE_STORE).await?;
        Ok((source.why(question).await?, source.notes().to_vec()))
    }

    /// Reads the question's namespace first, then a pod's volumes, and the whole cluster only if that could change the answer.
    async fn ask_cluster(&self, mut question: Question) -> Result<(WhyAnswer, Vec<String>)> {
        let namespace = match question.namespace().or(self.input.namespace()) {
            Some(namespace) => namespace.to_owned(),
            None => Cluster::connect(&self.input.kube).await?.default_namespace().to_owned(),
        };
        // If the namespace is closed to this user, the cluster may yet be open, or else says why not.
        if let Ok((answer, notes)) = self.ask(&question, Some(Extent::Namespace(namespace.clone()))).await {
            if answer.rests_on_its_namespace() {
                return Ok((answer, notes));
            }
            question = answer.subject.as_ref().and_then(Subject::namespaced_question).unwrap_or(question);
            if let Some(pod) = answer.pod_that_rests_on_its_volumes() {
                let extent = Extent::Pod { namespace: namespace.clone(), name: pod.name.clone() };
                if let Ok((answer, notes)) = self.ask(&question, Some(extent)).await
                    && answer.pod_that_rests_on_its_volumes().is_some()
                    && answer.examination.unchecked.is_empty()
                {
                    return Ok((answer, notes));
                }
            }
        }
        self.ask(&question, Some(Extent::Cluster { or_namespace: Some(namespace) })).await
    }
}
