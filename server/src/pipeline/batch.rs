//! Folds a batch's events into their agents, judges each, and stores it with its decision.

use std::collections::{BTreeSet, HashMap, HashSet};

use sea_orm::EntityTrait;
use watchbill_entity::{Id, agent, event::Gate, team};
use watchbill_policy::{Alert, DigestKey, Event, EventKind, History, Part, Truth};

use super::{
    Outcome, Receipt, Submission, Work,
    admit::Admitted,
    copies::{self, ByName},
    effects::Effects,
    entry::{Entry, Stamp},
    judge::Panel,
    memory::Memory,
    presence::note_presence,
    rows::Rows,
    seat::Seat,
    snapshots::Snapshots,
    sweep,
    twins::{self, Earlier, Pairing, Twins},
};
use crate::{
    alerts::Reports,
    budgets::Ledger,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    fleet::agents::{self, instances::Roster},
    interventions,
    policies::{Binding, RuleBook},
};

pub(super) struct Batch<'a> {
    pub tx: &'a Tx,
    pub rules: &'a RuleBook,
    pub key: &'a DigestKey,
    pub ledger: Ledger,
    pub rows: Rows,
    /// Locked, by name.
    pub agents: &'a mut ByName,
    snapshots: &'a mut Snapshots,
    seats: &'a HashMap<String, Seat<'a>>,
    memories: &'a mut HashMap<Id, Memory>,
    roster: Roster,
    pub reports: Reports,
    twins: Twins,
    /// What the server has raised about the agent in hand, and policies have not seen yet.
    pub own_alerts: Vec<Alert>,
    pub changed: HashSet<Id>,
    /// Interventions to begin once the agents' rows are stored.
    opened: Vec<Id>,
}

impl<'a> Batch<'a> {
    pub async fn run(
        tx: &Tx,
        rules: &RuleBook,
        key: &DigestKey,
        memories: &mut HashMap<Id, Memory>,
        snapshots: &mut Snapshots,
        Admitted { agents, permits }: &mut Admitted,
        submissions: &[Submission],
    ) -> Result<Vec<Result<Outcome>>> {
        let team_ids: Vec<Id> = agents.values().filter_map(|agent| agent.team_id).collect();
        let teams = db::find_in(tx, team::Entity::find(), team::Column::Id, &team_ids).await?;
        let teams: HashMap<Id, _> = teams.iter().map(|team| (team.id, team)).collect();
        let (mut seats, mut outlines) =
            (HashMap::with_capacity(agents.len()), HashMap::with_capacity(agents.len()));
        for agent in agents.values_mut() {
            outlines.insert(agent.id, copies::outline(agent));
            let team = agent.team_id.and_then(|id| teams.get(&id).copied());
            seats.insert(agent.name.clone(), Seat::new(rules, agent, team)?);
        }
        let spenders: Vec<_> =
            agents.values().filter_map(|agent| Some(seats.get(&agent.name)?.spender(agent))).collect();
        let ledger = Ledger::open(tx, &spenders).await?;
        let rows = Rows::load(tx, agents, submissions).await?;
        let twins = Twins::load(tx, agents, submissions).await?;
        let of_agents = || {
            submissions
                .iter()
                .flat_map(Submission::events)
                .filter_map(|event| Some((agents.get(&event.agent)?, event)))
        };
        let is_of_instance =
            |(_, event): &(_, &Event)| event.instance.is_some() || event.kind == EventKind::SignOff;
        let present: BTreeSet<Id> = of_agents().filter(is_of_instance).map(|(agent, _)| agent.id).collect();
        let roster = Roster::load(tx, &Vec::from_iter(present), tx.now).await?;
        let alerts =
            of_agents().filter(|(_, event)| event.kind == EventKind::Alert).filter_map(|(agent, event)| {
                Some((agent, &seats.get(&agent.name)?.inherited.settings, event.alert.as_ref()?))
            });
        let reports = Reports::expecting(tx, alerts.collect()).await?;
        let mut batch = Batch {
            tx,
            rules,
            key,
            ledger,
            rows,
            agents,
            seats: &seats,
            memories,
            roster,
            reports,
            snapshots,
            twins,
            own_alerts: Vec::new(),
            changed: HashSet::new(),
            opened: Vec::new(),
        };

        let mut outcomes = Vec::with_capacity(submissions.len());
        for (Submission { caller, work }, permit) in submissions.iter().zip(permits.drain(..)) {
            outcomes.push(match (permit, work) {
                (Err(refusal), _) => Err(refusal),
                (Ok(()), Work::Report(events)) => {
                    Ok(Outcome::Reported(batch.report(&caller.actor, events).await?))
                }
                (Ok(()), Work::Relay(relay)) => Ok(Outcome::Reported(batch.relay(caller, relay).await?)),
                (Ok(()), Work::Sweep(ticks, listening)) => {
                    batch.sweep(ticks, *listening).await?;
                    Ok(Outcome::Reported(Receipt::default()))
                }
                (Ok(()), Work::Check(call)) => {
                    let answer = batch.check(caller, call).await?;
                    batch.show_own_alerts(&call.agent, true).await?;
                    answer.map(Outcome::Checked)
                }
                (Ok(()), Work::ModelCheck(call)) => {
                    let answer = batch.check_model_call(call)?;
                    batch.show_own_alerts(&call.agent, true).await?;
                    Ok(Outcome::ModelChecked(answer))
                }
            });
        }

        batch.reports.save(tx).await?;
        batch.snapshots.save(tx).await?;
        batch.rows.save(tx).await?;
        batch.twins.save(tx).await?;
        batch.roster.save(tx).await?;
        batch.ledger.save(tx).await?;
        let changed = batch.agents.values_mut().filter(|agent| batch.changed.contains(&agent.id));
        copies::save(
            tx,
            changed.filter_map(|agent| outlines.remove(&agent.id).map(|before| (agent, before))).collect(),
        )
        .await?;
        for id in batch.opened {
            interventions::begin(tx, id).await?;
        }
        Ok(outcomes)
    }

