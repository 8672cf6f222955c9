//! Proposed changes to policies, each with a backtest. A proposal waits for an admin's approval, unless a LEARNING
//! policy is adjusting itself and is set to apply changes automatically.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    db::{self, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    Id, JsonText, PolicyId, SupervisorId,
    approval::{self, ApprovalKind, ApprovalStatus},
    assignment::AssignmentMode,
    policy,
    proposal::{self, Column, ProposalStatus},
};
use watchbill_fleet::approvals::{self, Question};
use watchbill_fleet::supervisors::capture::{Changed, require_captured};
use watchbill_policy::backtest::Report;

use super::{
    Draft,
    assignments::{self, AssignPolicyInput},
    compile_stored,
};

/// Longer than the usual approval deadline, because no agent is blocked waiting for the answer.
const DEADLINE: std::time::Duration = std::time::Duration::from_secs(7 * 24 * 3600);

pub struct ProposedChange {
    pub draft: Draft,
    /// The policy as it stands, unless the draft is a new one.
    pub base: Option<policy::Model>,
    /// For a new policy, the supervisor that will own it and to which it will be assigned in shadow mode.
    pub home: Option<SupervisorId>,
    pub summary: String,
    pub backtest: Report,
}

impl ProposedChange {
    fn row(&self, tx: &Tx) -> proposal::Model {
        proposal::Model {
            id: Id::generate(),
            policy_name: self.draft.policy.name.clone(),
            policy_id: self.base.as_ref().map(|base| base.id),
            supervisor_id: self.base.as_ref().map_or(self.home, |base| base.supervisor_id),
            base_version: self.base.as_ref().map(|base| base.version),
            version: None,
            shadow_under: self.home.filter(|_| self.base.is_none()),
            source: self.draft.source.clone(),
            summary: self.summary.clone(),
            backtest: JsonText(self.backtest.clone()),
            status: ProposalStatus::Pending,
            approval_id: None,
            created_by: tx.actor.label.clone(),
            created_at: tx.now,
        }
    }

    /// Stores the proposal and asks the admins to approve it.
    pub async fn ask(self, tx: &Tx) -> Result<proposal::Model> {
        let mut proposal = self.row(tx);
        let Report { events, matched, differences, .. } = self.backtest;
        let differing =
            differences.map(|differences| format!("{} decisions differ from now", differences.total));
        let question = Question {
            kind: ApprovalKind::Proposal,
            subject_id: proposal.id.untyped(),
            supervisor_id: proposal.supervisor_id,
            agent_id: None,
            summary: format!(
                "{} the policy {}",
                if self.base.is_some() { "Change" } else { "Add" },
                proposal.policy_name
            ),
            reason: self.summary,
            evidence: [format!("it would have matched {matched} of {events} events")]
                .into_iter()
                .chain(differing)
                .collect(),
            held_call: None,
            plan: None,
            work: None,
            run: None,
            deadline: Some(DEADLINE),
        };
        proposal.approval_id = Some(approvals::ask(tx, &tx.actor, question).await?.id);
        db::insert(tx, &proposal).await?;
        tx.record("proposed", &proposal);
        Ok(proposal)
    }

    /// Saves the draft as the policy's next version, without approval. `tx` must be exclusive.
    pub async fn apply(self, tx: &Tx) -> Result<()> {
        let mut proposal = self.row(tx);
        let base = self.base.ok_or_else(|| Error::internal("only a saved policy can adjust itself"))?;
        let policy = super::supersede(tx, base, self.draft, "adjusted").await?;
        proposal.status = ProposalStatus::Applied;
        proposal.version = Some(policy.version);
        db::insert(tx, &proposal).await?;
        tx.record("applied", &proposal);
        Ok(())
    }
}

/// Applies or rejects a proposal once its approval is decided. Applying it needs `approver` and an exclusive `tx`.
pub async fn on_approval_decided(
    tx: &Tx,
    approver: Option<&Caller>,
    approval: &approval::Model,
) -> Result<()> {
    let mut proposal: proposal::Model = db::get(tx, approval.subject_id.typed()).await?;
    let action = match approver.filter(|_| approval.status == ApprovalStatus::Approved) {
        Some(approver) => {
            let policy = adopt(approver, tx, &proposal).await?;
            proposal.status = ProposalStatus::Applied;
            proposal.policy_id = Some(policy.id);
            proposal.version = Some(policy.version);
            "applied"
        }
        None => {
            proposal.status = ProposalStatus::Rejected;
            "rejected"
        }
    };
    db::update(tx, &proposal).await?;
    tx.record(action, &proposal);
    Ok(())
}

async fn adopt(approver: &Caller, tx: &Tx, proposal: &proposal::Model) -> Result<policy::Model> {
    let present = super::named(tx, &proposal.policy_name).await?;
    // The name may have passed to another policy, which is at the same version.
    if present.map(|policy| (policy.id, policy.version)) != proposal.policy_id.zip(proposal.base_version) {
        let message = format!(
            "`{}` has changed since this was proposed, so it can only be rejected",
            proposal.policy_name
        );
        return Err(Error::conflict(message));
    }
    let draft = Draft { policy: compile_stored(&proposal.source)?, source: proposal.source.clone() };
    let policy = super::save_in(approver, tx, draft, proposal.shadow_under).await?;
    if let Some(supervisor_id) = proposal.shadow_under {
        let mode = Some(AssignmentMode::Shadow);
        let input =
            AssignPolicyInput { policy_id: policy.id, priority: None, mode, team_id: None, labels: None };
        assignments::assign_in(approver, tx, supervisor_id, input).await?;
    }
    require_captured(tx, Changed::Policy(policy.id)).await?;
    Ok(policy)
}

/// A policy's proposals, newest first. A backtest quotes events from the policy owner's subtree, so the caller's
/// scope must cover that subtree.
pub async fn list(caller: &Caller, policy_id: PolicyId, page: PageRequest) -> Result<Page<proposal::Model>> {
    caller.require(Permission::Read)?;
    let proposals = proposal::Entity::find()
        .filter(Column::PolicyId.eq(super::get(caller, policy_id).await?.id))
        .filter(Subtree(caller.scope).holds(Column::SupervisorId));
    page.fetch(&caller.app, proposals, Column::Id, Order::Descending, |proposal| proposal.id).await
}
