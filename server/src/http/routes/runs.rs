//! Routes for starting, reading, following and cancelling runs.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{auth::Caller, error::Result, paging::PageRequest, validate};
use watchbill_entity::{RunId, SupervisorId, run::RunStatus};
use watchbill_runs::{
    StartRunInput,
    details::Details,
    updates,
    view::{Run, RunFilter},
};

use crate::http::{
    Services,
    extract::{Body, PathId, Query},
};

async fn run_with_details(services: &Services, caller: &Caller, run: Run) -> Result<Json<Value>> {
    #[derive(Serialize)]
    struct Full<'a> {
        #[serde(flatten)]
        run: &'a Run,
        #[serde(flatten)]
        details: &'a Details,
    }
    Ok(Json(json!(Full { details: services.runner.details(caller, &run).await?, run: &run })))
}

pub async fn start(
    State(services): State<Services>,
    caller: Caller,
    Body(input): Body<StartRunInput>,
) -> Result<impl IntoResponse> {
    let (run, is_new) = services.runner.start(&caller, input).await?;
    let run = run_with_details(&services, &caller, services.runner.show(&caller, run).await?).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, run))
}

#[derive(Deserialize)]
pub struct ListParams {
    supervisor_id: Option<SupervisorId>,
    conversation_id: Option<RunId>,
    status: Option<RunStatus>,
}

pub async fn list(
    State(services): State<Services>,
    caller: Caller,
    Query(params): Query<ListParams>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    let ListParams { supervisor_id, conversation_id, status } = params;
    services
        .runner
        .list(
            &caller,
            RunFilter {
                supervisor_id,
                conversation_id,
                status: status.map(|status| vec![status]),
                oldest_first: None,
            },
            page,
        )
        .await
}

pub async fn get(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<RunId>,
) -> Result<Json<Value>> {
    run_with_details(&services, &caller, services.runner.get(&caller, id).await?).await
}

pub async fn cancel(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<RunId>,
) -> Result<Json<Value>> {
    let run = services.runner.cancel(&caller, id).await?;
    run_with_details(&services, &caller, services.runner.show(&caller, run).await?).await
}

#[derive(Deserialize)]
pub struct Poll {
    after: Option<String>,
    #[serde(default)]
    wait: f64,
}

pub async fn poll(
    caller: Caller,
    PathId(id): PathId<RunId>,
    Query(poll): Query<Poll>,
) -> Result<Json<Value>> {
    Ok(Json(
        json!({"items": updates::poll(&caller, id, poll.after, validate::wait(poll.wait)?).await?, "next": null}),
    ))
}
