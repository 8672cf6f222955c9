//! Finds the rows that hold or quote a conversation's content.

use std::collections::{BTreeSet, HashMap, HashSet};

use sea_orm::{
    ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QuerySelect, QueryTrait, Select, Value,
    sea_query::Expr,
};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Subtree},
    db::{self, Db, Record},
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, AlertGroupId, AlertId, AnyId, ApprovalId, CommandId, DeliveryId, FiringId, Id, InterventionId,
    NoticeId, RunId, RunStepId, TaskId, Timestamp, agent, alert, alert_group, approval, command,
    conversation, delivery,
    event::{self, EventKind},
    firing, intervention, note,
    notice::{self, Happening},
    run, run_step, span, task,
};
use watchbill_fleet::agents;
use watchbill_pipeline::event_store::{self, Events};
use watchbill_supervision::alerts;

use super::derived::{self, Suggestions};

/// Events are not indexed by conversation, so the table is scanned in ranges of this many rows.
const SCAN_RANGE: i64 = 20_000;

#[derive(Default)]
pub(super) struct ErasureTargets {
    pub events: Vec<i64>,
    pub held_checks: Vec<i64>,
    /// The agents whose conversation it may be.
    pub members: HashSet<AgentId>,
    /// The agents that have a record of the conversation.
    pub conversations: Vec<AgentId>,
    pub spans: Vec<(String, String, String)>,
    pub runs: Vec<RunId>,
    pub steps: Vec<RunStepId>,
    pub tasks: Vec<TaskId>,
    pub notes: Vec<RunStepId>,
    pub approvals: Vec<ApprovalId>,
    pub interventions: Vec<InterventionId>,
    pub commands: Vec<CommandId>,
    pub groups: Vec<AlertGroupId>,
    pub alerts: Vec<AlertId>,
    pub firings: Vec<FiringId>,
    pub notices: Vec<NoticeId>,
    pub deliveries: Vec<DeliveryId>,
    /// The agents that have a model's suggestion which may quote the conversation.
    pub agents: Vec<AgentId>,
    pub snapshots: Vec<String>,
    pub candidates: Vec<TaskId>,
    /// The alert groups whose recovery and silences match on labels that the erasure would remove.
    labelled_groups: Vec<AlertGroupId>,
}

/// What a conversation's events say about other records, collected to find those records.
#[derive(Default)]
struct RelatedRecords {
    /// The ids of approvals, interventions and alert groups.
    subjects: BTreeSet<AnyId>,
    /// When each alert was reported, by agent id and alert name.
    alerts: HashMap<(AgentId, String), Vec<Timestamp>>,
    /// The time and title prefix of each policy notice. Such a notice names no event, so it is matched by these.
    notified: BTreeSet<(Timestamp, String)>,
    moments: BTreeSet<Timestamp>,
    agents: HashSet<AgentId>,
}

#[derive(FromQueryResult)]
struct IdRow {
    id: AnyId,
}

async fn ids<R: Record>(
    db: &Db,
    column: <R::Table as EntityTrait>::Column,
    among: &[impl Into<Value> + Clone + Sync],
) -> Result<Vec<Id<R::Kind>>> {
    ids_of::<R>(db, R::Table::find(), column, among).await
}

async fn ids_of<R: Record>(
    db: &Db,
    rows: Select<R::Table>,
    column: <R::Table as EntityTrait>::Column,
    among: &[impl Into<Value> + Clone + Sync],
) -> Result<Vec<Id<R::Kind>>> {
    let found: Vec<IdRow> = db::find_in_as(db, rows.select_only().column(R::ID), column, among).await?;
    Ok(found.into_iter().map(|row| row.id.typed()).collect())
}

/// The first of these rows that is not finished, by the column that holds when a row finished.
async fn first_open<R: Record>(
    db: &Db,
    finished_at: impl ColumnTrait,
    among: &[Id<R::Kind>],
) -> Result<Option<(&'static str, AnyId)>> {
    let open = ids_of::<R>(db, R::Table::find().filter(finished_at.is_null()), R::ID, among).await?;
    Ok(open.first().map(|id| (R::NOUN, id.untyped())))
}

fn distinct<T: Ord>(ids: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(BTreeSet::from_iter(ids))
}

fn untyped<Kind>(ids: &[Id<Kind>]) -> Vec<AnyId> {
    ids.iter().map(|id| id.untyped()).collect()
}

