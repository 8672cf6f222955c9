//! Processes one batch: applies each event to its agent's state, evaluates policies on it, and stores it with its
//! decision.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use sea_orm::EntityTrait;
use watchbill_base::{
    auth::Caller,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{AgentId, InterventionId, TeamId, agent, event::Gate, team};
use watchbill_fleet::agents::{self, instances::LiveInstances};
use watchbill_policy::{Alert, CallPhase, DigestKey, Event, EventKind, History, Record, Truth};
use watchbill_supervision::{
    alerts::AlertReportBatch,
    budgets::{BudgetLocking, Ledger},
    interventions,
    policies::{Binding, RuleBook},
};

use super::{
    admit::Admitted,
    agent_cache::{self, AgentsByName},
    conversations::{ConversationCache, RiskModels, TrainedModels},
    effects::Effects,
    entry::{EntryBuilder, EventEntry},
    event_store::Tail,
    gate::Answer,
    judge::Evaluator,
    placement::AgentPlacement,
    presence::update_presence,
    proxy::ProxyRows,
    rows::Rows,
    snapshots::Snapshots,
    span_dedup::SpanDedup,
    submission::{Outcome, Submission, Work},
    sweep,
    turns::Turns,
    windows::AgentWindows,
};

/// What the batcher lends to a batch.
pub(super) struct BatchSetup<'a> {
    pub tx: &'a Tx,
    pub rules: &'a RuleBook,
    pub key: &'a DigestKey,
    pub windows: &'a mut HashMap<AgentId, AgentWindows>,
    pub snapshots: &'a mut Snapshots,
    pub tail: &'a mut Tail,
    pub conversations: &'a mut ConversationCache,
    pub risk_models: &'a RiskModels,
    /// The names of agents that must be written, though they may have no event in this batch.
    pub overdue: &'a [String],
    pub is_flush: bool,
    pub budget_locking: BudgetLocking,
}

pub(super) struct Batch<'a> {
    pub tx: &'a Tx,
    pub rules: &'a RuleBook,
    pub key: &'a DigestKey,
    pub ledger: Ledger,
    pub rows: Rows,
    pub proxy: ProxyRows,
    pub tail: &'a mut Tail,
    pub conversations: &'a mut ConversationCache,
    pub risk_models: &'a RiskModels,
    /// Read when a policy first needs them.
    pub trained_models: Option<Arc<TrainedModels>>,
    /// The batch's agents, with their rows locked.
    pub agents: &'a mut AgentsByName,
    snapshots: &'a mut Snapshots,
    placements: &'a HashMap<String, AgentPlacement<'a>>,
    windows: &'a mut HashMap<AgentId, AgentWindows>,
    live_instances: LiveInstances,
    pub reports: AlertReportBatch,
    pub span_dedup: SpanDedup,
    /// Alerts that the server has raised about the current agent, and that policies have not yet been evaluated on.
    pub own_alerts: Vec<Alert>,
    pub turns: Turns,
    /// The agents that have events in this batch.
    advanced: HashSet<AgentId>,
    /// The agents that have changed in a way that their events do not show, and so must be written.
    pub changed: HashSet<AgentId>,
    /// Whether a policy has acted, which may have written any agent's row.
    has_acted: bool,
    /// Interventions to begin once the agents' rows are stored.
    opened: Vec<InterventionId>,
}

