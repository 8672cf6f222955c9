use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::Deserialize;

use crate::{
    auth::Caller,
    budgets::{self, BudgetInput, graphql::Budget},
    error::Result,
    halts::{self, HaltInput},
    http::{
        Services,
        extract::{Body, Name, PathId, Query},
        reply::Created,
    },
    paging::PageRequest,
    pipeline::gate::{Check, held},
};

pub async fn check(
    State(services): State<Services>,
    caller: Caller,
    Body(check): Body<Check>,
) -> Result<impl IntoResponse> {
    services.pipeline.check(&caller, check).await.map(Json)
}

#[derive(Deserialize)]
pub struct OfAgent {
    agent: String,
}

pub async fn withdraw(
    caller: Caller,
    Name(id): Name,
    Query(of): Query<OfAgent>,
) -> Result<impl IntoResponse> {
    held::withdraw(&caller, &of.agent, &id).await.map(Json)
}

pub async fn halt(caller: Caller, Body(input): Body<HaltInput>) -> Result<impl IntoResponse> {
    halts::impose(&caller, input).await.map(Created)
}

pub async fn list_halts(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    halts::list(&caller, page).await
}

pub async fn lift_halt(caller: Caller, PathId(id): PathId) -> Result<StatusCode> {
    halts::lift(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}

pub async fn set_budget(caller: Caller, Body(input): Body<BudgetInput>) -> Result<impl IntoResponse> {
    budgets::set(&caller, input).await.map(Budget::from).map(Created)
}

pub async fn list_budgets(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    Ok(budgets::list(&caller, None, page).await?.map(Budget::from))
}
