//! Creates, updates and deletes channels. Only admins may choose where the server sends requests.

use async_graphql::{InputObject, MaybeUndefined};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, Select};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    jobs,
    paging::{Order, Page, PageRequest},
    validate,
};
use watchbill_entity::{
    ChannelId, Id, JsonText, SupervisorId,
    alert_group::Severity,
    channel::{self, ChannelType, Column, NoticeKind},
    delivery,
};

pub use super::deliver::test;
use super::{batch, deliver::Ping, endpoint::Endpoint};

/// A new channel.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateChannelInput {
    /// Unique under its supervisor.
    pub name: String,
    /// What is at the other end.
    pub channel_type: ChannelType,
    /// Where to send. PagerDuty has a default, and Slack and pings may keep theirs in `secret`.
    pub url: Option<String>,
    /// The `NAME` of a `WATCHBILL_SECRET_NAME` variable of the server. See `ChannelType`.
    pub secret: Option<String>,
    /// The default is WARNING, and for PagerDuty ERROR.
    pub min_severity: Option<Severity>,
    /// The default is all.
    pub kinds: Option<Vec<NoticeKind>>,
    /// How long a notification waits for others to go with: 0 to 600; the default is 10.
    pub batch_seconds: Option<i32>,
    /// How often a PING channel is called: 10 to 86400; the default is 60.
    pub ping_seconds: Option<i32>,
    /// Whether it is sent a held call's arguments. The default is no.
    pub include_arguments: Option<bool>,
}

/// Changes to a channel. What is left out stays as it is. See `CreateChannelInput`.
#[derive(InputObject)]
pub struct UpdateChannelInput {
    /// Unique under its supervisor.
    name: Option<String>,
    /// Null removes it.
    url: MaybeUndefined<String>,
    /// Null removes it.
    secret: MaybeUndefined<String>,
    /// The least that it is told of.
    min_severity: Option<Severity>,
    /// What it is told of.
    kinds: Option<Vec<NoticeKind>>,
    /// 0 to 600.
    batch_seconds: Option<i32>,
    /// 10 to 86400, from the next ping on.
    ping_seconds: Option<i32>,
    /// Whether it is sent a held call's arguments.
    include_arguments: Option<bool>,
    /// Whether anything is sent to it.
    enabled: Option<bool>,
}

pub(super) fn takes_notices(channel_type: ChannelType) -> bool {
    !matches!(channel_type, ChannelType::Executor | ChannelType::Ping)
}

fn existing() -> Select<channel::Entity> {
    channel::Entity::find().filter(Column::DeletedAt.is_null())
}

pub(super) async fn fetch(
    caller: &Caller,
    db: &impl ConnectionTrait,
    id: ChannelId,
) -> Result<channel::Model> {
    let channel: channel::Model = caller.fetch(db, id).await?;
    match channel.deleted_at {
        Some(_) => Err(Error::not_found(format!("the channel {id} has been deleted"))),
        None => Ok(channel),
    }
}

pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    page: PageRequest,
) -> Result<Page<channel::Model>> {
    let channels =
        existing().filter(caller.subtree(Permission::Read, under).await?.holds(Column::SupervisorId));
    page.fetch(&caller.app, channels, Column::Id, Order::Ascending, |channel| channel.id).await
}

pub async fn deliveries(caller: &Caller, id: ChannelId, page: PageRequest) -> Result<Page<delivery::Model>> {
    caller.read::<channel::Model>(id).await?;
    let log = delivery::Entity::find().filter(delivery::Column::ChannelId.eq(id));
    page.fetch(&caller.app, log, delivery::Column::Id, Order::Descending, |delivery| delivery.id).await
}

pub async fn create(
    caller: &Caller,
    supervisor_id: SupervisorId,
    input: CreateChannelInput,
) -> Result<channel::Model> {
    use NoticeKind::{Alert, Approval, Digest, Escalation, Intervention, Policy};
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    caller.supervisor(&tx, supervisor_id).await?;
    let pages = input.channel_type == ChannelType::Pagerduty;
    let usual = if pages { Severity::Error } else { Severity::Warning };
    let usual_kinds =
        [Alert, Escalation, Approval, Intervention, Policy].into_iter().chain((!pages).then_some(Digest));
    let channel = channel::Model {
        id: Id::generate(),
        supervisor_id,
        name: input.name,
        channel_type: input.channel_type,
        url: input.url,
        secret: input.secret,
        min_severity: input.min_severity.unwrap_or(usual),
        kinds: JsonText(input.kinds.unwrap_or_else(|| usual_kinds.collect())),
        batch_seconds: input.batch_seconds.unwrap_or(10),
        ping_seconds: input.ping_seconds.unwrap_or(60),
        include_arguments: input.include_arguments.unwrap_or(false),
        enabled: true,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
        updated_at: tx.now,
        deleted_at: None,
    };
    require_secret_access(caller, &channel)?;
    let channel = validated(&tx, channel)?;
    db::insert(&tx, &channel).await.or_duplicate("name", || name_taken(&channel))?;
    if channel.channel_type == ChannelType::Ping {
        jobs::enqueue(&tx, Ping { channel_id: channel.id }, tx.now).await?;
    }
    tx.record("created", &channel);
    tx.commit().await.map(|()| channel)
}

