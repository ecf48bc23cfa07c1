//! The Postgres wire protocol, for `psql`, drivers and Grafana's built-in source.
//!
//! The library's service holds one session for good. Here it only parses and keeps the protocol's
//! state, while each query runs on the latest evaluation and under the ad-hoc limits.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ParamValues;
use datafusion::datasource::MemTable;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, Expr, SessionConfig, SessionContext};
use datafusion::sql::sqlparser::ast::Statement;
use datafusion_postgres::arrow_pg::datatypes::df::encode_dataframe;
use datafusion_postgres::datafusion_pg_catalog::{pg_catalog::context::EmptyContextProvider, setup_pg_catalog};
use datafusion_postgres::hooks::{
    HookClient, QueryHook, set_show::SetShowHook, transactions::TransactionStatementHook,
};
use datafusion_postgres::pgwire::api::auth::cleartext::CleartextPasswordAuthStartupHandler;
use datafusion_postgres::pgwire::api::auth::noop::NoopStartupHandler;
use datafusion_postgres::pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler,
};
use datafusion_postgres::pgwire::api::portal::{Format, Portal};
use datafusion_postgres::pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use datafusion_postgres::pgwire::api::results::Response;
use datafusion_postgres::pgwire::api::store::PortalStore;
use datafusion_postgres::pgwire::api::{ClientInfo, ClientPortalStore, PgWireServerHandlers};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use datafusion_postgres::pgwire::tokio::process_socket;
use datafusion_postgres::pgwire::types::format::FormatOptions;
use datafusion_postgres::{DfSessionService, Parser};
use futures::Sink;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::adhoc::{AdHoc, MAX_QUERY_BYTES, Refusal};
use mountwatch_query::Session;

const MAX_CONNECTIONS: usize = 128;

pub(crate) async fn serve(
    listener: std::net::TcpListener,
    adhoc: Arc<AdHoc>,
    access: Arc<Access>,
    stop: CancellationToken,
) -> Result<()> {
    let (listener, places) = (tokio::net::TcpListener::from_std(listener)?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let (Ok((socket, _)), Ok(place)) = (accepted, places.clone().try_acquire_owned()) else { continue };
        let (queries, access) = (Arc::new(Queries::new(adhoc.clone())), access.clone());
        tokio::spawn(async move {
            let (_place, tls) = (place, access.tls.clone().map(tokio_rustls::TlsAcceptor::from));
            let password = access.token.clone().map(|token| {
                CleartextPasswordAuthStartupHandler::new(Token(token), DefaultServerParameterProvider::default())
            });
            let startup = Arc::new(Startup { needs_tls: tls.is_some(), password });
            process_socket(socket, tls, Connection { queries, startup }).await
        });
    }
    Ok(())
}

struct Anyone;

impl NoopStartupHandler for Anyone {}

#[derive(Debug)]
struct Token(String);

#[async_trait]
impl AuthSource for Token {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(Password::new(None, self.0.clone().into_bytes()))
    }
}

struct Startup {
    needs_tls: bool,
    password: Option<CleartextPasswordAuthStartupHandler<Token, DefaultServerParameterProvider>>,
}

#[async_trait]
impl StartupHandler for Startup {
    async fn on_startup<C>(&self, client: &mut C, message: PgWireFrontendMessage) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<<C as Sink<PgWireBackendMessage>>::Error>,
    {
        // Refused before the password is asked for, so that it never travels in the clear.
        if self.needs_tls && !client.is_secure() {
            return Err(PgWireError::UserError(Box::new(ErrorInfo::new(
                "FATAL".to_owned(),
                "28000".to_owned(),
                "TLS is required".to_owned(),
            ))));
        }
        match &self.password {
            Some(password) => password.on_startup(client, message).await,
            None => Anyone.on_startup(client, message).await,
        }
    }
}

struct Connection {
    queries: Arc<Queries>,
    startup: Arc<Startup>,
}

impl PgWireServerHandlers for Connection {
    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        self.queries.service.clone()
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        self.queries.clone()
    }

    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        self.startup.clone()
    }
}

/// One connection's queries.
struct Queries {
    service: Arc<DfSessionService>,
    runner: Arc<Runner>,
}

impl Queries {
    fn new(adhoc: Arc<AdHoc>) -> Self {
        let runner = Arc::new(Runner { adhoc, format: Mutex::new(Format::UnifiedText) });
        let hooks: Vec<Arc<dyn QueryHook>> =
            vec![runner.clone(), Arc::new(TransactionStatementHook), Arc::new(SetShowHook)];
        let empty = SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
        Self { service: Arc::new(DfSessionService::new_with_hooks(Arc::new(empty), hooks)), runner }
    }
}

