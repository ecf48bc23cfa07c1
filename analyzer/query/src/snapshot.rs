use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlanBuilder, cast, col, lit, not};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::files::FileTable;
use super::{Acknowledgement, Assessment, Batches, Fleet};
use mountwatch_episodes::{ClusterObjects, Coverage, Table};
use mountwatch_store::{Store, StoredFile};

/// The derived tables at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub tables: BTreeMap<Table, Data>,
    pub coverage: Coverage,
    /// By cluster, where they were read with the tables. Otherwise the store has them.
    #[serde(skip)]
    pub objects: Arc<BTreeMap<String, ClusterObjects>>,
    /// Where the tables' files and the resolved incidents are.
    #[serde(skip)]
    pub store: Option<Store>,
    /// When a server first had that store.
    pub served_since: Option<i64>,
    /// The evaluator's findings and incidents, which spare a query from running the detectors.
    pub assessment: Option<Arc<Assessment>>,
    /// Failing that, those that it last saved, whose ids are carried on.
    pub earlier: Arc<Assessment>,
    /// The clusters for which those are current: a server holds the store, and has judged them within the last minute.
    pub served_clusters: Vec<String>,
    /// The rows of views that a survey has worked out.
    pub surveyed: BTreeMap<String, ViewRows>,
    /// Imported clusters that a server has judged for long enough.
    pub dormant: Vec<String>,
    /// The clusters whose rows are left out.
    pub unjudged: Vec<String>,
    /// A component and version that count as a rollout wherever they run.
    pub gated: Option<(String, String)>,
    /// Those in force.
    pub acknowledgements: Vec<Acknowledgement>,
}

#[derive(Clone)]
pub struct ViewRows(pub RecordBatch);

impl Serialize for ViewRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        let written = StreamWriter::try_new(&mut bytes, self.0.schema_ref()).and_then(|mut it| it.write(&self.0));
        written.map_err(ser::Error::custom)?;
        bytes.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ViewRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        let batch = StreamReader::try_new(&bytes[..], None).and_then(|mut it| it.next().transpose());
        batch.map_err(de::Error::custom)?.map(Self).ok_or_else(|| de::Error::custom("no rows follow the schema"))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Data {
    #[serde(skip)]
    Local(Arc<Batches>),
    Files(Vec<StoredFile>),
}

impl Data {
    pub(super) fn files(&self) -> &[StoredFile] {
        match self {
            Self::Local(_) => &[],
            Self::Files(files) => files,
        }
    }
}

impl Snapshot {
    /// Changes with a store's rows, the clusters that are judged, what is acknowledged and the fleet file. The time and the
    /// sources' health are no part of it.
    pub fn fingerprint(&self, fleet: &Fleet) -> u64 {
        let files: Vec<_> = self.tables.values().flat_map(Data::files).map(|file| &file.url).collect();
        let clusters: Vec<_> = self.coverage.clusters.iter().map(|(name, it)| (name, it.is_retired)).collect();
        let settings = serde_json::json!([self.acknowledgements, fleet]).to_string();
        foldhash::quality::FixedState::default().hash_one((files, clusters, &self.dormant, settings))
    }

    pub(super) fn retired(&self) -> impl Iterator<Item = &String> {
        self.coverage.clusters.iter().filter(|(_, it)| it.is_retired).map(|(name, _)| name)
    }

    /// As if the retired and dormant clusters had never been, if there are any.
    pub(super) fn judged(&self) -> Option<Self> {
        let unjudged: Vec<_> = self.retired().chain(&self.dormant).cloned().collect();
        let mut judged = (!unjudged.is_empty()).then(|| Self { dormant: Vec::new(), ..self.clone() })?;
        judged.coverage.keep_clusters(|name| unjudged.iter().all(|it| it != name));
        Some(Self { unjudged, ..judged })
    }

    /// Leaves the unjudged clusters out, and takes what was open in a retired one to have gone quiet.
    fn amended(&self, table: Table, stored: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
        let (schema, retired) = (stored.schema(), self.retired().map(lit).collect::<Vec<_>>());
        let mut rows = LogicalPlanBuilder::scan("as_stored", provider_as_source(stored.clone()), None)?;
        if !self.unjudged.is_empty() {
            rows = rows.filter(col("cluster").in_list(self.unjudged.iter().map(lit).collect(), true))?;
        } else if table == Table::Episodes && !retired.is_empty() {
            // Two scans, because a CASE would keep every filter on `state` from skipping files.
            let was_open = col("cluster")
                .in_list(retired, false)
                .and(col("state").in_list(vec![lit("failing"), lit("pending")], false));
            let columns = schema.fields().iter().map(|field| match field.name().as_str() {
                "state" => cast(lit("unknown"), field.data_type().clone()).alias("state"),
                name => col(name),
            });
            rows =
                rows.clone().filter(not(was_open.clone()))?.union(rows.filter(was_open)?.project(columns)?.build()?)?;
        } else {
            return Ok(stored);
        }
        Ok(Arc::new(ViewTable::new(rows.build()?, None)))
    }

    /// Whether the table is empty, which spares planning a query on it.
    pub(super) fn lacks(&self, table: Table) -> bool {
        self.tables.get(&table).is_none_or(|data| match data {
            Data::Local(batches) => batches.rows() == 0,
            Data::Files(files) => files.is_empty(),
        })
    }

    pub(super) fn is_small(&self) -> bool {
        self.tables.values().all(|data| match data {
            Data::Local(batches) => batches.rows() < 200_000,
            Data::Files(files) => files.iter().map(|file| file.bytes).sum::<u64>() < 1024 * 1024,
        })
    }

    /// The table with its text as string views if it is in files. They group a third faster, but hold on to whole
    /// pages of the file, so a query should cast those that it keeps.
    pub(super) fn provider_for_grouping(&self, table: Table) -> Result<Arc<dyn TableProvider>> {
        let Some(Data::Files(files)) = self.tables.get(&table) else { return self.provider(table) };
        self.amended(
            table,
            Arc::new(FileTable { schema: Arc::new(transform_schema_to_view(&table.schema())), files: files.clone() }),
        )
    }

    pub(super) fn provider(&self, table: Table) -> Result<Arc<dyn TableProvider>> {
        self.amended(
            table,
            match self.tables.get(&table) {
                Some(Data::Files(files)) => Arc::new(FileTable { schema: table.schema(), files: files.clone() }),
                Some(Data::Local(batches)) => batches.provider(table.schema())?,
                None => Arc::<Batches>::default().provider(table.schema())?,
            },
        )
    }
}
