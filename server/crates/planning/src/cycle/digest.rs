//! Builds a supervisor's digest. The ranking and the sensor results come from the last cycle; everything else is
//! read from the current state.

use async_graphql::SimpleObject;
use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    sea_query::Condition,
};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    edits::{EditVersion, Editable},
    error::Result,
};
use watchbill_entity::{
    AlertGroupId, ApprovalId, CycleId, SupervisorId, TaskId, Timestamp,
    alert_group::{self, Severity},
    approval::{self, ApprovalKind, ApprovalStatus},
    cycle::{self, CycleSettings, Degraded, Outcome, Reason, SensorTally},
    supervisor,
    task::TaskStatus,
};

use super::rank;
use crate::roadmaps::{
    items::{GraphAnalysis, Stage, WorkItem},
    rulings::awaits_review,
    task_graph::{TaskGraph, revision},
};

const MAX_LISTED: u64 = 200;

/// A question that waits for a person.
#[derive(Clone, Serialize, Deserialize, SimpleObject)]
#[graphql(name = "DigestGate")]
pub struct Gate {
    /// The approval that answers it.
    pub approval_id: ApprovalId,
    /// Which gate it waits at.
    pub gate: ApprovalKind,
    /// What it is about.
    pub subject: String,
    /// What happens if nobody answers.
    pub default_outcome: String,
    /// When that happens.
    pub deadline: Timestamp,
    /// The supervisor that it has been escalated to.
    pub escalated_to: Option<String>,
    /// The page where a person decides it.
    pub link: String,
}

/// An unresolved alert group that has gone up the tree.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct EscalatedAlert {
    /// The group's id.
    pub id: AlertGroupId,
    /// How bad it is.
    pub severity: Severity,
    /// What it is about.
    pub summary: String,
    /// Where it stands, and why.
    pub escalation: String,
    /// Who is on it.
    pub acknowledged_by: Option<String>,
}

/// A digest's first part.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct NeedsDecision {
    /// The nearest deadline first, and at most 200.
    pub gates: Vec<Gate>,
    /// How many more there are.
    pub more_gates: u32,
    /// The latest 200.
    pub escalations: Vec<EscalatedAlert>,
    /// Tasks that failed, or that completed and have acceptance outcomes, until they are accepted or reopened.
    pub awaiting_review: Vec<WorkItem>,
}

impl NeedsDecision {
    pub fn count(&self) -> usize {
        self.gates.len() + self.more_gates as usize + self.escalations.len() + self.awaiting_review.len()
    }
}

/// A digest's fourth part.
#[derive(Serialize, Deserialize, SimpleObject)]
#[graphql(name = "BlockedWork")]
pub struct Blocked {
    /// Each waits only for work that is under way.
    pub clears_itself: Vec<WorkItem>,
    /// Each stays until a person acts.
    pub needs_person: Vec<WorkItem>,
}

/// A task of the ranked set.
#[derive(Clone, Serialize, Deserialize, SimpleObject)]
pub struct RankedItem {
    /// Its place, from 1.
    pub rank: u32,
    /// The sum of its reasons' points.
    pub points: i32,
    /// Why it stands there.
    pub reasons: Vec<Reason>,
    /// Whether this cycle surfaced it.
    pub is_new: bool,
    /// Whether approving the set would queue it: it is undecided, unchanged, and all it depends on can be done.
    pub is_open: bool,
    /// The task as it is now.
    pub item: WorkItem,
}

/// The cycle that a digest comes from.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct Cycle {
    /// A cycle over unchanged state gives the same one again.
    pub id: CycleId,
    /// When it ran.
    pub at: Timestamp,
    /// Who started it.
    pub by: String,
    /// A digest of its inputs.
    pub fingerprint: String,
    /// What each sensor gave.
    pub sensors: Vec<SensorTally>,
}