#[async_trait]
impl ExtendedQueryHandler for Queries {
    type Statement = <DfSessionService as ExtendedQueryHandler>::Statement;
    type QueryParser = Parser;

    fn query_parser(&self) -> Arc<Parser> {
        self.service.query_parser()
    }

    async fn do_query<C>(
        &self,
        client: &mut C,
        portal: &Portal<Self::Statement>,
        most_rows: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Self::Statement>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<PgWireBackendMessage>>::Error>,
    {
        // A hook is not told whether the client wants text or binary.
        *self.runner.format.lock().unwrap_or_else(PoisonError::into_inner) = portal.result_column_format.clone();
        ExtendedQueryHandler::do_query(&*self.service, client, portal, most_rows).await
    }
}

struct Runner {
    adhoc: Arc<AdHoc>,
    format: Mutex<Format>,
}

/// What drivers send to set up a connection, which the library's own hooks answer.
fn is_session_upkeep(statement: &Statement) -> bool {
    match statement {
        Statement::Set(_) | Statement::ShowVariable { .. } => {
            !statement.to_string().to_lowercase().contains("datafusion")
        }
        _ => matches!(
            statement,
            Statement::StartTransaction { .. } | Statement::Commit { .. } | Statement::Rollback { .. }
        ),
    }
}

fn refused(refusal: Refusal) -> PgWireError {
    let code = match refusal {
        Refusal::NotReady => "57P03",
        Refusal::Busy => "53000",
        Refusal::TimedOut(_) => "57014",
        Refusal::Failed(_) => "42000",
    };
    PgWireError::UserError(Box::new(ErrorInfo::new("ERROR".to_owned(), code.to_owned(), refusal.to_string())))
}

async fn plan(session: &Session, sql: &str) -> Result<DataFrame> {
    anyhow::ensure!(sql.len() <= MAX_QUERY_BYTES, "the query is longer than {} KiB", MAX_QUERY_BYTES >> 10);
    // Setting up the catalog costs more than most queries, and only those about the server need it.
    if ["pg_", "version(", "current_"].iter().any(|name| sql.to_lowercase().contains(name)) {
        setup_pg_catalog(session.context(), "datafusion", EmptyContextProvider)?;
    }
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

impl Runner {
    async fn answer(
        &self,
        statement: &Statement,
        parameters: Option<ParamValues>,
        format: Format,
        options: FormatOptions,
    ) -> PgWireResult<Response> {
        let (sql, limits) = (statement.to_string(), self.adhoc.limits());
        let rows = self.adhoc.run(None, async move |session| {
            let frame = plan(&session, &sql).await?;
            let (schema, batches) =
                limits.collect(parameters.into_iter().try_fold(frame, DataFrame::with_param_values)?).await?;
            Ok(SessionContext::new().read_table(Arc::new(MemTable::try_new(schema, vec![batches])?))?)
        });
        Ok(Response::Query(encode_dataframe(rows.await.map_err(refused)?, &format, Some(Arc::new(options))).await?))
    }
}

#[async_trait]
impl QueryHook for Runner {
    async fn handle_simple_query(
        &self,
        statement: &Statement,
        _: &SessionContext,
        client: &mut dyn HookClient,
    ) -> Option<PgWireResult<Response>> {
        if is_session_upkeep(statement) {
            return None;
        }
        Some(
            self.answer(statement, None, Format::UnifiedText, FormatOptions::from_client_metadata(client.metadata()))
                .await,
        )
    }

    async fn handle_extended_parse_query(
        &self,
        statement: &Statement,
        _: &SessionContext,
        _: &(dyn ClientInfo + Send + Sync),
    ) -> Option<PgWireResult<LogicalPlan>> {
        if is_session_upkeep(statement) {
            return None;
        }
        let sql = statement.to_string();
        Some(
            self.adhoc
                .run(None, async move |session| Ok(plan(&session, &sql).await?.into_unoptimized_plan()))
                .await
                .map_err(refused),
        )
    }

    async fn handle_extended_query(
        &self,
        statement: &Statement,
        _: &LogicalPlan,
        parameters: &ParamValues,
        _: &SessionContext,
        client: &mut dyn HookClient,
    ) -> Option<PgWireResult<Response>> {
        if is_session_upkeep(statement) {
            return None;
        }
        let format = self.format.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Some(
            self.answer(
                statement,
                Some(parameters.clone()),
                format,
                FormatOptions::from_client_metadata(client.metadata()),
            )
            .await,
        )
    }
}
