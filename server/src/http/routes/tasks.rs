//! Routes for creating tasks, and for agents to claim, renew, complete and fail them.

use axum::{Json, response::IntoResponse};
use serde::Deserialize;
use serde_json::{Value, json};
use watchbill_base::{auth::Caller, error::Result, paging::PageRequest};
use watchbill_entity::{
    AgentId, LeaseId, SupervisorId, TaskId, TeamId,
    task::{self, TaskStatus},
};
use watchbill_supervision::tasks::{
    self, CreateTaskInput, TaskFilter,
    lease::{self, LeaseReport},
};

use crate::http::{
    extract::{Body, PathId, PathParam, Query},
    reply::Created,
};

pub async fn create(caller: Caller, Body(input): Body<CreateTaskInput>) -> Result<impl IntoResponse> {
    tasks::create(&caller, input).await.map(Created)
}

#[derive(Deserialize)]
pub struct ListParams {
    supervisor_id: Option<SupervisorId>,
    team_id: Option<TeamId>,
    agent_id: Option<AgentId>,
    status: Option<TaskStatus>,
}

pub async fn list(
    caller: Caller,
    Query(params): Query<ListParams>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    let ListParams { supervisor_id, team_id, agent_id, status } = params;
    tasks::list(
        &caller,
        TaskFilter {
            supervisor_id,
            team_id,
            agent_id,
            status: status.map(|status| vec![status]),
            oldest_first: None,
        },
        page,
    )
    .await
}

pub async fn get(caller: Caller, PathId(id): PathId<TaskId>) -> Result<Json<task::Model>> {
    tasks::get(&caller, id).await.map(Json)
}

pub async fn claim(caller: Caller, PathParam(agent): PathParam) -> Result<Json<Value>> {
    let with_lease = |task: task::Model| {
        let mut record = json!(task);
        record["lease_id"] = json!(task.lease_id);
        record
    };
    Ok(Json(json!({"task": lease::claim(&caller, &agent).await?.map(with_lease)})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Renewal {
    lease_id: LeaseId,
}

pub async fn renew(
    caller: Caller,
    PathId(id): PathId<TaskId>,
    Body(body): Body<Renewal>,
) -> Result<impl IntoResponse> {
    lease::report(&caller, id, body.lease_id, LeaseReport::Renew).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Completion {
    lease_id: LeaseId,
    result: Option<Value>,
}

pub async fn complete(
    caller: Caller,
    PathId(id): PathId<TaskId>,
    Body(body): Body<Completion>,
) -> Result<impl IntoResponse> {
    lease::report(&caller, id, body.lease_id, LeaseReport::Complete(body.result)).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    lease_id: LeaseId,
    error: Option<String>,
    retry: Option<bool>,
}

pub async fn fail(
    caller: Caller,
    PathId(id): PathId<TaskId>,
    Body(body): Body<Failure>,
) -> Result<impl IntoResponse> {
    let report = LeaseReport::Fail { error: body.error, retry: body.retry.unwrap_or(true) };
    lease::report(&caller, id, body.lease_id, report).await.map(Json)
}