/// A rough filter on the stored JSON. Callers must check each row that it matches.
fn mentions(column: impl ColumnTrait, conversation: &str) -> Expr {
    db::contains_text(column, &as_stored(conversation))
}

pub(super) fn as_stored(conversation: &str) -> String {
    format!(r#""conversation":{}"#, json!(conversation))
}

impl ErasureTargets {
    pub async fn of(caller: &Caller, conversation: &str, agent: Option<&str>) -> Result<Self> {
        let db = &caller.app.db;
        let subtree = Subtree(caller.scope);
        let mut found = Self::default();
        let only = match agent {
            Some(name) => Some(agents::names::ever_named(caller, name).await?),
            None => None,
        };
        let members = agent::Entity::find().filter(subtree.holds(agent::Column::SupervisorId));
        let members = members.apply_if(only, |members, only| members.filter(agent::Column::Id.is_in(only)));
        let members = members.select_only().columns([agent::Column::Id, agent::Column::Name]);
        let members: HashMap<AgentId, String> = members.into_tuple().all(db).await?.into_iter().collect();

        let is_it = |theirs: &Option<String>| theirs.as_deref() == Some(conversation);
        let records = conversation::Entity::find().filter(conversation::Column::Name.eq(conversation));
        found.conversations =
            records.select_only().column(conversation::Column::AgentId).into_tuple().all(db).await?;
        found.conversations.retain(|agent_id| members.contains_key(agent_id));
        let mut related = RelatedRecords::default();
        let mut escalations = Vec::new();
        let first = Events::of_all_agents().oldest_first().first_position(db).await?.unwrap_or(1);
        let wanted =
            Events::of_all_agents().of_kind_or_containing(EventKind::Escalation, &as_stored(conversation));
        for from in (first..=event_store::last_seq(db).await?).step_by(SCAN_RANGE as usize) {
            for row in wanted.clone().seqs(from..from + SCAN_RANGE).oldest_first().all(db).await? {
                if let Some(escalation) = &row.body.escalation {
                    escalations.push((escalation.subject_id.parse().ok(), row));
                } else if is_it(&row.body.conversation) && members.contains_key(&row.agent_id) {
                    found.add_event(&row, &mut related);
                }
            }
        }
        // Approvals outlive their events, so they are searched directly.
        for approval in approval::Entity::find()
            .filter(mentions(approval::Column::HeldCall, conversation))
            .all(db)
            .await?
        {
            let is_ours = approval.held_call.is_some_and(|call| is_it(&call.conversation));
            related.subjects.extend(
                approval
                    .agent_id
                    .filter(|id| is_ours && members.contains_key(id))
                    .map(|_| approval.id.untyped()),
            );
        }
        // Interventions outlive their events too.
        let caused = intervention::Entity::find().filter(intervention::Column::Conversation.eq(conversation));
        for each in caused.all(db).await? {
            if let Some(agent_id) = each.event_agent_id.filter(|id| members.contains_key(id)) {
                related.subjects.insert(each.id.untyped());
                related.agents.insert(agent_id);
            }
        }
        if let (Ok(id), None) = (conversation.parse::<RunId>(), agent) {
            found.add_runs(db, subtree, id, &mut related).await?;
        }
        found.add_suggestions(db, &mut related).await?;
        loop {
            found.add_subjects(db, &mut related).await?;
            let subjects = found.subjects();
            let arrived: Vec<_> = escalations
                .extract_if(.., |(about, _)| about.is_some_and(|id| subjects.contains(&id)))
                .collect();
            if arrived.is_empty() {
                break;
            }
            arrived.iter().for_each(|(_, row)| found.add_event(row, &mut related));
        }
        for candidate in derived::candidates(db, &found.groups).await? {
            found.candidates.push(candidate.id);
            if let Some(run_id) = candidate.carried_by {
                found.add_runs(db, subtree, run_id, &mut related).await?;
                found.add_subjects(db, &mut related).await?;
            }
        }
        found.add_alerts(db, &related).await?;
        found.add_notices_and_deliveries(db, &related).await?;

        let waiting = span::Entity::find()
            .filter(span::Column::Event.is_not_null())
            .filter(mentions(span::Column::Outline, conversation));
        found.members = members.keys().copied().collect();
        let names: HashSet<&String> = members.values().collect();
        for span in waiting.all(db).await?.into_iter().filter(|span| is_it(&span.outline.conversation)) {
            if (caller.scope.is_none() && agent.is_none()) || names.contains(&span.outline.service) {
                found.spans.push((span.source, span.trace_id, span.span_id));
            }
        }
        Ok(found)
    }

    fn add_event(&mut self, row: &event::Model, related: &mut RelatedRecords) {
        self.events.push(row.seq);
        if let Some(approval_id) = row.gate.as_ref().and_then(|gate| gate.approval_id) {
            self.held_checks.push(row.seq);
            related.subjects.insert(approval_id.untyped());
        }
        for action in row.decision.findings.iter().flat_map(|finding| &finding.actions) {
            related
                .subjects
                .extend(action.subject_id.filter(|_| action.outcome == event::ActionOutcome::Taken));
            related.notified.extend(
                (action.action == "notify").then(|| (row.received_at, format!("{}: ", row.body.agent))),
            );
        }
        let crashed = (row.kind == EventKind::SignOff).then_some(alerts::CRASHED);
        if let Some(name) = row.body.alert.as_ref().map(|alert| &*alert.name).or(crashed) {
            related.alerts.entry((row.agent_id, name.to_owned())).or_default().push(row.received_at);
        }
        related.moments.insert(row.received_at);
        related.agents.insert(row.agent_id);
    }

    async fn add_suggestions(&mut self, db: &Db, related: &mut RelatedRecords) -> Result<()> {
        let agents = distinct(related.agents.iter().copied());
        let suggestions = Suggestions::for_agents(db, &agents, related.moments.first().copied()).await?;
        if suggestions.texts.is_empty() {
            return Ok(());
        }
        let mut ticks = Vec::new();
        for id in &agents {
            ticks.extend(Events::of_agent(*id).of_kinds([EventKind::Tick]).all(db).await?);
        }
        for tick in ticks {
            if suggestions.snapshots.contains(&tick.surroundings) {
                self.add_event(&tick, related);
            }
        }
        for each in
            db::find_in(db, intervention::Entity::find(), intervention::Column::TargetId, &agents).await?
        {
            let mut texts = [&each.reason].into_iter().chain(&each.action_details.message);
            related.subjects.extend(
                texts
                    .any(|text| suggestions.are_quoted_in(&watchbill_policy::content::unmark(text)))
                    .then_some(each.id.untyped()),
            );
        }
        self.agents = agents;
        self.snapshots = suggestions.snapshots;
        Ok(())
    }

    async fn add_runs(
        &mut self,
        db: &Db,
        subtree: Subtree,
        conversation: RunId,
        related: &mut RelatedRecords,
    ) -> Result<()> {
        let own = run::Entity::find().filter(subtree.holds(run::Column::SupervisorId));
        self.runs.extend(ids_of::<run::Model>(db, own, run::Column::ConversationId, &[conversation]).await?);
        self.steps = ids::<run_step::Model>(db, run_step::Column::RunId, &self.runs).await?;
        self.tasks = ids::<task::Model>(db, task::Column::RunId, &self.runs).await?;
        self.notes = ids::<note::Model>(db, note::Column::Id, &self.steps).await?;
        related
            .subjects
            .extend(untyped(&ids::<approval::Model>(db, approval::Column::RunId, &self.runs).await?));
        Ok(())
    }

    async fn add_subjects(&mut self, db: &Db, related: &mut RelatedRecords) -> Result<()> {
        for ((agent_id, name), times) in &related.alerts {
            let theirs = alert_group::Entity::find().filter(alert_group::Column::Name.eq(name));
            let groups = theirs
                .filter(alert_group::Column::AffectedAgents.contains(agent_id.to_string()))
                .all(db)
                .await?;
            let holds_one = |group: &&alert_group::Model| {
                times.iter().any(|at| (group.first_alert_at..=group.last_alert_at).contains(at))
            };
            related.subjects.extend(groups.iter().filter(holds_one).map(|group| group.id.untyped()));
        }
        let subjects = Vec::from_iter(related.subjects.iter().copied());
        self.groups = ids::<alert_group::Model>(db, alert_group::Column::Id, &subjects).await?;
        let mut interventions = Vec::new();
        for column in
            [intervention::Column::Id, intervention::Column::ParentId, intervention::Column::RevertsId]
        {
            interventions.extend(db::find_in(db, intervention::Entity::find(), column, &subjects).await?);
        }
        self.interventions = distinct(interventions.iter().map(|each| each.id));
        self.commands =
            ids::<command::Model>(db, command::Column::InterventionId, &self.interventions).await?;
        let asked = distinct(
            subjects
                .into_iter()
                .chain(interventions.iter().filter_map(|each| each.approval_id.map(Id::untyped))),
        );
        self.approvals = ids::<approval::Model>(db, approval::Column::Id, &asked).await?;
        Ok(())
    }

    /// Selects only the alerts and firings from the times of this conversation's events. A group's others belong to
    /// other conversations.
    async fn add_alerts(&mut self, db: &Db, related: &RelatedRecords) -> Result<()> {
        let alerts = db::find_in(db, alert::Entity::find(), alert::Column::GroupId, &self.groups).await?;
        self.alerts = alerts
            .iter()
            .filter(|alert| related.moments.contains(&alert.created_at))
            .map(|alert| alert.id)
            .collect();
        let firings = db::find_in(db, firing::Entity::find(), firing::Column::GroupId, &self.groups).await?;
        let is_ours = |firing: &&firing::Model| {
            let is_then =
                related.moments.range(firing.first_at..).next().is_some_and(|at| *at <= firing.last_at);
            is_then && related.agents.contains(&firing.subject_id.typed())
        };
        self.firings = firings.iter().filter(is_ours).map(|firing| firing.id).collect();
        let is_matched_by_labels =
            |firing: &&firing::Model| firing.recovered_at.is_none() && !firing.labels.is_empty();
        self.labelled_groups = firings
            .iter()
            .filter(is_ours)
            .filter(is_matched_by_labels)
            .map(|firing| firing.group_id)
            .collect();
        Ok(())
    }

    async fn add_notices_and_deliveries(&mut self, db: &Db, related: &RelatedRecords) -> Result<()> {
        let mut notices =
            db::find_in(db, notice::Entity::find(), notice::Column::SubjectId, &self.subjects()).await?;
        let moments = Vec::from_iter(related.notified.iter().map(|(at, _)| *at));
        let is_ours = |notice: &notice::Model| {
            let is_of = |(at, agent): &(Timestamp, String)| {
                *at == notice.created_at && notice.body.title.starts_with(agent)
            };
            notice.body.happening == Happening::PolicyNotified && related.notified.iter().any(is_of)
        };
        notices.extend(
            db::find_in(db, notice::Entity::find(), notice::Column::CreatedAt, &moments)
                .await?
                .into_iter()
                .filter(is_ours),
        );
        self.notices = distinct(notices.iter().map(|notice| notice.id));
        let of_commands = ids::<delivery::Model>(db, delivery::Column::CommandId, &self.commands).await?;
        self.deliveries = distinct(notices.iter().filter_map(|notice| notice.delivery_id).chain(of_commands));
        Ok(())
    }

    /// The ids of the records whose audit log entries quote the conversation.
    pub fn subjects(&self) -> Vec<AnyId> {
        [
            untyped(&self.runs),
            untyped(&self.tasks),
            untyped(&self.candidates),
            untyped(&self.approvals),
            untyped(&self.interventions),
            untyped(&self.groups),
        ]
        .concat()
    }

    /// Refuses the erasure while a related record is still open, since work in progress needs the content and would
    /// store it again.
    pub async fn require_ended(&self, caller: &Caller) -> Result<()> {
        let db = &caller.app.db;
        let open = [
            first_open::<alert_group::Model>(db, alert_group::Column::ResolvedAt, &self.labelled_groups)
                .await?,
            first_open::<run::Model>(db, run::Column::FinishedAt, &self.runs).await?,
            first_open::<approval::Model>(db, approval::Column::DecidedAt, &self.approvals).await?,
            first_open::<intervention::Model>(db, intervention::Column::CompletedAt, &self.interventions)
                .await?,
            first_open::<delivery::Model>(db, delivery::Column::FinishedAt, &self.deliveries).await?,
        ];
        match open.into_iter().flatten().next() {
            Some((noun, id)) => Err(Error::conflict(format!(
                "the {noun} {id} of this conversation is still open; end it first"
            ))
            .with("id", id)),
            None => Ok(()),
        }
    }
}
