//! Plans and runs one statement of a Postgres client, and encodes its rows as the protocol has them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ParamValues;
use datafusion::execution::FunctionRegistry;
use datafusion::prelude::{DataFrame, Expr};
use datafusion::sql::sqlparser::ast::Statement;
use datafusion_postgres::DfSessionService;
use datafusion_postgres::arrow_pg::datatypes::df::deserialize_parameters_with_server_types;
use datafusion_postgres::arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch};
use datafusion_postgres::datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::{Format, Portal};
use datafusion_postgres::pgwire::api::query::ExtendedQueryHandler;
use datafusion_postgres::pgwire::api::results::FieldInfo;
use datafusion_postgres::pgwire::api::stmt::{QueryParser, StoredStatement};
use datafusion_postgres::pgwire::messages::extendedquery::Bind;
use datafusion_postgres::pgwire::types::format::FormatOptions;
use serde::{Deserialize, Serialize};

use super::child::collect;
use super::protocol::write_frame;
use mountwatch_query::Session;

/// A statement's parameters and columns. The types are given by their OIDs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    parameters: Vec<u32>,
    columns: Vec<(String, u32)>,
}

fn type_of(oid: u32) -> Type {
    Type::from_oid(oid).unwrap_or(Type::UNKNOWN)
}

impl Description {
    pub(crate) fn new(parameters: &[Type], columns: &[FieldInfo]) -> Self {
        let columns = columns.iter().map(|it| (it.name().to_owned(), it.datatype().oid())).collect();
        Self { parameters: parameters.iter().map(Type::oid).collect(), columns }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.parameters[..]) + self.columns.iter().map(|it| size_of_val(it) + it.0.len()).sum::<usize>()
    }

    pub(crate) fn parameters(&self) -> Vec<Type> {
        self.parameters.iter().copied().map(type_of).collect()
    }

    pub(crate) fn columns(&self, format: &Format) -> Vec<FieldInfo> {
        let column = |(index, (name, oid)): (usize, &(String, u32))| {
            FieldInfo::new(name.clone(), None, None, type_of(*oid), format.format_for(index))
        };
        self.columns.iter().enumerate().map(column).collect()
    }
}

/// What a client gives to run a statement. The default suits a simple query.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Binding {
    declared_types: Vec<Option<u32>>,
    parameter_formats: Vec<i16>,
    parameters: Vec<Option<Vec<u8>>>,
    column_formats: Vec<i16>,
    /// Such as `datestyle`.
    pub(crate) settings: HashMap<String, String>,
}

impl Binding {
    pub(crate) fn of<S>(portal: &Portal<S>) -> Self {
        let codes = |format: &Format| match format {
            Format::Individual(codes) => codes.clone(),
            unified => vec![unified.format_for(0).value()],
        };
        Self {
            declared_types: portal.statement.parameter_types.iter().map(|it| it.as_ref().map(Type::oid)).collect(),
            parameter_formats: codes(&portal.parameter_format),
            parameters: portal.parameters.iter().map(|it| it.as_deref().map(<[u8]>::to_vec)).collect(),
            column_formats: codes(&portal.result_column_format),
            settings: HashMap::new(),
        }
    }

    fn into_portal(self) -> Result<Portal<()>> {
        let declared = self.declared_types.into_iter().map(|oid| Type::from_oid(oid?)).collect();
        let parameters = self.parameters.into_iter().map(|it| it.map(Into::into)).collect();
        let bind = Bind::new(None, None, self.parameter_formats, parameters, self.column_formats);
        Ok(Portal::try_new(&bind, Arc::new(StoredStatement::new(String::new(), (), declared)))?)
    }
}

pub(super) async fn answer(
    session: &Session,
    sql: &str,
    binding: Option<Binding>,
    most_rows: usize,
) -> Result<Vec<u8>> {
    static PARSER: LazyLock<PostgresCompatibilityParser> = LazyLock::new(PostgresCompatibilityParser::new);
    let statement = PARSER.parse(sql)?.into_iter().next().context("there is no statement")?;
    let frame = plan(session, &statement.to_string()).await?;
    let (parameters, mut answer) = (parameter_types(statement, &frame)?, Vec::new());
    let Some(binding) = binding else {
        let columns = arrow_schema_to_pg_fields(frame.schema().as_arrow(), &Format::UnifiedText, None)?;
        write_frame(&mut answer, &serde_json::to_vec(&Description::new(&parameters, &columns))?)?;
        return Ok(answer);
    };
    let (options, portal) = (Arc::new(FormatOptions::from_client_metadata(&binding.settings)), binding.into_portal()?);
    let values = parameter_values(&portal, &parameters, &frame)?;
    let batches = collect(frame.with_param_values(values)?, most_rows).await?;
    let columns =
        Arc::new(arrow_schema_to_pg_fields(&batches[0].schema(), &portal.result_column_format, Some(options))?);
    write_frame(&mut answer, &serde_json::to_vec(&Description::new(&parameters, &columns))?)?;
    for row in batches.into_iter().flat_map(|batch| encode_recordbatch(columns.clone(), batch)) {
        write_frame(&mut answer, &row?.data)?;
    }
    Ok(answer)
}

async fn plan(session: &Session, sql: &str) -> Result<DataFrame> {
    super::pg_catalog::set_up_for(sql, session.context()).await?;
    let frame = session.plan(sql).await?;
    let has_no_equivalent = |field: &FieldRef| matches!(field.data_type(), DataType::Map(..));
    if !frame.schema().fields().iter().any(has_no_equivalent) {
        return Ok(frame);
    }
    let as_json = session.context().udf("to_json")?;
    let columns = frame.schema().iter().map(|(table, field)| match Expr::from((table, field)) {
        column if has_no_equivalent(field) => as_json.call(vec![column]).alias(field.name()),
        column => column,
    });
    let columns: Vec<_> = columns.collect();
    Ok(frame.select(columns)?)
}

fn parameter_types(statement: Statement, frame: &DataFrame) -> Result<Vec<Type>> {
    static SERVICE: LazyLock<DfSessionService> = LazyLock::new(|| DfSessionService::new(Arc::default()));
    Ok(SERVICE.query_parser().get_parameter_types(&(String::new(), Some((statement, frame.logical_plan().clone()))))?)
}

fn parameter_values(portal: &Portal<()>, types: &[Type], frame: &DataFrame) -> Result<ParamValues> {
    let inferred = frame.logical_plan().get_parameter_types()?;
    let inferred: Vec<_> = (1..=types.len()).map(|number| inferred.get(&format!("${number}"))?.as_ref()).collect();
    Ok(deserialize_parameters_with_server_types(portal, &inferred, &types.iter().map(Some).collect::<Vec<_>>())?)
}
