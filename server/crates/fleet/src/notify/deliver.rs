//! Sends deliveries, at least once each, and keeps their log.

use std::time::Duration;

use reqwest::StatusCode;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
    outbound::OutboundResponse,
};
use watchbill_entity::{
    AgentId, AnyId, ChannelId, CommandId, DeliveryId, Id, JsonText, Timestamp, agent,
    alert_group::Severity,
    channel::{self, ChannelType},
    command,
    delivery::{self, Column, DeliveryStatus},
    intervention::InterventionType,
    notice::{self, Happening, Notice},
};

use super::{batch, endpoint::Endpoint, format, route};

/// The delay after each failed attempt. The delays add up to a day.
const RETRY_DELAYS_SECONDS: [u64; 10] = [5, 15, 30, 120, 600, 1_800, 3_600, 7_200, 25_200, 47_830];
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3_600);
const PINGS_KEPT_FOR: Duration = Duration::from_secs(24 * 3_600);

#[derive(Serialize, Deserialize)]
pub struct Deliver {
    id: DeliveryId,
    channel_id: ChannelId,
}

impl Job for Deliver {
    const KIND: JobKind = JobKind::Deliver;

    fn lane(&self) -> Option<AnyId> {
        Some(self.channel_id.untyped())
    }
}

#[derive(Serialize, Deserialize)]
pub struct DeliverCommand {
    id: DeliveryId,
    agent_id: AgentId,
}

impl Job for DeliverCommand {
    const KIND: JobKind = JobKind::DeliverCommand;

