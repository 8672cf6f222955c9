//! What a supervisor masks in the events of its subtree.

use async_graphql::{Enum, InputObject, SimpleObject};
use watchbill_entity::{Id, JsonText, supervisor};
use watchbill_policy::{Mask, Masking};

use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
};

/// A kind of sensitive text that can be found anywhere.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
#[graphql(remote = "watchbill_policy::Sensitive")]
pub enum Sensitive {
    /// 13 to 19 digits, perhaps in groups, that pass the Luhn check.
    CardNumber,
    /// An e-mail address.
    Email,
    /// Private keys, JSON web tokens, bearer tokens, and API keys with a well-known prefix.
    Secret,
}

/// Values that are evaluated raw and stored masked. A supervisor's ancestors' rules hold too.
#[derive(SimpleObject, InputObject)]
#[graphql(name = "Masking", input_name = "MaskingInput")]
pub struct MaskingRules {
    /// Dotted paths under `tool.args`, `event.data` or `event.text`; `*` is any one key or position.
    #[graphql(default)]
    paths: Vec<String>,
    /// What to look for in arguments, data, text and alerts.
    #[graphql(default)]
    patterns: Vec<Sensitive>,
    /// Regular expressions to look for in the same places.
    #[graphql(default)]
    regexes: Vec<String>,
}

impl From<Masking> for MaskingRules {
    fn from(Masking { paths, patterns, regexes }: Masking) -> Self {
        Self { paths, patterns: patterns.into_iter().map(Into::into).collect(), regexes }
    }
}

impl From<MaskingRules> for Masking {
    fn from(MaskingRules { paths, patterns, regexes }: MaskingRules) -> Self {
        Self { paths, patterns: patterns.into_iter().map(Into::into).collect(), regexes }
    }
}

pub async fn set(caller: &Caller, id: Id, masking: Masking) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let supervisor = set_in(caller, &tx, id, masking).await?;
    tx.commit().await.map(|()| supervisor)
}

pub async fn set_in(caller: &Caller, tx: &Tx, id: Id, masking: Masking) -> Result<supervisor::Model> {
    caller.require(Permission::Administer)?;
    let supervisor = caller.supervisor(tx, id).await?;
    for rule in masking.paths.iter().chain(&masking.regexes) {
        tx.config.limits.text("masking", rule.clone())?;
    }
    Mask::compile(&masking).map_err(|fault| Error::invalid("masking", format!("is not valid: {fault}")))?;
    let supervisor = supervisor::Model { masking: JsonText(masking), updated_at: tx.now, ..supervisor };
    db::update(tx, &supervisor).await?;
    tx.record("updated", &supervisor);
    Ok(supervisor)
}
