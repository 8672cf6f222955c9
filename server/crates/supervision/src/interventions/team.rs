//! Interventions on a team. Each member gets a child intervention, opened in the same transaction that records it on
//! the parent, so a crash can neither duplicate nor lose one.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Kind, Result},
    jobs::{self, Job, JobKind},
    validate,
};
use watchbill_entity::{
    AgentId, InterventionId, TeamId, Timestamp, agent,
    intervention::{
        self, ActionDetails, Column, InterventionOutcome, InterventionStatus, InterventionType, Member,
        MemberStatus,
    },
};
use watchbill_fleet::agents;
use watchbill_policy::{MAX_STAGGER_SECONDS, RestartMode};

use super::{Origin, Request, Target, core_type, holds, lock, open, status, target::parse_detail};

const DEFAULT_STAGGER_SECONDS: u32 = 5;
const TEAM_ONLY_KEYS: [&str; 3] = ["restart_mode", "stagger_seconds", "rollback_plan"];

#[derive(Serialize, Deserialize)]
pub struct StepTeam {
    pub(super) id: InterventionId,
}

impl Job for StepTeam {
    const KIND: JobKind = JobKind::StepTeamIntervention;
}

/// The seconds between one member finishing and the next starting. `None` starts all members at once.
pub(super) struct Stagger(Option<u32>);

impl Stagger {
    pub fn of(kind: InterventionType, details: &ActionDetails) -> Result<Self> {
        let seconds = parse_detail::<u32>(details, "stagger_seconds", "a whole number of seconds")?;
        let seconds = seconds
            .map(|seconds| {
                validate::within("action_details.stagger_seconds", seconds, 0..=MAX_STAGGER_SECONDS)
            })
            .transpose()?;
        let mode = parse_detail(details, "restart_mode", "`all_at_once` or `staggered`")?;
        let usual = seconds.is_some() || kind == InterventionType::TeamRestart;
        let is_staggered = mode.map_or(usual, |mode: RestartMode| mode == RestartMode::Staggered);
        Ok(Self(is_staggered.then(|| seconds.unwrap_or(DEFAULT_STAGGER_SECONDS))))
    }

    pub fn write_to(&self, details: &mut ActionDetails) {
        let mode = if self.0.is_some() { RestartMode::Staggered } else { RestartMode::AllAtOnce };
        details.other.insert("restart_mode".to_owned(), json!(mode));
        details.other.extend(self.0.map(|seconds| ("stagger_seconds".to_owned(), json!(seconds))));
    }
}

/// The team's members, all WAITING, in agent lock order. A revert includes only the members for which the original
/// opened an intervention.
pub(super) async fn initial_members(
    tx: &Tx,
    team_id: TeamId,
    reverts: Option<&intervention::Model>,
) -> Result<Vec<Member>> {
    let mut agents = agent::Entity::find()
        .filter(agent::Column::TeamId.eq(team_id))
        .order_by_asc(agent::Column::Id)
        .all(tx)
        .await?;
    if let Some(original) = reverts {
        agents.retain(|agent| {
            original
                .members
                .iter()
                .any(|member| member.agent_id == agent.id && member.intervention_id.is_some())
        });
    }
    let waiting = |agent: agent::Model| Member {
        agent_id: agent.id,
        name: agent.name,
        status: MemberStatus::Waiting,
        intervention_id: None,
        note: None,
    };
    Ok(agents.into_iter().map(waiting).collect())
}

pub async fn step_team(tx: &Tx, StepTeam { id }: StepTeam) -> Result<()> {
    step(tx, &mut lock(tx, id).await?.1).await
}

/// Advances a team intervention: updates its members' statuses, starts the members that are due, and ends it when
/// all have finished or one has failed.
pub(super) async fn step(tx: &Tx, whole: &mut intervention::Model) -> Result<()> {
    if whole.status != InterventionStatus::Executing && !has_member_with(whole, MemberStatus::Executing) {
        return Ok(());
    }
    let before = whole.members.clone();
    let last_end = sync_member_statuses(tx, whole).await?;
    if whole.status == InterventionStatus::Executing {
        start_due(tx, whole, last_end).await?;
        if let Some(Member { name, note, .. }) =
            whole.members.iter().find(|member| member.status == MemberStatus::Failed)
        {
            let cause = validate::storable_text(&format!(
                "It halted at {name}. {}",
                note.as_deref().unwrap_or_default()
            ));
            skip_remaining_members(tx, whole).await?;
            return status::fail(tx, whole, InterventionOutcome::Failed, cause).await;
        }
        if !has_member_with(whole, MemberStatus::Waiting) && !has_member_with(whole, MemberStatus::Executing)
        {
            return status::complete(tx, whole).await;
        }
    }
    if whole.members != before {
        whole.updated_at = tx.now;
        db::update(tx, whole).await?;
    }
    Ok(())
}

fn has_member_with(whole: &intervention::Model, status: MemberStatus) -> bool {
    whole.members.iter().any(|member| member.status == status)
}