    fn lane(&self) -> Option<AnyId> {
        Some(self.agent_id.untyped())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ping {
    pub(super) channel_id: ChannelId,
}

impl Job for Ping {
    const KIND: JobKind = JobKind::Ping;
}

/// A job queued when an executor webhook has returned a command's result, or its delivery has failed for good.
#[derive(Serialize, Deserialize)]
pub struct CommandAnswered {
    pub command_id: CommandId,
    pub ok: bool,
    pub message: Option<String>,
}

impl Job for CommandAnswered {
    const KIND: JobKind = JobKind::CommandAnswered;
}

pub(super) fn new(tx: &Tx, channel: &channel::Model, summary: String, body: Value) -> delivery::Model {
    delivery::Model {
        id: Id::generate(),
        channel_id: channel.id,
        command_id: None,
        summary,
        body: JsonText(body),
        status: DeliveryStatus::Pending,
        attempts: 0,
        response_status: None,
        error: None,
        next_attempt_at: Some(tx.now),
        created_at: tx.now,
        finished_at: None,
    }
}

pub(super) async fn queue(tx: &Tx, delivery: delivery::Model) -> Result<DeliveryId> {
    db::insert(tx, &delivery).await?;
    schedule(tx, &delivery, tx.now).await.map(|()| delivery.id)
}

async fn schedule(tx: &Tx, delivery: &delivery::Model, at: Timestamp) -> Result<()> {
    let delivery::Model { id, channel_id, command_id, .. } = *delivery;
    let Some(command_id) = command_id else { return jobs::enqueue(tx, Deliver { id, channel_id }, at).await };
    let agent_id = db::get::<command::Model>(tx, command_id).await?.agent_id;
    jobs::enqueue(tx, DeliverCommand { id, agent_id }, at).await
}

pub async fn send_command(
    tx: &Tx,
    executor: &channel::Model,
    agent: &agent::Model,
    command: &command::Model,
) -> Result<()> {
    let data = json!({
        "id": command.id,
        "intervention_id": command.intervention_id,
        "intervention_type": command.intervention_type,
        "agent": {"id": agent.id, "name": agent.name, "labels": agent.labels},
        "reason": command.reason,
        "action_details": command.action_details,
    });
    let summary = format!("{} {}", command.intervention_type, agent.name);
    let delivery = new(tx, executor, summary, format::envelope(json!("command"), tx.now, data));
    queue(tx, delivery::Model { command_id: Some(command.id), ..delivery }).await.map(drop)
}

pub async fn ping(tx: &Tx, Ping { channel_id }: Ping) -> Result<()> {
    let channel = batch::lock(tx, channel_id).await?;
    if channel.deleted_at.is_some() {
        return Ok(());
    }
    if channel.enabled {
        queue(tx, new(tx, &channel, "Ping".to_owned(), format::envelope(json!("ping"), tx.now, json!({}))))
            .await?;
    }
    let tests = notice::Entity::find().filter(notice::Column::ChannelId.eq(channel_id));
    let old = delivery::Entity::delete_many()
        .filter(Column::ChannelId.eq(channel_id))
        .filter(Column::FinishedAt.lt(tx.now - PINGS_KEPT_FOR))
        .filter(
            Column::Id.not_in_subquery(tests.select_only().column(notice::Column::DeliveryId).into_query()),
        );
    old.exec(tx).await?;
    jobs::enqueue(
        tx,
        Ping { channel_id },
        tx.now + Duration::from_secs(channel.ping_seconds.unsigned_abs().into()),
    )
    .await
}

/// Sends a test notification immediately, with no retries. An incident that it opens at PagerDuty is then resolved.
pub async fn test(caller: &Caller, channel_id: ChannelId) -> Result<delivery::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let channel = super::channels::fetch(caller, &tx, channel_id).await?;
    let title = format!("{} is testing the channel {}", tx.actor.label, channel.name);
    let path = format!("/supervisors/{}", channel.supervisor_id);
    let notice = super::notice(&tx.config, Happening::Test, Severity::Info, Id::generate(), &title, &path);
    let delivery =
        new(&tx, &channel, format::summary(&[&notice]), format::body(&channel, &[&notice], tx.now));
    db::insert(&tx, &delivery).await?;
    db::insert(
        &tx,
        &notice::Model { delivery_id: Some(delivery.id), ..route::notice_row(&tx, &channel, notice.clone()) },
    )
    .await?;
    if channel.channel_type == ChannelType::Pagerduty {
        route::follow_up(&tx, Notice { happening: Happening::AlertResolved, ..notice }).await?;
    }
    tx.commit().await?;
    // Send in a separate task, so that a caller who disconnects does not leave the delivery PENDING.
    let app = caller.app.clone();
    tokio::spawn(async move { attempt(&app, &channel, delivery, &[]).await })
        .await
        .map_err(Error::internal)?
}

pub async fn deliver(app: App, job: Deliver) -> Result<()> {
    send(app, job.id).await
}

pub async fn deliver_command(app: App, job: DeliverCommand) -> Result<()> {
    send(app, job.id).await
}

async fn send(app: App, id: DeliveryId) -> Result<()> {
    let delivery: delivery::Model = db::get(&app.db, id).await?;
    // An earlier run of this job recorded its attempt and was then interrupted, so there is nothing to send.
    if delivery.next_attempt_at.is_none_or(|due| due > app.clock.now()) {
        return Ok(());
    }
    let channel: channel::Model = db::get(&app.db, delivery.channel_id).await?;
    let moot = match delivery.command_id {
        Some(id) => obsolete_reason(&app, db::get(&app.db, id).await?).await?,
        None => None,
    };
    if let Some(cause) = moot.or((!channel.enabled).then_some("the channel is switched off")) {
        return record(&app, delivery, Err(cause.to_owned()), &[]).await.map(drop);
    }
    // Pings are not retried, because the next ping serves the same purpose.
    let retry_delays: &[u64] =
        if channel.channel_type == ChannelType::Ping { &[] } else { &RETRY_DELAYS_SECONDS };
    attempt(&app, &channel, delivery, retry_delays).await.map(drop)
}

/// Why a command should no longer be sent, if so: it has ended, or sending it would undo a later command.
async fn obsolete_reason(app: &App, command: command::Model) -> Result<Option<&'static str>> {
    use InterventionType::{
        AgentPause, AgentQuarantine, AgentRelease, AgentRestart, AgentResume, AgentTerminate,
    };
    if command.finished_at.is_some() {
        return Ok(Some("its command has ended"));
    }
    let opposites = match command.intervention_type {
        AgentPause | AgentQuarantine => vec![AgentResume, AgentRelease],
        AgentResume | AgentRelease => vec![AgentPause, AgentQuarantine, AgentTerminate],
        AgentRestart => vec![AgentTerminate],
        _ => return Ok(None),
    };
    let later = command::Entity::find()
        .filter(command::Column::AgentId.eq(command.agent_id))
        .filter(command::Column::Id.gt(command.id))
        .filter(command::Column::InterventionType.is_in(opposites));
    Ok(later.one(&app.db).await?.map(|_| "a later command has overtaken it"))
}