    async fn report(&mut self, sender: &Actor, events: &[Event]) -> Result<Receipt> {
        let mut receipt = Receipt::default();
        for event in events {
            let agent = self.agents.get_mut(&event.agent).ok_or_else(not_admitted)?;
            if event.id.as_ref().is_some_and(|id| !self.rows.claim(agent.id, id)) {
                receipt.duplicates += 1;
                continue;
            }
            let event = twins::without_told_tokens(agent, event, self.tx.now);
            let (name, is_call) = (event.agent.clone(), twins::is_call(&event));
            let pairing = self.twins.pair(agent, &event, self.tx.now);
            self.changed.insert(agent.id);
            let is_new = !matches!(pairing, Pairing::Same | Pairing::Fuller(..));
            *if is_new { &mut receipt.accepted } else { &mut receipt.duplicates } += 1;
            match pairing {
                Pairing::Same => continue,
                Pairing::Fuller(earlier, merged) => Box::pin(self.merge(sender, *earlier, *merged)).await?,
                Pairing::Unauthorized(check_id) => {
                    let entry = self.enter_unauthorized(sender, event, &check_id, "was not allowed").await?;
                    self.judge(sender, entry).await?;
                }
                Pairing::First => {
                    let entry = match event.check.clone() {
                        Some(check_id) => self.enter_result(sender, event, &check_id).await?,
                        None => self.enter(sender, event, Part::Report).await?,
                    };
                    if is_call {
                        self.twins
                            .keep_record(self.agents.get(&name).ok_or_else(not_admitted)?, entry.stored());
                    }
                    self.judge(sender, entry).await?;
                }
            }
            self.show_own_alerts(&name, is_call).await?;
        }
        Ok(receipt)
    }

    async fn judge(&mut self, sender: &Actor, entry: Entry) -> Result<()> {
        self.note_alert(sender, &entry, None).await?;
        let (entry, panel) = self.open(entry)?;
        self.conclude(entry, panel, None).await.map(drop)
    }

    /// Stores what two reports of a call say together. It is judged, and charged in place of the first.
    async fn merge(&mut self, sender: &Actor, earlier: Earlier, merged: Event) -> Result<()> {
        let mut entry = self.enter(sender, merged, Part::Merge(earlier.call)).await?;
        entry.amend(|record| record.facts.passed.extend(&earlier.facts.passed));
        let record = entry.stored();
        let name = &record.event.agent;
        let spender = self.seat(name)?.spender(self.agents.get(name).ok_or_else(not_admitted)?);
        let charged = (earlier.event.usage.as_ref(), earlier.facts.cost_source);
        self.ledger.replace(self.tx, spender, charged, earlier.received_at, record).await?;
        self.judge(sender, entry).await
    }

    pub fn agent(&self, name: &str) -> Result<&agent::Model> {
        self.agents.get(name).ok_or_else(not_admitted)
    }

    pub fn agent_mut(&mut self, name: &str) -> Result<&mut agent::Model> {
        self.agents.get_mut(name).ok_or_else(not_admitted)
    }

    pub fn seat(&self, name: &str) -> Result<&'a Seat<'a>> {
        self.seats.get(name).ok_or_else(not_admitted)
    }

    pub fn history(&self, name: &str) -> Result<&History> {
        Ok(&self.memories.get(&self.agent(name)?.id).ok_or_else(not_admitted)?.history)
    }

