//! Loads the data that the built-in sensors examine. Queries are limited by count rather than by age, so that time
//! alone never changes the cycle's fingerprint.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select,
    sea_query::ExprTrait,
};
use serde::Serialize;
use watchbill_base::{auth::Subtree, db, error::Result};
use watchbill_entity::{
    AnyId, JsonText, PolicyId, SupervisorId, Timestamp, agent,
    alert_group::{self, Severity},
    approval::{self, ApprovalKind, ApprovalStatus},
    assignment,
    intervention::{self, InterventionStatus, InterventionType},
    policy,
    run::{self, EndReason, RunStatus},
    supervisor,
    task::{self, TaskStatus},
};
use watchbill_policy::AgentState;
use watchbill_supervision::{policies::assignments, tasks::eligible_agents};

use crate::cycle::fingerprint::is_untouched_candidate;

/// How many of the latest rows of each kind are read.
const MAX_ROWS: u64 = 2_000;
/// A policy must have judged this many events before it is reported as never matching. `Evidence::traffic` counts in
/// the same unit.
pub const TRAFFIC_STEP: u64 = 1_000;

/// A summary of the alert groups that share a name and a supervisor.
#[derive(Serialize)]
pub struct AlertSummary {
    pub supervisor_id: SupervisorId,
    pub name: String,
    pub groups: usize,
    /// Whether any one group has had `PERSISTENT_ALERT_COUNT` alerts or more. The count itself would change the
    /// fingerprint with every alert.
    pub is_persistent: bool,
    pub is_open: bool,
    pub severity: Severity,
    #[serde(skip)]
    pub latest: String,
    #[serde(skip)]
    pub last_at: Timestamp,
}

pub const PERSISTENT_ALERT_COUNT: i64 = 10;

/// How many times `what` has happened under one supervisor.
#[derive(Serialize)]
pub struct Tally<T> {
    pub supervisor_id: SupervisorId,
    pub what: T,
    pub times: usize,
    #[serde(skip)]
    pub last_at: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct PolicyStats {
    pub id: PolicyId,
    pub name: String,
    pub version: i32,
    pub judges_events: bool,
    pub is_guard: bool,
    pub score: f64,
    pub outcomes: i32,
    /// How many of the policy's approvals a person has decided. `approved` counts those granted without edits.
    pub asked: usize,
    pub approved: usize,
}

#[derive(Serialize)]
pub struct Evidence {
    pub supervisors: BTreeMap<SupervisorId, String>,
    pub alerts: Vec<AlertSummary>,
    /// Counted by error message.
    pub failed_tasks: Vec<Tally<String>>,
    pub ended_runs: Vec<Tally<EndReason>>,
    /// Counted by intervention type and target name.
    pub failed_interventions: Vec<Tally<(InterventionType, String)>>,
    /// Tasks that no agent can do, counted by the capability that they need, if any.
    pub unserved_tasks: Vec<Tally<Option<String>>>,
    pub policies: Vec<PolicyStats>,
    /// The subtree's event count divided by `TRAFFIC_STEP`, so that the fingerprint does not change with every
    /// event.
    pub traffic: u64,
}

fn tally<T: Ord>(each: impl IntoIterator<Item = (SupervisorId, T, Option<Timestamp>)>) -> Vec<Tally<T>> {
    let mut counts = BTreeMap::new();
    for (supervisor_id, what, at) in each {
        let (times, last_at) = counts.entry((supervisor_id, what)).or_insert((0, None));
        *times += 1;
        *last_at = Ord::max(*last_at, at);
    }
    let tally = |((supervisor_id, what), (times, last_at))| Tally { supervisor_id, what, times, last_at };
    counts.into_iter().map(tally).collect()
}

macro_rules! latest {
    ($table:ident, $subtree:expr) => {
        $table::Entity::find()
            .filter($subtree.holds($table::Column::SupervisorId))
            .order_by_desc($table::Column::Id)
            .limit(MAX_ROWS)
    };
}

impl Evidence {
    pub async fn read(db: &impl ConnectionTrait, supervisor_id: SupervisorId) -> Result<Self> {
        let subtree = Subtree(Some(supervisor_id));
        let supervisors =
            supervisor::Entity::find().filter(subtree.holds(supervisor::Column::Id)).all(db).await?;
        // Tasks created by a run are left out, since they hold the run's content. So are failed tasks with no
        // attempts, which failed only because a prerequisite did.
        let own_tasks = latest!(task, subtree).filter(task::Column::RunId.is_null());
        let failed = own_tasks
            .clone()
            .filter(task::Column::Status.eq(TaskStatus::Failed))
            .filter(task::Column::Attempts.gt(0));
        let failed = failed
            .select_only()
            .columns([task::Column::SupervisorId, task::Column::Error, task::Column::FinishedAt])
            .into_tuple::<(SupervisorId, Option<String>, Option<Timestamp>)>();
        let runs = latest!(run, subtree)
            .filter(run::Column::Status.eq(RunStatus::Failed).or(run::Column::Reason.eq(EndReason::NoRoute)));
        let runs = runs
            .select_only()
            .columns([run::Column::SupervisorId, run::Column::Reason, run::Column::FinishedAt])
            .into_tuple::<(SupervisorId, EndReason, Option<Timestamp>)>();
        let interventions = latest!(intervention, subtree)
            .filter(intervention::Column::Status.eq(InterventionStatus::Failed));
        let states = watchbill_fleet::agents::in_service().filter(subtree.holds(agent::Column::SupervisorId));
        let states = states.select_only().column(agent::Column::State).into_tuple::<JsonText<AgentState>>();
        Ok(Self {
            supervisors: supervisors.into_iter().map(|it| (it.id, it.name)).collect(),
            alerts: alerts(latest!(alert_group, subtree).all(db).await?),
            failed_tasks: tally(
                failed.all(db).await?.into_iter().map(|(id, error, at)| (id, error.unwrap_or_default(), at)),
            ),
            ended_runs: tally(runs.all(db).await?),
            failed_interventions: tally(
                interventions
                    .all(db)
                    .await?
                    .into_iter()
                    .map(|it| (it.supervisor_id, (it.intervention_type, it.target_name), it.completed_at)),
            ),
            unserved_tasks: unserved(db, subtree, own_tasks).await?,
            policies: policies(db, subtree).await?,
            traffic: states.all(db).await?.iter().map(|state| state.event_count).sum::<u64>() / TRAFFIC_STEP,
        })
    }

