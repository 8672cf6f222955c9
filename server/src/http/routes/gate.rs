use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    auth::Caller,
    budgets::{self, BudgetInput, graphql::Budget},
    encoding::{check_parsed_size, parsed_size},
    error::{Error, Result},
    halts::{self, HaltInput},
    http::{
        Services,
        credentials::Sender,
        extract::{Body, Name, PathId, Query, Text},
        reply::Created,
    },
    paging::PageRequest,
    pipeline::gate::{Answer, ModelCheck, held},
};

#[derive(Serialize)]
struct Reply {
    #[serde(flatten)]
    answer: Answer,
    args: Option<Box<RawValue>>,
}

impl Reply {
    /// Unedited arguments go back as `sent` spells them, so that no long number is rounded.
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
struct Sent {
    tool: SentTool,
}

#[derive(Deserialize)]
struct SentTool {
    args: Option<Box<RawValue>>,
}

pub async fn check(
    State(services): State<Services>,
    Sender(caller): Sender,
    Text(body): Text,
) -> Result<impl IntoResponse> {
    check_parsed_size(
        "the check",
        parsed_size(&body),
        caller.config.limits.parsed_event_bytes(),
        "event_bytes",
    )?;
    let Body(check) = Body::read(&body)?;
    let sent = serde_json::from_str::<Sent>(&body).ok().and_then(|sent| sent.tool.args);
    Reply::new(services.pipeline.check(&caller, check).await?, sent)
}

pub async fn check_model_call(
    State(services): State<Services>,
    Sender(caller): Sender,
    Body(check): Body<ModelCheck>,
) -> Result<impl IntoResponse> {
    services.pipeline.check_model_call(&caller, check).await.map(Json)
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
    Reply::new(held::withdraw(&caller, &of.agent, &id).await?, None)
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
