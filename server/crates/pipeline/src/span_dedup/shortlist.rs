//! Searches an agent's stored calls before a request is queued, so that the batcher reads only the few that fit.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use watchbill_base::{
    app::App,
    error::{Error, Result},
};
use watchbill_entity::agent;
use watchbill_fleet::agents;
use watchbill_policy::Event;

use super::{
    MAX_EVENTS_SEARCHED, is_span,
    matching::{CallReport, Candidates, counterparts},
};
use crate::event_store::Events;

/// How many more to list for each call, in case a concurrent request takes the best.
const SPARE: usize = 2;

/// The agents that this node has seen to be traced.
#[derive(Clone, Default)]
pub(crate) struct TracedAgents(Arc<Mutex<HashSet<String>>>);

impl TracedAgents {
    pub fn note<'a>(&self, agents: impl Iterator<Item = &'a agent::Model>) {
        for agent in agents.filter(|agent| agent.watch.traced) {
            self.0.lock().insert(agent.name.clone());
        }
    }
}

#[derive(Default)]
pub(crate) struct Shortlist(HashMap<String, OfAgent>);

pub(super) struct OfAgent {
    /// The agent's events up to this number have been searched.
    pub through: i64,
    /// By a new event's id, the stored events that it may pair with.
    pub seqs: HashMap<Option<String>, Vec<i64>>,
}

type Calls = Vec<(Option<String>, CallReport)>;

impl Shortlist {
    pub async fn search(app: &App, traced: &TracedAgents, events: &[Event]) -> Result<Option<Arc<Self>>> {
        let mut by_agent: HashMap<String, Calls> = HashMap::new();
        for event in events.iter().filter(|event| is_span(event) || traced.0.lock().contains(&event.agent)) {
            if let Some(call) = CallReport::of_new(event, app.clock.now()) {
                by_agent.entry(event.agent.clone()).or_default().push((event.id.clone(), call));
            }
        }
        if by_agent.is_empty() {
            return Ok(None);
        }
        let (app, runtime) = (app.clone(), Handle::current());
        let search = async move {
            let mut shortlist = Self::default();
            for (name, calls) in by_agent {
                match agents::named(&app.db, &name).await {
                    Err(unseen) if unseen.is_refusal() => {}
                    agent => drop(shortlist.0.insert(name, search_agent(&app, &agent?, calls).await?)),
                }
            }
            Ok(Some(Arc::new(shortlist)))
        };
        // Parsing and comparing thousands of rows would hold up the other requests of this thread.
        tokio::task::spawn_blocking(move || runtime.block_on(search)).await.map_err(Error::internal)?
    }

    pub(super) fn of(&self, agent: &str) -> Option<&OfAgent> {
        self.0.get(agent)
    }
}

async fn search_agent(app: &App, agent: &agent::Model, calls: Calls) -> Result<OfAgent> {
    let through = agent.last_event_number;
    let mut candidates = Candidates::default();
    for of_spans in [true, false] {
        let begun = calls.iter().filter(|(_, call)| call.is_span == of_spans).map(|(_, call)| call.from);
        let Some(from) = begun.min() else { continue };
        let recent = Events::of_agent(agent.id).numbers(through - MAX_EVENTS_SEARCHED + 1..=through);
        let rows = counterparts(recent, of_spans, from).all(&app.db).await?;
        rows.into_iter().for_each(|row| candidates.add_row(row));
    }
    let mut seqs: HashMap<_, Vec<i64>> = HashMap::new();
    for (id, call) in calls {
        let paired = id.as_ref().and_then(|id| candidates.paired.get(id)).copied();
        let listed = seqs.entry(id).or_default();
        match paired {
            Some(seq) => listed.push(seq),
            None => {
                let fitting = candidates.take(&call, SPARE).into_iter();
                listed.extend(fitting.flat_map(|(best, spares)| spares.into_iter().chain(best.seq)));
            }
        }
    }
    Ok(OfAgent { through, seqs })
}