    pub fn name_of(&self, supervisor_id: SupervisorId) -> &str {
        self.supervisors.get(&supervisor_id).map_or("", String::as_str)
    }
}

fn alerts(newest_first: Vec<alert_group::Model>) -> Vec<AlertSummary> {
    let mut by_name = BTreeMap::new();
    for group in newest_first {
        let all = by_name.entry((group.supervisor_id, group.name.clone())).or_insert_with(|| AlertSummary {
            supervisor_id: group.supervisor_id,
            name: group.name,
            groups: 0,
            is_persistent: false,
            is_open: false,
            severity: group.severity,
            latest: group.correlation_summary,
            last_at: group.last_alert_at,
        });
        all.groups += 1;
        all.last_at = Ord::max(all.last_at, group.last_alert_at);
        all.is_persistent |= group.alert_count >= PERSISTENT_ALERT_COUNT;
        all.is_open |= group.resolved_at.is_none();
        all.severity = Ord::max(all.severity, group.severity);
    }
    by_name.into_values().collect()
}

async fn unserved(
    db: &impl ConnectionTrait,
    subtree: Subtree,
    tasks: Select<task::Entity>,
) -> Result<Vec<Tally<Option<String>>>> {
    let waiting = [TaskStatus::Candidate, TaskStatus::Planned, TaskStatus::Blocked, TaskStatus::Queued];
    let tasks = tasks.filter(task::Column::Status.is_in(waiting)).all(db).await?;
    let eligible_agents = eligible_agents::under(db, subtree).await?;
    let unserved = tasks.into_iter().filter(|task| {
        !is_untouched_candidate(task) && !eligible_agents.iter().any(|agent| agent.can_do(task))
    });
    Ok(tally(unserved.map(|task| (task.supervisor_id, task.required_capability, Some(task.created_at)))))
}

async fn policies(db: &impl ConnectionTrait, subtree: Subtree) -> Result<Vec<PolicyStats>> {
    let assigned =
        assignments::in_force().filter(subtree.holds(assignment::Column::SupervisorId)).all(db).await?;
    let assigned: Vec<PolicyId> =
        assigned.iter().map(|it| it.policy_id).collect::<BTreeSet<_>>().into_iter().collect();
    let active =
        policy::Entity::find().filter(policy::Column::IsActive.eq(true)).order_by_asc(policy::Column::Id);

    let answered = latest!(approval, subtree)
        .filter(approval::Column::Kind.is_in([
            ApprovalKind::Call,
            ApprovalKind::Dispatch,
            ApprovalKind::Intervention,
        ]))
        .filter(approval::Column::Status.ne(ApprovalStatus::Pending))
        .filter(approval::Column::Expired.eq(false))
        .filter(approval::Column::Withdrawn.eq(false))
        .all(db)
        .await?;
    let subjects: Vec<AnyId> =
        answered.iter().filter(|it| it.kind == ApprovalKind::Intervention).map(|it| it.subject_id).collect();
    let interventions =
        db::find_in(db, intervention::Entity::find(), intervention::Column::Id, &subjects).await?;
    let askers: BTreeMap<AnyId, PolicyId> =
        interventions.iter().filter_map(|it| Some((it.id.untyped(), it.policy_id?))).collect();
    let mut answers = BTreeMap::<PolicyId, (usize, usize)>::new();
    for approval in &answered {
        let call = approval.held_call.as_deref();
        let is_plain_yes =
            approval.status == ApprovalStatus::Approved && call.is_none_or(|call| call.edited_args.is_none());
        let holders = call.into_iter().flat_map(|call| call.policies.iter().map(|holder| holder.id));
        for policy_id in holders.chain(askers.get(&approval.subject_id).copied()) {
            let (asked, approved) = answers.entry(policy_id).or_default();
            *asked += 1;
            *approved += usize::from(is_plain_yes);
        }
    }

    let describe = |policy: policy::Model| {
        use policy::PolicyType::{Coordination, Escalation, Guard, Intervention};
        let (asked, approved) = answers.get(&policy.id).copied().unwrap_or_default();
        PolicyStats {
            id: policy.id,
            name: policy.name,
            version: policy.version,
            judges_events: [Intervention, Coordination, Escalation, Guard].contains(&policy.policy_type),
            is_guard: policy.policy_type == Guard,
            score: policy.effectiveness_score,
            outcomes: policy.total_evaluations,
            asked,
            approved,
        }
    };
    Ok(db::find_in(db, active, policy::Column::Id, &assigned).await?.into_iter().map(describe).collect())
}
