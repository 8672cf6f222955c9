//! Exports the fleet as a manifest.

use std::collections::{BTreeMap, HashMap};

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, sea_query::Expr};
use serde_json::{Number, Value, json};
use watchbill_base::{
    api::grouped,
    auth::{Caller, Permission},
    db::Lock,
    encoding::to_yaml,
    error::Result,
};
use watchbill_entity::{
    AgentId, AnyId, SupervisorId, TeamId, agent, assignment, budget,
    cycle::{self, CycleSettings},
    hosting::{self, Hosting},
    policy, price,
    run_setup::{self, RunSettings},
    supervisor, team,
    tool::{self, ToolSettings},
};
use watchbill_fleet::supervisors;
use watchbill_supervision::{budgets::prices::PriceInput, policies::assignments};

use super::{Agent, Assignment, Budget, Manifest, PolicyText, Supervisor, Team};

/// Exports the caller's whole scope as YAML.
pub async fn export(caller: &Caller) -> Result<String> {
    // Read in one transaction, so that the export is consistent.
    let tx = caller.begin(Permission::Read, Lock::Shared).await?;
    let mut fleet = FleetSnapshot::read(&tx).await?;
    // Only admins get the tools, since a tool's address may contain a key. Applying a file without tools leaves them
    // as they are.
    fleet.tools.retain(|_| caller.require(Permission::Administer).is_ok());
    drop(tx);
    fleet.to_yaml(caller.scope)
}

/// Every record that a manifest can describe. Lists are not ordered by id, so that equal fleets give equal exports.
pub(super) struct FleetSnapshot {
    pub supervisors: Vec<supervisor::Model>,
    pub teams: Vec<team::Model>,
    pub agents: HashMap<SupervisorId, Vec<agent::Model>>,
    pub policies: Vec<policy::Model>,
    pub assignments: HashMap<SupervisorId, Vec<assignment::Model>>,
    pub budgets: HashMap<AnyId, Vec<budget::Model>>,
    pub prices: Vec<price::Model>,
    pub tools: Vec<tool::Model>,
    hostings: HashMap<AgentId, Hosting>,
    setups: HashMap<SupervisorId, RunSettings>,
    cycles: HashMap<SupervisorId, CycleSettings>,
}

impl FleetSnapshot {
    pub async fn read(db: &impl ConnectionTrait) -> Result<Self> {
        let agents = watchbill_fleet::agents::in_service().order_by_asc(agent::Column::Name).all(db).await?;
        let budgets = budget::Entity::find_set()
            .order_by_asc(budget::Column::Measure)
            .order_by_asc(budget::Column::Period);
        let budgets = budgets.order_by_asc(Expr::cust("COALESCE(for_each, '')"));
        Ok(Self {
            supervisors: supervisors::existing().order_by_asc(supervisor::Column::Name).all(db).await?,
            teams: team::Entity::find().order_by_asc(team::Column::Name).all(db).await?,
            agents: grouped(agents, |agent| agent.supervisor_id),
            policies: policy::Entity::find()
                .filter(policy::Column::DeletedAt.is_null())
                .order_by_asc(policy::Column::Name)
                .all(db)
                .await?,
            assignments: grouped(assignments::in_force().all(db).await?, |each| each.supervisor_id),
            budgets: grouped(budgets.all(db).await?, |budget| budget.target_id),
            tools: tool::Entity::find().all(db).await?,
            hostings: hosting::Entity::find()
                .all(db)
                .await?
                .into_iter()
                .map(|row| (row.id, row.settings.0))
                .collect(),
            setups: run_setup::Entity::find()
                .all(db)
                .await?
                .into_iter()
                .map(|row| (row.id, row.settings.0))
                .collect(),
            cycles: cycle::Entity::find()
                .all(db)
                .await?
                .into_iter()
                .map(|row| (row.id, row.settings.0))
                .collect(),
            prices: price::Entity::find().order_by_asc(price::Column::ModelName).all(db).await?,
        })
    }

    pub fn to_yaml(&self, scope: Option<SupervisorId>) -> Result<String> {
        to_yaml(&self.manifest(scope))
    }

    pub fn manifest(&self, scope: Option<SupervisorId>) -> Manifest {
        let is_top =
            |each: &&supervisor::Model| scope.map_or(each.parent_id.is_none(), |scope| each.id == scope);
        Manifest {
            renames: Default::default(),
            prices: self.prices.iter().filter(|_| scope.is_none()).map(PriceInput::from).collect(),
            tools: if scope.is_none() { self.tools(None) } else { BTreeMap::new() },
            policies: if scope.is_none() { self.policies(None) } else { Vec::new() },
            supervisors: self.supervisors.iter().filter(is_top).map(|each| self.supervisor(each)).collect(),
        }
    }

