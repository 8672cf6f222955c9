//! The GraphQL API for channels and their delivery logs.

use async_graphql::{Context, Object, Result};
use url::Url;
use watchbill_base::{
    api::{Paged, caller, editor, object, page_cost},
    edits::{EditVersion, Editable},
    paging::PageRequest,
};
use watchbill_entity::{
    ChannelId, DeliveryId, SupervisorId, Timestamp,
    alert_group::Severity,
    channel::{self, ChannelType, NoticeKind},
    delivery::{self, DeliveryStatus},
};
use watchbill_macros::boxed_resolvers;

use super::channels::{self, CreateChannelInput, UpdateChannelInput};

object! {
    /// Somewhere that a supervisor's notifications, commands or pings are sent.
    Channel from channel: channel::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = channel.edit_version(),
        /// Its id.
        id: ChannelId,
        /// It hears of this supervisor, and of those below that have no channel for the news.
        supervisor_id: SupervisorId,
        /// Unique under its supervisor.
        name: String,
        /// What is at the other end.
        channel_type: ChannelType,
        /// The scheme and host of its `url`. The rest is never shown.
        origin: Option<String> = channel.url.and_then(|url| Some(Url::parse(&url).ok()?.origin().ascii_serialization())),
        /// The name of its secret.
        secret: Option<String>,
        /// The least that it is told of.
        min_severity: Severity,
        /// What it is told of.
        kinds: Vec<NoticeKind> = channel.kinds.0,
        /// How long a notification waits for others to go with.
        batch_seconds: i32,
        /// How often a PING channel is called.
        ping_seconds: i32,
        /// Whether it is sent a held call's arguments.
        include_arguments: bool,
        /// Whether anything is sent to it. An answer of 410 switches it off.
        enabled: bool,
        /// Who made it.
        created_by: String,
        /// When they did.
        created_at: Timestamp,
    }
}

object! {
    /// One request to a channel, with its retries.
    Delivery from delivery: delivery::Model {
        /// Its id, which is a notification's `webhook-id`.
        id: DeliveryId,
        /// Where it goes.
        channel_id: ChannelId,
        /// What it says, in a line.
        summary: String,
        /// Where it stands.
        status: DeliveryStatus,
        /// How often it has been tried.
        attempts: i32,
        /// The HTTP status of the last answer.
        response_status: Option<i32>,
        /// Why the last attempt failed.
        error: Option<String>,
        /// When it is tried next.
        next_attempt_at: Option<Timestamp>,
        /// When it was made.
        created_at: Timestamp,
        /// When it was delivered or given up.
        finished_at: Option<Timestamp>,
    }
}

#[derive(Default)]
pub struct ChannelQuery;

#[boxed_resolvers]
#[Object]
impl ChannelQuery {
    /// Channels, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn channels(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those in this supervisor's subtree.")] supervisor_id: Option<SupervisorId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Channel> {
        Ok(channels::list(caller(ctx), supervisor_id, PageRequest { first, after }).await?.into_connection())
    }

    /// A channel's delivery log, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn deliveries(
        &self,
        ctx: &Context<'_>,
        channel_id: ChannelId,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Delivery> {
        Ok(channels::deliveries(caller(ctx), channel_id, PageRequest { first, after })
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct ChannelMutation;

#[boxed_resolvers]
#[Object]
impl ChannelMutation {
    /// Gives a supervisor a channel. Admins only.
    async fn create_channel(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        input: CreateChannelInput,
    ) -> Result<Channel> {
        Ok(channels::create(caller(ctx), supervisor_id, input).await?.into())
    }

    /// Changes a channel, or switches it on or off. Admins only.
    async fn update_channel(
        &self,
        ctx: &Context<'_>,
        id: ChannelId,
        input: UpdateChannelInput,
        based_on: Option<EditVersion>,
    ) -> Result<Channel> {
        Ok(channels::update(&editor(ctx, based_on), id, input).await?.into())
    }

    /// Deletes a channel. Admins only.
    async fn delete_channel(&self, ctx: &Context<'_>, id: ChannelId) -> Result<ChannelId> {
        channels::delete(caller(ctx), id).await?;
        Ok(id)
    }

    /// Sends a test now, and says how it went.
    async fn test_channel(&self, ctx: &Context<'_>, id: ChannelId) -> Result<Delivery> {
        Ok(channels::test(caller(ctx), id).await?.into())
    }
}
