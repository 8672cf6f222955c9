//! The interventions that the server carries out itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use watchbill_entity::{
    Id, agent,
    intervention::{self, InterventionStatus, InterventionType, TargetType},
    policy,
};

use super::{is_commanded, lock, pure, status, target, team};
use crate::{
    app::App,
    auth::Caller,
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
    fleet::agents,
    jobs::{self, Job},
    policies, tasks,
};

/// A job, because changing a policy takes the exclusive lock.
#[derive(Serialize, Deserialize)]
pub struct ChangePolicy {
    id: Id,
}

impl Job for ChangePolicy {
    const KIND: &'static str = "change_policy";
}

/// Starts an intervention that is APPROVED and is no command, and gives it as it then is. It reads
/// and writes agents' rows, so no unsaved copy of one may be held.
pub async fn begin(tx: &Tx, id: Id) -> Result<intervention::Model> {
    let (agent, mut intervention) = lock(tx, id).await?;
    let kind = intervention.intervention_type;
    if intervention.status != InterventionStatus::Approved || is_commanded(kind) {
        return Ok(intervention);
    }
    if intervention.target_type == TargetType::Policy {
        return jobs::enqueue(tx, ChangePolicy { id }, tx.now).await.map(|()| intervention);
    }
    status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
    if intervention.target_type == TargetType::Team
        && let Err(gone) = db::get::<watchbill_entity::team::Model>(tx, intervention.target_id).await
    {
        return status::no_longer_applies(tx, &mut intervention, gone).await.map(|()| intervention);
    }
    if pure(kind).for_member().is_some() {
        return team::step(tx, &mut intervention).await.map(|()| intervention);
    }
    let undo = match intervention.target_type {
        TargetType::Task => on_task(tx, &intervention).await,
        _ => on_capacity(tx, &intervention, agent).await,
    };
    conclude(tx, &mut intervention, undo).await.map(|()| intervention)
}

/// `undo` is an object of the details that would reverse it, or the refusal that it met.
async fn conclude(tx: &Tx, intervention: &mut intervention::Model, undo: Result<Value>) -> Result<()> {
    match undo {
        Ok(undo) => {
            intervention.undo.other = undo.as_object().cloned().unwrap_or_default();
            status::complete(tx, intervention).await
        }
        Err(refusal) => status::no_longer_applies(tx, intervention, refusal).await,
    }
}

async fn on_task(tx: &Tx, intervention: &intervention::Model) -> Result<Value> {
    let (mut task, details) = (tasks::lock(tx, intervention.target_id).await?, &intervention.action_details);
    tasks::require_open(&task)?;
    let (undo, asker) = (json!({"priority": task.priority}), status::asker(intervention));
    match intervention.intervention_type {
        InterventionType::TaskCancel => {
            tasks::cancel(tx, &asker, &mut task, intervention.reason.clone()).await?
        }
        InterventionType::TaskReprioritize => {
            tasks::reprioritize(tx, &asker, &mut task, target::number(details, "priority")?).await?
        }
        _ => {
            let to = target::assignee(tx, &task, details).await?;
            tasks::reassign(tx, &asker, &mut task, to.as_ref()).await?;
        }
    }
    Ok(undo)
}

async fn on_capacity(
    tx: &Tx,
    intervention: &intervention::Model,
    agent: Option<agent::Model>,
) -> Result<Value> {
    let details = &intervention.action_details;
    if let Some(mut agent) = agent {
        let before = std::mem::replace(&mut agent.capacity, target::number(details, "capacity")?);
        return agents::save(tx, &mut agent, "updated").await.map(|()| json!({"capacity": before}));
    }
    let (wanted, mut before) = (target::capacities(details)?.unwrap_or_default(), Map::new());
    for mut member in target::members(tx, intervention.target_id).await? {
        if let Some(capacity) = wanted.get(&member.name) {
            before.insert(member.name.clone(), std::mem::replace(&mut member.capacity, *capacity).into());
            agents::save(tx, &mut member, "updated").await?;
        }
    }
    Ok(json!({"capacities": before}))
}

pub async fn change_policy(app: App, ChangePolicy { id }: ChangePolicy) -> Result<()> {
    let asker: Actor = status::asker(&db::get(&app.db, id).await?);
    let tx = app.begin(asker.clone(), Lock::Exclusive).await?;
    let mut intervention: intervention::Model = db::get(&tx, id).await?;
    if intervention.status != InterventionStatus::Approved {
        return Ok(());
    }
    status::advance(&tx, &asker, &mut intervention, InterventionStatus::Executing).await?;
    let (caller, policy_id) = (Caller::internal(&app, asker, intervention.authority), intervention.target_id);
    let before: policy::Model = db::get(&tx, policy_id).await?;
    let changed = match intervention.intervention_type {
        InterventionType::PolicyRollback => {
            let version = target::number(&intervention.action_details, "version")?;
            policies::roll_back_in(&caller, &tx, policy_id, Some(version))
                .await
                .map(|_| json!({"version": before.version}))
        }
        kind => policies::set_active_in(&caller, &tx, policy_id, kind == InterventionType::PolicyEnable)
            .await
            .map(|_| json!({})),
    };
    conclude(&tx, &mut intervention, changed).await?;
    tx.commit().await
}
