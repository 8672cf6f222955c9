//! Routes for conversations.

use axum::{Json, extract::State, response::IntoResponse};
use serde::Deserialize;
use watchbill_base::{auth::Caller, error::Result, paging::PageRequest};
use watchbill_entity::{SupervisorId, conversation::ConversationOutcome};
use watchbill_monitoring::conversations::{self, ConversationFilter, import, outcome};
use watchbill_pipeline::conversations::timeline;

use crate::http::{
    Services,
    extract::{BatchTextBody, Body, PathParam, Query},
};

/// The agent's name, and the conversation's.
type ConversationPath = PathParam<(String, String)>;

pub async fn list(
    State(services): State<Services>,
    caller: Caller,
    Query(filter): Query<ConversationFilter>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    conversations::list(&services.pipeline, &caller, filter, page).await
}

pub async fn get(
    State(services): State<Services>,
    caller: Caller,
    PathParam((agent, name)): ConversationPath,
) -> Result<impl IntoResponse> {
    conversations::get(&services.pipeline, &caller, &agent, &name).await.map(Json)
}

pub async fn timeline(
    State(services): State<Services>,
    caller: Caller,
    PathParam((agent, name)): ConversationPath,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    let conversation = conversations::get(&services.pipeline, &caller, &agent, &name).await?;
    timeline::page(&caller, &conversation.row, page).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewOutcome {
    /// It must be given, so that an empty body does not take an outcome away.
    #[serde(deserialize_with = "Option::deserialize")]
    outcome: Option<ConversationOutcome>,
}

pub async fn set_outcome(
    State(services): State<Services>,
    caller: Caller,
    PathParam((agent, name)): ConversationPath,
    Body(body): Body<NewOutcome>,
) -> Result<impl IntoResponse> {
    outcome::set(&services.pipeline, &caller, &agent, &name, body.outcome).await.map(Json)
}

#[derive(Deserialize)]
pub struct ImportParams {
    supervisor_id: Option<SupervisorId>,
}

pub async fn import(
    State(services): State<Services>,
    caller: Caller,
    Query(params): Query<ImportParams>,
    BatchTextBody(body): BatchTextBody,
) -> Result<impl IntoResponse> {
    import::import(&services.pipeline, &caller, &body, params.supervisor_id).await.map(Json)
}
