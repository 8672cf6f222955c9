//! Routes for interventions and approvals.

use axum::{Json, extract::State, response::IntoResponse};
use serde::Deserialize;
use watchbill_base::{auth::Caller, edits::Editable, error::Result, paging::PageRequest};
use watchbill_entity::{ApprovalId, InterventionId, SupervisorId, approval, intervention};
use watchbill_fleet::approvals::{self, ApprovalFilter};
use watchbill_pipeline::inbox::{self, Choice, DecisionInput};
use watchbill_supervision::interventions::{self, CreateInterventionInput, InterventionFilter};

use crate::http::{
    Services,
    extract::{Body, PathId, Query},
    reply::{Created, with_version},
};

#[derive(Deserialize)]
pub struct StatusParam<S> {
    status: Option<S>,
}

#[derive(Deserialize)]
pub struct SupervisorParam {
    supervisor_id: Option<SupervisorId>,
}

pub async fn create(caller: Caller, Body(input): Body<CreateInterventionInput>) -> Result<impl IntoResponse> {
    interventions::create(&caller, input).await.map(Created)
}

pub async fn list(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Query(StatusParam { status }): Query<StatusParam<intervention::InterventionStatus>>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    let filter = InterventionFilter {
        supervisor_id: Some(id),
        status: status.map(|status| vec![status]),
        ..Default::default()
    };
    interventions::list(&caller, filter, page).await
}

pub async fn get(caller: Caller, PathId(id): PathId<InterventionId>) -> Result<Json<intervention::Model>> {
    caller.read(id).await.map(Json)
}

pub async fn approve(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<InterventionId>,
    Body(input): Body<DecisionInput>,
) -> Result<impl IntoResponse> {
    inbox::decide_intervention(&services.pipeline, &caller, id, Choice::Approve, input).await.map(Json)
}

pub async fn reject(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<InterventionId>,
    Body(input): Body<DecisionInput>,
) -> Result<impl IntoResponse> {
    inbox::decide_intervention(&services.pipeline, &caller, id, Choice::Reject, input).await.map(Json)
}

pub async fn abort(caller: Caller, PathId(id): PathId<InterventionId>) -> Result<impl IntoResponse> {
    interventions::abort(&caller, id).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevertBody {
    pub reason: Option<String>,
}

pub async fn revert(
    caller: Caller,
    PathId(id): PathId<InterventionId>,
    Body(body): Body<RevertBody>,
) -> Result<impl IntoResponse> {
    interventions::revert(&caller, id, body.reason).await.map(Created)
}

pub async fn list_approvals(
    caller: Caller,
    Query(SupervisorParam { supervisor_id }): Query<SupervisorParam>,
    Query(StatusParam { status }): Query<StatusParam<approval::ApprovalStatus>>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    approvals::list(
        &caller,
        ApprovalFilter { supervisor_id, status: status.map(|status| vec![status]), ..Default::default() },
        page,
    )
    .await
}

pub async fn get_approval(caller: Caller, PathId(id): PathId<ApprovalId>) -> Result<impl IntoResponse> {
    let approval = approvals::get(&caller, id).await?;
    Ok(with_version(approval.held_call.as_ref().map(|call| call.edit_version()), approval))
}

pub async fn approve_approval(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<ApprovalId>,
    Body(input): Body<DecisionInput>,
) -> Result<impl IntoResponse> {
    inbox::decide(&services.pipeline, &caller, id, Choice::Approve, input).await.map(Json)
}

pub async fn reject_approval(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<ApprovalId>,
    Body(input): Body<DecisionInput>,
) -> Result<impl IntoResponse> {
    inbox::decide(&services.pipeline, &caller, id, Choice::Reject, input).await.map(Json)
}

pub async fn end_allowance(caller: Caller, PathId(id): PathId<ApprovalId>) -> Result<axum::http::StatusCode> {
    watchbill_fleet::approvals::allowances::end(&caller, id).await.map(|_| axum::http::StatusCode::NO_CONTENT)
}
