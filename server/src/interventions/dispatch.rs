//! Starts a supervisor's approved interventions, oldest first, as far as its limit allows.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, Timestamp, agent, channel,
    command::{self, CommandStatus},
    intervention::{self, Column, InterventionStatus, TargetType},
    supervisor,
};

use super::{holds, status};
use crate::{
    auth::Subtree,
    db::{self, Tx, Wake},
    error::Result,
    fleet::{
        agents::{
            self,
            instances::{self, Roster, is_connected},
        },
        supervisors::{Settings, SettingsChanged},
    },
    jobs::{self, Job},
    notify,
};

/// The `holder` of a command that an executor channel was sent. No token or user can have this name.
pub(super) const WEBHOOK_HOLDER: &str = "channel:executor";

#[derive(Serialize, Deserialize)]
pub struct Dispatch {
    supervisor_id: Id,
}

impl Job for Dispatch {
    const KIND: &'static str = "dispatch_interventions";
}

/// Due when an intervention's commands have been out too long.
#[derive(Serialize, Deserialize)]
pub struct TimeOut {
    pub(super) intervention_id: Id,
}

impl Job for TimeOut {
    const KIND: &'static str = "time_out_intervention";
}

/// A job, because the queue's lock comes before an agent's, and callers hold an agent's.
pub(super) async fn schedule(tx: &Tx, supervisor_id: Id) -> Result<()> {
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
        // A hold never waits for room: its processes would run on under a status that says they do not.
        if room == 0 && holds::suspends(intervention.intervention_type).is_none() {
            continue;
        }
        let agent: agent::Model = db::get(tx, intervention.target_id).await?;
        let addressees = addressees(tx, &intervention, &agent).await?;
        status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
        if addressees.is_empty() {
            status::complete(tx, &mut intervention).await?;
            if holds::ends_agent(&intervention) {
                holds::on_completion(tx, &mut agents::lock(tx, agent.id).await?, &intervention).await?;
            }
            continue;
        }
        room = room.saturating_sub(1);
        let deadline = tx.now + settings.intervention_timeout();
        for addressee in addressees {
            issue(tx, &intervention, &agent, addressee, deadline).await?;
        }
        jobs::enqueue(tx, TimeOut { intervention_id: intervention.id }, deadline).await?;
        tx.wake(Wake::Commands(intervention.target_id));
    }
    Ok(())
}

/// A limit may have been raised, for the supervisor and for all that inherit from it.
pub async fn follow_settings(tx: &Tx, changed: SettingsChanged) -> Result<()> {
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

enum Addressee {
    /// `None` is whichever executor asks first.
    Instance(Option<String>),
    Webhook(Box<channel::Model>),
}

/// Who must act. A hold may need nobody.
async fn addressees(
    tx: &Tx,
    intervention: &intervention::Model,
    agent: &agent::Model,
) -> Result<Vec<Addressee>> {
    let (suspends, named) =
        (holds::suspends(intervention.intervention_type), intervention.action_details.instance.as_ref());
    // Resuming an agent that is quarantined too must not set its processes going.
    if suspends.is_some_and(|suspends| suspends != agent.is_held()) {
        return Ok(Vec::new());
    }
    let roster = Roster::load(tx, &[agent.id], tx.now).await?;
    let meant = || roster.live(agent.id).filter(|instance| named.is_none_or(|named| *named == instance.name));
    if !meant().any(|instance| is_connected(instance, tx.now))
        && let Some(webhook) = notify::executor(tx, agent.supervisor_id).await?
    {
        return Ok(vec![Addressee::Webhook(Box::new(webhook))]);
    }
    let able = meant().filter(|instance| suspends.is_none() || is_connected(instance, tx.now));
    let addressees: Vec<_> = able.map(|instance| Addressee::Instance(Some(instance.name.clone()))).collect();
    let has_gone = holds::ends_agent(intervention) && instances::have_all_gone(tx, agent.id).await?;
    Ok(if addressees.is_empty() && suspends.is_none() && !has_gone {
        vec![Addressee::Instance(named.cloned())]
    } else {
        addressees
    })
}

async fn issue(
    tx: &Tx,
    intervention: &intervention::Model,
    agent: &agent::Model,
    addressee: Addressee,
    deadline: Timestamp,
) -> Result<()> {
    let command = command::Model {
        id: Id::generate(),
        intervention_id: intervention.id,
        agent_id: intervention.target_id,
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
    let webhook = match addressee {
        Addressee::Instance(instance) => {
            return Ok(db::insert(tx, &command::Model { instance, ..command }).await?);
        }
        Addressee::Webhook(webhook) => webhook,
    };
    // It holds the lease from the start, so that an executor that connects meanwhile does not act as well.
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
