//! Finds, registers and locks the agents of a batch, and checks that each caller may act for the agents it names.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter,
    sea_query::{Expr, OnConflict},
};
use watchbill_base::{
    auth::{self, Caller},
    bulk,
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    SupervisorId, TokenId,
    agent::{self, Column},
    former_agent_name,
    supervisor::SupervisorStatus,
};
use watchbill_fleet::agents;
use watchbill_policy::Event;
use watchbill_supervision::policies::RuleBook;

use crate::{
    agent_cache::{AgentCache, AgentsByName},
    event_store::Tail,
    submission::{Submission, Work},
};

pub(super) struct Admitted {
    /// The batch's agents, with their rows locked.
    pub agents: AgentsByName,
    /// For each submission, whether its caller may send it.
    pub permits: Vec<Result<()>>,
}

/// Registers new agents, locks all of the batch's agents and the `overdue` ones, and authorizes each submission.
/// Returns `None` if a new agent belongs under the default root and that root does not exist yet.
pub(super) async fn admit(
    tx: &Tx,
    rules: &RuleBook,
    agent_cache: &mut AgentCache,
    tail: &Tail,
    overdue: &[String],
    submissions: &[Submission],
) -> Result<Option<Admitted>> {
    let names: BTreeSet<&str> = Submission::all_events(submissions)
        .map(|event| &event.agent)
        .chain(overdue)
        .map(String::as_str)
        .collect();
    let names: Vec<&str> = names.into_iter().collect();
    if names.iter().all(|name| agent_cache.contains(name)) {
        let agents = agent_cache.lock(tx, tail, &names).await?;
        // One is missing if it has been renamed or deleted.
        if agents.len() == names.len() {
            return confirm(tx, rules, agents, submissions.iter().map(|_| Ok(())).collect(), submissions)
                .await
                .map(Some);
        }
    }
    let known = by_name(db::find_in(tx, agent::Entity::find(), Column::Name, &names).await?);

    let unknown = Vec::from_iter(names.iter().copied().filter(|name| !known.contains_key(*name)));
    let renamed =
        db::find_in(tx, former_agent_name::Entity::find(), former_agent_name::Column::Name, &unknown).await?;

    // Sorted by name, so that two nodes registering the same agents insert them in the same order and cannot
    // deadlock.
    let mut unseen: BTreeMap<&str, (agent::Model, &Caller)> = BTreeMap::new();
    let mut permits = Vec::with_capacity(submissions.len());
    for submission @ Submission { caller, .. } in submissions {
        let find = |name: &str| known.get(name).or_else(|| unseen.get(name).map(|(agent, _)| agent));
        permits.push(
            authorize(rules, submission, find).and_then(|()| refuse_gone(submission, &known, &renamed)),
        );
        for event in
            submission.work.events().iter().filter(|event| {
                permits.last().is_some_and(Result::is_ok) && !known.contains_key(&event.agent)
            })
        {
            if !unseen.contains_key(event.agent.as_str()) {
                let Some(home_supervisor) = home_supervisor(rules, caller, event) else { return Ok(None) };
                unseen.insert(
                    &event.agent,
                    (new_agent(tx, caller, &event.agent, home_supervisor).await?, caller),
                );
            }
        }
    }

    let rows = unseen.values().map(|(agent, _)| agent.clone().into_active_model()).collect();
    bulk::insert_all_or(tx, rows, OnConflict::column(Column::Name).do_nothing().to_owned()).await?;
    let agents = agent_cache.lock(tx, tail, &names).await?;
    for (name, (agent, caller)) in unseen {
        if agents.get(name).is_some_and(|stored| stored.id == agent.id) {
            tx.record_as(&caller.actor, "registered", &agent);
        }
    }
    // Authorize again: another node may have registered one of the agents first, for a different caller.
    confirm(tx, rules, agents, permits, submissions).await.map(Some)
}

/// Refuses to register an agent under a name that another has just given up.
fn refuse_gone(
    submission: &Submission,
    known: &AgentsByName,
    renamed: &[former_agent_name::Model],
) -> Result<()> {
    for event in submission.work.events().iter().filter(|event| !known.contains_key(&event.agent)) {
        if matches!(submission.work, Work::Sweep(..)) {
            return Err(Error::conflict(format!(
                "`{}` was renamed or deleted during its evaluation",
                event.agent
            )));
        }
        let is_presented = submission.caller.credential != auth::Credential::Internal;
        if is_presented && renamed.iter().any(|former| former.name == event.agent) {
            let message = format!(
                "the agent `{}` has been renamed; report under its new name, or register this one anew",
                event.agent
            );
            return Err(Error::conflict(message));
        }
    }
    Ok(())
}

