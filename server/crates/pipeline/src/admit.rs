//! Finds, registers and locks the agents of a batch, and checks that each caller may act for the agents it names.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, sea_query::OnConflict};
use watchbill_base::{
    auth::{self, Caller},
    bulk,
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    SupervisorId,
    agent::{self, Column},
    supervisor::SupervisorStatus,
};
use watchbill_fleet::agents;
use watchbill_policy::Event;
use watchbill_supervision::policies::RuleBook;

use crate::{
    agent_cache::{AgentCache, AgentsByName},
    event_store::Tail,
    submission::Submission,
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
    // Agents are never deleted, so a cached agent is already registered.
    if names.iter().all(|name| agent_cache.contains(name)) {
        let agents = agent_cache.lock(tx, tail, &names).await?;
        let permits = submissions
            .iter()
            .map(|submission| authorize(rules, submission, |name| agents.get(name)))
            .collect();
        return Ok(Some(Admitted { agents, permits }));
    }
    let known = by_name(db::find_in(tx, agent::Entity::find(), Column::Name, &names).await?);

    // Sorted by name, so that two nodes registering the same agents insert them in the same order and cannot
    // deadlock.
    let mut unseen: BTreeMap<&str, (agent::Model, &Caller)> = BTreeMap::new();
    let mut permits = Vec::with_capacity(submissions.len());
    for submission @ Submission { caller, .. } in submissions {
        let find = |name: &str| known.get(name).or_else(|| unseen.get(name).map(|(agent, _)| agent));
        permits.push(authorize(rules, submission, find));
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
    let recheck = |(earlier, submission): (Result<()>, _)| {
        earlier.and_then(|()| authorize(rules, submission, |name| agents.get(name)))
    };
    let permits = permits.into_iter().zip(submissions).map(recheck).collect();
    Ok(Some(Admitted { agents, permits }))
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
    agents
        .try_for_each(|agent| submission.caller.require_agent(agent, rules.supervisor(agent.supervisor_id)?))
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
