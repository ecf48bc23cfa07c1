//! What each route of the API does.

use std::io::BufReader;

use anyhow::{Context, Result, anyhow};
use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::adhoc::Range;
use super::asked::{Administrator, Asked};
use super::http::{ARROW_STREAM, App, as_json, refuse, streamed};
use crate::clusters::{self, PurgeTarget, RetirementRequest};
use crate::output;
use crate::worker::{Answer, Job, Refusal};
use mountwatch_query::{AckRequest, Assessment, CheckRequest, Gate, Question};

/// No form on another site can send JSON.
type JsonBody<T> = Result<Json<T>, JsonRejection>;

fn content_of<T>(body: JsonBody<T>) -> Result<T, Refusal> {
    body.map(|Json(content)| content).map_err(|refusal| Refusal::Failed(anyhow!(refusal.body_text())))
}

pub(super) async fn findings(State(app): State<App>, Asked { range, viewer, .. }: Asked) -> Result<Response, Refusal> {
    if range != Range::default() || !viewer.sees_all() {
        return Ok(app.adhoc.run(range.or_last_day(), viewer, Job::Report).await?.into_response());
    }
    let view = app.shared.view().ok_or(Refusal::NotReady)?;
    // Made by the evaluator, so that clients' queries can never hold it up.
    let mut report = view.report.clone();
    Assessment { incidents: report.incidents, findings: report.findings, .. } = app.shared.assessment(&view.state);
    Ok(Json(report).into_response())
}

pub(super) async fn gate(State(app): State<App>, Asked { range, viewer, others }: Asked) -> Result<Answer, Refusal> {
    let [(component, version)] = &others[..] else {
        let example = "name one version and any filters, as in ?kubelet_version=v1.34.2&cluster=staging";
        return Err(Refusal::Failed(anyhow!(example)));
    };
    app.adhoc.run(range, viewer, Job::Gate(Gate::new(component, version).map_err(Refusal::Failed)?)).await
}

pub(super) async fn check(State(app): State<App>, Asked { range, viewer, others }: Asked) -> Result<Answer, Refusal> {
    let named = |wanted: &str| others.iter().filter(|(key, _)| key == wanted).map(|(_, name)| name.clone()).collect();
    app.adhoc.run(range, viewer, Job::Check(CheckRequest { nodes: named("drain"), pools: named("pool") })).await
}

pub(super) async fn why(State(app): State<App>, asked: Asked) -> Result<Answer, Refusal> {
    let question = question_in(&asked)?;
    app.adhoc.run(asked.range, asked.viewer, Job::Why(question)).await
}

fn question_in(asked: &Asked) -> Result<Question, Refusal> {
    let name =
        asked.other("name").context("name a pod, claim or volume, as in ?name=shop/web-0").map_err(Refusal::Failed)?;
    Question::new(asked.other("kind").as_deref(), &name).map_err(Refusal::Failed)
}

pub(super) async fn incidents(State(app): State<App>, Asked { range, viewer, .. }: Asked) -> Result<Answer, Refusal> {
    app.adhoc.run(range.or_last_day(), viewer, Job::Incidents).await
}

pub(super) async fn incident(
    State(app): State<App>,
    Path(id): Path<String>,
    asked: Asked,
) -> Result<Response, Refusal> {
    let format = asked.other("format");
    let answer = app.adhoc.run(asked.range, asked.viewer, Job::Incident(id)).await?;
    match format.as_deref() {
        None | Some("json") => Ok(answer.into_response()),
        Some("markdown") => {
            let incident = serde_json::from_reader(BufReader::new(answer)).map_err(|it| Refusal::Failed(it.into()))?;
            let text = output::postmortem::markdown(&incident);
            Ok(([(CONTENT_TYPE, "text/markdown; charset=utf-8")], text).into_response())
        }
        Some(_) => Err(Refusal::Failed(anyhow!("format takes json or markdown"))),
    }
}