/// Authorizes each submission against the locked agents, and gives those that await a fleet token to the first.
async fn confirm(
    tx: &Tx,
    rules: &RuleBook,
    mut agents: AgentsByName,
    mut permits: Vec<Result<()>>,
    submissions: &[Submission],
) -> Result<Admitted> {
    for (permit, submission) in permits.iter_mut().zip(submissions).filter(|(permit, _)| permit.is_ok()) {
        *permit = authorize(rules, submission, |name| agents.get(name));
        let Some(token) = submission.caller.fleet_token().filter(|_| permit.is_ok()) else { continue };
        for event in submission.work.events() {
            if let Some(agent) = agents.get_mut(&event.agent).filter(|agent| agent.awaits_token) {
                Box::pin(give_to_token(tx, &submission.caller, agent, token)).await?;
            }
        }
    }
    Ok(Admitted { agents, permits })
}

/// It writes only these columns, since the rest of the row may count events that do not have their keys yet.
async fn give_to_token(tx: &Tx, caller: &Caller, agent: &mut agent::Model, token: TokenId) -> Result<()> {
    (agent.registered_by, agent.awaits_token, agent.version) = (Some(token), false, agent.version + 1);
    agent::Entity::update_many()
        .col_expr(Column::RegisteredBy, Expr::value(token))
        .col_expr(Column::AwaitsToken, Expr::value(false))
        .col_expr(Column::Version, Expr::value(agent.version))
        .filter(Column::Id.eq(agent.id))
        .exec(tx)
        .await?;
    tx.record_as(&caller.actor, "registered", &*agent);
    Ok(())
}

fn by_name(agents: Vec<agent::Model>) -> AgentsByName {
    agents.into_iter().map(|agent| (agent.name.clone(), agent)).collect()
}

fn authorize<'a>(
    rules: &RuleBook,
    submission: &Submission,
    find: impl Fn(&str) -> Option<&'a agent::Model>,
) -> Result<()> {
    // The server itself submits spans that it accepted earlier under a token. Those go through even if the token has
    // since been revoked.
    let is_presented = submission.caller.credential != auth::Credential::Internal;
    if is_presented && submission.caller.token.as_ref().is_some_and(|token| rules.is_revoked(token.id)) {
        return Err(auth::revoked());
    }
    if submission.caller.scope.is_some_and(|scope| rules.find(scope).is_none()) {
        return Err(Error::forbidden("the supervisor that this token is limited to has been deleted"));
    }
    let mut agents = submission.work.events().iter().filter_map(|event| find(&event.agent));
    agents.try_for_each(|agent| match agent.deleted_at {
        Some(_) => Err(Error::conflict("this agent has been deleted")),
        None => submission.caller.require_agent(agent, rules.supervisor(agent.supervisor_id)?),
    })
}

/// Chooses a new agent's supervisor: the one that the event names, if the caller may use it; else the caller's
/// scope; else the default root.
fn home_supervisor(rules: &RuleBook, caller: &Caller, event: &Event) -> Option<SupervisorId> {
    let named = event.supervisor.as_ref().and_then(|id| rules.find(id.parse().ok()?));
    let usable =
        named.filter(|named| named.is_within(caller.scope) && named.status != SupervisorStatus::Terminated);
    usable.map(|named| named.id).or(caller.scope).or_else(|| rules.default_root().map(|root| root.id))
}

async fn new_agent(
    tx: &Tx,
    caller: &Caller,
    name: &str,
    home_supervisor: SupervisorId,
) -> Result<agent::Model> {
    let mut agent = agents::unseen(name.to_owned(), home_supervisor, tx.now);
    agent.registered_by = caller.fleet_token();
    if let Some(token) = agent.registered_by {
        // Start paused if the token has a quarantined agent, which could otherwise carry on under a new name.
        let quarantined =
            agent::Entity::find().filter(Column::RegisteredBy.eq(token)).filter(Column::Quarantined.eq(true));
        agent.paused = quarantined.one(tx).await?.is_some();
        agent.status = agent.derived_status();
    }
    Ok(agent)
}
