use anyhow::Result;

use super::input::{Input, Needs, WHOLE_STORE};
use super::{print, print_notes};
use crate::output::postmortem;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The incident's id, or the start of it
    id: String,
    /// How to print it
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        let source = self.input.open_for(Needs::of_findings(), WHOLE_STORE).await?;
        print_notes(source.notes());
        let incident = source.incident(self.id.trim()).await?;
        print(match self.format {
            Format::Text => postmortem::text(&incident),
            Format::Markdown => postmortem::markdown(&incident),
            Format::Json => serde_json::to_string_pretty(&incident)? + "\n",
        })
    }
}
