//! Optimistic concurrency, so that one person's save cannot undo another's. A record's version is a short digest of
//! each field that a person can edit. The version therefore does not change when agents report, and comparing two
//! versions shows which fields differ.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_entity::{
    AnyId, Id, agent, approval, budget, channel, cycle, feed_entry, hosting, language_model, policy, price,
    roadmap, run_setup, supervisor, team, tool, user,
};
use watchbill_policy::{Digest, clip};

use crate::{
    auth::Caller,
    db::Tx,
    error::{Error, Result},
};

/// The version of a record that does not exist yet.
const NO_VERSION: &str = "none";
const DIGEST_CHARS: usize = 10;
const SHOWN_CHARS: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EditVersion(pub String);

async_graphql::scalar!(
    EditVersion,
    "EditVersion",
    "A record's `editVersion`. Given as `basedOn`, it makes an update a CONFLICT if somebody has edited the record \
     since. `\"none\"` makes it one if the record exists."
);

pub trait Editable {
    const NOUN: &'static str;

    /// What a person can change, by name.
    fn editable_fields(&self) -> BTreeMap<&'static str, Value>;

    fn edit_version(&self) -> EditVersion {
        EditVersion(self.editable_fields().values().map(digest).collect())
    }
}

fn digest(value: &Value) -> String {
    format!("{:.DIGEST_CHARS$}", Digest::of(value).to_string())
}

macro_rules! editable {
    ($($record:ty, $noun:literal: $($field:ident)+;)+) => {$(
        impl Editable for $record {
            const NOUN: &'static str = $noun;

            fn editable_fields(&self) -> BTreeMap<&'static str, Value> {
                BTreeMap::from([$((stringify!($field), json!(self.$field)),)+])
            }
        }
    )+};
}

editable! {
    agent::Model, "agent": description supervisor_id labels capabilities capacity cost_tier;
    approval::HeldCall, "call": edited_args;

    channel::Model, "channel": name url secret min_severity kinds batch_seconds ping_seconds include_arguments enabled;
    cycle::Model, "schedule": settings;
    hosting::Model, "hosted agent": settings;
    language_model::Model, "model": settings;
    policy::Model, "policy": name version;
    price::Model, "price": input_per_million output_per_million cache_read_per_million cache_write_per_million;
    roadmap::Model, "roadmap": name description;
    run_setup::Model, "set-up for runs": settings;
    supervisor::Model, "supervisor": name description config masking capture parent_id;
    team::Model, "team": name description objective config;
    tool::Model, "tool": supervisor_id settings;
    user::Model, "user": role supervisor_id groups disabled;
}

impl Editable for budget::Model {
    const NOUN: &'static str = "budget";

    fn editable_fields(&self) -> BTreeMap<&'static str, Value> {
        BTreeMap::from([
            ("limit", json!(self.amount(self.limit_units))),
            ("warn_at_percent", json!(self.warn_at_percent)),
        ])
    }
}

impl Caller {
    /// Refuses the update if the caller based it on another version than the current one of `record`. `tx` must have
    /// locked the record, whose id is `id`.
    pub async fn require_version<R: Editable, Kind>(&self, tx: &Tx, id: Id<Kind>, record: &R) -> Result<()> {
        let Some(based_on) = &self.preconditions.based_on else { return Ok(()) };
        let EditVersion(current) = record.edit_version();
        if *based_on == current {
            return Ok(());
        }
        let refusal = |message| Error::conflict(message).with("edit_version", &current);
        if based_on == NO_VERSION {
            return Err(refusal(format!("this {} exists already; change that one", R::NOUN)));
        }
        if based_on.len() != current.len() {
            return Err(Error::invalid("based_on", format!("is not a version of this {}", R::NOUN)));
        }
        let fields = record.editable_fields().into_iter().zip(based_on.as_bytes().chunks(DIGEST_CHARS));
        let changed: BTreeMap<_, _> = fields
            .filter(|((_, value), seen)| digest(value).as_bytes() != *seen)
            .map(|(field, _)| field)
            .collect();
        let in_words = |(name, value): (&&str, &Value)| {
            format!("{} is now {}", name.replace('_', " "), clip(&value.to_string(), SHOWN_CHARS))
        };
        let editor = last_editor(tx, id.untyped()).await?;
        let message = format!(
            "{} changed this {} after you opened it: {}. Nothing was saved",
            editor.as_deref().unwrap_or("somebody"),
            R::NOUN,
            changed.iter().map(in_words).collect::<Vec<_>>().join(", "),
        );
        Err(refusal(message).with("changed", changed).with("changed_by", editor))
    }

    /// As [`Self::require_version`], for an update that creates the record if `known` is `None`.
    pub async fn require_version_for_upsert<R: Editable, Kind>(
        &self,
        tx: &Tx,
        known: Option<(Id<Kind>, &R)>,
    ) -> Result<()> {
        match known {
            Some((id, record)) => self.require_version(tx, id, record).await,
            None if self.preconditions.based_on.as_ref().is_none_or(|based_on| based_on == NO_VERSION) => {
                Ok(())
            }
            None => Err(Error::conflict(format!("this {} has been removed since you opened it", R::NOUN))),
        }
    }

    /// As [`Self::require_version`], for the policy that a document names. That may be a different policy from the
    /// one that the caller opened.
    pub async fn require_policy_version(&self, tx: &Tx, named: &policy::Model) -> Result<()> {
        let is_another = |based_on: &String| !based_on.starts_with(&digest(&json!(named.name)));
        if self.preconditions.based_on.as_ref().is_some_and(is_another) {
            let message = format!("a policy named `{}` exists already; choose another name", named.name);
            return Err(Error::conflict(message).with("policy_id", named.id));
        }
        self.require_version(tx, named.id, named).await
    }
}

async fn last_editor(tx: &Tx, id: AnyId) -> Result<Option<String>> {
    use feed_entry::Column::{Action, Seq, SubjectId};
    const EDITS: [&str; 8] =
        ["updated", "renamed", "moved", "saved", "set", "versioned", "rolled_back", "voted"];
    let edits = feed_entry::Entity::find().filter(SubjectId.eq(id)).filter(Action.is_in(EDITS));
    Ok(edits.order_by_desc(Seq).one(tx).await?.map(|entry| entry.actor))
}
