//! A change on its way into the feed: who made it, and to which record.

use serde::Serialize;
use watchbill_entity as entity;
use watchbill_entity::{AnyId, PolicyId, SupervisorId, Timestamp, feed_entry::Topic};

/// Who did something. A username has no colon, so no user can pass for a token or a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor {
    pub label: String,
    pub id: Option<AnyId>,
}

impl Actor {
    pub const SYSTEM_LABEL: &str = "system";

    /// The server itself, as when a deadline passes.
    pub fn system() -> Self {
        Self { label: Self::SYSTEM_LABEL.to_owned(), id: None }
    }

    pub fn user(user: &entity::user::Model) -> Self {
        Self { label: user.username.clone(), id: Some(user.id.untyped()) }
    }

    pub fn token(token: &entity::token::Model) -> Self {
        Self { label: format!("token:{}", token.name), id: Some(token.id.untyped()) }
    }

    pub fn preset_admin_token() -> Self {
        Self { label: "env:admin-token".to_owned(), id: None }
    }

    pub fn policy(id: PolicyId, name: &str) -> Self {
        Self { label: format!("policy:{name}"), id: Some(id.untyped()) }
    }
}

/// A record whose changes go in the feed.
pub trait Audited: Serialize {
    const TOPIC: Topic;

    fn subject(&self) -> AnyId;

    /// The supervisor that a caller's scope must cover to see the record; `None` requires the whole server.
    fn owner(&self) -> Option<SupervisorId>;
}

macro_rules! audited {
    ($($table:ident $topic:ident $($supervisor:ident)?),+) => {$(
        impl Audited for entity::$table::Model {
            const TOPIC: Topic = Topic::$topic;

            fn subject(&self) -> AnyId {
                self.id.untyped()
            }

            fn owner(&self) -> Option<SupervisorId> {
                None$(.or(Option::from(self.$supervisor)))?
            }
        }
    )+};
}

audited!(
    agent Agent supervisor_id, alert_group AlertGroup supervisor_id, approval Approval supervisor_id,
    assignment Assignment supervisor_id, intervention Intervention supervisor_id, policy Policy supervisor_id,
    supervisor Supervisor id, team Team supervisor_id, token Token supervisor_id, user User supervisor_id,
    budget Budget supervisor_id, halt Halt supervisor_id, proposal Proposal supervisor_id,
    channel Channel supervisor_id, silence Silence supervisor_id, task Task supervisor_id,
    tool Tool supervisor_id, price Price, language_model Model, roadmap Roadmap supervisor_id, cycle Cycle id,
    run Run supervisor_id
);

/// A record with extra fields, such as settings from another table, flattened into its feed payload.
#[derive(Serialize)]
pub struct WithExtra<'a, R> {
    #[serde(flatten)]
    pub record: &'a R,
    #[serde(flatten)]
    pub more: serde_json::Value,
}

impl<R: Audited> Audited for WithExtra<'_, R> {
    const TOPIC: Topic = R::TOPIC;

    fn subject(&self) -> AnyId {
        self.record.subject()
    }

    fn owner(&self) -> Option<SupervisorId> {
        self.record.owner()
    }
}

/// A feed entry that has no cursor or hash yet.
pub struct Change {
    pub(super) at: Timestamp,
    pub(super) actor: Actor,
    pub(super) topic: Topic,
    pub(super) action: &'static str,
    pub(super) subject_id: AnyId,
    pub(super) supervisor_id: Option<SupervisorId>,
    pub(super) payload: String,
}

impl Change {
    pub fn new<R: Audited>(at: Timestamp, actor: Actor, action: &'static str, record: &R) -> Self {
        Self {
            at,
            actor,
            topic: R::TOPIC,
            action,
            subject_id: record.subject(),
            supervisor_id: record.owner(),
            // The audit log returns exactly this text, and its digest is stored, so it is escaped in a form that no
            // transport changes.
            payload: watchbill_policy::content::escape_in_json(serde_json::json!(record).to_string()),
        }
    }

    pub fn log(&self) {
        // An agent in a loop would flood the log.
        if self.topic == Topic::Call {
            return;
        }
        tracing::info!(topic = %self.topic, action = self.action, subject = %self.subject_id, actor = self.actor.label, "changed");
    }
}
