//! Delegates to an external agent, by creating a single-attempt task that only that agent can claim.

use serde_json::json;
use watchbill_base::db;
use watchbill_entity::{
    run::EndReason,
    run_step::{StepKind, StepStatus},
    task::{self, TaskStatus},
};
use watchbill_fleet::agents;
use watchbill_policy::clip;
use watchbill_supervision::tasks::{self, CreateTaskInput};

use super::{Work, background::Background, response::Response, team::Member};
use crate::{
    flow::{Flow, StepLocation, Stop},
    journal::encode,
};

/// The limit on each of the task text and its context, so that both fit in a task's payload even if JSON escaping
/// doubles their size.
const MAX_PART_BYTES: usize = 14_000;
const TITLE_CHARS: usize = 100;

impl Work<'_> {
    pub(super) async fn delegate_to_external(
        &self,
        place: &StepLocation,
        member: &Member,
        brief: &str,
        background: &Background,
    ) -> Flow<Response> {
        let Some(mut step) = self.journal.get(place) else {
            self.journal.ensure_may_proceed(place)?;
            let agent = agents::named(&self.app.db, &member.agent).await?;
            let run = &self.journal.run;
            self.send_reports().await?;
            // A retry does not pass through the gate again, so check here that the agent may still work.
            if let Some(denial) = self.agent_denial_reason(place, &agent.name).await? {
                return Err(Stop::ended(EndReason::Denied, format!("{} may not work. {denial}", agent.name)));
            }
            let input = CreateTaskInput {
                supervisor_id: Some(member.supervisor_id),
                title: clip(&format!("Work for {}", place.agent_path.join(" > ")), TITLE_CHARS).into_owned(),
                payload: Some(
                    json!({"task": watchbill_llm::truncate(brief, MAX_PART_BYTES), "context": background.render_within(MAX_PART_BYTES).0, "user": run.request.user}),
                ),
                max_attempts: Some(1),
                ..CreateTaskInput::default()
            };
            let mut step = self.journal.draft(place, StepKind::Task, &member.name);
            let locked = self.journal.lock_active_run().await?;
            let task = tasks::create_in(&self.caller(place), &locked.tx, input, Some(agent.id)).await?;
            step.status = StepStatus::Waiting;
            step.task_id = Some(task.id);
            self.journal.write_in(locked, &mut step).await?;
            return Err(Stop::Waiting);
        };
        if step.status.is_open() {
            let task: task::Model = db::get(&self.app.db, step.task_id.ok_or(Stop::Abandoned)?).await?;
            match task.status {
                TaskStatus::Completed => {
                    let text = task
                        .result
                        .map(|result| result.as_str().map_or_else(|| result.to_string(), str::to_owned));
                    step.status = StepStatus::Succeeded;
                    step.output = encode(text.unwrap_or_else(|| "Done.".to_owned()));
                }
                TaskStatus::Failed | TaskStatus::Cancelled => {
                    let doubt =
                        if task.agent_id.is_some() { " It may have done part of the work." } else { "" };
                    step.status = StepStatus::Failed;
                    step.error = Some(format!(
                        "Its task ended as {}: {}{doubt}",
                        task.status,
                        task.error.unwrap_or_default()
                    ));
                }
                _ => return self.journal.ensure_may_proceed(place).and(Err(Stop::Waiting)),
            }
            self.journal.stage(&mut step);
        }
        Ok(match step.output.as_ref().and_then(|output| output.as_str()) {
            Some(text) => Response::of_text(text),
            None => Response::failed(None, step.error.unwrap_or_default()),
        })
    }
}
