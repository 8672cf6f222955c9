//! Refuses a rename that would stop a policy from matching.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use serde_json::json;
use watchbill_base::{
    auth::Subtree,
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, PolicyId, SupervisorId, TeamId, agent, assignment, policy, supervisor, team,
};

#[derive(Clone, Copy)]
pub enum Renamed {
    Agent(AgentId),
    Team(TeamId),
    Supervisor(SupervisorId),
    Policy(PolicyId),
}

/// The assignments that bind a supervisor.
async fn binding(tx: &Tx, id: SupervisorId) -> Result<Condition> {
    let home = db::get::<supervisor::Model>(tx, id).await?;
    Ok(Condition::all().add(assignment::Column::SupervisorId.is_in(home.lineage())))
}

/// Refuses if a policy that can see the record quotes its former name and not its present one.
pub async fn require_rules_follow(tx: &Tx, former: &str, renamed: Renamed) -> Result<()> {
    let (noun, fields, name, in_reach): (_, &[&str], _, _) = match renamed {
        Renamed::Agent(id) => {
            let agent: agent::Model = db::get(tx, id).await?;
            (
                "agent",
                &["agent.name", "event.agent", "'target'"],
                agent.name,
                binding(tx, agent.supervisor_id).await?,
            )
        }
        Renamed::Team(id) => {
            let team: team::Model = db::get(tx, id).await?;
            ("team", &["team.name"], team.name, binding(tx, team.supervisor_id).await?)
        }
        Renamed::Supervisor(id) => {
            let supervisor: supervisor::Model = db::get(tx, id).await?;
            ("supervisor", &["supervisor.name"], supervisor.name, binding(tx, id).await?)
        }
        // A policy's alerts have its name by default.
        Renamed::Policy(id) => {
            let policy: policy::Model = db::get(tx, id).await?;
            let near = Subtree(policy.supervisor_id).holds_or_inherits(tx, assignment::Column::SupervisorId);
            ("policy", &["alert.name", "'target'"], policy.name, near.await?)
        }
    };
    if name == former {
        return Ok(());
    }
    let assigned = assignment::Entity::find()
        .select_only()
        .column(assignment::Column::PolicyId)
        .filter(assignment::Column::UntilRevision.is_null())
        .filter(in_reach);
    let active = policy::Entity::find().filter(policy::Column::IsActive.eq(true));
    for policy in active.filter(policy::Column::Id.in_subquery(assigned.into_query())).all(tx).await? {
        let text =
            json!([policy.definition, policy.variables]).to_string().replace("\\\"", "'").replace('"', "'");
        let quotes = |name: &str| text.contains(&format!("'{name}'"));
        // A run policy names its delegates, which are agents and supervisors.
        let is_run_policy = watchbill_policy::PolicyType::from(policy.policy_type).is_run_policy();
        let is_by_name = fields.iter().any(|field| text.contains(field))
            || (is_run_policy && matches!(renamed, Renamed::Agent(_) | Renamed::Supervisor(_)));
        if is_by_name && quotes(former) && !quotes(&name) {
            let message = format!(
                "the policy `{}` names `{former}`; have it name `{name}` too, and then rename the {noun}",
                policy.name
            );
            return Err(Error::conflict(message).with("policy_id", policy.id));
        }
    }
    Ok(())
}
