//! Alerts, grouped by agent and name while they keep coming.

pub mod graphql;
mod raise;

pub use raise::{NewAlert, announce, raise, recover};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select, sea_query::LockType};
use watchbill_entity::{
    Id, alert,
    alert_group::{self, Column},
};

use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    paging::{Order, Page, PageRequest},
};

/// Which alert groups to list.
#[derive(Default, async_graphql::InputObject)]
pub struct AlertGroupFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<Id>,
    /// Only those that are resolved, or only those that are not.
    pub resolved: Option<bool>,
}

pub async fn list(
    caller: &Caller,
    filter: AlertGroupFilter,
    page: PageRequest,
) -> Result<Page<alert_group::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let groups = alert_group::Entity::find().filter(subtree.holds(Column::SupervisorId)).apply_if(
        filter.resolved,
        |query, resolved| {
            query.filter(if resolved {
                Column::ResolvedAt.is_not_null()
            } else {
                Column::ResolvedAt.is_null()
            })
        },
    );
    page.fetch(caller, groups, Column::Id, Order::Descending, |group| group.id).await
}

pub async fn members(caller: &Caller, group_id: Id, page: PageRequest) -> Result<Page<alert::Model>> {
    caller.read::<alert_group::Model>(group_id).await?;
    let alerts = alert::Entity::find().filter(alert::Column::GroupId.eq(group_id));
    page.fetch(caller, alerts, alert::Column::Id, Order::Descending, |alert| alert.id).await
}

pub async fn resolve(caller: &Caller, id: Id) -> Result<alert_group::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<alert_group::Model>(&tx, id).await?;
    let open = unresolved().filter(Column::Id.eq(id)).one(&tx).await?;
    let group =
        close(&tx, &tx.actor, open.ok_or_else(|| Error::conflict("this alert group is already resolved"))?)
            .await?;
    tx.commit().await?;
    Ok(group)
}

/// Locks the groups that it finds.
fn unresolved() -> Select<alert_group::Entity> {
    alert_group::Entity::find().filter(Column::ResolvedAt.is_null()).lock(LockType::NoKeyUpdate)
}

async fn close(tx: &Tx, actor: &Actor, group: alert_group::Model) -> Result<alert_group::Model> {
    let group = alert_group::Model { resolved_at: Some(tx.now), joinable: false, ..group };
    db::update(tx, &group).await?;
    tx.record_as(actor, "resolved", &group);
    Ok(group)
}