    /// An entry of the event as things stand. It changes nothing.
    pub fn draw(&mut self, event: Event, part: Part) -> Result<Entry> {
        let (agent, seat) =
            (self.agents.get(&event.agent).ok_or_else(not_admitted)?, self.seat(&event.agent)?);
        let surroundings = self.rows.surroundings(agent, seat);
        Ok(Stamp { agent, surroundings, mask: &seat.inherited.mask, key: self.key, now: self.tx.now }
            .entry(event, part))
    }

    /// Takes the agent's next event number, and a receipt time that is not before its last.
    pub fn number_next(&mut self, name: &str) -> Result<()> {
        let agent = self.agents.get_mut(name).ok_or_else(not_admitted)?;
        self.changed.insert(agent.id);
        agent.last_event_number += 1;
        agent.watch.received_at = Some(agent.receipt_time(self.tx.now));
        Ok(())
    }

    /// Gives the event its number and its cost, and folds it into its agent.
    pub async fn enter(&mut self, sender: &Actor, mut event: Event, part: Part) -> Result<Entry> {
        self.number_next(&event.agent)?;
        let cost_source = self.ledger.price(self.tx, event.usage.as_mut()).await?;
        let settings = &self.seat(&event.agent)?.inherited.settings;
        let agent = self.agents.get_mut(&event.agent).ok_or_else(not_admitted)?;
        let is_counted_already = matches!(part, Part::Release | Part::Merge(_));
        if !is_counted_already {
            agent.state.observe(&event);
        }
        let is_agents_own = !is_counted_already && !event.kind.is_internal();
        if is_agents_own {
            agent.last_seen_at = agent.watch.received_at;
            note_presence(self.tx, &mut self.roster, agent, &event, settings).await?;
            agents::settle_status(self.tx, sender, agent);
        }
        let mut entry = self.draw(event, part)?;
        entry.amend(|record| record.facts.cost_source = cost_source);
        let event = &entry.stored().event;
        if is_agents_own {
            self.agent_mut(&event.agent)?.watch.vitals.observe(entry.stored());
        }
        Ok(entry)
    }

    /// Opens the entry in its agent's history, ready to be judged.
    pub fn open(&mut self, mut entry: Entry) -> Result<(Entry, Panel<'a>)> {
        let name = &entry.raw.event.agent;
        let reached =
            entry.raw.event.escalation.as_ref().and_then(|escalation| escalation.supervisor_id.parse().ok());
        let panel = Panel::new(self.rules, self.agent(name)?, entry.raw.occasion(), reached)?;
        let agent_id = self.agent(name)?.id;
        let history = &mut self.memories.get_mut(&agent_id).ok_or_else(not_admitted)?.history;
        history.open(&entry.raw);
        if !panel.is_empty() || !history.tracking().reach().is_zero() {
            entry.prepare(history.repeats(&entry.raw));
        }
        Ok((entry, panel))
    }

    /// Has all but the guards judge the entry and act, charges it, and stores it. Gives those
    /// of them that matched.
    pub async fn conclude(
        &mut self,
        mut entry: Entry,
        mut panel: Panel<'a>,
        gate: Option<Gate>,
    ) -> Result<Vec<&'a Binding>> {
        entry.note_windows(self.history(&entry.raw.event.agent)?);
        let (tx, record) = (self.tx, entry.stored());
        let name = &record.event.agent;
        let (agent_id, number) = self.agent(name).map(|agent| (agent.id, agent.last_event_number))?;
        let mut matched = Vec::new();
        for opinion in panel.hear(false, entry.situation(self.history(name)?)) {
            matched.extend((opinion.result() == Truth::True).then_some(opinion.binding));
            let effects = Effects {
                tx,
                rules: self.rules,
                binding: opinion.binding,
                record,
                agent_id,
                event_number: number,
            };
            let actions = match &opinion.evaluation {
                Some(evaluation) => effects.apply(self.agents, &mut self.opened, evaluation).await?,
                None => Vec::new(),
            };
            panel.decision.findings.push(opinion.into_finding(actions));
        }
        sweep::note_calm(self.agent_mut(name)?, &panel, record);
        let memory = self.memories.get_mut(&agent_id).ok_or_else(not_admitted)?;
        entry.close(&mut memory.history);
        memory.number = number;

        let spender = self.seat(name)?.spender(self.agents.get(name).ok_or_else(not_admitted)?);
        if !matches!(record.facts.part, Part::Merge(_)) {
            self.ledger.charge(tx, spender, record).await?;
        }
        self.rows.add(agent_id, entry.into_stored(), panel, self.snapshots, gate).map(|()| matched)
    }
}

fn not_admitted() -> Error {
    Error::internal("an event's agent was not admitted to its batch")
}
