//! Registering, updating and moving agents.

use std::collections::BTreeMap;

use async_graphql::{InputObject, MaybeUndefined};
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, sea_query::Expr};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission},
    config::Limits,
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    jobs::{self, Job, JobKind},
    validate,
};
use watchbill_entity::{
    AgentId, JsonText, SupervisorId, agent, budget, former_agent_name,
    intervention::{self, InterventionStatus},
    run_setup,
};

use super::{DEFAULT_CAPACITY, save, unseen};
use crate::{
    approvals,
    coverage::{Affected, Coverage},
    supervisors,
};

/// Kept small, because labels and capabilities are copied into the context of every event.
const MAX_LABELS_OR_CAPABILITIES: usize = 100;

/// A new agent.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct RegisterAgentInput {
    /// Unique on the server. Events name their agent by it.
    pub name: String,
    /// What it does.
    pub description: Option<String>,
    /// The default is the caller's own supervisor, or else the root named `default`.
    pub supervisor_id: Option<SupervisorId>,
    /// Text values that policies can read under `agent.labels`.
    pub labels: Option<BTreeMap<String, String>>,
    /// What it can do.
    pub capabilities: Option<Vec<String>>,
    /// How many tasks it may hold at once: 0 to 1000; the default is 1.
    pub capacity: Option<i32>,
    /// What its work costs; the default is METERED.
    pub cost_tier: Option<agent::CostTier>,
}

/// Changes to an agent. What is left out stays as it is.
#[derive(InputObject)]
pub struct UpdateAgentInput {
    /// Null removes it.
    pub description: MaybeUndefined<String>,
    /// Moves it, which needs scope over both ends and an agent that is in no team.
    pub supervisor_id: Option<SupervisorId>,
    /// Replaces all of its labels.
    pub labels: Option<BTreeMap<String, String>>,
    /// Replaces all of its capabilities.
    pub capabilities: Option<Vec<String>>,
    /// How many tasks it may hold at once. It keeps those that it holds.
    pub capacity: Option<i32>,
    /// What its work costs.
    pub cost_tier: Option<agent::CostTier>,
}

pub async fn register(caller: &Caller, input: RegisterAgentInput) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let agent = register_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| agent)
}

pub async fn register_in(caller: &Caller, tx: &Tx, input: RegisterAgentInput) -> Result<agent::Model> {
    let supervisor = match input.supervisor_id.or(caller.scope) {
        Some(id) => supervisors::open_for_additions(caller, tx, id).await?,
        None => supervisors::default_root(tx).await?,
    };
    let limits = &tx.config.limits;
    let agent = agent::Model {
        description: limits.optional_text("description", input.description)?,
        labels: check_labels(limits, input.labels.unwrap_or_default())?,
        capabilities: check_capabilities(limits, input.capabilities.unwrap_or_default())?,
        capacity: check_capacity("capacity", input.capacity.unwrap_or(DEFAULT_CAPACITY))?,
        cost_tier: input.cost_tier.unwrap_or_default(),
        ..unseen(limits.name("name", input.name)?, supervisor.id, tx.now)
    };
    db::insert(tx, &agent)
        .await
        .or_duplicate("name", || format!("an agent named `{}` already exists", agent.name))?;
    former_agent_name::Entity::delete_by_id(&agent.name).exec(tx).await?;
    tx.record("registered", &agent);
    Ok(agent)
}

pub async fn update(caller: &Caller, id: AgentId, input: UpdateAgentInput) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let coverage = Coverage::of(&tx, Affected::Agents(vec![id])).await?;
    let agent = update_in(caller, &tx, id, input).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    tx.commit().await.map(|()| agent)
}

pub async fn update_in(
    caller: &Caller,
    tx: &Tx,
    id: AgentId,
    input: UpdateAgentInput,
) -> Result<agent::Model> {
    let mut agent: agent::Model = caller.fetch(tx, id).await?;
    caller.require_version(tx, id, &agent).await?;
    let limits = &tx.config.limits;
    input.description.update_to(&mut agent.description);
    agent.description = limits.optional_text("description", agent.description)?;
    if let Some(labels) = input.labels {
        agent.labels = check_labels(limits, labels)?;
    }
    if let Some(capabilities) = input.capabilities {
        agent.capabilities = check_capabilities(limits, capabilities)?;
    }
    agent.capacity = check_capacity("capacity", input.capacity.unwrap_or(agent.capacity))?;
    agent.cost_tier = input.cost_tier.unwrap_or(agent.cost_tier);
    if let Some(supervisor_id) = input.supervisor_id {
        move_to(caller, tx, &mut agent, supervisor_id).await?;
    }
    save(tx, &mut agent, "updated").await?;
    Ok(agent)
}

