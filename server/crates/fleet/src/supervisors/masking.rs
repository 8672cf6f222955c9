//! What a supervisor masks in the events of its subtree.

use std::sync::Arc;

use async_graphql::{Enum, InputObject, SimpleObject};
use sea_orm::{ConnectionTrait, EntityTrait};
use serde_json::Value;
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
};
use watchbill_entity::{JsonText, SupervisorId, supervisor};
use watchbill_policy::{DigestKey, Mask, Masking};

/// A kind of sensitive text that can be found anywhere.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
#[graphql(remote = "watchbill_policy::Sensitive")]
pub enum Sensitive {
    /// 13 to 19 digits, perhaps in groups, that start as a card network's numbers do and pass the Luhn check.
    CardNumber,
    /// An e-mail address.
    Email,
    /// Keys, tokens and passwords. They are masked by default, and listing this overrules `keepSecrets`.
    Secret,
}

/// Values that are evaluated raw and stored masked. A supervisor's ancestors' rules hold too.
#[derive(SimpleObject, InputObject)]
#[graphql(name = "Masking", input_name = "MaskingInput")]
pub struct MaskingRules {
    /// Dotted paths under `tool.args`, `event.data`, `event.text`, `event.result` or `event.labels`; `*` is any one key or position.
    #[graphql(default)]
    paths: Vec<String>,
    /// What to look for in arguments, results, data, text, labels and alerts.
    #[graphql(default)]
    patterns: Vec<Sensitive>,
    /// Regular expressions to look for in the same places.
    #[graphql(default)]
    regexes: Vec<String>,
    /// Stores credentials as they are sent in this subtree, unless a supervisor in line lists SECRET.
    #[graphql(default)]
    keep_secrets: bool,
}

impl From<Masking> for MaskingRules {
    fn from(Masking { paths, patterns, regexes, keep_secrets }: Masking) -> Self {
        Self { paths, patterns: patterns.into_iter().map(Into::into).collect(), regexes, keep_secrets }
    }
}

impl From<MaskingRules> for Masking {
    fn from(MaskingRules { paths, patterns, regexes, keep_secrets }: MaskingRules) -> Self {
        Self { paths, patterns: patterns.into_iter().map(Into::into).collect(), regexes, keep_secrets }
    }
}

/// The rules of a supervisor and its ancestors together.
pub async fn in_force(db: &impl ConnectionTrait, id: SupervisorId) -> Result<Mask> {
    let lineage: Vec<SupervisorId> = db::get::<supervisor::Model>(db, id).await?.lineage().collect();
    let lineage = db::find_in(db, supervisor::Entity::find(), supervisor::Column::Id, &lineage).await?;
    Mask::inherited(lineage.iter().map(|each| &each.masking.0)).map_err(Error::internal)
}

/// Masks credentials in tasks and notes, unless their supervisor sets `keep_secrets`. Other masking rules are not
/// applied, since such a text exists to pass on details like an address or an order number.
pub struct SecretMasker {
    mask: Mask,
    key: Arc<DigestKey>,
}

impl SecretMasker {
    pub async fn under(app: &App, db: &impl ConnectionTrait, supervisor_id: SupervisorId) -> Result<Self> {
        Ok(Self { mask: in_force(db, supervisor_id).await?.secrets_only(), key: app.digest_key.clone() })
    }

    pub fn key(&self) -> &DigestKey {
        &self.key
    }

    pub fn mask(&self, value: &mut Value) {
        self.mask.apply_at("text", value, &self.key);
    }

    pub fn mask_text(&self, text: &mut String) {
        let mut value = Value::from(std::mem::take(text));
        self.mask(&mut value);
        value.as_str().unwrap_or_default().clone_into(text);
    }
}

pub async fn set(caller: &Caller, id: SupervisorId, masking: Masking) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    caller.require_version(&tx, id, &caller.supervisor(&tx, id).await?).await?;
    let supervisor = set_in(caller, &tx, id, masking).await?;
    tx.commit().await.map(|()| supervisor)
}

pub async fn set_in(
    caller: &Caller,
    tx: &Tx,
    id: SupervisorId,
    masking: Masking,
) -> Result<supervisor::Model> {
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
