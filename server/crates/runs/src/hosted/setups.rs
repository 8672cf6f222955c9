//! A supervisor's run settings.

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::WithExtra,
    validate::within,
};
use watchbill_entity::{
    AgentId, JsonText, SupervisorId, agent,
    hosting::Hosting,
    run_setup::{self, RunSettings},
    supervisor,
};
use watchbill_fleet::{agents, supervisors};
use watchbill_policy::clip;

use super::{check_name_list, delegates, hosting};

const MAX_DEADLINE_SECONDS: u32 = 30 * 86_400;

pub async fn of(db: &impl ConnectionTrait, supervisor_id: SupervisorId) -> Result<Option<run_setup::Model>> {
    Ok(run_setup::Entity::find_by_id(supervisor_id).one(db).await?)
}

/// Sets a supervisor's run settings, or with `None` stops it from taking runs.
pub async fn set(
    caller: &Caller,
    id: SupervisorId,
    settings: Option<RunSettings>,
) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let supervisor = set_in(caller, &tx, id, settings).await?;
    tx.commit().await.map(|()| supervisor)
}

pub async fn set_in(
    caller: &Caller,
    tx: &Tx,
    id: SupervisorId,
    settings: Option<RunSettings>,
) -> Result<supervisor::Model> {
    let supervisor = caller.supervisor(tx, id).await?;
    let known = of(tx, id).await?;
    caller.require_version_for_upsert(tx, known.as_ref().map(|known| (id, known))).await?;
    if known.as_ref().map(|known| &*known.settings) == settings.as_ref() {
        return Ok(supervisor);
    }
    match &settings {
        Some(settings) => {
            supervisors::open_for_additions(caller, tx, id).await?;
            let had = known.as_ref().map_or(&[][..], |known| &known.settings.tools);
            super::require_grants(caller, &supervisor, &settings.tools, had)?;
            let agent_id = match known {
                Some(known) => known.agent_id,
                None => ensure_supervisor_agent(tx, &supervisor).await?,
            };
            db::put(tx, &run_setup::Model { id, agent_id, settings: JsonText(settings.clone()) }).await?;
            check(tx, &supervisor, settings).await?;
        }
        None => _ = run_setup::Entity::delete_by_id(id).exec(tx).await?,
    }
    tx.record("updated", &WithExtra { record: &supervisor, more: json!({"runs": settings}) });
    Ok(supervisor)
}

/// Returns the agent that the supervisor's own model and tool calls are attributed to. One left from an earlier
/// setup is reused; otherwise it is created.
async fn ensure_supervisor_agent(tx: &Tx, supervisor: &supervisor::Model) -> Result<AgentId> {
    let plain = format!("supervisor:{}", clip(&supervisor.name, 200));
    for name in [plain.clone(), format!("{plain}:{}", supervisor.id)] {
        match agent::Entity::find().filter(agent::Column::Name.eq(&name)).one(tx).await? {
            Some(known)
                if known.supervisor_id == supervisor.id
                    && known.retired_at.is_none()
                    && hosting(tx, known.id).await?.is_none() =>
            {
                return Ok(known.id);
            }
            Some(_) => {}
            None => {
                let agent = agents::unseen(tx.config.limits.name("name", name)?, supervisor.id, tx.now);
                db::insert(tx, &agent).await?;
                tx.record("registered", &agent);
                return Ok(agent.id);
            }
        }
    }
    Err(Error::conflict(format!("the name `{plain}`, which its own agent needs, is taken")))
}

async fn check(tx: &Tx, supervisor: &supervisor::Model, settings: &RunSettings) -> Result<()> {
    let RunSettings { prompt, model, tools, limits, quality, .. } = settings.clone();
    super::check(tx, &Hosting { prompt, model, tools }, supervisor).await?;
    check_name_list(tx, "delegates", &settings.delegates)?;
    if let Some(fault) = delegates(tx, supervisor, settings).await?.1.first() {
        return Err(Error::invalid("delegates", format!("cannot be used: {fault}")));
    }
    if let Some(name) = &quality.monitor {
        monitor(tx, supervisor.id, name).await?;
    }
    for (field, value, least, most) in [
        ("limits.max_steps", limits.max_steps, 1, 1_000),
        ("limits.max_depth", limits.max_depth, 1, 10),
        ("limits.max_tokens", limits.max_tokens, 1, 1_000_000_000),
        ("limits.max_seconds", limits.max_seconds, 1, MAX_DEADLINE_SECONDS),
        ("limits.max_repeats", limits.max_repeats, 1, 1_000),
        ("limits.max_corrections", limits.max_corrections, 0, 20),
        ("quality.max_retries", quality.max_retries, 0, 10),
        ("quality.max_iterations", quality.max_iterations, 1, 100),
        (
            "approval_deadline_seconds",
            settings.approval_deadline_seconds.unwrap_or(1),
            1,
            MAX_DEADLINE_SECONDS,
        ),
    ] {
        within(field, value, least..=most)?;
    }
    within("limits.max_cost", limits.max_cost.unwrap_or(1.0), 0.000_001..=1e9)?;
    within("quality.agent_threshold", quality.agent_threshold, 1.0..=10.0)?;
    within("quality.answer_threshold", quality.answer_threshold, 1.0..=10.0)?;
    check_name_list(
        tx,
        "quality.rubric",
        &quality.rubric.iter().map(|each| each.name.to_lowercase()).collect::<Vec<_>>(),
    )?;
    quality
        .rubric
        .into_iter()
        .try_for_each(|each| tx.config.limits.text("quality.rubric", each.description).map(drop))
}

/// The hosted agent that a supervisor names as its monitor.
pub async fn monitor(
    db: &impl ConnectionTrait,
    supervisor_id: SupervisorId,
    name: &str,
) -> Result<(agent::Model, Hosting)> {
    let unfit = || {
        Error::invalid(
            "quality.monitor",
            format!("names `{name}`, which is no hosted agent of this supervisor"),
        )
    };
    let agent =
        agents::named(db, name).await.map_err(|error| if error.is_refusal() { unfit() } else { error })?;
    let settings =
        hosting(db, agent.id).await?.filter(|_| agent.supervisor_id == supervisor_id).ok_or_else(unfit)?;
    Ok((agent, settings))
}
