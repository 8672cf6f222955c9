//! Resolves the delegates that a supervisor may give work to. Work goes only down the tree, one level at a time, so
//! there are no cycles and no supervisor's policies are skipped.

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use watchbill_base::{db, error::Result};
use watchbill_entity::{
    agent, hosting,
    run_setup::RunSettings,
    supervisor::{self, SupervisorStatus},
};
use watchbill_fleet::supervisors;

use super::setups;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelegateKind {
    Hosted,
    /// An agent that claims its work from the task queue.
    External,
    Supervisor,
}

pub struct Delegate {
    pub name: String,
    pub kind: DelegateKind,
    pub description: Option<String>,
    /// For a child supervisor, the agent that its own events are attributed to.
    pub agent: agent::Model,
}

/// Resolves the delegates in `settings`, with an error message for each name that cannot be used. If none is named,
/// they are the supervisor's hosted agents other than its monitor.
pub async fn delegates(
    db: &impl ConnectionTrait,
    home: &supervisor::Model,
    settings: &RunSettings,
) -> Result<(Vec<Delegate>, Vec<String>)> {
    let own = watchbill_fleet::agents::in_service().filter(agent::Column::SupervisorId.eq(home.id));
    let hosted_ids = hosting::Entity::find().select_only().column(hosting::Column::Id).into_query();
    let hosted = own.clone().filter(agent::Column::Id.in_subquery(hosted_ids));
    let hosted = hosted.order_by_asc(agent::Column::Name).all(db).await?;
    let of_agent = |kind, agent: &agent::Model| Delegate {
        name: agent.name.clone(),
        kind,
        description: agent.description.clone(),
        agent: agent.clone(),
    };
    if settings.delegates.is_empty() {
        let workers = hosted.iter().filter(|agent| settings.quality.monitor.as_ref() != Some(&agent.name));
        return Ok((workers.map(|agent| of_agent(DelegateKind::Hosted, agent)).collect(), Vec::new()));
    }

    let mut found = Vec::new();
    let mut faults = Vec::new();
    for name in &settings.delegates {
        if let Some(agent) = hosted.iter().find(|agent| agent.name == *name) {
            found.push(of_agent(DelegateKind::Hosted, agent));
        } else if let Some(agent) = own.clone().filter(agent::Column::Name.eq(name)).one(db).await? {
            match setups::of(db, home.id).await?.filter(|setup| setup.agent_id == agent.id) {
                Some(_) => {
                    faults.push(format!("`{name}` stands for this supervisor, which would make a cycle"))
                }
                None => found.push(of_agent(DelegateKind::External, &agent)),
            }
        } else {
            match child(db, home, name).await? {
                Ok(delegate) => found.push(delegate),
                Err(fault) => faults.push(format!("`{name}` {fault}")),
            }
        }
    }
    Ok((found, faults))
}

async fn child(
    db: &impl ConnectionTrait,
    home: &supervisor::Model,
    name: &str,
) -> Result<Result<Delegate, &'static str>> {
    let named = supervisors::existing().filter(supervisor::Column::Name.eq(name)).all(db).await?;
    let Some(child) = named.iter().find(|each| each.parent_id == Some(home.id)) else {
        return Ok(Err(match named.iter().any(|each| home.is_within(Some(each.id))) {
            true => "is this supervisor or one above it, which would make a cycle",
            false => "is neither an agent nor a child supervisor of this supervisor",
        }));
    };
    let Some(setup) = setups::of(db, child.id).await? else { return Ok(Err("has no run settings")) };
    if child.status == SupervisorStatus::Terminated {
        return Ok(Err("has been stopped"));
    }
    let name = child.name.clone();
    let description = child.description.clone();
    Ok(Ok(Delegate {
        name,
        kind: DelegateKind::Supervisor,
        description,
        agent: db::get(db, setup.agent_id).await?,
    }))
}
