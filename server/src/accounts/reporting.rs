//! The token that `wrap` gives its program. It stands for wrap's own, but only reports and checks as one agent.

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter};
use watchbill_entity::reporting_token::{self, Column};

use crate::{
    auth::{Caller, Credential, Permission},
    db::Lock,
    error::{Error, OrDuplicate, Result},
    feed::sha256,
};

/// It is the same at every start, so it also works for a program that was started while the server was away.
pub fn secret_of(token: &str, agent: &str) -> String {
    format!("wbr_{}", sha256(&serde_json::json!(["reporting", token, agent]).to_string()))
}

/// Accepts the token with this hash in place of the caller's, as `agent`. It replaces any earlier one.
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
