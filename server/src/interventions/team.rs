//! Actions on a team. Each member gets an intervention of its own, opened in the same transaction
//! that notes it on the team's, so after a crash none is opened twice and none is forgotten.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_entity::{
    Id, Timestamp, agent,
    intervention::{
        self, ActionDetails, Column, InterventionOutcome, InterventionStatus, InterventionType, Member,
        MemberStatus,
    },
};
use watchbill_policy::{MAX_STAGGER_SECONDS, RestartMode};

use super::{Origin, Request, Target, holds, lock, open, pure, status, target::detail};
use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Kind, Result},
    fleet::agents,
    jobs::{self, Job},
    validate,
};

const USUAL_STAGGER_SECONDS: u32 = 5;
const PACE_KEYS: [&str; 3] = ["restart_mode", "stagger_seconds", "rollback_plan"];

#[derive(Serialize, Deserialize)]
pub struct StepTeam {
    pub(super) id: Id,
}

impl Job for StepTeam {
    const KIND: &'static str = "step_team_intervention";
}

/// The seconds from one member's end to the next one's start; `None` is all at once.
pub(super) struct Pace(Option<u32>);

impl Pace {
    pub fn of(kind: InterventionType, details: &ActionDetails) -> Result<Self> {
        let seconds = detail::<u32>(details, "stagger_seconds", "a whole number of seconds")?;
        let seconds = seconds
            .map(|seconds| {
                validate::within("action_details.stagger_seconds", seconds, 0..=MAX_STAGGER_SECONDS)
            })
            .transpose()?;
        let mode = detail(details, "restart_mode", "`all_at_once` or `staggered`")?;
        let usual = seconds.is_some() || kind == InterventionType::TeamRestart;
        let is_staggered = mode.map_or(usual, |mode: RestartMode| mode == RestartMode::Staggered);
        Ok(Self(is_staggered.then(|| seconds.unwrap_or(USUAL_STAGGER_SECONDS))))
    }

    pub fn write_to(&self, details: &mut ActionDetails) {
        let mode = if self.0.is_some() { RestartMode::Staggered } else { RestartMode::AllAtOnce };
        details.other.insert("restart_mode".to_owned(), json!(mode));
        details.other.extend(self.0.map(|seconds| ("stagger_seconds".to_owned(), json!(seconds))));
    }
}

/// The team's members, in the order in which agents are locked. A reversal takes only those that were changed.
pub(super) async fn roll_call(
    tx: &Tx,
    team_id: Id,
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

/// Catches up with the members' interventions, starts those whose turn has come, and ends when all have.
pub(super) async fn step(tx: &Tx, whole: &mut intervention::Model) -> Result<()> {
    if whole.status != InterventionStatus::Executing && !has(whole, MemberStatus::Executing) {
        return Ok(());
    }
    let before = whole.members.clone();
    let last_end = catch_up(tx, whole).await?;
    if whole.status == InterventionStatus::Executing {
        start_due(tx, whole, last_end).await?;
        if let Some(Member { name, note, .. }) =
            whole.members.iter().find(|member| member.status == MemberStatus::Failed)
        {
            let cause =
                validate::remark(&format!("It halted at {name}. {}", note.as_deref().unwrap_or_default()));
            spare_the_rest(tx, whole).await?;
            return status::fail(tx, whole, InterventionOutcome::Failed, cause).await;
        }
        if !has(whole, MemberStatus::Waiting) && !has(whole, MemberStatus::Executing) {
            return status::complete(tx, whole).await;
        }
    }
    if whole.members != before {
        whole.updated_at = tx.now;
        db::update(tx, whole).await?;
    }
    Ok(())
}

fn has(whole: &intervention::Model, status: MemberStatus) -> bool {
    whole.members.iter().any(|member| member.status == status)
}

/// Gives the time at which a member last ended.
async fn catch_up(tx: &Tx, whole: &mut intervention::Model) -> Result<Option<Timestamp>> {
    let under_way: Vec<Id> = whole.members.iter().filter_map(|member| member.intervention_id).collect();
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
    let Pace(stagger) = Pace::of(whole.intervention_type, &whole.action_details)?;
    while let Some(place) = whole.members.iter().position(|member| member.status == MemberStatus::Waiting) {
        if has(whole, MemberStatus::Failed) || (stagger.is_some() && has(whole, MemberStatus::Executing)) {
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

async fn start(tx: &Tx, whole: &intervention::Model, agent_id: Id) -> Result<Id> {
    let mut agent = agents::lock(tx, agent_id).await?;
    let kind = pure(whole.intervention_type)
        .for_member()
        .ok_or_else(|| Error::internal("it is no action on a team"))?;
    if agent.team_id != Some(whole.target_id) {
        return Err(Error::conflict(format!("`{}` has left the team", agent.name)));
    }
    if agent.terminated && kind.is_destructive() {
        return Err(Error::conflict(format!("`{}` is terminated", agent.name)));
    }
    let mut details = whole.action_details.0.clone();
    details.other.retain(|key, _| !PACE_KEYS.contains(&key.as_str()));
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

/// Members whose commands are out go on to their end, since those cannot be called back.
async fn spare_the_rest(tx: &Tx, whole: &mut intervention::Model) -> Result<()> {
    for member in whole.members.iter_mut() {
        let is_spared = match (member.status, member.intervention_id) {
            (MemberStatus::Executing, Some(id)) => withdraw_if_queued(tx, id).await?,
            (status, _) => status == MemberStatus::Waiting,
        };
        if is_spared {
            (member.status, member.note) = (MemberStatus::Skipped, Some("It was not reached.".to_owned()));
        }
    }
    Ok(())
}

async fn withdraw_if_queued(tx: &Tx, id: Id) -> Result<bool> {
    let (_, mut part) = lock(tx, id).await?;
    if part.status != InterventionStatus::Approved || holds::suspends(part.intervention_type).is_some() {
        return Ok(false);
    }
    status::advance(tx, &tx.actor, &mut part, InterventionStatus::Executing).await?;
    let cause = "The action on its team ended before its turn.".to_owned();
    status::fail(tx, &mut part, InterventionOutcome::Failed, cause).await.map(|()| true)
}

pub async fn abort(caller: &Caller, id: Id) -> Result<intervention::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<intervention::Model>(&tx, id).await?;
    let (_, mut whole) = lock(&tx, id).await?;
    if pure(whole.intervention_type).for_member().is_none() || whole.status != InterventionStatus::Executing {
        return Err(Error::conflict("only an action on a team that is EXECUTING can be aborted")
            .with("status", whole.status));
    }
    if whole.intervention_type == InterventionType::TeamQuarantine {
        // Stopping a quarantine halfway is as good as lifting it.
        caller.require_authority(&tx, whole.authority, &whole.requested_by, "asked for it").await?;
    }
    catch_up(&tx, &mut whole).await?;
    spare_the_rest(&tx, &mut whole).await?;
    status::fail_quietly(
        &tx,
        &mut whole,
        InterventionOutcome::Failed,
        format!("Aborted by {}.", tx.actor.label),
    )
    .await?;
    tx.commit().await.map(|()| whole)
}