pub async fn update(caller: &Caller, id: ChannelId, input: UpdateChannelInput) -> Result<channel::Model> {
    let (tx, mut channel) = begin_edit(caller, id).await?;
    caller.require_version(&tx, id, &channel).await?;
    let before = (channel.url.clone(), channel.secret.clone());
    input.url.update_to(&mut channel.url);
    input.secret.update_to(&mut channel.secret);
    if (&channel.url, &channel.secret) != (&before.0, &before.1) {
        require_secret_access(caller, &channel)?;
    }
    let channel = channel::Model {
        name: input.name.unwrap_or(channel.name),
        min_severity: input.min_severity.unwrap_or(channel.min_severity),
        kinds: input.kinds.map_or(channel.kinds, JsonText),
        batch_seconds: input.batch_seconds.unwrap_or(channel.batch_seconds),
        ping_seconds: input.ping_seconds.unwrap_or(channel.ping_seconds),
        include_arguments: input.include_arguments.unwrap_or(channel.include_arguments),
        enabled: input.enabled.unwrap_or(channel.enabled),
        updated_at: tx.now,
        ..channel
    };
    let channel = validated(&tx, channel)?;
    db::update(&tx, &channel).await.or_duplicate("name", || name_taken(&channel))?;
    // A shorter `batch_seconds` may make waiting notices due sooner.
    batch::resume(&tx, id).await?;
    tx.record("updated", &channel);
    tx.commit().await.map(|()| channel)
}

/// Soft-deletes a channel, keeping its delivery log.
pub async fn delete(caller: &Caller, id: ChannelId) -> Result<()> {
    let (tx, channel) = begin_edit(caller, id).await?;
    soft_delete(&tx, channel).await?;
    tx.commit().await
}

/// Deletes the channels of a supervisor that is being deleted.
pub async fn delete_all(tx: &Tx, supervisor_id: SupervisorId) -> Result<()> {
    for channel in existing().filter(Column::SupervisorId.eq(supervisor_id)).all(tx).await? {
        soft_delete(tx, channel).await?;
    }
    Ok(())
}

async fn soft_delete(tx: &Tx, channel: channel::Model) -> Result<()> {
    let channel =
        channel::Model { enabled: false, url: None, deleted_at: Some(tx.now), updated_at: tx.now, ..channel };
    db::update(tx, &channel).await?;
    tx.record("deleted", &channel);
    Ok(())
}

async fn begin_edit(caller: &Caller, id: ChannelId) -> Result<(Tx, channel::Model)> {
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    batch::lock(&tx, id).await?;
    let channel = fetch(caller, &tx, id).await?;
    Ok((tx, channel))
}

/// Only an admin of the whole server may attach a secret to a channel. Secrets are server-wide, and whoever chooses
/// where one is sent can read it or sign with it.
fn require_secret_access(caller: &Caller, channel: &channel::Model) -> Result<()> {
    if caller.scope.is_some() && channel.secret.as_ref().is_some_and(|name| !name.trim().is_empty()) {
        return Err(Error::forbidden("only an admin of the whole server may say where a secret is used"));
    }
    Ok(())
}

fn validated(tx: &Tx, mut channel: channel::Model) -> Result<channel::Model> {
    let limits = &tx.config.limits;
    channel.name = limits.name("name", channel.name)?;
    channel.url = limits.optional_text("url", channel.url)?;
    channel.secret = limits.optional_text("secret", channel.secret)?;
    channel.kinds.sort();
    channel.kinds.dedup();
    if channel.kinds.is_empty() {
        return Err(Error::invalid("kinds", "must name at least one kind"));
    }
    validate::within("batch_seconds", channel.batch_seconds, 0..=600)?;
    validate::within("ping_seconds", channel.ping_seconds, 10..=86_400)?;
    // Only an enabled channel's endpoint is checked, so that one whose secret has been removed can still be
    // disabled.
    if channel.enabled {
        Endpoint::of(&tx.config, &channel)?;
    }
    Ok(channel)
}

fn name_taken(channel: &channel::Model) -> String {
    format!("a channel named `{}` already exists under this supervisor", channel.name)
}
