//! Changes to policies that come with a backtest, and wait for an admin unless they are a
//! LEARNING policy's own and it says otherwise.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_entity::{
    Id, JsonText,
    approval::{self, ApprovalKind, ApprovalStatus},
    assignment::AssignmentMode,
    policy,
    proposal::{self, Column, ProposalStatus},
};
use watchbill_policy::backtest::Report;

use super::{
    Draft,
    assignments::{self, AssignPolicyInput},
    compile_stored,
};
use crate::{
    approvals::{self, Question},
    auth::{Caller, Permission, Subtree},
    db::{self, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};

/// A policy can wait longer for its admin than an agent can.
const DEADLINE: std::time::Duration = std::time::Duration::from_secs(7 * 24 * 3600);

pub struct Change {
    pub draft: Draft,
    /// The policy as it stands, unless the draft is a new one.
    pub base: Option<policy::Model>,
    /// For a new policy: its owner, where it is assigned in shadow mode.
    pub home: Option<Id>,
    pub summary: String,
    pub backtest: Report,
}

impl Change {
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

    /// Puts it in the admins' inbox.
    pub async fn ask(self, tx: &Tx) -> Result<proposal::Model> {
        let mut proposal = self.row(tx);
        let Report { events, matched, differences, .. } = self.backtest;
        let differing =
            differences.map(|differences| format!("{} decisions differ from now", differences.total));
        let question = Question {
            kind: ApprovalKind::Proposal,
            subject_id: proposal.id,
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

    /// Makes it the policy's next version at once. `tx` must be exclusive.
    pub async fn apply(self, tx: &Tx) -> Result<()> {
        let mut proposal = self.row(tx);
        let base = self.base.ok_or_else(|| Error::internal("only a saved policy can adjust itself"))?;
        let policy = super::supersede(tx, base, self.draft, "adjusted").await?;
        (proposal.status, proposal.version) = (ProposalStatus::Applied, Some(policy.version));
        db::insert(tx, &proposal).await?;
        tx.record("applied", &proposal);
        Ok(())
    }
}

/// Follows the answer to a proposal's approval. A yes comes from `approver`, in an exclusive `tx`.
pub async fn follow_approval(tx: &Tx, approver: Option<&Caller>, approval: &approval::Model) -> Result<()> {
    let mut proposal: proposal::Model = db::get(tx, approval.subject_id).await?;
    let action = match approver.filter(|_| approval.status == ApprovalStatus::Approved) {
        Some(approver) => {
            let policy = adopt(approver, tx, &proposal).await?;
            (proposal.status, proposal.policy_id) = (ProposalStatus::Applied, Some(policy.id));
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
    if present.map(|policy| policy.version) != proposal.base_version {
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
    Ok(policy)
}

/// Newest first. A backtest quotes the events of its owner's subtree, so that is the scope needed.
pub async fn list(caller: &Caller, policy_id: Id, page: PageRequest) -> Result<Page<proposal::Model>> {
    caller.require(Permission::Read)?;
    let proposals = proposal::Entity::find()
        .filter(Column::PolicyId.eq(super::get(caller, policy_id).await?.id))
        .filter(Subtree(caller.scope).holds(Column::SupervisorId));
    page.fetch(caller, proposals, Column::Id, Order::Descending, |proposal| proposal.id).await
}
