//! Ends an intervention once each of its commands has a result, or has timed out.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    CommandId, InterventionId, agent,
    command::{self, Column, CommandStatus},
    intervention::{self, InterventionOutcome, InterventionStatus},
};
use watchbill_fleet::{
    agents::{
        self,
        instances::{self, LiveInstances},
    },
    notify::CommandAnswered,
};

use super::{
    commands::require_executor,
    dispatch::{self, TimeOut, WEBHOOK_HOLDER},
    holds, status,
};

/// Records an executor's result for a command. Sending the same result again changes nothing.
pub async fn report(
    caller: &Caller,
    id: CommandId,
    ok: bool,
    message: Option<String>,
) -> Result<command::Model> {
    let tx = caller.begin(Permission::TakeWork, Lock::Shared).await?;
    let mut agent = agents::lock(&tx, db::get::<command::Model>(&tx, id).await?.agent_id).await?;
    require_executor(caller, &tx, &agent).await?;
    let mut command: command::Model = db::get(&tx, id).await?;
    let result = if ok { CommandStatus::Succeeded } else { CommandStatus::Failed };
    let refuse = |message: &str| Err(Error::conflict(message).with("status", command.status));
    match command.status {
        CommandStatus::Withdrawn => return refuse("this command timed out and was withdrawn"),
        CommandStatus::Pending => return refuse("this command has not been collected"),
        // Any executor of the agent may report a webhook's command, since only the webhook's receiver knows its id.
        _ if ![WEBHOOK_HOLDER, &caller.principal_key()]
            .contains(&command.holder.as_deref().unwrap_or_default()) =>
        {
            return Err(Error::forbidden("another executor holds this command"));
        }
        CommandStatus::Delivered => {}
        same if same == result => return Ok(command),
        _ => return refuse("this command already has another result"),
    }

    store_result(&tx, &mut agent, &mut command, ok, message).await?;
    tx.commit().await.map(|()| command)
}

/// Records the result from an executor webhook's response, unless the command has already ended.
pub async fn on_command_answered(
    tx: &Tx,
    CommandAnswered { command_id, ok, message }: CommandAnswered,
) -> Result<()> {
    let mut agent = agents::lock(tx, db::get::<command::Model>(tx, command_id).await?.agent_id).await?;
    let mut command: command::Model = db::get(tx, command_id).await?;
    if command.finished_at.is_some() {
        Ok(())
    } else {
        store_result(tx, &mut agent, &mut command, ok, message).await
    }
}

async fn store_result(
    tx: &Tx,
    agent: &mut agent::Model,
    command: &mut command::Model,
    ok: bool,
    message: Option<String>,
) -> Result<()> {
    command.status = if ok { CommandStatus::Succeeded } else { CommandStatus::Failed };
    command.message = message.as_deref().map(validate::storable_text);
    command.finished_at = Some(tx.now);
    db::update(tx, command).await?;
    let commands = commands_of(tx, command.intervention_id).await?;
    if commands.iter().all(|each| each.finished_at.is_some()) {
        conclude(tx, agent, db::get(tx, command.intervention_id).await?, &commands).await?;
    }
    Ok(())
}

pub async fn time_out(tx: &Tx, TimeOut { intervention_id }: TimeOut) -> Result<()> {
    let mut agent =
        agents::lock(tx, db::get::<intervention::Model>(tx, intervention_id).await?.target_id.typed())
            .await?;
    let intervention: intervention::Model = db::get(tx, intervention_id).await?;
    if intervention.status != InterventionStatus::Executing {
        return Ok(());
    }
    let mut commands = commands_of(tx, intervention_id).await?;
    for command in commands.iter_mut().filter(|command| command.finished_at.is_none()) {
        command.status = CommandStatus::Withdrawn;
        command.finished_at = Some(tx.now);
        db::update(tx, command).await?;
    }
    // Ignore the uncollected commands of instances that have gone, if another instance succeeded or if the aim was
    // to terminate the agent and all its instances have gone.
    if commands.iter().any(|command| command.status == CommandStatus::Succeeded)
        || (holds::ends_agent(&intervention) && instances::have_all_expired(tx, agent.id).await?)
    {
        let live_instances = LiveInstances::load(tx, &[agent.id], tx.now).await?;
        let is_live = |command: &command::Model| {
            live_instances.live(agent.id).any(|each| Some(&each.name) == command.instance.as_ref())
        };
        commands.retain(|command| command.delivered_at.is_some() || is_live(command));
    }
    conclude(tx, &mut agent, intervention, &commands).await
}

async fn commands_of(tx: &Tx, intervention_id: InterventionId) -> Result<Vec<command::Model>> {
    Ok(command::Entity::find()
        .filter(Column::InterventionId.eq(intervention_id))
        .order_by_asc(Column::Id)
        .all(tx)
        .await?)
}

async fn conclude(
    tx: &Tx,
    agent: &mut agent::Model,
    mut intervention: intervention::Model,
    commands: &[command::Model],
) -> Result<()> {
    let faults: Vec<String> = commands.iter().filter_map(failure_message).collect();
    if faults.is_empty() {
        status::complete(tx, &mut intervention).await?;
        holds::on_completion(tx, agent, &intervention).await?;
    } else {
        let unanswered = commands
            .iter()
            .any(|each| each.status == CommandStatus::Withdrawn && each.delivered_at.is_some());
        let outcome = if unanswered { InterventionOutcome::Unknown } else { InterventionOutcome::Failed };
        status::fail(tx, &mut intervention, outcome, validate::storable_text(&faults.join(" "))).await?;
    }
    dispatch::schedule(tx, intervention.supervisor_id).await
}

fn failure_message(command: &command::Model) -> Option<String> {
    match (command.status, &command.instance, command.delivered_at) {
        (CommandStatus::Succeeded, ..) => None,
        (_, None, _) => Some("It timed out: no executor collected the command.".to_owned()),
        (_, Some(instance), None) => {
            Some(format!("It timed out: no executor collected the command for {instance}."))
        }
        (CommandStatus::Failed, Some(instance), _) => Some(format!(
            "{instance} reported failure: {}",
            command.message.as_deref().unwrap_or("no reason given.")
        )),
        (_, Some(instance), Some(_)) => Some(format!(
            "It timed out: {instance} collected the command but never answered, so the outcome is unknown."
        )),
    }
}
