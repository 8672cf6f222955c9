//! Starts a supervisor's approved interventions, oldest first, as far as its limit allows.

use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    sea_query::LockType,
};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, agent,
    command::{self, CommandStatus},
    intervention::{self, Column, InterventionStatus},
    supervisor,
};

use super::{holds, status};
use crate::{
    auth::Subtree,
    bulk,
    db::{self, Tx, Wake},
    error::Result,
    fleet::{
        agents::instances::{Roster, is_connected},
        supervisors::{Settings, SettingsChanged},
    },
    jobs::{self, Job},
};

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
    supervisor::Entity::find_by_id(supervisor_id).lock(LockType::NoKeyUpdate).one(tx).await?;
    let settings = Settings::of(tx, supervisor_id).await?;
    let with = |status| {
        intervention::Entity::find()
            .filter(Column::SupervisorId.eq(supervisor_id))
            .filter(Column::Status.eq(status))
    };
    let executing = with(InterventionStatus::Executing).count(tx).await?;
    let mut room = u64::from(settings.max_concurrent_interventions).saturating_sub(executing);

    for mut intervention in with(InterventionStatus::Approved).order_by_asc(Column::Id).all(tx).await? {
        // A hold never waits for room: its processes would run on under a status that says they do not.
        if room == 0 && holds::suspends(intervention.intervention_type).is_none() {
            continue;
        }
        let instances = addressees(tx, &intervention).await?;
        status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
        if instances.is_empty() {
            status::complete(tx, &mut intervention).await?;
            continue;
        }
        room = room.saturating_sub(1);
        let commands = instances.into_iter().map(|instance| new_command(tx, &intervention, instance));
        bulk::insert_all(tx, commands.collect()).await?;
        let deadline = tx.now + settings.intervention_timeout();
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

/// The instances that must act. `None` is whichever executor asks first. A hold may need none.
async fn addressees(tx: &Tx, intervention: &intervention::Model) -> Result<Vec<Option<String>>> {
    if let Some(named) = &intervention.action_details.instance {
        return Ok(vec![Some(named.clone())]);
    }
    let agent: agent::Model = db::get(tx, intervention.target_id).await?;
    let roster = Roster::load(tx, &[agent.id], tx.now).await?;
    let live = roster.live(agent.id);
    Ok(match holds::suspends(intervention.intervention_type) {
        // Resuming an agent that is quarantined too must not set its processes going.
        Some(suspends) if suspends != (agent.paused || agent.quarantined || agent.terminated) => Vec::new(),
        Some(_) => live
            .filter(|instance| is_connected(instance, tx.now))
            .map(|instance| Some(instance.name.clone()))
            .collect(),
        None => {
            let names: Vec<_> = live.map(|instance| Some(instance.name.clone())).collect();
            if names.is_empty() { vec![None] } else { names }
        }
    })
}

fn new_command(
    tx: &Tx,
    intervention: &intervention::Model,
    instance: Option<String>,
) -> command::ActiveModel {
    command::Model {
        id: Id::generate(),
        intervention_id: intervention.id,
        agent_id: intervention.target_id,
        instance,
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
    }
    .into_active_model()
}
