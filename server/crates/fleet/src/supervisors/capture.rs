//! Whether a subtree's messages and results are kept, and the rule that a policy which reads them needs that.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, sea_query::ExprTrait};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    PolicyId, SupervisorId,
    assignment::{self, AssignmentMode},
    policy,
    supervisor::{self, Capture},
};
use watchbill_policy::{Limits, Policy};

use super::Settings;

/// What a transaction has changed.
#[derive(Clone, Copy)]
pub enum Changed {
    Policy(PolicyId),
    /// With `None`, the whole server.
    Subtree(Option<SupervisorId>),
}

/// The transaction must pass [`require_captured`] before it commits.
pub async fn set_in(
    caller: &Caller,
    tx: &Tx,
    id: SupervisorId,
    capture: Option<Capture>,
) -> Result<supervisor::Model> {
    caller.require(Permission::Administer)?;
    let supervisor = supervisor::Model { capture, updated_at: tx.now, ..caller.supervisor(tx, id).await? };
    db::update(tx, &supervisor).await?;
    tx.record("updated", &supervisor);
    Ok(supervisor)
}

/// Refuses if a policy that reads messages or results is now enforced where those are not captured.
pub async fn require_captured(tx: &Tx, changed: Changed) -> Result<()> {
    let mentions = |word| db::contains_text(policy::Column::Source, word);
    let mut policies = policy::Entity::find()
        .filter(policy::Column::IsActive.eq(true))
        .filter(mentions("conversation").or(mentions("event.result")));
    let mut subtree = None;
    match changed {
        Changed::Policy(id) => policies = policies.filter(policy::Column::Id.eq(id)),
        Changed::Subtree(root) => subtree = root,
    }
    let needs_capture = |stored: &policy::Model| {
        Policy::parse(&stored.source, Limits::NONE).is_ok_and(|policy| policy.needs_capture)
    };
    let readers = policies.all(tx).await?.into_iter().filter(needs_capture);
    let readers = HashMap::<_, _>::from_iter(readers.map(|policy| (policy.id, policy.name)));
    let enforced = assignment::Entity::find()
        .filter(assignment::Column::UntilRevision.is_null())
        .filter(assignment::Column::Mode.eq(AssignmentMode::Enforce));
    let ids = Vec::from_iter(readers.keys().copied());
    let enforced = db::find_in(tx, enforced, assignment::Column::PolicyId, &ids).await?;
    if enforced.is_empty() {
        return Ok(());
    }
    let mut supervisors = super::existing().all(tx).await?;
    supervisors.sort_by_key(|each| each.hierarchy_level);
    let by_id = HashMap::<_, _>::from_iter(supervisors.iter().map(|each| (each.id, each)));
    for supervisor in supervisors.iter().filter(|each| each.is_within(subtree)) {
        let binding = enforced.iter().find(|assignment| supervisor.is_within(Some(assignment.supervisor_id)));
        if let Some(policy) = binding.and_then(|assignment| readers.get(&assignment.policy_id))
            && Settings::inherit(supervisor, |id| by_id.get(&id).copied()).capture == Capture::Calls
        {
            let message = format!(
                "the policy `{policy}` reads messages or results, so it cannot be enforced under `{}`, which keeps only \
                 calls; set that supervisor's `capture` to `content`, or assign the policy in shadow mode",
                supervisor.name
            );
            return Err(Error::conflict(message).with("supervisor_id", supervisor.id));
        }
    }
    Ok(())
}
