use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};

use super::input::{Input, Needs, Reads, WHOLE_STORE, WITH_RISKS};
use super::{print, print_notes, prompt};
use crate::output::{RowFormat, write_rows};
use crate::source::Source;
use mountwatch_query::Library;

#[derive(clap::Args)]
struct Common {
    /// How to print the rows
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t = RowFormat::Table)]
    format: RowFormat,
    /// Run the query on this Ballista scheduler's cluster, such as df://scheduler:50050
    #[cfg(feature = "ballista")]
    #[arg(long, value_name = "URL", requires = "store", conflicts_with = "at", value_parser = mountwatch_query::parse_scheduler)]
    ballista: Option<url::Url>,
    #[command(flatten)]
    input: Input,
}

impl Common {
    async fn open(&self, statement: Option<&str>) -> Result<Source> {
        let may_read_risks = statement.is_none_or(|sql| sql.to_lowercase().contains("risks"));
        let usage = if may_read_risks { WITH_RISKS } else { WHOLE_STORE };
        // Other machines can read only files.
        #[cfg(feature = "ballista")]
        let usage = super::input::StoreUse { may_fold: self.ballista.is_none(), ..usage };
        let reads = statement.map_or(Reads::Anything, Reads::Statement);
        let source = self.input.open_for(Needs { reads, ..Needs::default() }, usage).await?;
        print_notes(source.notes());
        #[cfg(feature = "ballista")]
        if let Source::Local(session, notes) = source {
            return Ok(Source::Local(session.on_cluster(self.ballista.clone()), notes));
        }
        Ok(source)
    }

    async fn print(&self, sql: &str) -> Result<usize> {
        write_rows(self.open(Some(sql)).await?.rows(sql).await?, self.format).await
    }
}

#[derive(clap::Args)]
pub(super) struct SqlArgs {
    /// One statement; - reads it from standard input
    query: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl SqlArgs {
    pub(super) async fn run(self) -> Result<()> {
        let query = match self.query {
            Some(query) if query != "-" => query,
            None if std::io::stdin().is_terminal() => {
                return prompt::run(&self.common.open(None).await?, self.common.format).await;
            }
            _ => {
                ensure!(
                    !self.common.input.reads_standard_input(),
                    "the query and --input cannot both be standard input"
                );
                std::io::read_to_string(std::io::stdin()).context("cannot read the query")?
            }
        };
        self.common.print(query.trim_start_matches('\u{feff}')).await.map(drop)
    }
}

#[derive(clap::Args)]
pub(super) struct AskArgs {
    /// The question's name
    name: Option<String>,
    /// What the question is about, such as NAMESPACE/POD
    arguments: Vec<String>,
    /// Print the question's SQL rather than its answer
    #[arg(long)]
    show_sql: bool,
    #[command(flatten)]
    common: Common,
}

impl AskArgs {
    pub(super) async fn run(self) -> Result<()> {
        let library = Library::load(None, &[])?;
        let Some(name) = self.name else {
            let usage = |name: &str, parameters: Vec<&str>| format!("{name} {}", parameters.join(" ").to_uppercase());
            let lines = library
                .questions
                .iter()
                .map(|(name, query)| format!("{:<18} {}\n", usage(name, query.parameters()), query.title()));
            return print(lines.collect::<String>());
        };
        let sql = library.question(&name, &self.arguments)?;
        if self.show_sql {
            return print(sql);
        }
        if self.common.print(&sql).await? == 0 && !self.arguments.is_empty() {
            print_notes(&[format!("nothing was found for {}", self.arguments.join(" "))]);
        }
        Ok(())
    }
}
