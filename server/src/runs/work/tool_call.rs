//! Calls a tool at most once. The step is written as begun before the call, so one that is found
//! begun and unfinished may have had its effect, and only a person may have it made again.

use serde_json::{Value, json};
use watchbill_entity::{
    approval::{ApprovalKind, ApprovalStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::clip;

use super::{Work, ask};
use crate::{
    models::{self, Call},
    runs::{
        flow::{Flow, Place},
        journal::encode,
        masking::Masker,
    },
    toolbox::{self, Occasion, Outcome},
};

/// More of a result than this is not kept.
pub const MAX_RESULT_BYTES: usize = 200_000;
const MAX_SHOWN_CHARS: usize = 1_500;
const UNKNOWN: &str =
    "It may or may not have had its effect. Do not call it again; say that it must be checked.";

/// A call that a model has made, of a tool that it was offered.
#[derive(Clone, Copy)]
pub struct ToolCall<'a> {
    /// The names that its agent lists now.
    pub granted: &'a [String],
    pub identity: &'a str,
    pub arguments: &'a Value,
}

impl Work<'_> {
    /// A call that cannot be made. The model is told `fault`, and what it wrote is kept.
    pub(super) async fn reject_call(&self, place: &Place, call: &Call, fault: &str) -> Flow<Step> {
        if let Some(step) = self.journal.get(place) {
            return Ok(step);
        }
        // The name is the model's text, which subscribers must not get.
        let mut step = self.journal.draft(place, StepKind::Tool, "malformed call");
        self.journal.admit(place, &step)?;
        let rules = self.rules().await?;
        let masker = Masker::new(&rules, &self.app.digest_key, step.supervisor_id);
        let written = call
            .arguments
            .clone()
            .map_or_else(|text| text, |arguments| masker.arguments(arguments).to_string());
        (step.status, step.output) = (StepStatus::Failed, encode(fault));
        step.error = Some(masker.text(&format!("{}({written})", call.name)));
        self.journal.write(&mut step).await.map(|()| step)
    }

    pub(super) async fn call_tool(&self, place: &Place, call: ToolCall<'_>) -> Flow<Step> {
        let mut step = self.call_once(place, call, false).await?;
        let mut place = place.clone();
        while step.status == StepStatus::Unknown {
            let summary = format!("Call {} again for {}", step.name, step.agent);
            let reason = format!(
                "It was called and gave no result ({}), so it may have had its effect. Check that. Approve only if it had none; \
                 reject to go on without calling it, and say in the comment what you found.",
                step.error.as_deref().unwrap_or_default()
            );
            let mut question = self.question(&place, ApprovalKind::UnknownOutcome, summary, &reason);
            let rules = self.rules().await?;
            let shown = Masker::new(&rules, &self.app.digest_key, step.supervisor_id)
                .arguments(step.input.clone().unwrap_or_default().0);
            question.evidence = vec![
                format!("tool.args is {}", clip(&shown.to_string(), MAX_SHOWN_CHARS)),
                format!("It was called at {}, with the idempotency key {}", step.started_at, step.id),
            ];
            let approval = self.ask(&place.at("unknown"), "outcome", question).await?;
            if approval.status != ApprovalStatus::Approved {
                let found = approval
                    .comment
                    .as_ref()
                    .map(|_| format!(" Asked whether to call it again: {}", ask::in_words(&approval)));
                step.output =
                    encode(format!("The outcome is unknown. {UNKNOWN}{}", found.unwrap_or_default()));
                break;
            }
            // With the arguments that were shown, which an approver may have edited.
            let arguments = step.input.unwrap_or_default().0;
            place = place.at("again");
            step = self.call_once(&place, ToolCall { arguments: &arguments, ..call }, true).await?;
        }
        Ok(step)
    }

    async fn call_once(&self, place: &Place, call: ToolCall<'_>, is_again: bool) -> Flow<Step> {
        let known = self.journal.get(place);
        if let Some(step) = known.clone().filter(|step| !step.status.is_open()) {
            return Ok(step);
        }
        let rules = self.rules().await?;
        let home = rules.find(place.supervisor_id.unwrap_or(self.journal.run.supervisor_id));
        let found = match home.filter(|_| toolbox::grants(call.granted, call.identity)) {
            Some(home) => match self.toolbox.find(call.identity, home).await {
                Err(refusal) if refusal.is_refusal() => None,
                found => Some(found?),
            },
            None => None,
        };
        let is_read_only = found.as_ref().is_some_and(|found| found.is_read_only);
        let mut step = match known {
            Some(step) if step.status == StepStatus::Running => {
                return self
                    .finish_call(step, Outcome::Unknown("the server stopped".to_owned()), is_read_only, None)
                    .await;
            }
            Some(waiting) => waiting,
            None => {
                let mut step = self.journal.draft(place, StepKind::Tool, call.identity);
                step.input = encode(call.arguments);
                step.digest = (!is_again)
                    .then(|| self.app.digest_key.digest(&json!([call.identity, call.arguments])).to_string());
                self.journal.admit(place, &step)?;
                step
            }
        };
        let Some(found) = found else {
            return self
                .finish_call(
                    step,
                    Outcome::Failed("This tool is no longer available.".to_owned()),
                    false,
                    None,
                )
                .await;
        };
        if !is_again && self.is_in_doubt(&step) {
            (step.status, step.error) = (
                StepStatus::Blocked,
                Some(format!("The same call was made before, and its outcome is unknown. {UNKNOWN}")),
            );
            return self.journal.write(&mut step).await.map(|()| step);
        }

        let asked = json!({"name": call.identity, "args": call.arguments});
        let Some(arguments) = self.pass_gate(place, &mut step, &place.agent, asked).await? else {
            return Ok(step);
        };
        (step.input, step.started_at) = (encode(&arguments), self.app.clock.now());
        let masker = Masker::new(&rules, &self.app.digest_key, step.supervisor_id);
        let edit = (arguments != *call.arguments).then(|| masker.arguments(arguments.clone()).to_string());
        if let Some(home) = home.filter(|_| edit.is_some()) {
            let listing = self.toolbox.list(&[call.identity.to_owned()], home).await?;
            if listing.tools.first().is_none_or(|tool| tool.schema.check(&arguments).is_err()) {
                let unfit = Outcome::Failed("It was not called, since they do not fit the tool.".to_owned());
                return self.finish_call(step, unfit, is_read_only, edit).await;
            }
        }
        self.journal.write(&mut step).await?;
        let run = &self.journal.run;
        let occasion = Occasion { call_id: step.id, supervisor_id: step.supervisor_id, owner: &run.owner };
        let outcome = self.toolbox.call(&found, arguments, occasion).await;
        self.finish_call(step, outcome, is_read_only, edit).await
    }

    /// Whether a model is trying, by itself, a call that a person has not let it repeat.
    fn is_in_doubt(&self, step: &Step) -> bool {
        let is_same = |earlier: &Step| {
            earlier.digest == step.digest || (&earlier.name, &earlier.input) == (&step.name, &step.input)
        };
        let unknown =
            self.journal.select(|earlier| earlier.status == StepStatus::Unknown && is_same(earlier));
        unknown.iter().any(|earlier| {
            self.journal.get(&Place { key: format!("{}/again", earlier.key), ..Place::default() }).is_none()
        })
    }

    async fn finish_call(
        &self,
        mut step: Step,
        outcome: Outcome,
        is_read_only: bool,
        edit: Option<String>,
    ) -> Flow<Step> {
        let preface = edit
            .map(|arguments| format!("A person changed the arguments to {arguments}.\n"))
            .unwrap_or_default();
        let kept = |text: &str| encode(format!("{preface}{}", models::cut(text, MAX_RESULT_BYTES)));
        (step.status, step.output, step.error) = match outcome {
            Outcome::Done(text) => (StepStatus::Succeeded, kept(&text), None),
            Outcome::Failed(text) => (StepStatus::Failed, kept(&text), Some(text)),
            Outcome::Unknown(cause) if is_read_only => {
                (StepStatus::Failed, None, Some(format!("It gave no result: {cause}.")))
            }
            Outcome::Unknown(cause) => (StepStatus::Unknown, None, Some(cause)),
        };
        self.journal.write_outcome(&mut step).await?;
        self.report(std::slice::from_ref(&step)).await.map(|()| step)
    }
}
