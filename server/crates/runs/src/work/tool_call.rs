//! Calls a tool at most once. The step is stored as running before the call, so a step found still running on replay
//! may have had its effect, and only a person may have the call repeated.

use serde_json::{Value, json};
use watchbill_entity::{
    approval::{ApprovalKind, ApprovalStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_llm::Call;
use watchbill_policy::clip;

use super::{Work, ask};
use crate::{
    flow::{Flow, StepLocation},
    journal::encode,
    masking::Masker,
    toolbox::{self, CallContext, ToolOutcome},
};

/// Tool results are truncated to this size before they are stored.
pub const MAX_RESULT_BYTES: usize = 200_000;
/// Begins the line that stands before the result of a call that was edited.
pub const EDIT_NOTICE: &str = "A person changed the arguments to ";
const MAX_SHOWN_CHARS: usize = 1_500;
const UNKNOWN_OUTCOME_ADVICE: &str =
    "It may or may not have had its effect. Do not call it again; say that it must be checked.";

/// A model's call to a tool that it was offered.
#[derive(Clone, Copy)]
pub struct ToolCall<'a> {
    /// The tool names that the calling agent is currently configured with.
    pub granted: &'a [String],
    pub identity: &'a str,
    pub arguments: &'a Value,
}

impl Work<'_> {
    /// Records a call that cannot be made. The model is told `fault`, and the call as written is stored, masked, as
    /// the step's error.
    pub(super) async fn reject_call(&self, place: &StepLocation, call: &Call, fault: &str) -> Flow<Step> {
        if let Some(step) = self.journal.get(place) {
            return Ok(step);
        }
        // The step gets a fixed name, because the call's name is model-written text, which subscribers must not
        // receive.
        let mut step = self.journal.draft(place, StepKind::Tool, "malformed call");
        self.journal.admit(place, &step)?;
        let rules = self.rules().await?;
        let masker = Masker::new(&rules, &self.app.digest_key, step.supervisor_id);
        let written = call
            .arguments
            .clone()
            .map_or_else(|text| text, |arguments| masker.arguments(arguments).to_string());
        step.status = StepStatus::Failed;
        step.output = encode(fault);
        step.error = Some(masker.text(&format!("{}({written})", call.name)));
        self.journal.stage(&mut step);
        Ok(step)
    }

    pub(super) async fn call_tool(&self, place: &StepLocation, call: ToolCall<'_>) -> Flow<Step> {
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
                let found = approval.comment.as_ref().map(|_| {
                    format!(" Asked whether to call it again: {}", ask::describe_decision(&approval))
                });
                step.output = encode(format!(
                    "The outcome is unknown. {UNKNOWN_OUTCOME_ADVICE}{}",
                    found.unwrap_or_default()
                ));
                break;
            }
            // Repeat the call with the arguments that the person was shown, which an approver may have edited.
            let arguments = step.input.unwrap_or_default().0;
            place = place.at("again");
            step = self.call_once(&place, ToolCall { arguments: &arguments, ..call }, true).await?;
        }
        Ok(step)
    }

    async fn call_once(&self, place: &StepLocation, call: ToolCall<'_>, is_again: bool) -> Flow<Step> {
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
                let unknown = ToolOutcome::Unknown("the server stopped".to_owned());
                return Ok(self.finish_call(step, unknown, is_read_only, None));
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
            let gone = ToolOutcome::Failed("This tool is no longer available.".to_owned());
            return Ok(self.finish_call(step, gone, false, None));
        };
        if !is_again && self.repeats_unknown_call(&step) {
            step.status = StepStatus::Blocked;
            step.error = Some(format!(
                "The same call was made before, and its outcome is unknown. {UNKNOWN_OUTCOME_ADVICE}"
            ));
            self.journal.stage(&mut step);
            return Ok(step);
        }

        let asked = json!({"name": call.identity, "args": call.arguments});
        let Some(arguments) = self.pass_gate(place, &mut step, &place.agent, asked).await? else {
            return Ok(step);
        };
        step.input = encode(&arguments);
        step.started_at = self.app.clock.now();
        let masker = Masker::new(&rules, &self.app.digest_key, step.supervisor_id);
        let edit = (arguments != *call.arguments).then(|| masker.arguments(arguments.clone()).to_string());
        if let Some(home) = home.filter(|_| edit.is_some()) {
            let listing = self.toolbox.list(&[call.identity.to_owned()], home).await?;
            if listing.tools.first().is_none_or(|tool| tool.schema.check(&arguments).is_err()) {
                let unfit =
                    ToolOutcome::Failed("It was not called, since they do not fit the tool.".to_owned());
                return Ok(self.finish_call(step, unfit, is_read_only, edit));
            }
        }
        self.journal.stage(&mut step);
        self.journal.flush().await?;
        let run = &self.journal.run;
        let context = CallContext { call_id: step.id, supervisor_id: step.supervisor_id, owner: &run.owner };
        let outcome = self.toolbox.call(&found, arguments, context).await;
        Ok(self.finish_call(step, outcome, is_read_only, edit))
    }

    /// Whether `step` repeats an earlier call whose outcome is unknown and which no person has approved repeating.
    fn repeats_unknown_call(&self, step: &Step) -> bool {
        let is_same = |earlier: &Step| {
            earlier.digest == step.digest || (&earlier.name, &earlier.input) == (&step.name, &step.input)
        };
        let unknown =
            self.journal.select(|earlier| earlier.status == StepStatus::Unknown && is_same(earlier));
        unknown.iter().any(|earlier| {
            self.journal
                .get(&StepLocation { key: format!("{}/again", earlier.key), ..StepLocation::default() })
                .is_none()
        })
    }

    fn finish_call(
        &self,
        mut step: Step,
        outcome: ToolOutcome,
        is_read_only: bool,
        edit: Option<String>,
    ) -> Step {
        let preface = edit.map(|arguments| format!("{EDIT_NOTICE}{arguments}.\n")).unwrap_or_default();
        let kept =
            |text: &str| encode(format!("{preface}{}", watchbill_llm::truncate(text, MAX_RESULT_BYTES)));
        (step.status, step.output, step.error) = match outcome {
            ToolOutcome::Done(text) => (StepStatus::Succeeded, kept(&text), None),
            ToolOutcome::Failed(text) => (StepStatus::Failed, kept(&text), Some(text)),
            ToolOutcome::Unknown(cause) if is_read_only => {
                (StepStatus::Failed, None, Some(format!("It gave no result: {cause}.")))
            }
            ToolOutcome::Unknown(cause) => (StepStatus::Unknown, None, Some(cause)),
        };
        self.journal.stage_outcome(&mut step);
        step
    }
}
