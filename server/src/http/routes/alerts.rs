//! Routes for alert groups and silences.

use axum::{Json, http::StatusCode, response::IntoResponse};
use watchbill_base::{auth::Caller, error::Result, paging::PageRequest};
use watchbill_entity::{AlertGroupId, SilenceId, SupervisorId, alert_group};
use watchbill_supervision::alerts::{
    self, AlertGroupFilter,
    silences::{self, CreateSilenceInput},
};

use crate::http::{
    extract::{Body, PathId, Query},
    reply::Created,
};

pub async fn list(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Query(filter): Query<AlertGroupFilter>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    alerts::list(&caller, AlertGroupFilter { supervisor_id: Some(id), ..filter }, page).await
}

pub async fn get(caller: Caller, PathId(id): PathId<AlertGroupId>) -> Result<Json<alert_group::Model>> {
    caller.read(id).await.map(Json)
}

pub async fn acknowledge(caller: Caller, PathId(id): PathId<AlertGroupId>) -> Result<impl IntoResponse> {
    alerts::acknowledge(&caller, id).await.map(Json)
}

pub async fn escalate(
    caller: Caller,
    PathId(id): PathId<AlertGroupId>,
    Body(body): Body<Escalate>,
) -> Result<impl IntoResponse> {
    alerts::escalate_by_hand(&caller, id, body.reason, body.from_level).await.map(Json)
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Escalate {
    reason: Option<String>,
    from_level: Option<u32>,
}

pub async fn resolve(caller: Caller, PathId(id): PathId<AlertGroupId>) -> Result<impl IntoResponse> {
    alerts::resolve(&caller, id).await.map(Json)
}

pub async fn silence(caller: Caller, Body(input): Body<CreateSilenceInput>) -> Result<impl IntoResponse> {
    silences::create(&caller, input).await.map(Created)
}

pub async fn end_silence(caller: Caller, PathId(id): PathId<SilenceId>) -> Result<StatusCode> {
    silences::end(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}
