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
    bulk,
    db::{self, Tx, Wake},
    error::Result,
    fleet::{
        agents::instances::{Roster, is_connected},
        supervisors::Settings,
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
        if room == 0 && holds::suspends(intervention.intervention_type).is_none() {
            continue;
        }
        let instances = addressees(tx, &intervention).await?;
        if instances.is_empty() {
            status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
            status::complete(tx, &mut intervention).await?;
        } else if room > 0 {
            room -= 1;
            status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
            bulk::insert_all(
                tx,
                instances.into_iter().map(|instance| new_command(tx, &intervention, instance)).collect(),
            )
            .await?;
            jobs::enqueue(
                tx,
                TimeOut { intervention_id: intervention.id },
                tx.now + settings.intervention_timeout(),
            )
            .await?;
            tx.wake(Wake::Commands(intervention.target_id));
        }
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
        Some(suspends) if suspends != (agent.paused || agent.quarantined) => Vec::new(),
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
