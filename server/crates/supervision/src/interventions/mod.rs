//! Interventions: things done to an agent, a team, a task or a policy.
//!
//! ```text
//! PENDING ──▶ APPROVED ──▶ EXECUTING ──▶ COMPLETED
//!    └──▶ REJECTED             └──▶ FAILED
//! ```
//!
//! `by_hand` or a policy has `request` open one, and `decide` follows its approval. For an agent,
//! `dispatch` sends its commands, `commands` delivers them, and `finish` reads their results. The
//! server performs the rest itself, in `perform` and `team`.

mod caps;
pub mod commands;
mod decide;
mod dispatch;
pub mod executors;
mod finish;
pub mod graphql;
mod holds;
mod manual;
mod perform;
mod related;
mod request;
mod status;
mod target;
mod team;

pub use decide::on_approval_decided;
pub use dispatch::{dispatch, on_settings_changed};
pub use finish::{on_command_answered, report, time_out};
pub use manual::{CreateInterventionInput, create, revert};
pub use perform::{begin, change_policy};
pub use request::{Origin, Request, Trigger, open};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
pub use status::InterventionConcluded;
pub use target::Target;
pub use team::{abort, step_team};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Tx},
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AnyId, InterventionId, PolicyId, SupervisorId, Timestamp, agent,
    intervention::{self, Column, InterventionStatus, InterventionType, TargetType},
};
use watchbill_fleet::agents;

/// Which interventions to list.
#[derive(Clone, Default, async_graphql::InputObject)]
pub struct InterventionFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those aimed at this agent, team, task or policy.
    pub target_id: Option<AnyId>,
    /// Only those with one of these statuses.
    pub status: Option<Vec<InterventionStatus>>,
    /// Only those asked for from this time on.
    pub from: Option<Timestamp>,
    /// Only those asked for before this time.
    pub to: Option<Timestamp>,
    /// Turns the order round.
    pub oldest_first: Option<bool>,
}

pub async fn list(
    caller: &Caller,
    filter: InterventionFilter,
    page: PageRequest,
) -> Result<Page<intervention::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let interventions = intervention::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .filter(db::in_time_range(Column::CreatedAt, filter.from, filter.to))
        .apply_if(filter.target_id, |query, target| query.filter(Column::TargetId.eq(target)))
        .apply_if(filter.status, |query, statuses| query.filter(db::is_any_of(Column::Status, statuses)));
    page.fetch(&caller.app, interventions, Column::Id, Order::by_age(filter.oldest_first), |intervention| {
        intervention.id
    })
    .await
}

/// The intervention of this kind that the policy already has waiting or under way on the target.
pub async fn find_open_for_policy(
    tx: &Tx,
    policy_id: PolicyId,
    target_id: AnyId,
    kind: InterventionType,
    instance: Option<&str>,
) -> Result<Option<InterventionId>> {
    let open = intervention::Entity::find()
        .filter(Column::Status.is_in(InterventionStatus::OPEN))
        .filter(Column::TargetId.eq(target_id))
        .filter(Column::PolicyId.eq(policy_id))
        .filter(Column::InterventionType.eq(kind));
    let same =
        open.all(tx).await?.into_iter().find(|open| open.action_details.instance.as_deref() == instance);
    Ok(same.map(|open| open.id))
}

/// Whether this type is carried out by sending commands to an agent's executors, rather than by the server.
fn uses_commands(kind: InterventionType) -> bool {
    kind != InterventionType::CapacityReallocate
        && core_type(kind).target_type() == watchbill_policy::TargetType::Agent
}

/// Converts to the policy crate's enum, which knows each type's target, reverse and destructiveness.
fn core_type(kind: InterventionType) -> watchbill_policy::InterventionType {
    kind.into()
}

/// Locks an intervention and reads its current row. One that targets an agent is covered by the agent's lock, and
/// the agent is returned too; any other is locked by its own row.
pub async fn lock(tx: &Tx, id: InterventionId) -> Result<(Option<agent::Model>, intervention::Model)> {
    let seen: intervention::Model = db::get(tx, id).await?;
    Ok(match seen.target_type {
        TargetType::Agent => (Some(agents::lock(tx, seen.target_id.typed()).await?), db::get(tx, id).await?),
        _ => (None, db::lock(tx, id).await?),
    })
}
