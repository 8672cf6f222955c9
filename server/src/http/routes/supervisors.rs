//! Routes for supervisors and their teams.

use std::collections::HashMap;

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde_json::{Map, Value, json};
use watchbill_base::{
    api::Batched,
    auth::Caller,
    edits::Editable,
    encoding::decode,
    error::Result,
    paging::{Page, PageRequest},
};
use watchbill_entity::{AgentId, SupervisorId, supervisor};
use watchbill_fleet::{
    supervisors::{self, Health, NewSupervisor, Settings, Transition},
    teams::{self, CreateTeamInput},
};

use crate::http::{
    Services,
    extract::{Body, PathId},
    reply::{Created, with_version},
};

/// Fields that an update ignores, so that a client can send back a record just as it read it.
const READ_ONLY: [&str; 9] = [
    "id",
    "status",
    "hierarchy_level",
    "policy_version",
    "last_heartbeat",
    "health_metrics",
    "effective_config",
    "created_at",
    "updated_at",
];

/// The computed fields (health and effective settings) of a set of supervisors, by id.
struct ComputedFields {
    health: HashMap<SupervisorId, Health>,
    settings: HashMap<SupervisorId, Settings>,
}

impl ComputedFields {
    async fn load<'a>(
        caller: &Caller,
        supervisors: impl IntoIterator<Item = &'a supervisor::Model>,
    ) -> Result<Self> {
        let ids: Vec<SupervisorId> = supervisors.into_iter().map(|supervisor| supervisor.id).collect();
        Ok(Self {
            health: Health::load(&caller.app, &ids).await?,
            settings: Settings::load(&caller.app, &ids).await?,
        })
    }

    fn record(&self, supervisor: &supervisor::Model) -> Value {
        let mut record = json!(supervisor);
        record["health_metrics"] = json!(self.health.get(&supervisor.id));
        record["effective_config"] = json!(self.settings.get(&supervisor.id));
        record
    }

    fn tree(
        &self,
        root: &supervisor::Model,
        children: &HashMap<SupervisorId, Vec<supervisor::Model>>,
    ) -> Value {
        let mut record = self.record(root);
        record["children"] =
            children.get(&root.id).into_iter().flatten().map(|child| self.tree(child, children)).collect();
        record
    }
}

async fn describe(caller: &Caller, supervisor: supervisor::Model) -> Result<Value> {
    Ok(ComputedFields::load(caller, [&supervisor]).await?.record(&supervisor))
}

pub async fn create(caller: Caller, Body(input): Body<NewSupervisor>) -> Result<Created<Value>> {
    describe(&caller, supervisors::create(&caller, input).await?).await.map(Created)
}

pub async fn list(caller: Caller, page: PageRequest) -> Result<Page<Value>> {
    let page = supervisors::list(&caller, None, None, page).await?;
    let computed =
        ComputedFields::load(&caller, page.rows.iter().map(|(_, row)| row).collect::<Vec<_>>()).await?;
    Ok(page.map(|row| computed.record(&row)))
}

pub async fn get(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<axum::response::Response> {
    let supervisor = supervisors::get(&caller, id).await?;
    Ok(with_version(Some(supervisor.edit_version()), describe(&caller, supervisor).await?))
}

pub async fn update(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(mut body): Body<Map<String, Value>>,
) -> Result<Json<Value>> {
    body.retain(|key, _| !READ_ONLY.contains(&key.as_str()));
    let changes = decode(Value::Object(body))?;
    describe(&caller, supervisors::update(&caller, id, changes).await?).await.map(Json)
}

pub async fn delete(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<StatusCode> {
    supervisors::delete(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn pause(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<Json<Value>> {
    describe(&caller, supervisors::transition(&caller, id, Transition::Pause).await?).await.map(Json)
}

pub async fn resume(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<Json<Value>> {
    describe(&caller, supervisors::transition(&caller, id, Transition::Resume).await?).await.map(Json)
}

pub async fn stop(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<Json<Value>> {
    describe(&caller, supervisors::transition(&caller, id, Transition::Stop).await?).await.map(Json)
}

pub async fn health(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<Json<Value>> {
    let supervisor = supervisors::get(&caller, id).await?;
    Ok(Json(json!({
        "id": id,
        "status": supervisor.status,
        "last_heartbeat": supervisor.last_heartbeat,
        "health_metrics": Health::load(&caller.app, &[id]).await?.get(&id),
        "subtree": Health::of_subtree(&caller, Some(id)).await?,
    })))
}

pub async fn hierarchy(caller: Caller, PathId(id): PathId<SupervisorId>) -> Result<Json<Value>> {
    let (root, children) = supervisors::hierarchy(&caller, id).await?;
    let all: Vec<_> = children.values().flatten().chain([&root]).collect();
    Ok(Json(ComputedFields::load(&caller, all).await?.tree(&root, &children)))
}

pub async fn evaluate(
    State(services): State<Services>,
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
) -> Result<Json<Value>> {
    describe(&caller, services.monitor.evaluate(&caller, id).await?).await.map(Json)
}

pub async fn teams(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    page: PageRequest,
) -> Result<impl IntoResponse> {
    teams::list(&caller, Some(id), page).await
}

pub async fn create_team(
    caller: Caller,
    PathId(id): PathId<SupervisorId>,
    Body(input): Body<CreateTeamInput>,
) -> Result<Created<Value>> {
    let members: std::collections::BTreeSet<AgentId> = input.agent_ids.iter().flatten().copied().collect();
    let mut team = json!(teams::create(&caller, id, input).await?);
    team["agent_ids"] = json!(members);
    Ok(Created(team))
}
