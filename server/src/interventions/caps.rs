//! How much a policy may destroy with nobody asked.

use std::{collections::HashSet, time::Duration};

use sea_orm::{
    ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::LockType,
};
use watchbill_entity::{
    Id, agent,
    intervention::{
        self, Column,
        InterventionType::{self, AgentRestart, AgentTerminate, TeamRestart, TeamTerminate},
        Member,
    },
    team,
};

use super::Target;
use crate::{db::Tx, error::Result};

const RESTARTS: u64 = 3;
const RESTARTS_WITHIN: Duration = Duration::from_secs(3_600);
const TEAM_SHARE: i32 = 4;
const SHARE_WITHIN: Duration = Duration::from_secs(600);

/// Why this must wait for a person after all, if it must.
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
        if lately(tx, RESTARTS_WITHIN, &[AgentRestart]).filter(Column::TargetId.eq(id)).count(tx).await?
            >= RESTARTS
        {
            return Ok(Some(format!(
                "{name} has been restarted unattended {RESTARTS} times in the last hour"
            )));
        }
    }
    Ok(None)
}

fn lately(tx: &Tx, within: Duration, kinds: &[InterventionType]) -> Select<intervention::Entity> {
    intervention::Entity::find()
        .filter(Column::Unattended.eq(true))
        .filter(Column::InterventionType.is_in(kinds.iter().copied()))
        .filter(Column::CreatedAt.gt(tx.now - within))
}

async fn share_exceeded(tx: &Tx, team_id: Id, mut hit: HashSet<Id>) -> Result<Option<String>> {
    // Locked, so that two members cannot both take the last place.
    let Some(team) = team::Entity::find_by_id(team_id).lock(LockType::NoKeyUpdate).one(tx).await? else {
        return Ok(None);
    };
    let members = agent::Entity::find()
        .filter(agent::Column::TeamId.eq(team_id))
        .select_only()
        .column(agent::Column::Id);
    let earlier = lately(tx, SHARE_WITHIN, &[AgentRestart, AgentTerminate])
        .filter(Column::TargetId.in_subquery(members.into_query()));
    hit.extend(earlier.select_only().column(Column::TargetId).into_tuple::<Id>().all(tx).await?);
    let (count, allowed) = (hit.len(), (team.member_count / TEAM_SHARE).max(1));
    Ok((count > allowed.unsigned_abs() as usize).then(|| {
        format!("it would make {count} agents of the team {} restarted or terminated unattended in ten minutes, and {allowed} may be", team.name)
    }))
}
