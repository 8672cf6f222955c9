//! Halts: emergency stops that deny every check in a subtree, or every check for one tool, until they are lifted.

pub mod graphql;

use async_graphql::InputObject;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Select};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    HaltId, Id, SupervisorId,
    halt::{self, Column},
};

/// What to halt.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct HaltInput {
    /// The root of the subtree. The default is the caller's whole scope.
    pub supervisor_id: Option<SupervisorId>,
    /// The one tool to halt. The default is all.
    pub tool: Option<String>,
    /// Agents are told it.
    pub reason: Option<String>,
}

pub fn in_force() -> Select<halt::Entity> {
    halt::Entity::find().filter(Column::LiftedAt.is_null())
}

/// The standing halts that bind any part of the caller's subtree, oldest first.
pub async fn list(caller: &Caller, page: PageRequest) -> Result<Page<halt::Model>> {
    let subtree = caller.subtree(Permission::Read, None).await?;
    let halts = in_force().filter(subtree.holds_or_inherits(&caller.app.db, Column::SupervisorId).await?);
    page.fetch(&caller.app, halts, Column::Id, Order::Ascending, |halt| halt.id).await
}

pub async fn impose(caller: &Caller, input: HaltInput) -> Result<halt::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let limits = &tx.config.limits;
    let halt = halt::Model {
        id: Id::generate(),
        supervisor_id: caller.scope_to_grant(&tx, input.supervisor_id).await?,
        tool: input.tool.map(|tool| limits.name("tool", tool)).transpose()?,
        reason: limits.optional_text("reason", input.reason)?,
        authority: caller.scope,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
        lifted_by: None,
        lifted_at: None,
    };
    let terms = |halt: &halt::Model| {
        (halt.supervisor_id, halt.tool.clone(), halt.reason.clone(), halt.created_by.clone(), halt.authority)
    };
    // Return an identical halt if one exists. Otherwise a repeated request would leave a duplicate in force after
    // the first is lifted.
    if let Some(same) = in_force().all(&tx).await?.into_iter().find(|known| terms(known) == terms(&halt)) {
        return Ok(same);
    }
    db::insert(&tx, &halt).await?;
    tx.record("imposed", &halt);
    tx.commit().await.map(|()| halt)
}

pub async fn lift(caller: &Caller, id: HaltId) -> Result<halt::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let mut halt: halt::Model = caller.fetch(&tx, id).await?;
    caller.require_authority(&tx, halt.authority, &halt.created_by, "imposed this halt").await?;
    if let Some(who) = &halt.lifted_by {
        return Err(Error::conflict(format!("this halt was already lifted by {who}")));
    }
    halt.lifted_by = Some(tx.actor.label.clone());
    halt.lifted_at = Some(tx.now);
    db::update(&tx, &halt).await?;
    tx.record("lifted", &halt);
    tx.commit().await.map(|()| halt)
}
