//! Finds the agents that could do a task, and gives cheaper agents the first chance at it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Condition, ExprTrait},
};
use watchbill_base::{
    auth::Subtree,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    AgentId, JsonText, SupervisorId, TeamId,
    agent::{self, AgentStatus, CostTier},
    hosting,
    planning::Delivery,
    run_setup, supervisor,
    task::{self, Column, TaskStatus},
};

use super::with_status;

/// How long a ready task is held for a cheaper agent with free capacity, before a more expensive one may have it.
pub const CHEAPER_AGENT_HEAD_START: Duration = Duration::from_secs(60);
/// Limits the kinds of cheaper agent that a claim considers, since each adds a clause to its query.
const MAX_CHEAPER_AGENT_KINDS: usize = 100;

#[derive(FromQueryResult)]
struct AgentRow {
    id: AgentId,
    name: String,
    supervisor_id: SupervisorId,
    team_id: Option<TeamId>,
    capabilities: JsonText<Vec<String>>,
    capacity: i32,
    status: AgentStatus,
    cost_tier: CostTier,
}

/// An agent that can be given tasks, by a claim or through a run.
pub struct EligibleAgent {
    pub id: AgentId,
    pub name: String,
    pub supervisor_id: SupervisorId,
    pub tier: CostTier,
    /// A hosted agent gets work through its supervisor's runs, and never claims tasks.
    pub is_hosted: bool,
    /// How many more tasks the agent could take now.
    pub free_slots: u32,
    lineage: Vec<SupervisorId>,
    team_id: Option<TeamId>,
    capabilities: Vec<String>,
}

impl EligibleAgent {
    pub fn can_do(&self, task: &task::Model) -> bool {
        let way_is_open = match task.planning.as_ref().map(|planning| planning.delivery) {
            Some(Delivery::Auto) => true,
            Some(Delivery::Run) => self.is_hosted,
            Some(Delivery::Claim) | None => !self.is_hosted,
        };
        way_is_open
            && self.lineage.contains(&task.supervisor_id)
            && task.team_id.is_none_or(|team| self.team_id == Some(team))
            && task.required_capability.as_ref().is_none_or(|needed| self.capabilities.contains(needed))
    }

    /// Everything that [`Self::can_do`] depends on, so agents of the same kind can do the same tasks.
    pub fn kind(&self) -> (SupervisorId, Option<TeamId>, &[String], bool) {
        (self.supervisor_id, self.team_id, &self.capabilities, self.is_hosted)
    }

    /// [`Self::can_do`], as an SQL condition on tasks.
    fn can_do_condition(&self) -> Condition {
        let closed_way = if self.is_hosted { Delivery::Claim } else { Delivery::Run };
        let way_is_open = delivered_by(closed_way).not();
        Condition::all()
            .add(if self.is_hosted { Column::Key.is_not_null().and(way_is_open) } else { way_is_open })
            .add(matches_agent(self.lineage.clone(), self.team_id, &self.capabilities))
    }
}

