//! Folds a batch's events into their agents, judges each, and stores it with its decision.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use sea_orm::{ActiveValue, ColumnTrait, EntityTrait, QueryFilter, QuerySelect, Set, sea_query::Condition};
use watchbill_entity::{
    Id, JsonText,
    agent::{self, AgentStatus},
    event::{self, Column, Decision, Finding},
    supervisor, team,
};
use watchbill_policy::{AgentFacts, Event, EventKind, SupervisorFacts, Surroundings, TeamFacts, Truth};

use super::{Receipt, Submission, admit::Admitted, effects::Effects};
use crate::{
    alerts::{self, NewAlert},
    bulk,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    fleet::{
        agents::{self, instances::Roster},
        supervisors::Settings,
    },
    policies::{Binding, RuleBook},
};

/// Few enough that a query's conditions stay within SQLite's depth limit.
const IDS_PER_QUERY: usize = 400;

/// What holds for all the agents of one supervisor.
struct Home<'a> {
    supervisor: &'a supervisor::Model,
    settings: Settings,
    bindings: Vec<&'a Binding>,
}

pub(super) struct Batch<'a> {
    tx: &'a Tx,
    rules: &'a RuleBook,
    homes: &'a HashMap<Id, Home<'a>>,
    agents: HashMap<String, agent::Model>,
    teams: HashMap<Id, team::Model>,
    roster: Roster,
    rows: Vec<event::ActiveModel>,
}

impl Batch<'_> {
    pub async fn run(
        tx: &Tx,
        rules: &RuleBook,
        admitted: Admitted,
        submissions: &[Submission],
    ) -> Result<Vec<Result<Receipt>>> {
        let Admitted { agents, permits } = admitted;
        let mut homes = HashMap::new();
        for id in agents.values().map(|agent| agent.supervisor_id).collect::<HashSet<_>>() {
            let supervisor = rules.supervisor(id)?;
            homes.insert(
                id,
                Home {
                    supervisor,
                    settings: rules.settings(supervisor),
                    bindings: rules.binding(supervisor),
                },
            );
        }
        let team_ids: Vec<Id> = agents.values().filter_map(|agent| agent.team_id).collect();
        let teams = db::find_in(tx, team::Entity::find(), team::Column::Id, &team_ids).await?;
        let mut used_ids = used_ids(tx, &agents, submissions).await?;
        let mut batch = Batch {
            tx,
            rules,
            homes: &homes,
            teams: teams.into_iter().map(|team| (team.id, team)).collect(),
            roster: Roster::load(tx, &agents.values().map(|agent| agent.id).collect::<Vec<_>>(), tx.now)
                .await?,
            agents,
            rows: Vec::new(),
        };

        let mut receipts = Vec::with_capacity(submissions.len());
        let mut reporters = HashSet::new();
        for (submission, permit) in submissions.iter().zip(permits) {
            let mut receipt = Receipt::default();
            for event in if permit.is_ok() { submission.events.as_slice() } else { &[] } {
                let agent_id = batch.agents.get(&event.agent).ok_or_else(not_admitted)?.id;
                if event.id.as_ref().is_some_and(|id| !used_ids.insert((agent_id, id.clone()))) {
                    receipt.duplicates += 1;
                    continue;
                }
                batch.take(&submission.caller.actor, event.clone()).await?;
                reporters.insert(agent_id);
                receipt.accepted += 1;
            }
            receipts.push(permit.map(|()| receipt));
        }

        bulk::insert_all(tx, batch.rows).await?;
        batch.roster.save(tx).await?;
        for agent in batch.agents.values().filter(|agent| reporters.contains(&agent.id)) {
            db::update(tx, agent).await?;
        }
        Ok(receipts)
    }

    async fn take(&mut self, sender: &Actor, mut event: Event) -> Result<()> {
        let tx = self.tx;
        let at = *event.at.get_or_insert(tx.now.into());
        let agent = self.agents.get_mut(&event.agent).ok_or_else(not_admitted)?;
        let home = self.homes.get(&agent.supervisor_id).ok_or_else(not_admitted)?;
        agent.state.observe(&event);
        agent.last_seen_at = Some(tx.now);
        note_presence(&mut self.roster, agent, &event, &home.settings);
        agents::settle_status(tx, sender, agent);
        note_alert(tx, sender, agent, &event, &home.settings).await?;

        let (agent_id, number) = (agent.id, i64::try_from(agent.state.event_count).map_err(Error::internal)?);
        let team = agent.team_id.and_then(|id| self.teams.get(&id));
        let started = Instant::now();
        let judges: Vec<&Binding> =
            home.bindings.iter().copied().filter(|binding| binding.policy.judges(event.kind)).collect();
        let context = if judges.is_empty() {
            Default::default()
        } else {
            surroundings(agent, team, home.supervisor).context(&agent.state, &event)
        };
        let verdicts: Vec<_> = judges
            .iter()
            .filter_map(|binding| match binding.policy.decide(&context) {
                Truth::False => None,
                Truth::Unknown => Some((binding, None)),
                Truth::True => Some((binding, Some(binding.policy.evaluate(&context)))),
            })
            .collect();
        let mut decision = Decision {
            revision: self.rules.revision.unwrap_or_default(),
            evaluated: judges.len().try_into().unwrap_or(u32::MAX),
            duration_us: started.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            findings: Vec::new(),
        };

        for (binding, matched) in verdicts {
            let mut finding = Finding {
                policy_id: binding.policy_id,
                policy_name: binding.policy.name.clone(),
                policy_version: binding.version,
                result: Truth::Unknown,
                trace: None,
                actions: Vec::new(),
            };
            if let Some(evaluation) = matched {
                let effects =
                    Effects { tx, rules: self.rules, binding, event: &event, agent_id, event_number: number };
                finding.actions = effects.apply(&mut self.agents, &evaluation).await?;
                (finding.result, finding.trace) = (Truth::True, Some(evaluation.trace));
            }
            decision.findings.push(finding);
        }
        self.rows.push(event::ActiveModel {
            seq: ActiveValue::NotSet,
            agent_id: Set(agent_id),
            number: Set(number),
            client_id: Set(event.id.clone()),
            kind: Set(event.kind.into()),
            at: Set(at.into()),
            received_at: Set(tx.now),
            body: Set(JsonText(event)),
            decision: Set(JsonText(decision)),
        });
        Ok(())
    }
}