impl<'a> Batch<'a> {
    pub async fn run(
        setup: BatchSetup<'_>,
        Admitted { agents, permits }: &mut Admitted,
        submissions: &[Submission],
    ) -> Result<Vec<Result<Outcome>>> {
        let BatchSetup {
            tx, rules, key, windows, snapshots, tail, overdue, is_flush, budget_locking, ..
        } = setup;
        let team_ids: Vec<TeamId> = agents.values().filter_map(|agent| agent.team_id).collect();
        let teams = db::find_in(tx, team::Entity::find(), team::Column::Id, &team_ids).await?;
        let teams: HashMap<TeamId, _> = teams.iter().map(|team| (team.id, team)).collect();
        let mut placements = HashMap::with_capacity(agents.len());
        let mut stable_fields_before = HashMap::with_capacity(agents.len());
        for agent in agents.values_mut() {
            stable_fields_before.insert(agent.id, agent_cache::stable_fields(agent));
            let team = agent.team_id.and_then(|id| teams.get(&id).copied());
            // A deleted agent is here only to be written, and its supervisor may be gone.
            if agent.deleted_at.is_none() {
                placements.insert(agent.name.clone(), AgentPlacement::new(rules, agent, team)?);
            }
        }
        let proxy = Box::pin(ProxyRows::load(tx, key, agents, submissions)).await?;
        let rows = Rows::load(tx, tail, agents, submissions, proxy.checks()).await?;
        let span_dedup = SpanDedup::load(tx, tail, agents, submissions).await?;
        let spender =
            |name: &str, conversation| Some(placements.get(name)?.spender(agents.get(name)?, conversation));
        let spenders = Vec::from_iter(agents.keys().filter_map(|name| spender(name, None)));
        let mut ledger = Ledger::open(tx, &spenders, budget_locking).await?;
        if ledger.has_caps() {
            let named = Submission::all_events(submissions)
                .map(|event| (&*event.agent, event.conversation.as_deref()));
            let names: HashMap<AgentId, &str> =
                agents.values().map(|agent| (agent.id, &*agent.name)).collect();
            let checked = rows
                .stored_checks()
                .filter_map(|check| Some((*names.get(&check.agent_id)?, check.body.conversation.as_deref())));
            let all = named.chain(checked).chain(proxy.recognised_in(submissions));
            ledger
                .read_shares(
                    tx,
                    &Vec::from_iter(all.filter_map(|(name, conversation)| spender(name, conversation))),
                )
                .await?;
        }
        let changed = overdue.iter().filter_map(|name| Some(agents.get(name)?.id)).collect();
        let of_agents = || {
            Submission::all_events(submissions).filter_map(|event| Some((agents.get(&event.agent)?, event)))
        };
        let is_of_instance =
            |(_, event): &(_, &Event)| event.instance.is_some() || event.kind == EventKind::SignOff;
        let present: BTreeSet<AgentId> =
            of_agents().filter(is_of_instance).map(|(agent, _)| agent.id).collect();
        let live_instances = LiveInstances::load(tx, &Vec::from_iter(present), tx.now).await?;
        let alerts =
            of_agents().filter(|(_, event)| event.kind == EventKind::Alert).filter_map(|(agent, event)| {
                Some((agent, &placements.get(&agent.name)?.inherited.settings, event.alert.as_ref()?))
            });
        let reports = AlertReportBatch::prefetch(tx, alerts.collect()).await?;
        let mut batch = Batch {
            tx,
            rules,
            key,
            ledger,
            rows,
            proxy,
            tail,
            conversations: setup.conversations,
            risk_models: setup.risk_models,
            trained_models: None,
            agents,
            placements: &placements,
            windows,
            live_instances,
            reports,
            snapshots,
            span_dedup,
            own_alerts: Vec::new(),
            turns: Turns::new(tx),
            advanced: HashSet::new(),
            changed,
            has_acted: false,
            opened: Vec::new(),
        };

        let mut outcomes = Vec::with_capacity(submissions.len());
        for (Submission { caller, work }, permit) in submissions.iter().zip(permits.drain(..)) {
            outcomes.push(match permit {
                Ok(()) => batch.perform(caller, work).await?,
                Err(refusal) => Err(refusal),
            });
        }

        let tail = batch.tail;
        batch.reports.save(tx).await?;
        batch.snapshots.save(tx).await?;
        batch.rows.save(tx, tail).await?;
        batch.span_dedup.save(tx).await?;
        Box::pin(batch.proxy.save(tx)).await?;
        batch.live_instances.save(tx).await?;
        // Those that an action has locked are as stored, without their events in the tail, so they are not cached.
        batch.agents.retain(|_, agent| stable_fields_before.contains_key(&agent.id));
        let mut written = Vec::new();
        for agent in batch.agents.values_mut() {
            let must_write = batch.changed.contains(&agent.id) || (batch.has_acted && tail.holds(agent.id));
            if must_write || batch.advanced.contains(&agent.id) {
                let is_stable =
                    stable_fields_before.get(&agent.id) == Some(&agent_cache::stable_fields(agent));
                if must_write || !is_stable || !tx.is_sqlite() || tail.is_due(agent.id) {
                    written.push((agent, is_stable));
                }
            }
        }
        let ids = Vec::from_iter(written.iter().map(|(agent, _)| agent.id));
        tail.index(tx, &ids, is_flush).await?;
        agent_cache::save(tx, written).await?;
        for id in batch.opened {
            interventions::begin(tx, id).await?;
        }
        batch.ledger.save(tx).await?;
        for outcome in outcomes.iter_mut().flatten() {
            if let Outcome::Flushed(next) = outcome {
                next.take_if(|through| tail.is_indexed_through(*through));
            }
        }
        Ok(outcomes)
    }

