//! Issues the commands for a supervisor's approved interventions, oldest first, up to its concurrency limit.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::Subtree,
    db::{self, Tx, Wake},
    error::Result,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    Id, InterventionId, SupervisorId, Timestamp, agent, channel,
    command::{self, CommandStatus},
    intervention::{self, Column, InterventionStatus, TargetType},
    supervisor,
};
use watchbill_fleet::{
    agents::{
        self,
        instances::{self, LiveInstances, is_connected},
    },
    notify,
    supervisors::{Settings, SettingsChanged},
};

use super::{holds, status};

/// The `holder` of a command that was sent to an executor webhook. No token or user can have this name.
pub(super) const WEBHOOK_HOLDER: &str = "channel:executor";

#[derive(Serialize, Deserialize)]
pub struct Dispatch {
    supervisor_id: SupervisorId,
}

impl Job for Dispatch {
    const KIND: JobKind = JobKind::DispatchInterventions;
}

/// A job due at the deadline for an intervention's commands.
#[derive(Serialize, Deserialize)]
pub struct TimeOut {
    pub(super) intervention_id: InterventionId,
}

impl Job for TimeOut {
    const KIND: JobKind = JobKind::TimeOutIntervention;
}

/// Queues a dispatch job. Dispatching inline would break the lock order: the supervisor's lock comes before an
/// agent's, and callers already hold an agent's.
pub(super) async fn schedule(tx: &Tx, supervisor_id: SupervisorId) -> Result<()> {
    jobs::enqueue(tx, Dispatch { supervisor_id }, tx.now).await
}

pub async fn dispatch(tx: &Tx, Dispatch { supervisor_id }: Dispatch) -> Result<()> {
    // The supervisor's row is the lock on its queue.
    db::lock::<supervisor::Model>(tx, supervisor_id).await?;
    let settings = Settings::of(tx, supervisor_id).await?;
    let with = |status| {
        intervention::Entity::find()
            .filter(Column::SupervisorId.eq(supervisor_id))
            .filter(Column::Status.eq(status))
            .filter(Column::TargetType.eq(TargetType::Agent))
    };
    let executing = with(InterventionStatus::Executing).count(tx).await?;
    let mut room = u64::from(settings.max_concurrent_interventions).saturating_sub(executing);

    for mut intervention in with(InterventionStatus::Approved).order_by_asc(Column::Id).all(tx).await? {
        // Holds and their reverses bypass the concurrency limit. The agent's status has already changed, and its
        // processes must match it.
        if room == 0 && holds::suspends(intervention.intervention_type).is_none() {
            continue;
        }
        let agent: agent::Model = db::get(tx, intervention.target_id.typed()).await?;
        let recipients = recipients(tx, &intervention, &agent).await?;
        status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
        if recipients.is_empty() {
            status::complete(tx, &mut intervention).await?;
            if holds::ends_agent(&intervention) {
                holds::on_completion(tx, &mut agents::lock(tx, agent.id).await?, &intervention).await?;
            }
            continue;
        }
        room = room.saturating_sub(1);
        let deadline = tx.now + settings.intervention_timeout();
        for recipient in recipients {
            issue(tx, &intervention, &agent, recipient, deadline).await?;
        }
        jobs::enqueue(tx, TimeOut { intervention_id: intervention.id }, deadline).await?;
        tx.wake(Wake::Commands(intervention.target_id.typed()));
    }
    Ok(())
}

/// Dispatches waiting interventions throughout the supervisor's subtree, since the inherited concurrency limit may
/// have been raised.
pub async fn on_settings_changed(tx: &Tx, changed: SettingsChanged) -> Result<()> {
    let waiting = intervention::Entity::find()
        .filter(Column::Status.eq(InterventionStatus::Approved))
        .filter(Subtree(Some(changed.supervisor_id)).holds(Column::SupervisorId));
    for supervisor_id in
        waiting.select_only().column(Column::SupervisorId).distinct().into_tuple().all(tx).await?
    {
        schedule(tx, supervisor_id).await?;
    }
    Ok(())
}

enum Recipient {
    /// A named instance, or with `None` whichever executor polls first.
    Instance(Option<String>),
    Webhook(Box<channel::Model>),
}

/// Who must be sent a command. Empty when there is nothing to do, as for a hold with no connected instance or a
/// termination of an agent that has gone.
async fn recipients(
    tx: &Tx,
    intervention: &intervention::Model,
    agent: &agent::Model,
) -> Result<Vec<Recipient>> {
    let suspends = holds::suspends(intervention.intervention_type);
    let named = intervention.action_details.instance.as_ref();
    // Resuming an agent that is also quarantined must leave its processes suspended.
    if suspends.is_some_and(|suspends| suspends != agent.is_held()) {
        return Ok(Vec::new());
    }
    let live_instances = LiveInstances::load(tx, &[agent.id], tx.now).await?;
    let meant =
        || live_instances.live(agent.id).filter(|instance| named.is_none_or(|named| *named == instance.name));
    if !meant().any(|instance| is_connected(instance, tx.now))
        && let Some(webhook) = notify::executor(tx, agent.supervisor_id).await?
    {
        return Ok(vec![Recipient::Webhook(Box::new(webhook))]);
    }
    let able = meant().filter(|instance| suspends.is_none() || is_connected(instance, tx.now));
    let recipients: Vec<_> = able.map(|instance| Recipient::Instance(Some(instance.name.clone()))).collect();
    let has_gone = holds::ends_agent(intervention) && instances::have_all_expired(tx, agent.id).await?;
    Ok(if recipients.is_empty() && suspends.is_none() && !has_gone {
        vec![Recipient::Instance(named.cloned())]
    } else {
        recipients
    })
}

async fn issue(
    tx: &Tx,
    intervention: &intervention::Model,
    agent: &agent::Model,
    recipient: Recipient,
    deadline: Timestamp,
) -> Result<()> {
    let command = command::Model {
        id: Id::generate(),
        intervention_id: intervention.id,
        agent_id: intervention.target_id.typed(),
        instance: None,
        intervention_type: intervention.intervention_type,
        reason: intervention.reason.clone(),
        action_details: intervention.action_details.clone(),
        status: CommandStatus::Pending,
        holder: None,
        leased_until: None,
        delivered_at: None,
        message: None,
        created_at: tx.now,
        finished_at: None,
    };
    let webhook = match recipient {
        Recipient::Instance(instance) => {
            return Ok(db::insert(tx, &command::Model { instance, ..command }).await?);
        }
        Recipient::Webhook(webhook) => webhook,
    };
    // The webhook holds the lease from the start, so that an executor that connects meanwhile does not also perform
    // the command.
    let command = command::Model {
        instance: Some(format!("webhook {}", webhook.name)),
        status: CommandStatus::Delivered,
        holder: Some(WEBHOOK_HOLDER.to_owned()),
        leased_until: Some(deadline),
        delivered_at: Some(tx.now),
        ..command
    };
    db::insert(tx, &command).await?;
    notify::send_command(tx, &webhook, agent, &command).await
}