/// What a subtree needs of its operator.
#[derive(Serialize, Deserialize, SimpleObject)]
#[graphql(complex)]
pub struct Digest {
    /// Whose it is.
    pub supervisor_id: SupervisorId,
    /// That supervisor's name.
    pub supervisor_name: String,
    /// Its page in the dashboard.
    pub link: String,
    /// When it was read.
    pub as_of: Timestamp,
    /// Null until a cycle has run.
    pub cycle: Option<Cycle>,
    /// Whether the cycle that was asked for found nothing changed, and so gave the earlier digest.
    pub unchanged: bool,
    /// Whether none of it was stored.
    pub dry_run: bool,
    /// Whether a cycle is running now.
    pub is_running: bool,
    /// Its schedule.
    pub settings: CycleSettings,
    /// Pass it as `basedOn` with a change of the schedule.
    #[serde(skip)]
    pub edit_version: EditVersion,
    /// When the schedule next runs a cycle.
    pub next_cycle_at: Option<Timestamp>,
    /// First: what waits for a person.
    pub needs_decision: NeedsDecision,
    /// Second: roadmap tasks and approved work with nothing in their way.
    pub ready_now: Vec<WorkItem>,
    /// Third: what this cycle surfaced, in rank order.
    pub new_this_cycle: Vec<RankedItem>,
    /// Fourth: what cannot start.
    pub blocked: Blocked,
    /// Fifth: every sensor that failed or did not run.
    pub degraded: Vec<Degraded>,
    /// The whole ranked set.
    pub ranked: Vec<RankedItem>,
    /// The pending approval of that set. For a part, approve it with `args: {tasks: [ids]}`.
    pub approval_id: Option<ApprovalId>,
    /// How many tasks could be approved, and are in no pending approval of this supervisor. A cycle asks about them.
    pub unasked: u32,
    /// What agents have in hand.
    pub in_flight: Vec<WorkItem>,
    /// What has been put off.
    pub deferred: Vec<WorkItem>,
}

/// The path of a supervisor's digest page in the dashboard.
pub fn path(supervisor_id: SupervisorId) -> String {
    format!("/digest/{supervisor_id}")
}

pub async fn get(caller: &Caller, supervisor_id: SupervisorId) -> Result<Digest> {
    Ok(get_with_task_graph(caller, supervisor_id).await?.0)
}

pub(super) async fn get_with_task_graph(
    caller: &Caller,
    supervisor_id: SupervisorId,
) -> Result<(Digest, TaskGraph)> {
    caller.require(Permission::Read)?;
    let db = &caller.app.db;
    let supervisor = caller.supervisor(db, supervisor_id).await?;
    let row = super::row(db, supervisor_id).await?;
    let task_graph = TaskGraph::load(caller.scope, db, supervisor_id).await?;
    Ok((compose(caller, db, &supervisor, &row, &task_graph).await?, task_graph))
}

pub(super) async fn compose(
    caller: &Caller,
    db: &impl ConnectionTrait,
    supervisor: &supervisor::Model,
    row: &cycle::Model,
    task_graph: &TaskGraph,
) -> Result<Digest> {
    let now = caller.app.clock.now();
    let analysis = GraphAnalysis::of(task_graph);
    let outcome = row.outcome.as_deref();
    let ranked = outcome.map(|outcome| ranked(&analysis, outcome)).unwrap_or_default();
    let rank_of: std::collections::HashMap<TaskId, u32> =
        ranked.iter().map(|it| (it.item.id, it.rank)).collect();
    let mut items: Vec<WorkItem> =
        task_graph.planned().filter(|it| !it.status.has_ended()).map(|it| analysis.item(it)).collect();
    items.sort_by_key(|item| (rank_of.get(&item.id).copied().unwrap_or(u32::MAX), -item.priority));
    let pick = |wanted: &dyn Fn(&WorkItem) -> bool| {
        items.iter().filter(|item| wanted(item)).cloned().collect::<Vec<_>>()
    };

    let (gates, more_gates) = gates(caller, db, supervisor).await?;
    let failure = row.failure.clone().map(|cause| Degraded { name: "cycle".to_owned(), cause });
    let approval_id = match outcome.and_then(|outcome| outcome.approval_id) {
        Some(id) => pending_approvals(now).filter(approval::Column::Id.eq(id)).one(db).await?.map(|it| it.id),
        None => None,
    };
    let asked = approval_id.map_or(0, |_| ranked.iter().filter(|item| item.is_open).count());
    let escalations = escalations(db, supervisor.id).await?;
    let awaiting_review =
        task_graph.planned().filter(|task| awaits_review(task)).map(|task| analysis.item(task)).collect();
    Ok(Digest {
        supervisor_id: supervisor.id,
        supervisor_name: supervisor.name.clone(),
        link: format!("{}{}", caller.app.config.site_url(), path(supervisor.id)),
        as_of: now,
        cycle: outcome.cloned().map(|Outcome { id, at, by, fingerprint, sensors, .. }| Cycle {
            id,
            at,
            by,
            fingerprint,
            sensors,
        }),
        unchanged: false,
        dry_run: false,
        is_running: row.running_until.is_some_and(|until| until > now),
        settings: row.settings.0.clone(),
        edit_version: row.edit_version(),
        next_cycle_at: row.next_at,
        needs_decision: NeedsDecision { gates, more_gates, escalations, awaiting_review },
        ready_now: pick(&|item| item.stage == Stage::Ready && item.status != TaskStatus::Candidate),
        new_this_cycle: ranked.iter().filter(|item| item.is_new).cloned().collect(),
        blocked: Blocked {
            clears_itself: pick(&|item| item.stage == Stage::Blocked && !item.needs_person()),
            needs_person: pick(&|item| item.stage == Stage::Blocked && item.needs_person()),
        },
        degraded: failure.into_iter().chain(outcome.into_iter().flat_map(|it| it.degraded.clone())).collect(),
        ranked,
        approval_id,
        unasked: analysis.approvable().len().saturating_sub(asked).try_into().unwrap_or(u32::MAX),
        in_flight: pick(&|item| item.stage == Stage::InFlight),
        deferred: pick(&|item| item.stage == Stage::Deferred),
    })
}

