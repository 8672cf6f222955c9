//! The interventions that the server carries out itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use watchbill_base::{
    app::App,
    auth::Caller,
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    InterventionId, agent,
    intervention::{self, InterventionStatus, InterventionType, TargetType},
    policy,
};
use watchbill_fleet::agents;

use super::{core_type, lock, status, target, team, uses_commands};
use crate::{policies, tasks};

/// Carries out an intervention on a policy. It is a separate job because changing a policy takes the exclusive lock.
#[derive(Serialize, Deserialize)]
pub struct ChangePolicy {
    id: InterventionId,
}

impl Job for ChangePolicy {
    const KIND: JobKind = JobKind::ChangePolicy;
}

/// Starts an APPROVED intervention that the server performs itself, and returns its updated row; any other is
/// returned unchanged. This reads and writes agents' rows, so the caller must hold no unsaved copy of one.
pub async fn begin(tx: &Tx, id: InterventionId) -> Result<intervention::Model> {
    let (agent, mut intervention) = lock(tx, id).await?;
    let kind = intervention.intervention_type;
    if intervention.status != InterventionStatus::Approved || uses_commands(kind) {
        return Ok(intervention);
    }
    if intervention.target_type == TargetType::Policy {
        return jobs::enqueue(tx, ChangePolicy { id }, tx.now).await.map(|()| intervention);
    }
    status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
    if intervention.target_type == TargetType::Team
        && let Err(gone) = db::get::<watchbill_entity::team::Model>(tx, intervention.target_id.typed()).await
    {
        return status::fail_as_inapplicable(tx, &mut intervention, gone).await.map(|()| intervention);
    }
    if core_type(kind).for_member().is_some() {
        return team::step(tx, &mut intervention).await.map(|()| intervention);
    }
    let undo = match intervention.target_type {
        TargetType::Task => perform_task_action(tx, &intervention).await,
        _ => reallocate_capacity(tx, &intervention, agent).await,
    };
    conclude(tx, &mut intervention, undo).await.map(|()| intervention)
}

/// Completes or fails the intervention. `undo` holds the action details that would reverse it, or the error that
/// stopped it.
async fn conclude(tx: &Tx, intervention: &mut intervention::Model, undo: Result<Value>) -> Result<()> {
    match undo {
        Ok(undo) => {
            intervention.undo.other = undo.as_object().cloned().unwrap_or_default();
            status::complete(tx, intervention).await
        }
        Err(refusal) => status::fail_as_inapplicable(tx, intervention, refusal).await,
    }
}

async fn perform_task_action(tx: &Tx, intervention: &intervention::Model) -> Result<Value> {
    let mut task = tasks::lock(tx, intervention.target_id.typed()).await?;
    let details = &intervention.action_details;
    tasks::require_open(&task)?;
    let undo = json!({"priority": task.priority});
    let asker = status::asker(intervention);
    match intervention.intervention_type {
        InterventionType::TaskCancel => {
            tasks::cancel(tx, &asker, &mut task, intervention.reason.clone()).await?
        }
        InterventionType::TaskReprioritize => {
            tasks::reprioritize(tx, &asker, &mut task, target::required_number(details, "priority")?).await?
        }
        _ => {
            let to = target::assignee(tx, &task, details).await?;
            tasks::reassign(tx, &asker, &mut task, to.as_ref()).await?;
        }
    }
    Ok(undo)
}

async fn reallocate_capacity(
    tx: &Tx,
    intervention: &intervention::Model,
    agent: Option<agent::Model>,
) -> Result<Value> {
    let details = &intervention.action_details;
    if let Some(mut agent) = agent {
        let before = std::mem::replace(&mut agent.capacity, target::required_number(details, "capacity")?);
        return agents::save(tx, &mut agent, "updated").await.map(|()| json!({"capacity": before}));
    }
    let wanted = target::capacities(details)?.unwrap_or_default();
    let mut before = Map::new();
    for mut member in target::members(tx, intervention.target_id.typed()).await? {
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
    let caller = Caller::internal(&app, asker, intervention.authority);
    let policy_id = intervention.target_id;
    let before: policy::Model = db::get(&tx, policy_id.typed()).await?;
    let changed = match intervention.intervention_type {
        InterventionType::PolicyRollback => {
            let version = target::required_number(&intervention.action_details, "version")?;
            policies::roll_back_in(&caller, &tx, policy_id.typed(), Some(version))
                .await
                .map(|_| json!({"version": before.version}))
        }
        kind => {
            policies::set_active_in(&caller, &tx, policy_id.typed(), kind == InterventionType::PolicyEnable)
                .await
                .map(|_| json!({}))
        }
    };
    conclude(&tx, &mut intervention, changed).await?;
    tx.commit().await
}
