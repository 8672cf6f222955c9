//! A run's questions to a person.

use watchbill_entity::{
    Id,
    approval::{self, ApprovalKind, ApprovalStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};

use super::Work;
use crate::{
    approvals::{self, Question},
    db,
    runs::{
        flow::{Flow, Place, Stop},
        masking::Masker,
    },
};

/// How a person, or the deadline, answered.
pub fn in_words(approval: &approval::Model) -> String {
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
        place: &Place,
        kind: ApprovalKind,
        summary: String,
        reason: &str,
    ) -> Question {
        let origin = self.origin(place);
        Question {
            kind,
            subject_id: origin.id,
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

    /// Has `step` wait for the answer to `question`, which is masked as it is stored.
    pub(super) async fn put_to_person(
        &self,
        place: &Place,
        step: &mut Step,
        mut question: Question,
    ) -> Flow<()> {
        self.journal.proceed(place)?;
        let rules = self.rules().await?;
        let masker = Masker::new(&rules, &self.app.digest_key, step.supervisor_id);
        masker.texts(&mut question.evidence);
        masker.texts(&mut question.plan);
        question.reason = crate::validate::remark(&masker.text(&question.reason));
        question.subject_id = step.id;
        let entry = self.journal.open().await?;
        let approval = approvals::ask(&entry.tx, &self.caller(place).actor, question).await?;
        (step.status, step.approval_id) = (StepStatus::Waiting, Some(approval.id));
        self.journal.write_in(entry, step).await
    }

    pub(super) async fn decision(&self, approval_id: Option<Id>) -> Flow<approval::Model> {
        let approval: approval::Model = db::get(&self.app.db, approval_id.ok_or(Stop::Abandoned)?).await?;
        if approval.status == ApprovalStatus::Pending { Err(Stop::Waiting) } else { Ok(approval) }
    }

    /// A question as a step of its own. `name` completes "to review the …".
    pub(super) async fn ask(&self, place: &Place, name: &str, question: Question) -> Flow<approval::Model> {
        let Some(mut step) = self.journal.get(place) else {
            self.put_to_person(place, &mut self.journal.draft(place, StepKind::Question, name), question)
                .await?;
            return Err(Stop::Waiting);
        };
        let approval = self.decision(step.approval_id).await?;
        if step.status.is_open() {
            let is_approved = approval.status == ApprovalStatus::Approved;
            step.status = if is_approved { StepStatus::Succeeded } else { StepStatus::Blocked };
            step.output = crate::runs::journal::encode(in_words(&approval));
            self.journal.write(&mut step).await?;
        }
        Ok(approval)
    }
}
