use std::time::Duration;

use anyhow::Result;
use mountwatch_collector::internal::printable;

use super::input::{Input, WHOLE_STORE};
use super::why::question_in;
use super::{Format, print};
use mountwatch_query::{AckRequest, Acknowledgement};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// A pod, claim, volume, workload or namespace, such as shop/web. Or a kind and then a name
    #[arg(value_name = "[KIND] NAME", required_unless_present = "list", num_args = 1..=2)]
    words: Vec<String>,
    /// How long it lasts, such as 7d
    #[arg(long = "for", value_name = "DURATION", required_unless_present_any = ["list", "undo"], value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Why nobody will mend it now
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["list", "undo"])]
    reason: Option<String>,
    /// List what is acknowledged
    #[arg(long, conflicts_with_all = ["words", "duration", "reason", "undo"])]
    list: bool,
    /// End the acknowledgement of NAME now
    #[arg(long, conflicts_with_all = ["duration", "reason"])]
    undo: bool,
    /// How to print the acknowledgements
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        let request = match self.duration.zip(self.reason) {
            Some((duration, reason)) => AckRequest::Add { subject: question_in(&self.words)?, duration, reason },
            None if self.undo => AckRequest::Undo(question_in(&self.words)?),
            None => AckRequest::List,
        };
        let concerned = self.input.open(WHOLE_STORE).await?.ack(&request).await?;
        print(match self.format {
            Format::Json => serde_json::to_string_pretty(&concerned)? + "\n",
            Format::Text if concerned.is_empty() => "Nothing is acknowledged.\n".to_owned(),
            Format::Text => concerned.iter().map(|it| printable(&line(it, self.undo)) + "\n").collect(),
        })
    }
}

fn line(
    Acknowledgement { cluster, namespace, kind, name, reason, ends_at, .. }: &Acknowledgement,
    is_undone: bool,
) -> String {
    let namespace = namespace.as_ref().filter(|_| kind != "namespace").map(|it| format!("{it}/")).unwrap_or_default();
    let subject = format!("{kind} {namespace}{name} in cluster {cluster}");
    match is_undone {
        true => format!("{subject} is no longer acknowledged"),
        false => format!("{subject} is acknowledged until {}: {reason}", ends_at.strftime("%F %H:%M UTC")),
    }
}
