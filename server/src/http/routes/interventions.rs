use axum::{Json, response::IntoResponse};
use serde::Deserialize;
use watchbill_entity::{Id, approval, intervention};

use crate::{
    approvals::{self, Answer, ApprovalFilter},
    auth::Caller,
    error::Result,
    http::{
        extract::{Body, PathId, Query},
        reply::Created,
    },
    inbox,
    interventions::{self, CreateInterventionInput, InterventionFilter},
    paging::PageRequest,
};

#[derive(Deserialize)]
pub struct WithStatus<S> {
    status: Option<S>,
}

#[derive(Deserialize)]
pub struct Under {
    supervisor_id: Option<Id>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remark {
    comment: Option<String>,
}

pub async fn create(caller: Caller, Body(input): Body<CreateInterventionInput>) -> Result<impl IntoResponse> {
    interventions::create(&caller, input).await.map(Created)
}

pub async fn list(
    caller: Caller,
    PathId(id): PathId,
    Query(WithStatus { status }): Query<WithStatus<intervention::InterventionStatus>>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    let filter = InterventionFilter {
        supervisor_id: Some(id),
        target_id: None,
        status: status.map(|status| vec![status]),
    };
    interventions::list(&caller, filter, page).await
}

pub async fn get(caller: Caller, PathId(id): PathId) -> Result<Json<intervention::Model>> {
    caller.read(id).await.map(Json)
}

pub async fn approve(
    caller: Caller,
    PathId(id): PathId,
    Body(Remark { comment }): Body<Remark>,
) -> Result<impl IntoResponse> {
    inbox::decide_intervention(&caller, id, Answer::Approve { comment }).await.map(Json)
}

pub async fn reject(
    caller: Caller,
    PathId(id): PathId,
    Body(Remark { comment }): Body<Remark>,
) -> Result<impl IntoResponse> {
    inbox::decide_intervention(&caller, id, Answer::Reject { comment }).await.map(Json)
}

pub async fn list_approvals(
    caller: Caller,
    Query(Under { supervisor_id }): Query<Under>,
    Query(WithStatus { status }): Query<WithStatus<approval::ApprovalStatus>>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    approvals::list(
        &caller,
        ApprovalFilter { supervisor_id, status: status.map(|status| vec![status]) },
        page,
    )
    .await
}

pub async fn get_approval(caller: Caller, PathId(id): PathId) -> Result<Json<approval::Model>> {
    caller.read(id).await.map(Json)
}

pub async fn approve_approval(
    caller: Caller,
    PathId(id): PathId,
    Body(Remark { comment }): Body<Remark>,
) -> Result<impl IntoResponse> {
    inbox::decide(&caller, id, Answer::Approve { comment }).await.map(Json)
}

pub async fn reject_approval(
    caller: Caller,
    PathId(id): PathId,
    Body(Remark { comment }): Body<Remark>,
) -> Result<impl IntoResponse> {
    inbox::decide(&caller, id, Answer::Reject { comment }).await.map(Json)
}
