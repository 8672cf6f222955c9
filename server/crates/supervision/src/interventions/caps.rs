//! Limits on how many restarts and terminations policies may cause without a person's approval.

use std::{collections::HashSet, time::Duration};

use sea_orm::{
    ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::LockType,
};
use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{
    AgentId, TeamId, agent,
    intervention::{
        self, Column,
        InterventionType::{self, AgentRestart, AgentTerminate, TeamRestart, TeamTerminate},
        Member,
    },
    team,
};

use super::Target;

const MAX_RESTARTS: u64 = 3;
const RESTART_WINDOW: Duration = Duration::from_secs(3_600);
/// One in this many of a team's members, and at least one, may be restarted or terminated unattended within
/// `TEAM_SHARE_WINDOW`.
const TEAM_SHARE_DIVISOR: i32 = 4;
const TEAM_SHARE_WINDOW: Duration = Duration::from_secs(600);

/// If the action would exceed a limit and so needs approval, returns the reason.
pub(super) async fn exceeded(
    tx: &Tx,
    target: &Target<'_>,
    kind: InterventionType,
    members: &[Member],
) -> Result<Option<String>> {
    let (team_id, hit) = match (target, kind) {
        (Target::Agent(agent), AgentRestart | AgentTerminate) => {
            (agent.team_id, vec![(agent.id, &agent.name)])
        }
        (Target::Team(team), TeamRestart | TeamTerminate) => {
            (Some(team.id), members.iter().map(|member| (member.agent_id, &member.name)).collect())
        }
        _ => return Ok(None),
    };
    if let Some(team_id) = team_id
        && let Some(cause) = share_exceeded(tx, team_id, hit.iter().map(|(id, _)| *id).collect()).await?
    {
        return Ok(Some(cause));
    }
    for (id, name) in hit.into_iter().filter(|_| matches!(kind, AgentRestart | TeamRestart)) {
        if recent_unattended(tx, RESTART_WINDOW, &[AgentRestart])
            .filter(Column::TargetId.eq(id))
            .count(tx)
            .await?
            >= MAX_RESTARTS
        {
            return Ok(Some(format!(
                "{name} has been restarted unattended {MAX_RESTARTS} times in the last hour"
            )));
        }
    }
    Ok(None)
}

fn recent_unattended(tx: &Tx, within: Duration, kinds: &[InterventionType]) -> Select<intervention::Entity> {
    intervention::Entity::find()
        .filter(Column::Unattended.eq(true))
        .filter(Column::InterventionType.is_in(kinds.iter().copied()))
        .filter(Column::CreatedAt.gt(tx.now - within))
}

async fn share_exceeded(tx: &Tx, team_id: TeamId, mut hit: HashSet<AgentId>) -> Result<Option<String>> {
    // Lock the team, so that concurrent actions on two members cannot both pass the limit check.
    let Some(team) = team::Entity::find_by_id(team_id).lock(LockType::NoKeyUpdate).one(tx).await? else {
        return Ok(None);
    };
    let members = agent::Entity::find()
        .filter(agent::Column::TeamId.eq(team_id))
        .select_only()
        .column(agent::Column::Id);
    let earlier = recent_unattended(tx, TEAM_SHARE_WINDOW, &[AgentRestart, AgentTerminate])
        .filter(Column::TargetId.in_subquery(members.into_query()));
    hit.extend(earlier.select_only().column(Column::TargetId).into_tuple::<AgentId>().all(tx).await?);
    let count = hit.len();
    let allowed = (team.member_count / TEAM_SHARE_DIVISOR).max(1);
    Ok((count > allowed.unsigned_abs() as usize).then(|| {
        format!("it would make {count} agents of the team {} restarted or terminated unattended in ten minutes, and {allowed} may be", team.name)
    }))
}
