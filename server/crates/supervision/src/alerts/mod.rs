//! Alerts, deduplicated and grouped. Repeats of the same alert count as one firing, and the firings of one cause
//! from one agent or team form one group. People see groups, and notifications are about groups.

mod agent_moves;
mod alert_rows;
mod attention;
mod flood;
pub mod graphql;
mod raise;
mod recover;
mod reports;
pub mod silences;

use std::collections::HashMap;

pub use agent_moves::{on_agent_moved, on_agent_retired};
pub use attention::{acknowledge, escalate, escalate_by_hand, escalate_unacknowledged};
pub use raise::{NewAlert, Source, raise, record_deferred_repeats};
pub use recover::{
    expire_firing, recover, recover_labelled, recover_labelled_with_id, resolve, resolve_if_quiet,
};
pub use reports::{AlertReportBatch, ReportMeta};
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
    sea_query::{Condition, Expr, LockType},
};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, AlertGroupId, AnyId, SupervisorId, TeamId, Timestamp, alert,
    alert_group::{self, Column},
    firing,
};

/// The name of the alert about an agent that has gone silent.
pub const MISSED_HEARTBEATS: &str = "missed_heartbeats";
/// The name of the alert about an agent whose last instance has signed off with a failure.
pub const CRASHED: &str = "crashed";

/// Which alert groups to list.
#[derive(Clone, Default, serde::Deserialize, async_graphql::InputObject)]
pub struct AlertGroupFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those of this team.
    pub team_id: Option<TeamId>,
    /// Only those that concern this agent.
    pub agent_id: Option<AgentId>,
    /// Only those that are resolved, or only those that are not.
    pub resolved: Option<bool>,
    /// Only those that are acknowledged, or only those that are not.
    pub acknowledged: Option<bool>,
    /// Only those that have been escalated, or only those that have not.
    pub escalated: Option<bool>,
    /// Only those that opened from this time on.
    pub from: Option<Timestamp>,
    /// Only those that opened before this time.
    pub to: Option<Timestamp>,
    /// Lists the most severe first, and within one severity the newest.
    pub worst_first: Option<bool>,
    /// Turns the order round.
    pub oldest_first: Option<bool>,
}

pub async fn list(
    caller: &Caller,
    filter: AlertGroupFilter,
    page: PageRequest,
) -> Result<Page<alert_group::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let is_set = |column: Column, wanted: bool| -> Expr {
        if wanted { column.is_not_null() } else { column.is_null() }
    };
    let groups = alert_group::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .filter(db::in_time_range(Column::CreatedAt, filter.from, filter.to))
        .apply_if(filter.team_id, |query, team| query.filter(Column::TeamId.eq(team)))
        .apply_if(filter.agent_id, |query, agent| {
            query.filter(Column::AffectedAgents.contains(agent.to_string()))
        })
        .apply_if(filter.resolved, |query, wanted| query.filter(is_set(Column::ResolvedAt, wanted)))
        .apply_if(filter.acknowledged, |query, wanted| query.filter(is_set(Column::AcknowledgedAt, wanted)))
        .apply_if(filter.escalated, |query, wanted| query.filter(is_set(Column::Escalation, wanted)));
    if filter.worst_first == Some(true) {
        // Severities are stored as words, which no index puts in their order.
        let keys = groups.select_only().columns([Column::Severity, Column::Id]);
        let keys: Vec<(alert_group::Severity, AlertGroupId)> = keys.into_tuple().all(&caller.app.db).await?;
        let page = page.page_in_memory(&caller.app, keys.into_iter().map(std::cmp::Reverse).collect())?;
        let ids = Vec::from_iter(page.rows.iter().map(|(_, key)| key.0.1));
        let found = db::find_in(&caller.app.db, alert_group::Entity::find(), Column::Id, &ids).await?;
        let mut found: HashMap<_, _> = found.into_iter().map(|group| (group.id, group)).collect();
        return Ok(page.filter_map(|key| found.remove(&key.0.1)));
    }
    page.fetch(&caller.app, groups, Column::Id, Order::by_age(filter.oldest_first), |group| group.id).await
}

/// The ten newest groups of the agent or team `of` that were open at the time `at`.
pub async fn open_at(caller: &Caller, of: AgentId, at: Timestamp) -> Result<Vec<alert_group::Model>> {
    let open = alert_group::Entity::find()
        .filter(caller.subtree(Permission::Read, None).await?.holds(Column::SupervisorId))
        .filter(Column::CreatedAt.lte(at))
        .filter(Condition::any().add(Column::ResolvedAt.is_null()).add(Column::ResolvedAt.gte(at)))
        .filter(
            Condition::any().add(Column::TeamId.eq(of)).add(Column::AffectedAgents.contains(of.to_string())),
        );
    Ok(open.order_by_desc(Column::Id).limit(10).all(&caller.app.db).await?)
}

pub async fn list_alerts(
    caller: &Caller,
    group_id: AlertGroupId,
    page: PageRequest,
) -> Result<Page<alert::Model>> {
    caller.read::<alert_group::Model>(group_id).await?;
    let alerts = alert::Entity::find().filter(alert::Column::GroupId.eq(group_id));
    page.fetch(&caller.app, alerts, alert::Column::Id, Order::Descending, |alert| alert.id).await
}

pub async fn firings(
    caller: &Caller,
    group_id: AlertGroupId,
    page: PageRequest,
) -> Result<Page<firing::Model>> {
    caller.read::<alert_group::Model>(group_id).await?;
    let firings = firing::Entity::find().filter(firing::Column::GroupId.eq(group_id));
    page.fetch(&caller.app, firings, firing::Column::Id, Order::Ascending, |firing| firing.id).await
}

/// The unresolved group that holds this subject's latest alert of this name.
pub async fn firing_group_id(tx: &Tx, subject_id: AnyId, name: &str) -> Result<Option<AlertGroupId>> {
    Ok(firing_for(subject_id, name).all(tx).await?.into_iter().map(|firing| firing.group_id).max())
}

fn still_firing() -> Select<firing::Entity> {
    firing::Entity::find().filter(firing::Column::RecoveredAt.is_null())
}

fn firing_for(subject_id: AnyId, name: &str) -> Select<firing::Entity> {
    still_firing().filter(firing::Column::SubjectId.eq(subject_id)).filter(firing::Column::Name.eq(name))
}

/// Selects unresolved groups and locks them. A group's lock also covers its firings.
fn unresolved() -> Select<alert_group::Entity> {
    alert_group::Entity::find().filter(Column::ResolvedAt.is_null()).lock(LockType::NoKeyUpdate)
}

async fn lock(tx: &Tx, id: AlertGroupId) -> Result<Option<alert_group::Model>> {
    Ok(unresolved().filter(Column::Id.eq(id)).one(tx).await?)
}

fn already_resolved() -> Error {
    Error::conflict("this alert group is already resolved")
}

/// Begins an operator's transaction and locks the group, which must be in the caller's scope and unresolved.
async fn begin_edit(caller: &Caller, id: AlertGroupId) -> Result<(Tx, alert_group::Model)> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<alert_group::Model>(&tx, id).await?;
    let group = lock(&tx, id).await?.ok_or_else(already_resolved)?;
    Ok((tx, group))
}
