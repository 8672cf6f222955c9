//! An external agent as a delegate: it claims a task that is kept for it, and gets one try.

use serde_json::json;
use watchbill_entity::{
    run::EndReason,
    run_step::{StepKind, StepStatus},
    task::{self, TaskStatus},
};
use watchbill_policy::clip;

use super::{Work, background::Background, response::Response, team::Member};
use crate::{
    db,
    fleet::agents,
    models,
    runs::{
        flow::{Flow, Place, Stop},
        journal::encode,
    },
    tasks::{self, CreateTaskInput},
};

/// Each leaves room in a payload, even where JSON doubles it.
const MAX_PART_BYTES: usize = 14_000;
const TITLE_CHARS: usize = 100;

impl Work<'_> {
    pub(super) async fn hand_out(
        &self,
        place: &Place,
        member: &Member,
        brief: &str,
        background: &Background,
    ) -> Flow<Response> {
        let Some(mut step) = self.journal.get(place) else {
            self.journal.proceed(place)?;
            let (agent, run) = (agents::named(&self.app.db, &member.agent).await?, &self.journal.run);
            // A retry has not been through the gate again.
            if let Some(denial) = self.standing_denial(place, &agent.name).await? {
                return Err(Stop::ended(EndReason::Denied, format!("{} may not work. {denial}", agent.name)));
            }
            let input = CreateTaskInput {
                supervisor_id: Some(member.supervisor_id),
                title: clip(&format!("Work for {}", place.agent_path.join(" > ")), TITLE_CHARS).into_owned(),
                payload: Some(
                    json!({"task": models::cut(brief, MAX_PART_BYTES), "context": background.within(MAX_PART_BYTES).0, "user": run.request.user}),
                ),
                max_attempts: Some(1),
                ..CreateTaskInput::default()
            };
            let mut step = self.journal.draft(place, StepKind::Task, &member.name);
            let entry = self.journal.open().await?;
            let task = tasks::create_in(&self.caller(place), &entry.tx, input, Some(agent.id)).await?;
            (step.status, step.task_id) = (StepStatus::Waiting, Some(task.id));
            self.journal.write_in(entry, &mut step).await?;
            return Err(Stop::Waiting);
        };
        if step.status.is_open() {
            let task: task::Model = db::get(&self.app.db, step.task_id.ok_or(Stop::Abandoned)?).await?;
            match task.status {
                TaskStatus::Completed => {
                    let text = task
                        .result
                        .map(|result| result.as_str().map_or_else(|| result.to_string(), str::to_owned));
                    (step.status, step.output) =
                        (StepStatus::Succeeded, encode(text.unwrap_or_else(|| "Done.".to_owned())));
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
                _ => return self.journal.proceed(place).and(Err(Stop::Waiting)),
            }
            self.journal.write(&mut step).await?;
        }
        Ok(match step.output.as_ref().and_then(|output| output.as_str()) {
            Some(text) => Response::of_text(text),
            None => Response::failed(None, step.error.unwrap_or_default()),
        })
    }
}
