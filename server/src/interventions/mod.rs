//! Interventions: things done to an agent.
//!
//! ```text
//! PENDING ──▶ APPROVED ──▶ EXECUTING ──▶ COMPLETED
//!    └──▶ REJECTED             └──▶ FAILED
//! ```
//!
//! `request` opens one, `decide` follows its approval, `dispatch` sends its commands, `commands`
//! delivers them, and `finish` reads their results.

pub mod commands;
mod decide;
mod dispatch;
mod finish;
pub mod graphql;
mod holds;
mod request;
mod status;

pub use decide::follow_approval;
pub use dispatch::{dispatch, follow_settings};
pub use finish::{report, time_out};
pub use request::{CreateInterventionInput, Request, Trigger, create, open};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
pub use status::Concluded;
use watchbill_entity::{
    Id,
    intervention::{self, Column, InterventionStatus, InterventionType},
};

use crate::{
    auth::{Caller, Permission},
    db::{self, Tx},
    error::Result,
    paging::{Order, Page, PageRequest},
};

/// Which interventions to list.
#[derive(Default, async_graphql::InputObject)]
pub struct InterventionFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<Id>,
    /// Only those aimed at this agent.
    pub target_id: Option<Id>,
    /// Only those with one of these statuses.
    pub status: Option<Vec<InterventionStatus>>,
}

pub async fn list(
    caller: &Caller,
    filter: InterventionFilter,
    page: PageRequest,
) -> Result<Page<intervention::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let interventions = intervention::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .apply_if(filter.target_id, |query, target| query.filter(Column::TargetId.eq(target)))
        .apply_if(filter.status, |query, statuses| query.filter(db::among(Column::Status, statuses)));
    page.fetch(caller, interventions, Column::Id, Order::Descending, |intervention| intervention.id).await
}

/// The intervention of this kind that the policy already has waiting or under way on the agent.
pub async fn open_by_policy(
    tx: &Tx,
    policy_id: Id,
    agent_id: Id,
    kind: InterventionType,
    instance: Option<&str>,
) -> Result<Option<Id>> {
    let open = intervention::Entity::find()
        .filter(Column::Status.is_in(InterventionStatus::OPEN))
        .filter(Column::TargetId.eq(agent_id))
        .filter(Column::PolicyId.eq(policy_id))
        .filter(Column::InterventionType.eq(kind));
    let same =
        open.all(tx).await?.into_iter().find(|open| open.action_details.instance.as_deref() == instance);
    Ok(same.map(|open| open.id))
}