async fn attempt(
    app: &App,
    channel: &channel::Model,
    mut delivery: delivery::Model,
    retry_delays: &[u64],
) -> Result<delivery::Model> {
    let answer = match Endpoint::of(&app.config, channel) {
        Ok(endpoint) => {
            endpoint
                .send(
                    app,
                    delivery.command_id.map_or(delivery.id.untyped(), Id::untyped),
                    delivery.body.0.clone(),
                )
                .await
        }
        Err(fault) => Err(fault.message),
    };
    let retry_delays = retry_delays.get(delivery.attempts.unsigned_abs() as usize..).unwrap_or_default();
    delivery.attempts += 1;
    let is_final = answer.as_ref().is_ok_and(|answer| is_final(channel.channel_type, answer.status));
    record(app, delivery, answer, if is_final { &[] } else { retry_delays }).await
}

/// Whether a response status rules out a retry. Standard Webhooks retries every failure but 410; for other channel
/// types, any 4xx but 408 and 429 is final.
fn is_final(channel_type: ChannelType, status: StatusCode) -> bool {
    match channel_type {
        ChannelType::Webhook => status == StatusCode::GONE,
        _ => status.is_client_error() && ![408, 429].contains(&status.as_u16()),
    }
}

/// Stores the result of an attempt. A failure is retried after the first of `retry_delays`, or is final if that is
/// empty.
async fn record(
    app: &App,
    mut delivery: delivery::Model,
    answer: Result<OutboundResponse, String>,
    retry_delays: &[u64],
) -> Result<delivery::Model> {
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    let channel = batch::lock(&tx, delivery.channel_id).await?;
    let status = answer.as_ref().ok().map(|answer| answer.status);
    delivery.response_status = status.map(|status| status.as_u16().into());
    delivery.error = match &answer {
        Ok(answer) => (!answer.status.is_success()).then(|| format!("HTTP {}", answer.status)),
        Err(cause) => Some(cause.clone()),
    };
    let asked = answer.as_ref().ok().and_then(|answer| answer.retry_after(tx.now)).unwrap_or_default();
    let delay = retry_delays.first().filter(|_| delivery.error.is_some());
    delivery.next_attempt_at =
        delay.map(|delay| tx.now + Duration::from_secs(*delay).max(asked.min(MAX_RETRY_AFTER)));
    if let Some(at) = delivery.next_attempt_at {
        schedule(&tx, &delivery, at).await?;
    } else {
        delivery.status =
            if delivery.error.is_none() { DeliveryStatus::Delivered } else { DeliveryStatus::Failed };
        delivery.finished_at = Some(tx.now);
        // PagerDuty needs no resend, because a later notice there has its own dedup key.
        if delivery.error.is_none() && delivery.attempts > 1 && channel.channel_type != ChannelType::Pagerduty
        {
            batch::resend_newer_notices(&tx, &channel, delivery.id).await?;
        }
        batch::resume(&tx, channel.id).await?;
        // A 202 response means that the executor will report the result through the API.
        if let Some(command_id) = delivery.command_id.filter(|_| status != Some(StatusCode::ACCEPTED)) {
            let said = answer.map(|answer| answer.json()).unwrap_or_default();
            let message = said["message"]
                .as_str()
                .map(watchbill_base::validate::storable_text)
                .or_else(|| delivery.error.clone());
            let ok = delivery.error.is_none() && said.get("ok").is_none_or(|ok| ok == true);
            jobs::enqueue(&tx, CommandAnswered { command_id, ok, message }, tx.now).await?;
        }
    }
    db::update_if(&tx, &delivery, Column::Status.eq(DeliveryStatus::Pending)).await?;
    if status == Some(StatusCode::GONE) && channel.enabled {
        let channel = channel::Model { enabled: false, updated_at: tx.now, ..channel };
        db::update(&tx, &channel).await?;
        tx.record("disabled", &channel);
    }
    tx.commit().await.map(|()| delivery)
}