pub(super) async fn acks(State(app): State<App>, Asked { range, viewer, .. }: Asked) -> Result<Answer, Refusal> {
    app.adhoc.run(range, viewer, Job::Ack(AckRequest::List)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AckBody {
    /// Such as `7d`.
    #[serde(rename = "for")]
    duration: String,
    reason: String,
}

pub(super) async fn acknowledge(
    State(app): State<App>,
    asked: Asked,
    body: JsonBody<AckBody>,
) -> Result<Answer, Refusal> {
    let AckBody { duration, reason } = content_of(body)?;
    let duration =
        humantime::parse_duration(&duration).context("for takes a duration such as 7d").map_err(Refusal::Failed)?;
    let request = AckRequest::Add { subject: question_in(&asked)?, duration, reason };
    app.adhoc.run(asked.range, asked.viewer, Job::Ack(request)).await
}

pub(super) async fn undo_ack(State(app): State<App>, asked: Asked) -> Result<Answer, Refusal> {
    let request = AckRequest::Undo(question_in(&asked)?);
    app.adhoc.run(asked.range, asked.viewer, Job::Ack(request)).await
}

pub(super) async fn page_data(State(app): State<App>, asked: Asked) -> Result<Response, Refusal> {
    let (range, is_self_contained) = (asked.range.or_last_day(), asked.other("self-contained").is_some());
    let is_surveyed = range == Range::LAST_DAY && asked.viewer.sees_all();
    let ask = || {
        let digest = app.shared.view().filter(|_| is_surveyed).and_then(|view| view.state.digest.clone());
        app.adhoc.run(range, asked.viewer.clone(), Job::Page { is_self_contained, digest })
    };
    app.pages.answer(app.page_key(json!([range, asked.viewer, is_self_contained])), ask).await.map(as_json)
}

pub(super) async fn sql(
    State(app): State<App>,
    asked: Asked,
    headers: HeaderMap,
    query: String,
) -> Result<Response, Refusal> {
    let has = |name, start: &str| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()));
    // No form on another site can send this type.
    if !has(CONTENT_TYPE, "application/sql") {
        return Ok(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the query with Content-Type: application/sql"));
    }
    let (sql, as_arrow) = (query.trim_start_matches('\u{feff}'), has(ACCEPT, ARROW_STREAM));
    let job = || Job::Sql { sql: sql.to_owned(), as_arrow, most_rows: app.adhoc.most_rows };
    let ask = || app.adhoc.run(asked.range, asked.viewer.clone(), job());
    let rows = match asked.other("for-page") {
        Some(_) => app.pages.answer(app.page_key(json!([asked.range, asked.viewer, sql, as_arrow])), ask).await?,
        None => streamed(ask().await?),
    };
    Ok(if as_arrow { ([(CONTENT_TYPE, ARROW_STREAM)], rows).into_response() } else { as_json(rows) })
}

pub(super) async fn retire(
    State(app): State<App>,
    _: Administrator,
    body: JsonBody<RetirementRequest>,
) -> Result<Json<RetirementRequest>, Refusal> {
    let request = content_of(body)?;
    clusters::retire(&app.store, &request.cluster).await.map(|()| Json(request)).map_err(Refusal::Failed)
}

pub(super) async fn purge(
    State(app): State<App>,
    _: Administrator,
    body: JsonBody<PurgeTarget>,
) -> Result<Json<PurgeTarget>, Refusal> {
    let target = content_of(body)?;
    clusters::request_purge(&app.store, &target).await.map_err(Refusal::Failed)?;
    app.shared.wake_evaluator.notify_one();
    Ok(Json(target))
}

pub(super) async fn purges(State(app): State<App>, _: Administrator) -> Result<Json<Vec<PurgeTarget>>, Refusal> {
    clusters::pending_purges(&app.store).await.map(Json).map_err(Refusal::Failed)
}
