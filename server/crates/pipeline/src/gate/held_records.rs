//! The database record of a held call, shared by all nodes: its check, and which node may forward it.

use sea_orm::{
    ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter,
    sea_query::{Expr, OnConflict},
};
use watchbill_base::{
    auth::{Caller, Permission},
    bulk,
    db::Lock,
    error::Result,
};
use watchbill_entity::{
    NodeId,
    gateway_call::{Column, Entity, Model},
};

/// Lets a client that has no id for a check meet the same approval when it makes the same call again.
pub struct HeldRecords<'a>(pub &'a Caller);

/// Matches on the check as well as the digest, since the same call may have been held again under another check.
fn same_as(call: &Model) -> Condition {
    Condition::all().add(Column::Digest.eq(&call.digest)).add(Column::CheckId.eq(&call.check_id))
}

impl HeldRecords<'_> {
    fn node(&self) -> NodeId {
        self.0.app.db.wakers.node
    }

    pub async fn find(&self, digest: &str) -> Result<Option<Model>> {
        Ok(Entity::find_by_id(digest).one(&self.0.app.db).await?)
    }

    /// Records a held call. Returns `None` if another request has recorded the same call meanwhile.
    pub async fn record(&self, digest: &str, check_id: &str) -> Result<Option<Model>> {
        let call = Model {
            digest: digest.to_owned(),
            check_id: check_id.to_owned(),
            node: Some(self.node()),
            noticed_at: None,
        };
        let tx = self.0.begin(Permission::ActAsAgent, Lock::Shared).await?;
        let known = OnConflict::column(Column::Digest).do_nothing().to_owned();
        bulk::insert_all_or(&tx, vec![call.clone().into_active_model()], known).await?;
        let stored = Entity::find().filter(same_as(&call)).one(&tx).await?;
        tx.commit().await.map(|()| stored)
    }

    /// Moves a held call to this node. A request waiting on another node is older, and its client may no longer be
    /// listening.
    pub async fn claim(&self, call: &Model) -> Result<()> {
        let tx = self.0.begin(Permission::ActAsAgent, Lock::Shared).await?;
        let here = Entity::update_many().col_expr(Column::Node, Expr::value(self.node()));
        here.filter(same_as(call)).exec(&tx).await?;
        tx.commit().await
    }

    pub async fn is_claimed_elsewhere(&self, call: &Model) -> Result<bool> {
        let elsewhere = Entity::find().filter(same_as(call)).filter(Column::Node.ne(self.node()));
        Ok(elsewhere.one(&self.0.app.db).await?.is_some())
    }

    /// Deletes the record, and returns whether this request did so. Of all the requests that wait for a call, at
    /// most one gets true, on the node that claimed it last.
    pub async fn consume(&self, call: &Model) -> Result<bool> {
        let tx = self.0.begin(Permission::ActAsAgent, Lock::Shared).await?;
        let own = Entity::delete_many().filter(same_as(call)).filter(Column::Node.eq(self.node()));
        let taken = own.exec(&tx).await?.rows_affected == 1;
        tx.commit().await.map(|()| taken)
    }
}
