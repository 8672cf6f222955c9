//! GraphQL for the audit log and for subscriptions to the feed.

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject, Subscription};
use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use watchbill_base::{
    api::{Paged, caller, object, page_cost, related},
    error::Error,
    paging::PageRequest,
};
use watchbill_entity::{
    AnyId, SupervisorId, Timestamp,
    feed_entry::{self, Topic},
    supervisor::{self, SupervisorStatus},
};
use watchbill_macros::boxed_resolvers;

use super::{AuditFilter, FeedFilter, action::ChangeAction};
use crate::supervisors::graphql::Supervisor;

object! {
    /// Who changed what, and when.
    Change from entry: &feed_entry::Model {
        /// Pass it as `after` to carry on from just past this change.
        cursor: String = entry.seq.to_string(),
        /// When it was made.
        at: Timestamp,
        /// The kind of record that changed.
        topic: Topic,
        /// What happened to it, such as `created` or `approved`.
        action: String = entry.action.clone(),
        /// The same, as a type.
        action_type: ChangeAction = entry.action.parse().unwrap_or(ChangeAction::Other),
        /// The id of the record that changed.
        subject_id: AnyId,
        /// The supervisor that the record stood under; null for the whole server.
        supervisor_id: Option<SupervisorId>,
        /// A username, `token:NAME`, `policy:NAME`, `env:admin-token` or `system`.
        actor: String = entry.actor.clone(),
    }
}

object! {
    /// An entry of the audit log.
    AuditEntry from entry: feed_entry::Model {
        #[graphql(flatten)]
        change: Change = (&entry).into(),
        /// The id of the user, token or policy that made the change.
        actor_id: Option<AnyId>,
        /// The record after the change, as the exact JSON text that was digested.
        payload: Option<String>,
        /// The SHA-256 of the payload.
        payload_digest: String,
        /// The SHA-256 of this entry together with the hash of the one before it.
        hash: String,
    }
}

/// A change to a supervisor.
#[derive(SimpleObject)]
#[graphql(complex)]
struct SupervisorEvent {
    #[graphql(flatten)]
    change: Change,
    /// Its status just after this change.
    status: SupervisorStatus,
}

#[boxed_resolvers]
#[ComplexObject]
impl SupervisorEvent {
    /// The supervisor as it is now.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.change.subject_id.typed())).await
    }
}

/// Reads a field from an entry's payload, which is the record as it was just after the change.
pub fn payload_field<T: DeserializeOwned>(entry: &feed_entry::Model, field: &str) -> Result<T, Error> {
    let payload = entry.payload.as_deref().ok_or_else(|| Error::not_found("this entry has been erased"))?;
    let payload: Value = serde_json::from_str(payload).map_err(Error::internal)?;
    T::deserialize(&payload[field]).map_err(Error::internal)
}

/// Subscribes to the feed, and turns each entry into a `T` with `view`. An entry is skipped if `view` fails because
/// its payload was erased.
pub async fn subscribe<T>(
    ctx: &Context<'_>,
    supervisor_id: Option<SupervisorId>,
    after: Option<String>,
    wanted: FeedFilter,
    view: fn(&feed_entry::Model) -> Result<T, Error>,
) -> Result<impl Stream<Item = Result<T>> + use<T>> {
    let entries = super::follow(caller(ctx), supervisor_id, after, wanted).await?;
    Ok(entries.filter_map(move |tail_entry| {
        std::future::ready(match tail_entry.map(|tail_entry| (view(&tail_entry.entry), tail_entry)) {
            Ok((Err(_), tail_entry)) if tail_entry.entry.payload.is_none() => None,
            viewed => Some(viewed.and_then(|(viewed, _)| viewed).map_err(Into::into)),
        })
    }))
}

#[derive(Default)]
pub struct AuditQuery;

#[boxed_resolvers]
#[Object]
impl AuditQuery {
    /// The feed's present end. To miss nothing, read it, then query, then subscribe `after` it.
    async fn feed_cursor(&self, ctx: &Context<'_>) -> Result<String> {
        Ok(super::cursor(caller(ctx)).await?)
    }

    /// The audit log, newest first. Admins and auditors only.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn audit_log(
        &self,
        ctx: &Context<'_>,
        filter: Option<AuditFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<AuditEntry> {
        Ok(super::log(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after })
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct AuditSubscription;

#[Subscription]
impl AuditSubscription {
    /// Every change in a subtree, after a cursor or from now on. Routine events are not changes.
    async fn changes(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<Change>> + use<>> {
        subscribe(ctx, supervisor_id, after, FeedFilter::default(), |entry| Ok(entry.into())).await
    }

    /// Supervisors in a subtree being created, started, updated, moved, paused, resumed, failed,
    /// restarted, stopped or deleted. `escalated` is one handing something up.
    async fn supervisor_events(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<SupervisorEvent>> + use<>> {
        subscribe(ctx, supervisor_id, after, Topic::Supervisor.into(), |entry| {
            Ok(SupervisorEvent { change: entry.into(), status: payload_field(entry, "status")? })
        })
        .await
    }
}
