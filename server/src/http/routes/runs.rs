use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_entity::{Id, run::RunStatus};

use crate::{
    auth::Caller,
    error::Result,
    http::{
        Services,
        extract::{Body, PathId, Query},
    },
    paging::PageRequest,
    runs::{
        StartRunInput,
        details::Details,
        updates,
        view::{Run, RunFilter},
    },
    validate,
};

async fn in_full(services: &Services, caller: &Caller, run: Run) -> Result<Json<Value>> {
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
    let run = in_full(&services, &caller, services.runner.show(&caller, run).await?).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, run))
}

#[derive(Deserialize)]
pub struct Wanted {
    supervisor_id: Option<Id>,
    conversation_id: Option<Id>,
    status: Option<RunStatus>,
}

pub async fn list(
    State(services): State<Services>,
    caller: Caller,
    Query(wanted): Query<Wanted>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    let Wanted { supervisor_id, conversation_id, status } = wanted;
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
    PathId(id): PathId,
) -> Result<Json<Value>> {
    in_full(&services, &caller, services.runner.get(&caller, id).await?).await
}

pub async fn cancel(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId,
) -> Result<Json<Value>> {
    let run = services.runner.cancel(&caller, id).await?;
    in_full(&services, &caller, services.runner.show(&caller, run).await?).await
}

#[derive(Deserialize)]
pub struct Poll {
    after: Option<String>,
    #[serde(default)]
    wait: f64,
}

pub async fn poll(caller: Caller, PathId(id): PathId, Query(poll): Query<Poll>) -> Result<Json<Value>> {
    Ok(Json(
        json!({"items": updates::poll(&caller, id, poll.after, validate::wait(poll.wait)?).await?, "next": null}),
    ))
}