    /// The inner error refuses only this request; the outer one fails the batch.
    async fn perform(&mut self, caller: &Caller, work: &Work) -> Result<Result<Outcome>> {
        if let Some(agent_id) = self.lacks_windows(work)? {
            return Ok(Ok(Outcome::NeedsWindows(agent_id)));
        }
        if !self.turns.take(self.tx, &caller.credential) {
            return Ok(Ok(Outcome::Postponed));
        }
        Ok(Ok(match work {
            Work::Report(events, _) => self.report(&caller.actor, events).await?,
            Work::AlertBatch(relay) => self.relay(caller, relay).await?,
            Work::Sweep(ticks, uptime) => self.sweep(ticks, *uptime).await?,
            Work::Admit(admission) => Outcome::Admitted(Box::pin(self.admit(caller, admission)).await?),
            Work::Settle(settlement) => {
                Outcome::Settled(Box::pin(self.settle(&caller.actor, settlement)).await?)
            }
            Work::Check(call, provider_id) => {
                let answer = self.check(caller, call, provider_id.is_some()).await?;
                if let (Ok(answer), Some(provider_id)) = (&answer, provider_id) {
                    self.note_proxied_call(call, answer, provider_id);
                }
                self.evaluate_own_alerts(&call.agent, true).await?;
                let capture = self.placement(&call.agent)?.inherited.settings.capture;
                let revision = self.rules.revision.unwrap_or_default();
                return Ok(answer.map(|answer| Outcome::Checked(Answer { capture, ..answer }, revision)));
            }
            Work::ModelCheck(call) => {
                let answer = self.check_model_call(call)?;
                self.evaluate_own_alerts(&call.agent, true).await?;
                Outcome::ModelChecked(answer)
            }
            Work::Save(_) => Outcome::Flushed(None),
            Work::Flush(through) => Outcome::Flushed(Some(self.tail.last_seq().min(*through))),
        }))
    }

    /// Whether to leave a request's items from `place` on to a later batch.
    pub fn is_out_of_time(&self, place: usize) -> bool {
        place > 0 && !self.turns.has_time(self.tx)
    }

    pub fn agent(&self, name: &str) -> Result<&agent::Model> {
        self.agents.get(name).ok_or_else(not_admitted)
    }

    pub fn agent_mut(&mut self, name: &str) -> Result<&mut agent::Model> {
        self.agents.get_mut(name).ok_or_else(not_admitted)
    }

    pub fn placement(&self, name: &str) -> Result<&'a AgentPlacement<'a>> {
        self.placements.get(name).ok_or_else(not_admitted)
    }

    pub fn history(&self, name: &str) -> Result<&History> {
        Ok(&self.windows.get(&self.agent(name)?.id).ok_or_else(not_admitted)?.history)
    }

    /// Builds an entry for the event from the agent's current state, without changing that state.
    pub fn build_entry(&mut self, event: Event, part: CallPhase) -> Result<EventEntry> {
        let agent = self.agents.get(&event.agent).ok_or_else(not_admitted)?;
        let placement = self.placement(&event.agent)?;
        let surroundings = self.rows.surroundings(agent, placement);
        Ok(EntryBuilder { agent, surroundings, config: placement.inherited, key: self.key, now: self.tx.now }
            .entry(event, part))
    }

    /// Advances the agent's event number, and sets a receipt time that is never earlier than the previous one.
    pub fn next_event_number(&mut self, name: &str) -> Result<()> {
        let agent = self.agents.get_mut(name).ok_or_else(not_admitted)?;
        self.advanced.insert(agent.id);
        agent.last_event_number += 1;
        agent.watch.received_at = Some(agent.receipt_time(self.tx.now));
        Ok(())
    }

    /// Numbers and prices the event, applies it to its agent's state, and returns its entry.
    pub async fn apply_event(&mut self, sender: &Actor, event: Event, part: CallPhase) -> Result<EventEntry> {
        self.apply_amended_event(sender, event, part, |_| {}).await
    }