fn ranked(analysis: &GraphAnalysis, outcome: &Outcome) -> Vec<RankedItem> {
    let approvable = analysis.approvable();
    let item = |(rank, then): (u32, &cycle::Ranked)| {
        let task = analysis.task_graph.tasks.get(&then.id)?;
        Some(RankedItem {
            rank,
            points: rank::points(&then.reasons),
            reasons: then.reasons.clone(),
            is_new: then.is_new,
            is_open: approvable.contains(&task.id) && revision(task) == then.revision,
            item: analysis.item(task),
        })
    };
    (1..).zip(&outcome.ranked).filter_map(item).collect()
}

/// Selects the approvals that can still be decided. One past its deadline counts as denied, even before its expiry
/// job has run.
fn pending_approvals(now: Timestamp) -> sea_orm::Select<approval::Entity> {
    approval::Entity::find()
        .filter(approval::Column::Status.eq(ApprovalStatus::Pending))
        .filter(approval::Column::ExpiresAt.gt(now))
}

/// The subtree's pending approvals, nearest deadline first, and how many more there are beyond `MAX_LISTED`.
async fn gates(
    caller: &Caller,
    db: &impl ConnectionTrait,
    supervisor: &supervisor::Model,
) -> Result<(Vec<Gate>, u32)> {
    let owner = approval::Column::SupervisorId;
    let whole_servers = (caller.scope.is_none() && supervisor.parent_id.is_none()).then(|| owner.is_null());
    let here = Condition::any().add(Subtree(Some(supervisor.id)).holds(owner)).add_option(whole_servers);
    let waiting = pending_approvals(caller.app.clock.now()).filter(here);
    let more = waiting.clone().count(db).await?.saturating_sub(MAX_LISTED);
    let soonest = waiting
        .order_by_asc(approval::Column::ExpiresAt)
        .order_by_asc(approval::Column::Id)
        .limit(MAX_LISTED);
    let gates = soonest.all(db).await?.into_iter().map(|approval| gate(caller, approval));
    Ok((gates.collect(), more.try_into().unwrap_or(u32::MAX)))
}

pub fn gate(caller: &Caller, approval: approval::Model) -> Gate {
    let default_outcome = match approval.kind {
        ApprovalKind::Intervention => "It is not carried out.",
        ApprovalKind::Call => "The call is denied.",
        ApprovalKind::Proposal => "The policy stays as it is.",
        ApprovalKind::Plan => "The run ends without carrying out its plan.",
        ApprovalKind::Dispatch => "The agent is not given the work.",
        ApprovalKind::UnknownOutcome => "The tool is not called again.",
        ApprovalKind::Quality => "The response is not accepted.",
        ApprovalKind::Work => "Nothing is queued, and the next cycle asks again.",
    };
    let path = match (approval.kind, approval.supervisor_id) {
        (ApprovalKind::Work, Some(supervisor_id)) => path(supervisor_id),
        _ => format!("/approvals/{}", approval.id),
    };
    Gate {
        approval_id: approval.id,
        gate: approval.kind,
        subject: approval.summary,
        default_outcome: default_outcome.to_owned(),
        deadline: approval.expires_at,
        escalated_to: approval.escalation.map(|escalation| escalation.0.supervisor_name),
        link: format!("{}{path}", caller.app.config.site_url()),
    }
}

async fn escalations(db: &impl ConnectionTrait, supervisor_id: SupervisorId) -> Result<Vec<EscalatedAlert>> {
    use alert_group::Column;
    let groups = alert_group::Entity::find()
        .filter(Subtree(Some(supervisor_id)).holds(Column::SupervisorId))
        .filter(Column::ResolvedAt.is_null())
        .filter(Column::Escalation.is_not_null());
    let alert = |group: alert_group::Model| EscalatedAlert {
        id: group.id,
        severity: group.severity,
        summary: group.correlation_summary,
        escalation: group.escalation.map(|escalation| escalation.describe()).unwrap_or_default(),
        acknowledged_by: group.acknowledged_by,
    };
    Ok(groups.order_by_desc(Column::Id).limit(MAX_LISTED).all(db).await?.into_iter().map(alert).collect())
}