/// Moves an agent in the caller's scope to another supervisor; the caller must then save `agent`. `tx` must be
/// exclusive.
pub async fn move_to(
    caller: &Caller,
    tx: &Tx,
    agent: &mut agent::Model,
    supervisor_id: SupervisorId,
) -> Result<()> {
    if agent.supervisor_id == supervisor_id {
        return Ok(());
    }
    supervisors::open_for_additions(caller, tx, supervisor_id).await?;
    if agent.team_id.is_some() {
        return Err(Error::conflict(format!("`{}` must leave its team before it can move", agent.name)));
    }
    if agent.retired_at.is_some() {
        return Err(Error::conflict(format!("`{}` is retired, so it cannot move", agent.name)));
    }
    // Otherwise people who no longer have scope over the agent could still approve its restart.
    require_nothing_waits(tx, agent, "move").await?;
    budget::Entity::update_many()
        .col_expr(budget::Column::SupervisorId, Expr::value(supervisor_id))
        .filter(
            Condition::any()
                .add(budget::Column::TargetId.eq(agent.id))
                .add(budget::Column::AgentId.eq(agent.id)),
        )
        .exec(tx)
        .await?;
    agent.supervisor_id = supervisor_id;
    jobs::enqueue(tx, AgentMoved { id: agent.id }, tx.now).await
}

/// `verb` is what the agent cannot do meanwhile.
pub(super) async fn require_nothing_waits(tx: &Tx, agent: &agent::Model, verb: &str) -> Result<()> {
    let refusal = |cause: &str| Error::conflict(format!("`{}` cannot {verb} while {cause}", agent.name));
    let open = intervention::Entity::find()
        .filter(intervention::Column::TargetId.eq(agent.id))
        .filter(intervention::Column::Status.is_in(InterventionStatus::OPEN));
    if let Some(open) = open.one(tx).await? {
        return Err(
            refusal(&format!("an intervention on it is {}", open.status)).with("intervention_id", open.id)
        );
    }
    if let Some(held) = approvals::held_calls(agent.id).one(tx).await? {
        return Err(refusal("a call of its waits for approval").with("approval_id", held.id));
    }
    if run_setup::Entity::find().filter(run_setup::Column::AgentId.eq(agent.id)).one(tx).await?.is_some() {
        return Err(refusal("its supervisor takes runs through it"));
    }
    Ok(())
}

/// A job that tells features to move their records of an agent to its new supervisor.
#[derive(Serialize, Deserialize)]
pub struct AgentMoved {
    pub id: AgentId,
}

impl Job for AgentMoved {
    const KIND: JobKind = JobKind::AgentMoved;
}

pub fn check_capacity(field: &str, capacity: i32) -> Result<i32> {
    validate::within(field, capacity, 0..=watchbill_policy::MAX_CAPACITY.cast_signed())
}

pub fn check_labels(
    limits: &Limits,
    labels: BTreeMap<String, String>,
) -> Result<JsonText<BTreeMap<String, String>>> {
    check_count("labels", labels.len())?;
    let checked = labels
        .into_iter()
        .map(|(key, value)| Ok((limits.name("labels", key)?, limits.text("labels", value)?)));
    checked.collect::<Result<_>>().map(JsonText)
}

fn check_capabilities(limits: &Limits, mut capabilities: Vec<String>) -> Result<JsonText<Vec<String>>> {
    let mut seen = std::collections::HashSet::new();
    capabilities.retain(|capability| seen.insert(capability.clone()));
    check_count("capabilities", capabilities.len())?;
    capabilities
        .into_iter()
        .map(|capability| limits.name("capabilities", capability))
        .collect::<Result<_>>()
        .map(JsonText)
}

fn check_count(field: &str, count: usize) -> Result<()> {
    if count > MAX_LABELS_OR_CAPABILITIES {
        return Err(Error::invalid(field, format!("must number at most {MAX_LABELS_OR_CAPABILITIES}")));
    }
    Ok(())
}
