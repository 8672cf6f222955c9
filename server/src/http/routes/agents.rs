use axum::{Json, extract::State, response::IntoResponse};
use serde::Deserialize;
use serde_json::json;

use crate::{
    auth::Caller,
    error::Result,
    fleet::agents::{self, AgentFilter, RegisterAgentInput},
    http::{
        Services,
        credentials::Sender,
        extract::{Body, Name, PathId, Query, TextInParts},
        reply::Created,
    },
    interventions::{self, commands::Executor},
    paging::PageRequest,
    validate,
};

pub async fn report_events(
    State(services): State<Services>,
    Sender(caller): Sender,
    TextInParts(body): TextInParts,
) -> Result<impl IntoResponse> {
    services.pipeline.ingest_body(&caller, &body).await.map(Json)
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

pub async fn get(caller: Caller, Name(name): Name) -> Result<impl IntoResponse> {
    agents::get(&caller, &name).await.map(Json)
}

#[derive(Deserialize)]
pub struct Poll {
    instance: Option<String>,
    #[serde(default)]
    wait: f64,
}

pub async fn poll_commands(
    caller: Caller,
    Name(name): Name,
    Query(poll): Query<Poll>,
) -> Result<impl IntoResponse> {
    let wait = validate::wait(poll.wait)?;
    let delivery = Executor::connect(&caller, &name, poll.instance).await?.poll(wait).await?;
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
    PathId(id): PathId,
    Body(result): Body<CommandResult>,
) -> Result<impl IntoResponse> {
    interventions::report(&caller, id, result.ok, result.message).await.map(Json)
}
