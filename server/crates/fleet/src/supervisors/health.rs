//! What is being supervised and what needs attention, by supervisor, subtree and team.

use std::collections::HashMap;

use async_graphql::{Enum, SimpleObject};
use sea_orm::{
    ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, TryGetable, sea_query::Condition,
};
use serde::Serialize;
use watchbill_base::{
    api::{Batched, grouped},
    app::App,
    auth::{Caller, Permission},
    db::{self, Db},
    error::Result,
};
use watchbill_entity::{
    Id, SupervisorId, TeamId,
    agent::{self, AgentStatus},
    alert_group::{self, Severity},
    approval::{self, ApprovalStatus},
    intervention::{self, InterventionStatus},
    kind,
    supervisor::{self, SupervisorStatus},
    task::{self, TaskStatus},
};

use super::existing;

/// The counts in a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum HealthStatus {
    /// Nothing is wrong.
    #[default]
    Healthy,
    /// Some agents are troubled, a serious alert is open, or a supervisor has failed.
    Degraded,
    /// Half of the agents or more have failed.
    Failing,
}

/// Counts of what is being supervised, and of what needs attention.
#[derive(Clone, Debug, Default, Serialize, SimpleObject)]
#[graphql(name = "HealthMetrics")]
pub struct Health {
    /// The counts in a word.
    pub status: HealthStatus,
    /// All agents.
    pub agents: i32,
    /// Agents that are RUNNING.
    pub running_agents: i32,
    /// Agents that are DEGRADED, FAILED or QUARANTINED.
    pub troubled_agents: i32,
    /// Agents that are FAILED.
    pub failed_agents: i32,
    /// Alert groups that are not resolved.
    pub open_alerts: i32,
    /// Those of them that are ERROR or CRITICAL.
    pub serious_alerts: i32,
    /// Tasks that are BLOCKED, QUEUED or RUNNING.
    pub open_tasks: i32,
    /// Approvals that wait for a person. A team has none of its own, nor any of what follows.
    pub pending_approvals: i32,
    /// Interventions that are APPROVED or EXECUTING.
    pub interventions_in_flight: i32,
    /// Supervisors that are FAILED.
    pub failed_supervisors: i32,
    /// How long after it was due the last evaluation ended. For a subtree, the worst.
    pub lag_ms: u32,
    /// A moving average of the share of evaluations that failed. For a subtree, the worst.
    pub error_rate: f64,
    /// Restarts after a stall, since the last healthy hour.
    pub restarts: u32,
}

#[derive(Clone)]
pub struct SubtreeHealth(pub Health);

#[derive(Clone)]
pub struct TeamHealth(pub Health);

impl Health {
    /// The sum over a subtree, or over all that the caller may see.
    pub async fn of_subtree(caller: &Caller, under: Option<SupervisorId>) -> Result<Self> {
        let subtree = caller.subtree(Permission::Read, under).await?;
        let ids = existing()
            .filter(subtree.holds(supervisor::Column::Id))
            .select_only()
            .column(supervisor::Column::Id);
        let ids: Vec<SupervisorId> = ids.into_tuple().all(&caller.app.db).await?;
        let mut sum = Self::load(&caller.app, &ids).await?.values().fold(Self::default(), Self::plus);
        if subtree.0.is_none() {
            let pending =
                approval::Entity::find().filter(approval::Column::Status.eq(ApprovalStatus::Pending));
            let unowned =
                pending.filter(approval::Column::SupervisorId.is_null()).count(&caller.app.db).await?;
            sum.pending_approvals += i32::try_from(unowned).unwrap_or_default();
        }
        Ok(sum)
    }

    fn plus(self, other: &Self) -> Self {
        let sum = Self {
            status: self.status,
            agents: self.agents + other.agents,
            running_agents: self.running_agents + other.running_agents,
            troubled_agents: self.troubled_agents + other.troubled_agents,
            failed_agents: self.failed_agents + other.failed_agents,
            open_alerts: self.open_alerts + other.open_alerts,
            serious_alerts: self.serious_alerts + other.serious_alerts,
            open_tasks: self.open_tasks + other.open_tasks,
            pending_approvals: self.pending_approvals + other.pending_approvals,
            interventions_in_flight: self.interventions_in_flight + other.interventions_in_flight,
            failed_supervisors: self.failed_supervisors + other.failed_supervisors,
            lag_ms: self.lag_ms.max(other.lag_ms),
            error_rate: self.error_rate.max(other.error_rate),
            restarts: self.restarts + other.restarts,
        };
        sum.with_derived_status()
    }

    fn with_derived_status(self) -> Self {
        let status = if self.failed_agents > 0 && self.failed_agents * 2 >= self.agents {
            HealthStatus::Failing
        } else if self.troubled_agents + self.serious_alerts + self.failed_supervisors > 0 {
            HealthStatus::Degraded
        } else {
            HealthStatus::Healthy
        };
        Self { status, ..self }
    }
}

