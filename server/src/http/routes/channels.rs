//! Routes for notification channels and their deliveries.

use axum::{Json, http::StatusCode, response::IntoResponse};
use watchbill_base::{auth::Caller, error::Result, paging::PageRequest};
use watchbill_entity::{ChannelId, SupervisorId};
use watchbill_fleet::notify::channels::{self, CreateChannelInput};

use crate::http::{
    extract::{Body, PathId},
    reply::Created,
};

pub async fn create(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(input): Body<CreateChannelInput>,
) -> Result<impl IntoResponse> {
    channels::create(&caller, id, input).await.map(Created)
}

pub async fn list(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    channels::list(&caller, Some(id), page).await
}

pub async fn delete(caller: Caller, PathId(id): PathId<ChannelId>) -> Result<StatusCode> {
    channels::delete(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn test(caller: Caller, PathId(id): PathId<ChannelId>) -> Result<impl IntoResponse> {
    channels::test(&caller, id).await.map(Json)
}

pub async fn deliveries(
    caller: Caller,
    PathId(id): PathId<ChannelId>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    channels::deliveries(&caller, id, page).await
}
