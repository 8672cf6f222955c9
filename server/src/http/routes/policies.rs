//! Routes for policies, assignments, simulation and backtests.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::Deserialize;
use serde_json::{Value, json};
use watchbill_base::{auth::Caller, edits::Editable, error::Result, paging::PageRequest};
use watchbill_entity::{AssignmentId, PolicyId, SupervisorId};
use watchbill_monitoring::replay::BacktestInput;
use watchbill_supervision::policies::{
    self,
    assignments::{self, AssignPolicyInput},
};

use crate::http::{
    Services,
    extract::{Body, PathId, Query, TextBody},
    reply::{Created, with_version},
};

#[derive(Deserialize)]
pub struct Owner {
    supervisor_id: Option<SupervisorId>,
}

pub async fn save(
    caller: Caller,
    Query(owner): Query<Owner>,
    TextBody(source): TextBody,
) -> Result<impl IntoResponse> {
    let policy = policies::save(&caller, source, owner.supervisor_id).await?;
    let mut answer = json!(policy);
    answer["warnings"] = json!(policies::compile_stored(&policy.source)?.warnings());
    Ok(Created(answer))
}

pub async fn list(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    policies::list(&caller, page).await
}

pub async fn get(caller: Caller, PathId(id): PathId<PolicyId>) -> Result<impl IntoResponse> {
    policies::get(&caller, id).await.map(|policy| with_version(Some(policy.edit_version()), policy))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Simulate {
    context: Value,
}

pub async fn simulate(
    caller: Caller,
    PathId(id): PathId<PolicyId>,
    Body(body): Body<Simulate>,
) -> Result<impl IntoResponse> {
    policies::simulate(&caller, Some(id), None, &body.context).await.map(Json)
}

pub async fn backtest(
    State(services): State<Services>,
    caller: Caller,
    Body(input): Body<BacktestInput>,
) -> Result<impl IntoResponse> {
    services.backtests.start(&caller, input).await?.finish().await.map(Json)
}

pub async fn assignments(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    assignments::list(&caller, Some(id), None, page).await
}

pub async fn assign(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(input): Body<AssignPolicyInput>,
) -> Result<impl IntoResponse> {
    assignments::assign(&caller, id, input).await.map(Created)
}

pub async fn unassign(caller: Caller, PathId(id): PathId<AssignmentId>) -> Result<StatusCode> {
    assignments::unassign(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn rename(
    caller: Caller,
    PathId(id): PathId<PolicyId>,
    Body(new): Body<super::agents::NewName>,
) -> Result<impl IntoResponse> {
    policies::lifecycle::rename(&caller, id, new.name).await.map(Json)
}

pub async fn delete(caller: Caller, PathId(id): PathId<PolicyId>) -> Result<StatusCode> {
    policies::lifecycle::delete(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}
