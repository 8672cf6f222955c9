//! Finds, registers and locks the agents of a batch, and decides who may speak for them.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, sea_query::OnConflict};
use watchbill_entity::{
    Id,
    agent::{self, Column},
    supervisor::SupervisorStatus,
};
use watchbill_policy::Event;

use super::{
    Submission,
    copies::{ByName, Copies},
};
use crate::{
    auth::{self, Caller},
    bulk,
    db::{self, Tx},
    error::{Error, Result},
    fleet::agents,
    policies::RuleBook,
};

pub(super) struct Admitted {
    /// Locked, by name.
    pub agents: ByName,
    /// For each submission, whether its caller may send it.
    pub permits: Vec<Result<()>>,
}

/// `None` when an unseen agent belongs under the default root, and there is none yet.
pub(super) async fn admit(
    tx: &Tx,
    rules: &RuleBook,
    copies: &mut Copies,
    submissions: &[Submission],
) -> Result<Option<Admitted>> {
    let names: BTreeSet<&str> =
        submissions.iter().flat_map(Submission::events).map(|event| event.agent.as_str()).collect();
    let names: Vec<&str> = names.into_iter().collect();
    // No agent is ever deleted, so one that there is a copy of needs no registering.
    if names.iter().all(|name| copies.has(name)) {
        let agents = copies.lock(tx, &names).await?;
        let permits =
            submissions.iter().map(|submission| permit(rules, submission, |name| agents.get(name))).collect();
        return Ok(Some(Admitted { agents, permits }));
    }
    let known = by_name(db::find_in(tx, agent::Entity::find(), Column::Name, &names).await?);

    // By name, so that two nodes registering the same agents wait for each other in one order.
    let mut unseen: BTreeMap<&str, (agent::Model, &Caller)> = BTreeMap::new();
    let mut permits = Vec::with_capacity(submissions.len());
    for submission @ Submission { caller, .. } in submissions {
        let find = |name: &str| known.get(name).or_else(|| unseen.get(name).map(|(agent, _)| agent));
        permits.push(permit(rules, submission, find));
        for event in submission
            .events()
            .iter()
            .filter(|event| permits.last().is_some_and(Result::is_ok) && !known.contains_key(&event.agent))
        {
            if !unseen.contains_key(event.agent.as_str()) {
                let Some(home) = home(rules, caller, event) else { return Ok(None) };
                unseen.insert(&event.agent, (first_sight(tx, caller, &event.agent, home).await?, caller));
            }
        }
    }

    let rows = unseen.values().map(|(agent, _)| agent.clone().into_active_model()).collect();
    bulk::insert_all_or(tx, rows, OnConflict::column(Column::Name).do_nothing().to_owned()).await?;
    let agents = copies.lock(tx, &names).await?;
    for (name, (agent, caller)) in unseen {
        if agents.get(name).is_some_and(|stored| stored.id == agent.id) {
            tx.record_as(&caller.actor, "registered", &agent);
        }
    }
    // Another node may have registered one of them first, for somebody else.
    let recheck = |(earlier, submission): (Result<()>, _)| {
        earlier.and_then(|()| permit(rules, submission, |name| agents.get(name)))
    };
    let permits = permits.into_iter().zip(submissions).map(recheck).collect();
    Ok(Some(Admitted { agents, permits }))
}

fn by_name(agents: Vec<agent::Model>) -> ByName {
    agents.into_iter().map(|agent| (agent.name.clone(), agent)).collect()
}

fn permit<'a>(
    rules: &RuleBook,
    submission: &Submission,
    find: impl Fn(&str) -> Option<&'a agent::Model>,
) -> Result<()> {
    // The server hands in spans that it has acknowledged under a token, whatever has become of that since.
    let is_presented = submission.caller.credential != auth::Credential::Internal;
    if is_presented && submission.caller.token.as_ref().is_some_and(|token| rules.is_revoked(token.id)) {
        return Err(auth::revoked());
    }
    if submission.caller.scope.is_some_and(|scope| rules.find(scope).is_none()) {
        return Err(Error::forbidden("the supervisor that this token is limited to has been deleted"));
    }
    let mut agents = submission.events().iter().filter_map(|event| find(&event.agent));
    agents
        .try_for_each(|agent| submission.caller.require_agent(agent, rules.supervisor(agent.supervisor_id)?))
}

/// The supervisor that the event names, if the caller may use it; else the caller's; else the default root.
fn home(rules: &RuleBook, caller: &Caller, event: &Event) -> Option<Id> {
    let named = event.supervisor.as_ref().and_then(|id| rules.find(id.parse().ok()?));
    let usable =
        named.filter(|named| named.is_within(caller.scope) && named.status != SupervisorStatus::Terminated);
    usable.map(|named| named.id).or(caller.scope).or_else(|| rules.default_root().map(|root| root.id))
}

async fn first_sight(tx: &Tx, caller: &Caller, name: &str, home: Id) -> Result<agent::Model> {
    let mut agent = agents::unseen(name.to_owned(), home, tx.now);
    agent.registered_by = caller.fleet_token();
    if let Some(token) = agent.registered_by {
        // Or a quarantined agent could carry on under a new name.
        let quarantined =
            agent::Entity::find().filter(Column::RegisteredBy.eq(token)).filter(Column::Quarantined.eq(true));
        agent.paused = quarantined.one(tx).await?.is_some();
        agent.status = agent.derived_status();
    }
    Ok(agent)
}
