use std::collections::HashMap;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, sea_query::Condition};
use serde::Serialize;
use watchbill_entity::{
    Id,
    agent::{self, AgentStatus},
    alert_group,
    approval::{self, ApprovalStatus},
    intervention::{self, InterventionStatus},
};

use crate::{
    api::Batched,
    app::App,
    auth::{Caller, Permission},
    db::Db,
    error::Result,
};

/// Counts of what is being supervised, and of what needs attention.
#[derive(Clone, Debug, Default, Serialize, async_graphql::SimpleObject)]
#[graphql(name = "HealthMetrics")]
pub struct Health {
    /// All agents.
    pub agents: i32,
    /// Agents that are RUNNING.
    pub running_agents: i32,
    /// Agents that are DEGRADED, FAILED or QUARANTINED.
    pub troubled_agents: i32,
    /// Alert groups that are not resolved.
    pub open_alerts: i32,
    /// Approvals that wait for a person.
    pub pending_approvals: i32,
    /// Interventions that are APPROVED or EXECUTING.
    pub interventions_in_flight: i32,
}

impl Health {
    /// The sum over a subtree, or over all that the caller may see.
    pub async fn of_subtree(caller: &Caller, under: Option<Id>) -> Result<Self> {
        let subtree = caller.subtree(Permission::Read, under).await?;
        let ids = super::existing().filter(subtree.holds(watchbill_entity::supervisor::Column::Id));
        let ids: Vec<Id> = ids
            .select_only()
            .column(watchbill_entity::supervisor::Column::Id)
            .into_tuple()
            .all(&caller.db)
            .await?;
        let mut unowned = Self::default();
        if subtree.0.is_none() {
            let pending =
                approval::Entity::find().filter(approval::Column::Status.eq(ApprovalStatus::Pending));
            let pending = pending.filter(approval::Column::SupervisorId.is_null()).count(&caller.db).await?;
            unowned.pending_approvals = pending.try_into().unwrap_or(i32::MAX);
        }
        Ok(Self::load(caller, &ids).await?.into_values().fold(unowned, |sum, each| Self {
            agents: sum.agents + each.agents,
            running_agents: sum.running_agents + each.running_agents,
            troubled_agents: sum.troubled_agents + each.troubled_agents,
            open_alerts: sum.open_alerts + each.open_alerts,
            pending_approvals: sum.pending_approvals + each.pending_approvals,
            interventions_in_flight: sum.interventions_in_flight + each.interventions_in_flight,
        }))
    }
}

impl Batched for Health {
    async fn load(app: &App, ids: &[Id]) -> Result<HashMap<Id, Self>> {
        use AgentStatus::{Degraded, Failed, Quarantined, Running};
        use InterventionStatus::{Approved, Executing};
        let db = &app.db;
        let agents = |filter| count::<agent::Entity>(db, agent::Column::SupervisorId, ids, filter);
        let all = agents(Condition::all()).await?;
        let running = agents(agent::Column::Status.eq(Running).into()).await?;
        let troubled = agents(agent::Column::Status.is_in([Degraded, Failed, Quarantined]).into()).await?;
        let unresolved = alert_group::Column::ResolvedAt.is_null().into();
        let alerts =
            count::<alert_group::Entity>(db, alert_group::Column::SupervisorId, ids, unresolved).await?;
        let pending = approval::Column::Status.eq(ApprovalStatus::Pending).into();
        let approvals = count::<approval::Entity>(db, approval::Column::SupervisorId, ids, pending).await?;
        let in_flight = intervention::Column::Status.is_in([Approved, Executing]).into();
        let interventions =
            count::<intervention::Entity>(db, intervention::Column::SupervisorId, ids, in_flight).await?;

        let health = |id: &Id| {
            let of = |counts: &HashMap<Id, i64>| {
                counts.get(id).map_or(0, |count| i32::try_from(*count).unwrap_or(i32::MAX))
            };
            Self {
                agents: of(&all),
                running_agents: of(&running),
                troubled_agents: of(&troubled),
                open_alerts: of(&alerts),
                pending_approvals: of(&approvals),
                interventions_in_flight: of(&interventions),
            }
        };
        Ok(ids.iter().map(|id| (*id, health(id))).collect())
    }
}

async fn count<E: EntityTrait>(
    db: &Db,
    supervisor: E::Column,
    ids: &[Id],
    filter: Condition,
) -> Result<HashMap<Id, i64>> {
    let counts = E::find()
        .select_only()
        .column(supervisor)
        .column_as(supervisor.count(), "count")
        .filter(filter)
        .group_by(supervisor);
    let mut all = HashMap::new();
    for ids in ids.chunks(crate::bulk::MAX_LIST) {
        all.extend(
            counts
                .clone()
                .filter(supervisor.is_in(ids.iter().copied()))
                .into_tuple::<(Id, i64)>()
                .all(db)
                .await?,
        );
    }
    Ok(all)
}
