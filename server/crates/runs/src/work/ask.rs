//! Requests approvals from people on behalf of a run.

use watchbill_base::db;
use watchbill_entity::{
    ApprovalId,
    approval::{self, ApprovalKind, ApprovalStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_fleet::approvals::{self, Question};

use super::Work;
use crate::{
    flow::{Flow, StepLocation, Stop},
    masking::Masker,
};

/// Describes in a sentence how an approval was decided, or that it expired.
pub fn describe_decision(approval: &approval::Model) -> String {
    let comment = approval.comment.as_ref().map_or_else(|| ".".to_owned(), |comment| format!(": {comment}"));
    match approval.status {
        _ if approval.expired => "Nobody decided in time.".to_owned(),
        ApprovalStatus::Approved => format!("A person approved it{comment}"),
        _ => format!("A person said no{comment}"),
    }
}

impl Work<'_> {
    pub(super) fn question(
        &self,
        place: &StepLocation,
        kind: ApprovalKind,
        summary: String,
        reason: &str,
    ) -> Question {
        let origin = self.origin(place);
        Question {
            kind,
            subject_id: origin.id.untyped(),
            supervisor_id: place.supervisor_id,
            agent_id: None,
            summary,
            reason: reason.to_owned(),
            evidence: Vec::new(),
            held_call: None,
            plan: None,
            work: None,
            deadline: Some(origin.deadline),
            run: Some(origin),
        }
    }

    /// Masks `question`, creates its approval, and stores `step` as waiting for it.
    pub(super) async fn request_approval(
        &self,
        place: &StepLocation,
        step: &mut Step,
        mut question: Question,
    ) -> Flow<()> {
        self.journal.ensure_may_proceed(place)?;
        let rules = self.rules().await?;
        let masker = Masker::new(&rules, &self.app.digest_key, step.supervisor_id);
        masker.texts(&mut question.evidence);
        masker.texts(&mut question.plan);
        question.reason = watchbill_base::validate::storable_text(&masker.text(&question.reason));
        question.subject_id = step.id.untyped();
        let locked = self.journal.lock_active_run().await?;
        let approval = approvals::ask(&locked.tx, &self.caller(place).actor, question).await?;
        step.status = StepStatus::Waiting;
        step.approval_id = Some(approval.id);
        self.journal.write_in(locked, step).await
    }

    /// Returns the approval once it is decided, or stops with [`Stop::Waiting`] while it is pending.
    pub(super) async fn decided_approval(&self, approval_id: Option<ApprovalId>) -> Flow<approval::Model> {
        let approval: approval::Model = db::get(&self.app.db, approval_id.ok_or(Stop::Abandoned)?).await?;
        if approval.status == ApprovalStatus::Pending { Err(Stop::Waiting) } else { Ok(approval) }
    }

    /// Asks `question` as a journal step of its own. `name` is used in the notice "waiting for a person to review
    /// the …".
    pub(super) async fn ask(
        &self,
        place: &StepLocation,
        name: &str,
        question: Question,
    ) -> Flow<approval::Model> {
        let Some(mut step) = self.journal.get(place) else {
            self.request_approval(place, &mut self.journal.draft(place, StepKind::Question, name), question)
                .await?;
            return Err(Stop::Waiting);
        };
        let approval = self.decided_approval(step.approval_id).await?;
        if step.status.is_open() {
            let is_approved = approval.status == ApprovalStatus::Approved;
            step.status = if is_approved { StepStatus::Succeeded } else { StepStatus::Blocked };
            step.output = crate::journal::encode(describe_decision(&approval));
            self.journal.stage(&mut step);
        }
        Ok(approval)
    }
}
