//! Routes for registering and listing agents, reporting events, and polling for commands.

use axum::{Json, extract::State, response::IntoResponse};
use serde::Deserialize;
use serde_json::json;
use watchbill_base::{auth::Caller, error::Result, paging::PageRequest, validate};
use watchbill_entity::{CommandId, agent};
use watchbill_fleet::agents::{self, AgentFilter, RegisterAgentInput};
use watchbill_pipeline::rejected::{InputKind, record_refusal};
use watchbill_supervision::interventions::{self, commands::Executor};

use crate::http::{
    Services,
    credentials::PipelineCaller,
    extract::{BatchTextBody, Body, PathId, PathParam, Query},
    reply::Created,
};

pub async fn report_events(
    State(services): State<Services>,
    PipelineCaller(caller): PipelineCaller,
    body: Result<BatchTextBody>,
) -> Result<impl IntoResponse> {
    let receipt = async { services.pipeline.ingest_body(&caller, &body?.0).await }.await;
    record_refusal(&caller, InputKind::Event, receipt.as_ref().err()).await;
    receipt.map(Json)
}

pub async fn register(caller: Caller, Body(input): Body<RegisterAgentInput>) -> Result<impl IntoResponse> {
    agents::register(&caller, input).await.map(Created)
}

pub async fn list(
    caller: Caller,
    Query(filter): Query<AgentFilter>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    agents::list(&caller, filter, page).await
}

pub async fn get(caller: Caller, PathParam(name): PathParam) -> Result<impl IntoResponse> {
    agents::get(&caller, &name).await.map(Json)
}

#[derive(Deserialize)]
pub struct Poll {
    instance: Option<String>,
    #[serde(default)]
    wait: f64,
}

pub async fn poll_commands(
    State(services): State<Services>,
    caller: Caller,
    PathParam(name): PathParam,
    Query(poll): Query<Poll>,
) -> Result<impl IntoResponse> {
    let wait = validate::wait(poll.wait)?;
    let delivery =
        Executor::connect(&services.executors, &caller, &name, poll.instance).await?.poll(wait).await?;
    Ok(Json(json!({"items": delivery.commands, "next": null, "agent_status": delivery.agent_status})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandResult {
    ok: bool,
    message: Option<String>,
}

pub async fn report_command(
    caller: Caller,
    PathId(id): PathId<CommandId>,
    Body(result): Body<CommandResult>,
) -> Result<impl IntoResponse> {
    interventions::report(&caller, id, result.ok, result.message).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewName {
    pub name: String,
}

pub async fn rename(
    caller: Caller,
    PathParam(name): PathParam,
    Body(new): Body<NewName>,
) -> Result<Json<agent::Model>> {
    agents::lifecycle::rename(&caller, agents::get(&caller, &name).await?.id, new.name).await.map(Json)
}

pub async fn retire(caller: Caller, PathParam(name): PathParam) -> Result<Json<agent::Model>> {
    agents::lifecycle::retire(&caller, agents::get(&caller, &name).await?.id).await.map(Json)
}

pub async fn restore(caller: Caller, PathParam(name): PathParam) -> Result<Json<agent::Model>> {
    agents::lifecycle::restore(&caller, agents::get(&caller, &name).await?.id).await.map(Json)
}

pub async fn delete(caller: Caller, PathParam(name): PathParam) -> Result<axum::http::StatusCode> {
    agents::lifecycle::delete(&caller, agents::get(&caller, &name).await?.id)
        .await
        .map(|_| axum::http::StatusCode::NO_CONTENT)
}
