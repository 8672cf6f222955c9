//! Loads the budgets of many agents, teams, supervisors or caps at once, for the API.

use std::collections::{BTreeSet, HashMap};

use sea_orm::{EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use watchbill_base::{
    api::{Batched, grouped},
    app::App,
    auth::{Caller, Subtree},
    db,
    error::Result,
};
use watchbill_entity::{AgentId, AnyId, Id, agent, budget, budget::Column, kind, supervisor};

use super::{period, shares};

/// How many of a cap's shares are listed.
const LARGEST_SHARES: u64 = 20;

async fn set_on(app: &App, targets: &[AnyId]) -> Result<HashMap<AnyId, Vec<budget::Model>>> {
    let budgets =
        db::find_in(&app.db, budget::Entity::find().order_by_asc(Column::Id), Column::TargetId, targets)
            .await?;
    Ok(grouped(
        budgets.into_iter().map(|budget| period::current(budget, app.clock.now())).collect(),
        |budget| budget.target_id,
    ))
}

/// The budgets that are set on a team or a supervisor itself.
#[derive(Clone)]
pub struct OwnBudgets(pub Vec<budget::Model>);

impl Batched for OwnBudgets {
    type Kind = kind::Any;

    async fn load(app: &App, ids: &[AnyId]) -> Result<HashMap<AnyId, Self>> {
        Ok(set_on(app, ids).await?.into_iter().map(|(id, budgets)| (id, Self(budgets))).collect())
    }
}

/// Every budget that binds an agent, nearest first. A cap for each agent is there as this agent's share of it.
#[derive(Clone)]
pub struct BindingBudgets(pub Vec<budget::Model>);

impl Batched for BindingBudgets {
    type Kind = kind::Agent;

    async fn load(app: &App, ids: &[AgentId]) -> Result<HashMap<AgentId, Self>> {
        let (db, now) = (&app.db, app.clock.now());
        let agents = db::find_in(db, agent::Entity::find(), agent::Column::Id, ids).await?;
        let homes = Vec::from_iter(BTreeSet::from_iter(agents.iter().map(|agent| agent.supervisor_id)));
        let homes = db::find_in(db, supervisor::Entity::find(), supervisor::Column::Id, &homes).await?;
        let homes: HashMap<_, _> = homes.into_iter().map(|home| (home.id, home)).collect();
        let targets = |agent: &agent::Model| {
            let above = homes.get(&agent.supervisor_id).into_iter().flat_map(|home| home.lineage().rev());
            Vec::from_iter(
                [agent.id.untyped()]
                    .into_iter()
                    .chain(agent.team_id.map(Id::untyped))
                    .chain(above.map(Id::untyped)),
            )
        };
        let set = set_on(app, &Vec::from_iter(BTreeSet::from_iter(agents.iter().flat_map(targets)))).await?;
        let mut binding = HashMap::new();
        for agent in &agents {
            let own = |budget: &budget::Model| {
                let share =
                    shares::is_cap(budget).then(|| shares::unspent(budget, agent, None, now)).flatten();
                share.unwrap_or_else(|| budget.clone())
            };
            binding.insert(
                agent.id,
                Self(targets(agent).iter().filter_map(|id| set.get(id)).flatten().map(own).collect()),
            );
        }
        let unspent =
            binding.values().flat_map(|own| &own.0).filter(|budget| budget.cap_id.is_some()).cloned();
        let mut stored: HashMap<_, _> =
            shares::load(db, unspent.collect(), now).await?.into_iter().map(|it| (it.id, it)).collect();
        for budget in binding.values_mut().flat_map(|own| &mut own.0) {
            stored.remove(&budget.id).into_iter().for_each(|share| *budget = share);
        }
        Ok(binding)
    }
}

/// The shares of a cap, among the caller's agents, that have spent most in the present period.
pub(super) async fn largest_shares(caller: &Caller, cap: &budget::Model) -> Result<Vec<budget::Model>> {
    if !shares::is_cap(cap) {
        return Ok(Vec::new());
    }
    let since = (cap.period != budget::BudgetPeriod::Total)
        .then(|| period::start(cap.period, caller.app.clock.now()));
    let shares = shares::in_force(cap)
        .filter(db::in_time_range(Column::PeriodStart, since, None))
        .filter(Subtree(caller.scope).holds(Column::SupervisorId));
    Ok(shares
        .order_by_desc(Column::SpentUnits)
        .order_by_asc(Column::Id)
        .limit(LARGEST_SHARES)
        .all(&caller.app.db)
        .await?)
}
