//! Reporting tokens, which `wrap` gives to its program. One derives its rights from wrap's own token, but may only
//! report and check as one agent.

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter};
use watchbill_base::{
    auth::{Caller, Credential, Permission},
    db::Lock,
    error::{Error, OrDuplicate, Result},
};
use watchbill_entity::reporting_token::{self, Column};

/// Registers the hash of a reporting token for `agent` under the caller's token, replacing any earlier one for that
/// pair.
pub async fn register(caller: &Caller, agent: String, secret_hash: String) -> Result<()> {
    let tx = caller.begin(Permission::TakeWork, Lock::Shared).await?;
    let Credential::Token(parent_hash) = caller.credential.clone() else {
        return Err(Error::forbidden("this needs a token, and not a session"));
    };
    if secret_hash.len() != 64 || !secret_hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    {
        return Err(Error::invalid("sha256", "must be 64 hex digits in lower case"));
    }
    tx.lock_name(&parent_hash).await?;
    let earlier = reporting_token::Entity::delete_many().filter(Column::ParentHash.eq(&parent_hash));
    earlier.filter(Column::Agent.eq(&agent)).exec(&tx).await?;
    let token = reporting_token::Model { parent_hash, agent, secret_hash };
    reporting_token::Entity::insert(token.into_active_model())
        .exec_without_returning(&tx)
        .await
        .or_duplicate("sha256", || "that token is in use".to_owned())?;
    tx.commit().await
}
