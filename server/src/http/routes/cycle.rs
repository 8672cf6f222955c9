//! Routes for planned work: cycles, digests, records, intake, candidates, rulings and roadmap files.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    error::Result,
};
use watchbill_entity::{RoadmapId, SupervisorId, TaskId};
use watchbill_planning::{
    cycle::{
        Options,
        digest::{self, Digest},
        record, render,
    },
    roadmaps::{
        candidates::{self, Candidate},
        file,
        intake::{self, IntakeInput, IntakeOutcome},
        rulings::{self, RulingInput},
    },
};

use crate::http::{
    Services,
    extract::{Body, PathId, Query, TextBody, media_types},
};

fn digest_response(headers: &HeaderMap, digest: Digest) -> Response {
    if media_types(headers, header::ACCEPT).any(|kind| kind == "text/markdown") {
        ([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], render::markdown(&digest)).into_response()
    } else {
        Json(digest).into_response()
    }
}

pub async fn digest(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    headers: HeaderMap,
) -> Result<Response> {
    Ok(digest_response(&headers, digest::get(&caller, id).await?))
}

pub async fn run(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    headers: HeaderMap,
    Body(options): Body<Options>,
) -> Result<Response> {
    Ok(digest_response(&headers, services.cycles.run(&caller, id, options).await?))
}

pub async fn record(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<impl IntoResponse> {
    record::get(&caller, id).await.map(Json)
}

pub async fn restore(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(record): Body<Value>,
) -> Result<impl IntoResponse> {
    record::restore(&caller, id, record).await.map(Json)
}

pub async fn intake(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(input): Body<IntakeInput>,
) -> Result<impl IntoResponse> {
    let dry_run = input.dry_run;
    let report = intake::intake(&caller, id, input).await?;
    let has_made = !dry_run && report.outcome != IntakeOutcome::Duplicate;
    Ok((if has_made { StatusCode::CREATED } else { StatusCode::OK }, Json(report)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Candidates {
    candidates: Vec<Candidate>,
}

pub async fn submit(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(body): Body<Candidates>,
) -> Result<impl IntoResponse> {
    candidates::submit(&caller, id, body.candidates).await.map(Json)
}

pub async fn candidate_schema(caller: Caller) -> Result<impl IntoResponse> {
    caller.require(Permission::Read).map(|()| Json(candidates::schema()))
}

pub async fn rule(
    caller: Caller,
    PathId(id): PathId<TaskId>,
    Body(input): Body<RulingInput>,
) -> Result<impl IntoResponse> {
    rulings::rule(&caller, id, input).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportParams {
    roadmap_id: Option<RoadmapId>,
}

pub async fn export(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Query(params): Query<ExportParams>,
) -> Result<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, "application/yaml")], file::export(&caller, id, params.roadmap_id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Import {
    #[serde(default)]
    dry_run: bool,
}

pub async fn import(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Query(import): Query<Import>,
    TextBody(source): TextBody,
) -> Result<impl IntoResponse> {
    file::import(&caller, id, &source, import.dry_run).await.map(Json)
}
