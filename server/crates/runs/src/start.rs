//! Starts runs: validates the request, applies idempotency keys, and continues conversations.

use async_graphql::InputObject;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    validate,
};
use watchbill_entity::{
    Id, JsonText, RunId, SupervisorId,
    run::{self, Column, Request, RunContext, RunStatus},
    run_setup::{RunPattern, RunSettings},
    supervisor::SupervisorStatus,
};

use super::{Runner, lifecycle, masking::Masker, notices, updates::News};
use crate::hosted::setups;

/// A request for a supervisor.
#[derive(Serialize, Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct StartRunInput {
    /// A supervisor with run settings. The default is that of the run which this one continues.
    pub supervisor_id: Option<SupervisorId>,
    /// What is asked for.
    pub request: String,
    /// What it comes with.
    pub context: Option<RunContext>,
    /// Your name for the person who asks. Their notes and conversations are kept from all others.
    pub user: Option<String>,
    /// Any JSON object, for policies to read as `request.data`. No model sees it.
    pub data: Option<Value>,
    /// A run of yours that has ended. The requests and answers of its conversation become history.
    pub continues: Option<RunId>,
    /// Starting again with the same key gives the same run, or a CONFLICT if the rest differs.
    pub idempotency_key: Option<String>,
}

impl Runner {
    /// Returns the run, and whether it was newly created rather than found by its idempotency key.
    pub async fn start(&self, caller: &Caller, input: StartRunInput) -> Result<(run::Model, bool)> {
        caller.require(Permission::Operate)?;
        let limits = &caller.app.config.limits;
        let request_digest = caller.app.digest_key.digest(&json!(input)).to_string();
        let request = Request {
            text: limits.required_text("request", input.request)?,
            context: input.context.unwrap_or_default(),
            user: input.user.map(|user| limits.name("user", user)).transpose()?,
            data: validate::settings("data", input.data)?,
        };
        if watchbill_base::encoding::json_size(&json!(request.context)) > limits.run_context_bytes {
            return Err(Error::too_large(
                "the context's size",
                "run_context_bytes",
                limits.run_context_bytes,
            ));
        }
        let owner = owner(caller, &request);
        let idempotency_key =
            input.idempotency_key.map(|key| limits.name("idempotency_key", key)).transpose()?;
        if let Some(run) =
            find_by_idempotency_key(caller, &owner, idempotency_key.as_deref(), &request_digest).await?
        {
            return Ok((run, false));
        }

        let earlier = find_continued_run(caller, &owner, input.continues, input.supervisor_id).await?;
        let supervisor_id = input.supervisor_id.or(earlier.as_ref().map(|earlier| earlier.supervisor_id));
        let supervisor_id =
            supervisor_id.ok_or_else(|| Error::invalid("supervisor_id", "or `continues` is required"))?;
        let settings = runnable_settings(caller, supervisor_id).await?;
        let rules = self.pipeline.rules().latest(&caller.app).await?;
        // When two requests race for one idempotency key, the loser reads the winner's run, so that run must be on
        // disk by then and cannot wait for a group commit.
        let lock = if idempotency_key.is_some() { Lock::Shared } else { Lock::Grouped };
        let tx = caller.begin(Permission::Operate, lock).await?;
        let usual = new_run(caller, &tx, supervisor_id, settings, request);
        let conversation_id = earlier.map_or(usual.id, |earlier| earlier.conversation_id);
        let mut run = run::Model { conversation_id, idempotency_key, request_digest, ..usual };
        Masker::new(&rules, &caller.app.digest_key, supervisor_id).mask_request(&mut run)?;
        lifecycle::enqueue_driver(&tx, &mut run).await?;
        match db::insert(&tx, &run)
            .await
            .or_duplicate("idempotency_key", || "this key has been used".to_owned())
        {
            Err(lost_race) if lost_race.is_refusal() => {
                drop(tx);
                let winner = find_by_idempotency_key(
                    caller,
                    &run.owner,
                    run.idempotency_key.as_deref(),
                    &run.request_digest,
                )
                .await?;
                return Ok((winner.ok_or(lost_race)?, false));
            }
            inserted => inserted?,
        }
        tx.record("started", &News::of(&run));
        tx.commit().await.map(|()| (run, true))
    }
}

