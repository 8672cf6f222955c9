//! Routes for checks, halts and budgets.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use watchbill_base::{
    auth::Caller,
    encoding::{check_parsed_size, parsed_size},
    error::{Error, Result},
    paging::PageRequest,
};
use watchbill_entity::HaltId;
use watchbill_pipeline::{
    gate::{Answer, ModelCheck, held},
    rejected::{InputKind, record_refusal},
};
use watchbill_supervision::{
    budgets::{self, BudgetInput, graphql::Budget},
    halts::{self, HaltInput},
};

use crate::http::{
    Services,
    credentials::PipelineCaller,
    extract::{Body, PathId, PathParam, Query, TextBody},
    reply::Created,
};

#[derive(Serialize)]
struct CheckResponse {
    #[serde(flatten)]
    answer: Answer,
    args: Option<Box<RawValue>>,
}

impl CheckResponse {
    /// Echoes unedited arguments exactly as the client sent them, so that long numbers are not rounded by parsing.
    fn new(answer: Answer, sent: Option<Box<RawValue>>) -> Result<Json<Self>> {
        let args = match (&answer.args, sent.filter(|_| !answer.edited)) {
            (None, _) => None,
            (Some(_), Some(sent)) => Some(sent),
            (Some(args), None) => Some(to_raw_value(args).map_err(Error::internal)?),
        };
        Ok(Json(Self { answer, args }))
    }
}

#[derive(Deserialize)]
struct RawCheck {
    tool: RawTool,
}

#[derive(Deserialize)]
struct RawTool {
    args: Option<Box<RawValue>>,
}

pub async fn check(
    State(services): State<Services>,
    PipelineCaller(caller): PipelineCaller,
    body: Result<TextBody>,
) -> Result<impl IntoResponse> {
    let answer = answer_check(&services, &caller, body).await;
    record_refusal(&caller, InputKind::Check, answer.as_ref().err()).await;
    answer
}

async fn answer_check(
    services: &Services,
    caller: &Caller,
    body: Result<TextBody>,
) -> Result<Json<CheckResponse>> {
    let TextBody(body) = body?;
    check_parsed_size(
        "the check",
        parsed_size(&body),
        caller.app.config.limits.parsed_event_bytes(),
        "event_bytes",
    )?;
    let Body(check) = Body::read(&body)?;
    let sent = serde_json::from_str::<RawCheck>(&body).ok().and_then(|sent| sent.tool.args);
    CheckResponse::new(services.pipeline.check(caller, check).await?, sent)
}

pub async fn check_model_call(
    State(services): State<Services>,
    PipelineCaller(caller): PipelineCaller,
    check: Result<Body<ModelCheck>>,
) -> Result<impl IntoResponse> {
    let answer = async { services.pipeline.check_model_call(&caller, check?.0).await }.await;
    record_refusal(&caller, InputKind::Check, answer.as_ref().err()).await;
    answer.map(Json)
}

#[derive(Deserialize)]
pub struct AgentParam {
    agent: String,
}

pub async fn withdraw(
    caller: Caller,
    PathParam(id): PathParam,
    Query(params): Query<AgentParam>,
) -> Result<impl IntoResponse> {
    CheckResponse::new(held::withdraw(&caller, &params.agent, &id).await?, None)
}

pub async fn halt(caller: Caller, Body(input): Body<HaltInput>) -> Result<impl IntoResponse> {
    halts::impose(&caller, input).await.map(Created)
}

pub async fn list_halts(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    halts::list(&caller, page).await
}

pub async fn lift_halt(caller: Caller, PathId(id): PathId<HaltId>) -> Result<StatusCode> {
    halts::lift(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}

pub async fn set_budget(caller: Caller, Body(input): Body<BudgetInput>) -> Result<impl IntoResponse> {
    budgets::set(&caller, input).await.map(Budget::from).map(Created)
}

pub async fn list_budgets(caller: Caller, page: PageRequest) -> Result<impl IntoResponse> {
    Ok(budgets::list(&caller, None, page).await?.map(Budget::from))
}