/// Counts the agents, alerts and tasks of each team or supervisor. `owner` gives the column that holds its id in
/// each table.
async fn count_by_owner<Owner>(
    db: &Db,
    ids: &[Id<Owner>],
    owner: (agent::Column, alert_group::Column, task::Column),
) -> Result<HashMap<Id<Owner>, Health>> {
    use AgentStatus::{Degraded, Failed, Quarantined, Running};
    let agents = count::<agent::Entity, _, _>(
        db,
        owner.0,
        ids,
        agent::Column::Status,
        agent::Column::RetiredAt.is_null().into(),
    )
    .await?;
    let unresolved = alert_group::Column::ResolvedAt.is_null().into();
    let alerts =
        count::<alert_group::Entity, _, _>(db, owner.1, ids, alert_group::Column::Severity, unresolved)
            .await?;
    let open = task::Column::Status.is_in(TaskStatus::OPEN).into();
    let tasks = count::<task::Entity, _, TaskStatus>(db, owner.2, ids, task::Column::Status, open).await?;
    let health = |id: &Id<Owner>| Health {
        agents: agents.all(id),
        running_agents: agents.among(id, &[Running]),
        troubled_agents: agents.among(id, &[Degraded, Failed, Quarantined]),
        failed_agents: agents.among(id, &[Failed]),
        open_alerts: alerts.all(id),
        serious_alerts: alerts.among(id, &[Severity::Error, Severity::Critical]),
        open_tasks: tasks.all(id),
        ..Health::default()
    };
    Ok(ids.iter().map(|id| (*id, health(id).with_derived_status())).collect())
}

impl Batched for Health {
    type Kind = kind::Supervisor;

    async fn load(app: &App, ids: &[SupervisorId]) -> Result<HashMap<SupervisorId, Self>> {
        use InterventionStatus::{Approved, Executing};
        let db = &app.db;
        let owner =
            (agent::Column::SupervisorId, alert_group::Column::SupervisorId, task::Column::SupervisorId);
        let mut counted = count_by_owner(db, ids, owner).await?;
        let pending = approval::Column::Status.eq(ApprovalStatus::Pending).into();
        let approvals = count::<approval::Entity, _, ApprovalStatus>(
            db,
            approval::Column::SupervisorId,
            ids,
            approval::Column::Status,
            pending,
        )
        .await?;
        let in_flight = intervention::Column::Status.is_in([Approved, Executing]).into();
        let interventions = count::<intervention::Entity, _, InterventionStatus>(
            db,
            intervention::Column::SupervisorId,
            ids,
            intervention::Column::Status,
            in_flight,
        )
        .await?;
        let supervisors = db::find_in(db, supervisor::Entity::find(), supervisor::Column::Id, ids).await?;
        let health = |supervisor::Model { id, status, pulse, .. }| {
            let health = Self {
                pending_approvals: approvals.all(&id),
                interventions_in_flight: interventions.all(&id),
                failed_supervisors: (status == SupervisorStatus::Failed).into(),
                lag_ms: pulse.lag_ms,
                error_rate: pulse.error_rate,
                restarts: pulse.restarts,
                ..counted.remove(&id).unwrap_or_default()
            };
            (id, health.with_derived_status())
        };
        Ok(supervisors.into_iter().map(health).collect())
    }
}

impl Batched for SubtreeHealth {
    type Kind = kind::Supervisor;

    async fn load(app: &App, ids: &[SupervisorId]) -> Result<HashMap<SupervisorId, Self>> {
        let mut sums: HashMap<SupervisorId, Self> =
            ids.iter().map(|id| (*id, Self(Health::default()))).collect();
        let mut members = existing().all(&app.db).await?;
        members.retain(|member| member.lineage().any(|id| sums.contains_key(&id)));
        let own = Health::load(app, &members.iter().map(|member| member.id).collect::<Vec<_>>()).await?;
        for (member, health) in members.iter().filter_map(|member| Some((member, own.get(&member.id)?))) {
            for id in member.lineage() {
                sums.entry(id).and_modify(|sum| sum.0 = sum.0.clone().plus(health));
            }
        }
        Ok(sums)
    }
}

impl Batched for TeamHealth {
    type Kind = kind::Team;

    async fn load(app: &App, ids: &[TeamId]) -> Result<HashMap<TeamId, Self>> {
        let owner = (agent::Column::TeamId, alert_group::Column::TeamId, task::Column::TeamId);
        Ok(count_by_owner(&app.db, ids, owner)
            .await?
            .into_iter()
            .map(|(id, health)| (id, Self(health)))
            .collect())
    }
}

/// How many rows each owner has of each kind.
struct Counts<Owner, Kind>(HashMap<Id<Owner>, Vec<Count<Owner, Kind>>>);

type Count<Owner, Kind> = (Id<Owner>, Kind, i64);

impl<Owner, Kind: PartialEq> Counts<Owner, Kind> {
    fn all(&self, id: &Id<Owner>) -> i32 {
        self.sum(id, |_| true)
    }

    fn among(&self, id: &Id<Owner>, kinds: &[Kind]) -> i32 {
        self.sum(id, |kind| kinds.contains(kind))
    }

    fn sum(&self, id: &Id<Owner>, is_wanted: impl Fn(&Kind) -> bool) -> i32 {
        let wanted = self.0.get(id).into_iter().flatten().filter(|(_, kind, _)| is_wanted(kind));
        i32::try_from(wanted.map(|(.., count)| count).sum::<i64>()).unwrap_or(i32::MAX)
    }
}

async fn count<E: EntityTrait, Owner, Kind: TryGetable>(
    db: &Db,
    owner: E::Column,
    ids: &[Id<Owner>],
    kind: E::Column,
    filter: Condition,
) -> Result<Counts<Owner, Kind>> {
    let counts = E::find()
        .select_only()
        .columns([owner, kind])
        .column_as(owner.count(), "count")
        .filter(filter)
        .group_by(owner)
        .group_by(kind);
    let mut all: Vec<(Id<Owner>, Kind, i64)> = Vec::new();
    for ids in ids.chunks(watchbill_base::bulk::MAX_LIST) {
        all.extend(
            counts
                .clone()
                .filter(owner.is_in(ids.iter().copied()))
                .into_tuple::<(Id<Owner>, Kind, i64)>()
                .all(db)
                .await?,
        );
    }
    Ok(Counts(grouped(all, |(owner, ..)| *owner)))
}