/// Starts a run inside the caller's transaction. `settings` come from [`runnable_settings`].
pub async fn start_in(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: SupervisorId,
    settings: RunSettings,
    request: Request,
) -> Result<run::Model> {
    let mut run = new_run(caller, tx, supervisor_id, settings, request);
    let mask = watchbill_fleet::supervisors::masking::in_force(tx, supervisor_id).await?;
    Masker::with(&mask, &caller.app.digest_key).mask_request(&mut run)?;
    lifecycle::enqueue_driver(tx, &mut run).await?;
    db::insert(tx, &run).await?;
    tx.record("started", &News::of(&run));
    Ok(run)
}

/// Identifies who owns a conversation. It uses the token's name rather than its id, so that a replacement token can
/// continue the conversation.
fn owner(caller: &Caller, request: &Request) -> String {
    json!([caller.actor.label, caller.scope, request.user]).to_string()
}

fn new_run(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: SupervisorId,
    settings: RunSettings,
    request: Request,
) -> run::Model {
    let id = Id::generate();
    run::Model {
        id,
        supervisor_id,
        conversation_id: id,
        owner: owner(caller, &request),
        idempotency_key: None,
        request_digest: String::new(),
        request: JsonText(request),
        settings: JsonText(settings),
        status: RunStatus::Running,
        reason: None,
        message: None,
        notice: notices::STARTING.to_owned(),
        answer: None,
        verdict: None,
        sealed: false,
        steps: 0,
        input_tokens: 0,
        output_tokens: 0,
        cost: None,
        estimated_cost: 0.0,
        working_ms: 0,
        working_since: None,
        turn: 0,
        attempt: 0,
        nudges: 0,
        requesters: JsonText(caller.identities()),
        unmasked: None,
        started_by: tx.actor.label.clone(),
        created_at: tx.now,
        finished_at: None,
    }
}

async fn find_by_idempotency_key(
    caller: &Caller,
    owner: &str,
    key: Option<&str>,
    digest: &str,
) -> Result<Option<run::Model>> {
    let Some(key) = key else { return Ok(None) };
    let same_key = run::Entity::find().filter(Column::Owner.eq(owner)).filter(Column::IdempotencyKey.eq(key));
    let Some(run) = same_key.one(&caller.app.db).await? else { return Ok(None) };
    caller.require_scope(&caller.app.db, Some(run.supervisor_id)).await?;
    if run.request_digest != digest {
        return Err(
            Error::conflict("this idempotency_key was used for another request").with("run_id", run.id)
        );
    }
    Ok(Some(run))
}

async fn find_continued_run(
    caller: &Caller,
    owner: &str,
    id: Option<RunId>,
    supervisor_id: Option<SupervisorId>,
) -> Result<Option<run::Model>> {
    let Some(id) = id else { return Ok(None) };
    let earlier: run::Model = caller.fetch(&caller.app.db, id).await?;
    if earlier.owner != owner {
        Err(Error::forbidden("only whoever started a conversation may continue it, and for the same `user`"))
    } else if supervisor_id.is_some_and(|wanted| wanted != earlier.supervisor_id) {
        Err(Error::invalid(
            "supervisor_id",
            "must be that of the run which this one continues, or be left out",
        ))
    } else if earlier.finished_at.is_none() {
        Err(Error::conflict(format!("that run is still {}", earlier.status)).with("status", earlier.status))
    } else {
        Ok(Some(earlier))
    }
}

/// Returns a supervisor's run settings, or an error that says why it cannot take a run now.
pub async fn runnable_settings(caller: &Caller, id: SupervisorId) -> Result<RunSettings> {
    let supervisor = caller.supervisor(&caller.app.db, id).await?;
    let name = &supervisor.name;
    if matches!(supervisor.status, SupervisorStatus::Paused | SupervisorStatus::Terminated) {
        return Err(Error::conflict(format!("`{name}` is {}, so it takes no runs", supervisor.status))
            .with("status", supervisor.status));
    }
    let not_set_up = || {
        Error::conflict(format!(
            "`{name}` has no run settings; give it `runs:` in a file for `watchbill apply`, or set it up under Runs in the dashboard"
        ))
    };
    let settings = setups::of(&caller.app.db, id).await?.ok_or_else(not_set_up)?.settings.0;
    // A fixed order of external agents needs no model.
    let is_fixed = matches!(settings.pattern, RunPattern::Sequential | RunPattern::Parallel);
    if !is_fixed || settings.plan_approval || settings.model.is_some() {
        watchbill_llm::catalog::find(&caller.app, settings.model.as_deref()).await?;
    }
    Ok(settings)
}