fn not_admitted() -> Error {
    Error::internal("an event's agent was not admitted to its batch")
}

/// Which of the batch's event ids their agents have used before.
async fn used_ids(
    tx: &Tx,
    agents: &HashMap<String, agent::Model>,
    submissions: &[Submission],
) -> Result<HashSet<(Id, String)>> {
    let events = submissions.iter().flat_map(|submission| &submission.events);
    let mut ids: Vec<(Id, &str)> =
        events.filter_map(|event| Some((agents.get(&event.agent)?.id, event.id.as_deref()?))).collect();
    ids.sort_unstable();
    let mut used = HashSet::new();
    for chunk in ids.chunks(IDS_PER_QUERY) {
        let any = chunk.chunk_by(|a, b| a.0 == b.0).fold(Condition::any(), |any, same_agent| {
            let client_ids = Column::ClientId.is_in(same_agent.iter().map(|(_, id)| *id));
            any.add(Condition::all().add(Column::AgentId.eq(same_agent[0].0)).add(client_ids))
        });
        let stored =
            event::Entity::find().select_only().columns([Column::AgentId, Column::ClientId]).filter(any);
        used.extend(stored.into_tuple::<(Id, String)>().all(tx).await?);
    }
    Ok(used)
}

/// What the event says about whether its instance and its agent are alive.
fn note_presence(roster: &mut Roster, agent: &mut agent::Model, event: &Event, settings: &Settings) {
    let signing_off = event.kind == EventKind::SignOff;
    if let Some(name) = &event.instance {
        let instance = roster.sighted(
            agent.id,
            name,
            if signing_off { Default::default() } else { settings.instance_lifetime() },
        );
        if event.kind == EventKind::Heartbeat {
            let pid = event.data.as_ref().and_then(|data| data.get("pid")?.as_i64());
            instance.pid = pid.filter(|pid| *pid > 0).or(instance.pid);
        }
    }
    agent.reported_status = match event.kind {
        EventKind::SignOff if roster.live(agent.id).next().is_some() => AgentStatus::Running,
        EventKind::SignOff if event.ok == Some(false) => AgentStatus::Failed,
        EventKind::SignOff => AgentStatus::Idle,
        // An alert may come from a monitor, and be about an agent that is dead.
        EventKind::Alert if agent.reported_status != AgentStatus::Spawning => agent.reported_status,
        _ => AgentStatus::Running,
    };
}

async fn note_alert(
    tx: &Tx,
    sender: &Actor,
    agent: &agent::Model,
    event: &Event,
    settings: &Settings,
) -> Result<()> {
    let Some(alert) = event.alert.clone().filter(|_| event.kind == EventKind::Alert) else { return Ok(()) };
    if alert.resolved {
        return alerts::recover(tx, sender, agent, &alert.name).await;
    }
    let alert = NewAlert {
        name: alert.name,
        severity: alert.severity.into(),
        summary: alert.summary,
        labels: alert.labels,
        policy_id: None,
    };
    alerts::raise(tx, sender, agent, settings.correlation_window(), alert).await.map(drop)
}

fn surroundings(
    agent: &agent::Model,
    team: Option<&team::Model>,
    supervisor: &supervisor::Model,
) -> Surroundings {
    Surroundings {
        agent: AgentFacts {
            id: agent.id.to_string(),
            name: agent.name.clone(),
            status: agent.status.to_string(),
            labels: agent.labels.0.clone(),
            capabilities: agent.capabilities.0.clone(),
        },
        team: team.map(|team| TeamFacts {
            id: team.id.to_string(),
            name: team.name.clone(),
            member_count: team.member_count,
        }),
        supervisor: SupervisorFacts {
            id: supervisor.id.to_string(),
            name: supervisor.name.clone(),
            status: supervisor.status.to_string(),
            hierarchy_level: supervisor.hierarchy_level,
        },
    }
}