    /// As [`Self::apply_event`], with `amend` applied after masking.
    pub async fn apply_amended_event(
        &mut self,
        sender: &Actor,
        mut event: Event,
        part: CallPhase,
        amend: impl Fn(&mut Record),
    ) -> Result<EventEntry> {
        self.next_event_number(&event.agent)?;
        let cost_source = self.ledger.price(self.tx, event.usage.as_mut()).await?;
        let settings = &self.placement(&event.agent)?.inherited.settings;
        let agent = self.agents.get_mut(&event.agent).ok_or_else(not_admitted)?;
        let is_counted_already = matches!(part, CallPhase::Release | CallPhase::Merge(_));
        if !is_counted_already {
            agent.state.observe(&event);
        }
        let is_agents_own = !is_counted_already && !event.kind.is_internal();
        if agent.watch.vitals.findings.missed_heartbeats > 0 || !agent.watch.raised.is_empty() {
            self.changed.insert(agent.id);
        }
        if is_agents_own {
            agent.last_seen_at = agent.watch.received_at;
            update_presence(self.tx, &mut self.live_instances, agent, &event, settings).await?;
            agents::refresh_status(self.tx, sender, agent);
        }
        let mut entry = self.build_entry(event, part)?;
        entry.amend(|record| record.facts.cost_source = cost_source);
        entry.amend(amend);
        let event = &entry.stored().event;
        if is_agents_own {
            self.agent_mut(&event.agent)?.watch.vitals.observe(entry.stored());
        }
        Ok(entry)
    }

    /// Opens the entry in its agent's history and its conversation, and selects the policies that will judge it.
    pub async fn open(&mut self, mut entry: EventEntry) -> Result<(EventEntry, Evaluator<'a>)> {
        let name = &entry.raw.event.agent;
        let reached =
            entry.raw.event.escalation.as_ref().and_then(|escalation| escalation.supervisor_id.parse().ok());
        let evaluator = Evaluator::new(self.rules, self.agent(name)?, entry.raw.evaluation_point(), reached)?;
        let agent_id = self.agent(name)?.id;
        self.load_conversation(&evaluator.policy_set, &entry.raw.event, entry.raw.number.cast_signed() - 1)
            .await?;
        self.conversations.open(agent_id, entry.stored().into());
        let history = &mut self.windows.get_mut(&agent_id).ok_or_else(not_admitted)?.history;
        history.open(&entry.raw);
        entry.prepare(history.repeats(&entry.raw));
        Ok((entry, evaluator))
    }

    /// Evaluates every policy except the guards, runs their actions, charges the event to budgets and adds its row.
    /// Returns the policies that matched.
    pub async fn evaluate_and_store(
        &mut self,
        mut entry: EventEntry,
        mut evaluator: Evaluator<'a>,
        gate: Option<Gate>,
    ) -> Result<Vec<&'a Binding>> {
        entry.record_window_filters(&self.placement(&entry.raw.event.agent)?.inherited.history_spec);
        let policy_results = self.evaluate(&mut evaluator, false, &mut entry)?;
        let tx = self.tx;
        let record = entry.stored();
        let name = &record.event.agent;
        let (agent_id, number) = self.agent(name).map(|agent| (agent.id, agent.last_event_number))?;
        if !agent_cache::is_foldable(record) {
            self.changed.insert(agent_id);
        }
        let mut matched = Vec::new();
        for policy_result in policy_results {
            matched.extend((policy_result.result() == Truth::True).then_some(policy_result.binding));
            let effects = Effects {
                tx,
                rules: self.rules,
                binding: policy_result.binding,
                record,
                agent_id,
                event_number: number,
            };
            self.has_acted |=
                policy_result.evaluation.is_some() && policy_result.binding.suppression.is_none();
            let actions = match &policy_result.evaluation {
                Some(evaluation) => effects.apply(self.agents, &mut self.opened, evaluation).await?,
                None => Vec::new(),
            };
            evaluator.decision.findings.push(policy_result.into_finding(actions));
        }
        sweep::track_alert_recovery(self.agent_mut(name)?, &evaluator, record);
        let agent_windows = self.windows.get_mut(&agent_id).ok_or_else(not_admitted)?;
        entry.close(&mut agent_windows.history);
        agent_windows.number = number;
        self.conversations.close(agent_id, record.into());
        self.tail.conversations.add(agent_id, record.into(), record.received_at.into());

        let spender = self
            .placement(name)?
            .spender(self.agents.get(name).ok_or_else(not_admitted)?, record.event.conversation.as_deref());
        if !matches!(record.facts.part, CallPhase::Merge(_)) && !entry.is_charged {
            self.ledger.charge(tx, spender, record).await?;
        }
        if let Some(gate) = gate.as_ref().filter(|gate| crate::calls::is_audited(gate)) {
            crate::calls::record(tx, spender.agent, number, &record.event, gate);
        }
        self.rows.add(agent_id, entry.into_stored(), evaluator, self.snapshots, gate).map(|()| matched)
    }
}

pub(crate) fn not_admitted() -> Error {
    Error::internal("an event's agent was not admitted to its batch")
}