    fn supervisor(&self, supervisor: &supervisor::Model) -> Supervisor {
        let id = supervisor.id;
        let mut assignments: Vec<_> =
            self.assignments.get(&id).into_iter().flatten().map(|each| self.assignment(each)).collect();
        assignments.sort_by_cached_key(|each| (each.policy.clone(), json!(each).to_string()));
        let children = self.supervisors.iter().filter(|child| child.parent_id == Some(id));
        Supervisor {
            name: supervisor.name.clone(),
            description: supervisor.description.clone(),
            config: supervisor
                .config
                .iter()
                .map(|(key, value)| (key.clone(), value.clone().into()))
                .collect(),
            masking: supervisor.masking.0.clone(),
            capture: supervisor.capture,
            runs: self.setups.get(&id).cloned(),
            cycle: self.cycles.get(&id).cloned().unwrap_or_default(),
            tools: self.tools(Some(id)),
            budgets: self.budgets(id.untyped()),
            teams: self
                .teams
                .iter()
                .filter(|team| team.supervisor_id == id)
                .map(|team| self.team(team))
                .collect(),
            agents: self
                .agents
                .get(&id)
                .into_iter()
                .flatten()
                .filter_map(|agent| self.agent(agent))
                .collect(),
            policies: self.policies(Some(id)),
            assignments,
            supervisors: children.map(|child| self.supervisor(child)).collect(),
        }
    }

    fn team(&self, team: &team::Model) -> Team {
        Team {
            name: team.name.clone(),
            description: team.description.clone(),
            objective: team.objective.clone(),
            config: team.config.as_object().cloned().unwrap_or_default(),
            budgets: self.budgets(team.id.untyped()),
        }
    }

    /// `None` for a worker that has registered itself, and that nobody has configured.
    fn agent(&self, agent: &agent::Model) -> Option<Agent> {
        let exported = Agent {
            registers_itself: agent.registered_by.is_some() || agent.awaits_token,
            name: agent.name.clone(),
            description: agent.description.clone(),
            team: self.find_team(agent.team_id).map(|team| team.name.clone()),
            role: agent.team_role.filter(|role| *role != team::TeamRole::Member),
            labels: agent.labels.0.clone(),
            capabilities: agent.capabilities.0.clone(),
            capacity: Some(agent.capacity)
                .filter(|capacity| *capacity != watchbill_fleet::agents::DEFAULT_CAPACITY),
            cost_tier: agent.cost_tier,
            hosted: self.hostings.get(&agent.id).cloned(),
            budgets: self.budgets(agent.id.untyped()),
        };
        let is_bare = json!(exported) == json!({"name": agent.name, "registers_itself": true});
        Some(exported).filter(|_| !is_bare || agent.awaits_token)
    }

    fn assignment(&self, assignment: &assignment::Model) -> Assignment {
        let policy = self.policies.iter().find(|policy| policy.id == assignment.policy_id);
        let team = self.find_team(assignment.selector.team_id);
        let find = |id: SupervisorId| self.supervisors.iter().find(|each| each.id == id);
        let lineage =
            team.and_then(|team| find(team.supervisor_id)).into_iter().flat_map(supervisor::Model::lineage);
        let below = lineage.skip_while(|id| *id != assignment.supervisor_id).skip(1);
        Assignment {
            policy: policy.map(|policy| policy.name.clone()).unwrap_or_default(),
            mode: Some(assignment.mode),
            priority: assignment.priority,
            team: team.map(|team| team.name.clone()),
            team_under: below.filter_map(find).map(|each| each.name.clone()).collect(),
            labels: assignment.selector.labels.clone(),
        }
    }

    fn tools(&self, owner: Option<SupervisorId>) -> BTreeMap<String, ToolSettings> {
        let owned = self.tools.iter().filter(|tool| tool.supervisor_id == owner);
        owned.map(|tool| (tool.name.clone(), tool.settings.0.clone())).collect()
    }

    fn find_team(&self, id: Option<TeamId>) -> Option<&team::Model> {
        self.teams.iter().find(|team| Some(team.id) == id)
    }

    fn policies(&self, owner: Option<SupervisorId>) -> Vec<Value> {
        let text = |policy: &policy::Model| PolicyText {
            source: policy.source.clone(),
            active: (!policy.is_active).then_some(false),
        };
        self.policies
            .iter()
            .filter(|policy| policy.supervisor_id == owner)
            .map(|policy| json!(text(policy)))
            .collect()
    }

    fn budgets(&self, target_id: AnyId) -> Vec<Budget> {
        let budget = |budget: &budget::Model| {
            let limit = budget.amount(budget.limit_units);
            let limit = Number::from_f64(limit)
                .filter(|_| limit.fract() != 0.0)
                .unwrap_or_else(|| (limit as i64).into());
            let warn_at_percent = Some(budget.warn_at_percent)
                .filter(|percent| *percent != watchbill_supervision::budgets::USUAL_WARNING_PERCENT);
            Budget {
                measure: budget.measure,
                period: budget.period,
                limit,
                each: budget.each,
                warn_at_percent,
            }
        };
        self.budgets.get(&target_id).into_iter().flatten().map(budget).collect()
    }
}
