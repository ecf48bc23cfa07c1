//! The object at fault, for what has waited longest.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Answer;
use crate::{Session, quoted};

#[derive(Serialize, Deserialize)]
pub struct Diagnosis {
    pub check: String,
    pub object: String,
    pub summary: String,
    pub fix: String,
    pub caution: Option<String>,
}

/// A row of the view `diagnoses`.
#[derive(Deserialize)]
struct Row {
    episode: String,
    #[serde(flatten)]
    diagnosis: Option<Diagnosis>,
    ruled_out: Option<String>,
    unchecked: Option<String>,
}

fn add_new(all: &mut Vec<String>, listed: Option<String>) {
    for item in listed.iter().flat_map(|it| it.split(',')).map(str::trim) {
        all.extend((!all.iter().any(|it| it == item)).then(|| item.to_owned()));
    }
}

impl Session {
    /// Takes that of the deepest link which has one, in the oldest chain which has one.
    pub(super) async fn add_diagnosis(&self, answer: &mut Answer) -> Result<()> {
        let mut chains: Vec<_> = answer.chains.iter().filter(|chain| !chain.is_empty()).collect();
        chains.sort_by_key(|chain| chain[0].started_at);
        let Some(cluster) = chains.first().map(|chain| quoted(&chain[0].cluster)) else { return Ok(()) };
        let ids: Vec<_> = chains.iter().copied().flatten().map(|link| quoted(&link.id)).collect();
        let sql = format!("SELECT * FROM diagnoses WHERE cluster = {cluster} AND episode IN ({})", ids.join(", "));
        let mut rows: Vec<Row> = self.rows(&sql).await?;
        let is_proved = |id: &str| rows.iter().any(|row| row.episode == id && row.diagnosis.is_some());
        let chain = chains.iter().find(|chain| chain.iter().any(|link| is_proved(&link.id))).unwrap_or(&chains[0]);
        for link in chain.iter().rev() {
            for row in rows.extract_if(.., |row| row.episode == link.id) {
                answer.diagnosis = answer.diagnosis.take().or(row.diagnosis);
                add_new(&mut answer.ruled_out, row.ruled_out);
                add_new(&mut answer.unchecked, row.unchecked);
            }
        }
        Ok(())
    }
}