/// Matches the tasks with this delivery, by searching their stored JSON. Quotes inside JSON strings are escaped, so
/// user text cannot imitate the field.
pub(super) fn delivered_by(way: Delivery) -> sea_orm::sea_query::Expr {
    Column::Planning.is_not_null().and(Column::Planning.contains(format!(r#""delivery":"{way}""#)))
}

pub(super) fn matches_agent(
    lineage: Vec<SupervisorId>,
    team_id: Option<TeamId>,
    capabilities: &[String],
) -> Condition {
    Condition::all()
        .add(Column::SupervisorId.is_in(lineage))
        .add(Column::TeamId.is_null().or(Column::TeamId.is_in(team_id)))
        .add(Column::RequiredCapability.is_null().or(Column::RequiredCapability.is_in(capabilities)))
}

/// The eligible agents of a subtree, cheapest first.
pub async fn under(db: &impl ConnectionTrait, subtree: Subtree) -> Result<Vec<EligibleAgent>> {
    matching(db, subtree.holds(agent::Column::SupervisorId)).await
}

/// Whether this agent could ever be given the task, by a claim or through a run.
pub(super) async fn can_receive(tx: &Tx, task: &task::Model, agent_id: AgentId) -> Result<bool> {
    let found = matching(tx, Condition::all().add(agent::Column::Id.eq(agent_id))).await?;
    Ok(found.iter().any(|agent| agent.can_do(task)))
}

async fn matching(db: &impl ConnectionTrait, wanted: Condition) -> Result<Vec<EligibleAgent>> {
    use agent::Column::{Capabilities, Capacity, CostTier, Name, Status, TeamId};
    let agents = agent::Entity::find()
        .filter(wanted)
        .filter(Status.ne(AgentStatus::Terminated))
        .filter(Capacity.gt(0));
    let columns = [
        agent::Column::Id,
        Name,
        agent::Column::SupervisorId,
        TeamId,
        Capabilities,
        Capacity,
        Status,
        CostTier,
    ];
    let rows: Vec<AgentRow> =
        agents.select_only().columns(columns).order_by_asc(Name).into_model().all(db).await?;
    if rows.is_empty() {
        return Ok(Vec::new());
    }

    let homes: Vec<SupervisorId> =
        rows.iter().map(|row| row.supervisor_id).collect::<BTreeSet<_>>().into_iter().collect();
    let lineages: HashMap<SupervisorId, Vec<SupervisorId>> =
        db::find_in(db, supervisor::Entity::find(), supervisor::Column::Id, &homes)
            .await?
            .iter()
            .map(|home| (home.id, home.lineage().collect()))
            .collect();
    let setups = db::find_in(db, run_setup::Entity::find(), run_setup::Column::Id, &homes).await?;
    let hosted = hosting::Entity::find().select_only().column(hosting::Column::Id).into_tuple::<AgentId>();
    let hosted: HashSet<AgentId> = hosted.all(db).await?.into_iter().collect();
    let held = with_status(TaskStatus::Running).select_only().column(Column::AgentId);
    let held =
        held.column_as(Column::Id.count(), "held").group_by(Column::AgentId).into_tuple::<(AgentId, i64)>();
    let held: HashMap<AgentId, i64> = held.all(db).await?.into_iter().collect();

    let is_reachable = |row: &AgentRow| match setups.iter().find(|setup| setup.id == row.supervisor_id) {
        None => !hosted.contains(&row.id),
        Some(setup) if !hosted.contains(&row.id) => setup.agent_id != row.id,
        Some(setup) if setup.settings.delegates.is_empty() => {
            setup.settings.quality.monitor.as_ref() != Some(&row.name)
        }
        Some(setup) => setup.settings.delegates.contains(&row.name),
    };
    let agent = |row: AgentRow| EligibleAgent {
        free_slots: match AgentStatus::HEALTHY.contains(&row.status) {
            true => (i64::from(row.capacity) - held.get(&row.id).unwrap_or(&0)).try_into().unwrap_or(0),
            false => 0,
        },
        is_hosted: hosted.contains(&row.id),
        lineage: lineages.get(&row.supervisor_id).cloned().unwrap_or_default(),
        id: row.id,
        name: row.name,
        supervisor_id: row.supervisor_id,
        tier: row.cost_tier,
        team_id: row.team_id,
        capabilities: row.capabilities.0,
    };
    let mut eligible_agents: Vec<EligibleAgent> = rows.into_iter().filter(is_reachable).map(agent).collect();
    eligible_agents.sort_by_key(|agent| (agent.tier, agent.is_hosted));
    Ok(eligible_agents)
}

/// A condition that leaves out the tasks which are being held for an agent cheaper than `agent`.
pub(super) async fn not_held_for_cheaper_agent(
    tx: &Tx,
    agent: &agent::Model,
    root: Option<SupervisorId>,
) -> Result<Condition> {
    let cheaper =
        [CostTier::Local, CostTier::Subscription].into_iter().filter(|tier| *tier < agent.cost_tier);
    let in_tree = Subtree(root).holds(agent::Column::SupervisorId);
    let rivals = matching(tx, in_tree.add(agent::Column::CostTier.is_in(cheaper))).await?;
    let mut kinds = HashSet::new();
    let free = rivals.iter().filter(|rival| rival.free_slots > 0 && kinds.insert(rival.kind()));
    let no_rival = free
        .take(MAX_CHEAPER_AGENT_KINDS)
        .fold(Condition::all(), |all, rival| all.add(rival.can_do_condition().not()));
    if no_rival.is_empty() {
        return Ok(no_rival);
    }
    Ok(Condition::any()
        .add(Column::AvailableAt.lte(tx.now - CHEAPER_AGENT_HEAD_START))
        .add(Column::ReservedFor.is_not_null())
        .add(no_rival))
}