/// Copies the results of finished child interventions to their members, and returns when the latest one finished.
async fn sync_member_statuses(tx: &Tx, whole: &mut intervention::Model) -> Result<Option<Timestamp>> {
    let under_way: Vec<InterventionId> =
        whole.members.iter().filter_map(|member| member.intervention_id).collect();
    let parts = db::find_in(tx, intervention::Entity::find(), Column::Id, &under_way).await?;
    for member in whole.members.iter_mut().filter(|member| member.status == MemberStatus::Executing) {
        if let Some(part) =
            parts.iter().find(|part| Some(part.id) == member.intervention_id && part.completed_at.is_some())
        {
            member.status = if part.status == InterventionStatus::Completed {
                MemberStatus::Completed
            } else {
                MemberStatus::Failed
            };
            member.note = part.error_message.clone();
        }
    }
    Ok(parts.iter().filter_map(|part| part.completed_at).max())
}

async fn start_due(tx: &Tx, whole: &mut intervention::Model, last_end: Option<Timestamp>) -> Result<()> {
    let Stagger(stagger) = Stagger::of(whole.intervention_type, &whole.action_details)?;
    while let Some(place) = whole.members.iter().position(|member| member.status == MemberStatus::Waiting) {
        if has_member_with(whole, MemberStatus::Failed)
            || (stagger.is_some() && has_member_with(whole, MemberStatus::Executing))
        {
            break;
        }
        let due = stagger.zip(last_end).map(|(seconds, end)| end + Duration::from_secs(seconds.into()));
        if let Some(due) = due.filter(|due| *due > tx.now) {
            return jobs::enqueue(tx, StepTeam { id: whole.id }, due).await;
        }
        let started = start(tx, whole, whole.members[place].agent_id).await;
        let member = &mut whole.members[place];
        match started {
            Ok(id) => (member.status, member.intervention_id) = (MemberStatus::Executing, Some(id)),
            Err(refusal) if refusal.kind == Kind::Conflict => {
                (member.status, member.note) = (MemberStatus::Skipped, Some(refusal.message))
            }
            Err(refusal) if refusal.is_refusal() => {
                (member.status, member.note) = (MemberStatus::Failed, Some(refusal.message))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn start(tx: &Tx, whole: &intervention::Model, agent_id: AgentId) -> Result<InterventionId> {
    let mut agent = agents::lock(tx, agent_id).await?;
    let kind = core_type(whole.intervention_type)
        .for_member()
        .ok_or_else(|| Error::internal("it is no action on a team"))?;
    if agent.team_id != Some(whole.target_id.typed()) {
        return Err(Error::conflict(format!("`{}` has left the team", agent.name)));
    }
    if agent.terminated && kind.is_destructive() {
        return Err(Error::conflict(format!("`{}` is terminated", agent.name)));
    }
    let mut details = whole.action_details.0.clone();
    details.other.retain(|key, _| !TEAM_ONLY_KEYS.contains(&key.as_str()));
    let request = Request {
        kind: kind.into(),
        supervisor_id: whole.supervisor_id,
        reason: whole.reason.clone(),
        details,
        approval_required: false,
        asker: status::asker(whole),
        authority: whole.authority,
        origin: Origin::Team { parent_id: whole.id, unattended: whole.unattended },
    };
    Ok(open(tx, Target::Agent(&mut agent), request).await?.id)
}

/// Skips the members that have not started. Those whose commands were already issued run to the end, since a command
/// cannot be recalled.
async fn skip_remaining_members(tx: &Tx, whole: &mut intervention::Model) -> Result<()> {
    for member in whole.members.iter_mut() {
        let is_spared = match (member.status, member.intervention_id) {
            (MemberStatus::Executing, Some(id)) => withdraw_if_queued(tx, id).await?,
            (status, _) => status == MemberStatus::Waiting,
        };
        if is_spared {
            member.status = MemberStatus::Skipped;
            member.note = Some("It was not reached.".to_owned());
        }
    }
    Ok(())
}

async fn withdraw_if_queued(tx: &Tx, id: InterventionId) -> Result<bool> {
    let (_, mut part) = lock(tx, id).await?;
    if part.status != InterventionStatus::Approved || holds::suspends(part.intervention_type).is_some() {
        return Ok(false);
    }
    status::advance(tx, &tx.actor, &mut part, InterventionStatus::Executing).await?;
    let cause = "The action on its team ended before its turn.".to_owned();
    status::fail(tx, &mut part, InterventionOutcome::Failed, cause).await.map(|()| true)
}

pub async fn abort(caller: &Caller, id: InterventionId) -> Result<intervention::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<intervention::Model>(&tx, id).await?;
    let (_, mut whole) = lock(&tx, id).await?;
    if core_type(whole.intervention_type).for_member().is_none()
        || whole.status != InterventionStatus::Executing
    {
        return Err(Error::conflict("only an action on a team that is EXECUTING can be aborted")
            .with("status", whole.status));
    }
    if whole.intervention_type == InterventionType::TeamQuarantine {
        // Aborting a quarantine leaves members free, so it needs the same authority as lifting one.
        caller.require_authority(&tx, whole.authority, &whole.requested_by, "asked for it").await?;
    }
    sync_member_statuses(&tx, &mut whole).await?;
    skip_remaining_members(&tx, &mut whole).await?;
    status::fail_quietly(
        &tx,
        &mut whole,
        InterventionOutcome::Failed,
        format!("Aborted by {}.", tx.actor.label),
    )
    .await?;
    tx.commit().await.map(|()| whole)
}
