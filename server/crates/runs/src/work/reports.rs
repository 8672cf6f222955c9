//! Reports a run's steps to the pipeline, as events of their agents. Reporting a step again changes nothing.

use std::collections::HashSet;

use serde_json::{Value, json};
use watchbill_entity::run_step::{Model as Step, StepKind, StepStatus};

use super::{
    Work,
    dispatch::WorkOrder,
    tool_call::{EDIT_NOTICE, MAX_RESULT_BYTES},
};
use crate::{
    flow::{Flow, StepLocation},
    journal::decode,
};

impl Work<'_> {
    /// Reports the steps that have finished.
    pub async fn send_reports(&self) -> Flow<()> {
        let mut have_request = self.reporting.lock().await;
        let steps = self.journal.take_unreported();
        self.send(steps.iter().map(|step| self.events_of(step, &mut have_request)).collect()).await
    }

    /// Gives the agent's conversation the request, if it has not had it.
    pub(super) async fn report_request(&self, agent: &str) -> Flow<()> {
        let mut have_request = self.reporting.lock().await;
        self.send(vec![Vec::from_iter(self.request_event(agent, &mut have_request))]).await
    }

    /// Each list is a request of its own, so that one which is refused does not take the others with it.
    async fn send(&self, requests: Vec<Vec<Value>>) -> Flow<()> {
        let caller = self.caller(&StepLocation::default());
        let requests = requests.into_iter().filter(|events| !events.is_empty());
        let sending = Vec::from_iter(
            requests.map(|events| self.pipeline.ingest(&caller, events.into_iter().map(Ok).collect())),
        );
        for sent in futures_util::future::join_all(sending).await {
            match sent {
                // The step's agent has been moved out of the run's subtree.
                Err(refusal) if refusal.is_refusal() => {
                    tracing::warn!(run = %self.journal.run.id, %refusal, "a step could not be reported")
                }
                receipt => drop(receipt?),
            }
        }
        Ok(())
    }

    /// Every agent's user is the one who asked for the run. The task that it was handed is a model's words.
    fn request_event(&self, agent: &str, have_request: &mut HashSet<String>) -> Option<Value> {
        let run = &self.journal.run;
        let is_due = self.journal.captures_content() && have_request.insert(agent.to_owned());
        is_due.then(|| self.message(agent, format!("{}-request", run.id), "user", Some(&run.request.text)))
    }

    fn message(&self, agent: &str, id: String, role: &str, text: Option<&str>) -> Value {
        let conversation = self.journal.run.conversation_id;
        json!({"kind": "message", "agent": agent, "id": id, "conversation": conversation, "role": role, "text": text})
    }

    fn events_of(&self, step: &Step, have_request: &mut HashSet<String>) -> Vec<Value> {
        let Some(mut event) = event_of(step) else { return Vec::new() };
        let run = &self.journal.run;
        event["id"] = json!(step.id);
        event["conversation"] = json!(run.conversation_id);
        event["ok"] = json!(step.status == StepStatus::Succeeded);
        event["data"] = json!({"run_id": run.id});
        if !self.journal.captures_content() {
            return vec![event];
        }
        let output = step.output.as_ref().map_or(&Value::Null, |output| &output.0);
        // Operators read events, and only admins may read what a sealed run's steps hold.
        let is_sealed = self.journal.is_sealed();
        if step.kind == StepKind::Model {
            let said = output["reply"]["text"].as_str().filter(|text| !text.trim().is_empty());
            let reply = said.map(|text| {
                self.message(
                    &step.agent,
                    format!("{}-reply", step.id),
                    "assistant",
                    (!is_sealed).then_some(text),
                )
            });
            return self
                .request_event(&step.agent, have_request)
                .into_iter()
                .chain([event])
                .chain(reply)
                .collect();
        }
        let result = output.as_str().map(without_edit_notice);
        // A character's bytes less, since a result is cut between characters.
        event["cut"] = (is_sealed || result.is_some_and(|text| text.len() > MAX_RESULT_BYTES - 4)).into();
        if !is_sealed {
            event["result"] = result.map_or_else(|| output.clone(), Value::from);
        }
        vec![event]
    }
}

fn without_edit_notice(output: &str) -> &str {
    output
        .split_once('\n')
        .filter(|(first, _)| first.starts_with(EDIT_NOTICE))
        .map_or(output, |(_, result)| result)
}

fn event_of(step: &Step) -> Option<Value> {
    let duration_ms = u64::try_from(step.finished_at?.since(step.started_at).as_millis()).ok();
    match step.kind {
        StepKind::Model if step.status != StepStatus::Cancelled => Some(
            json!({"kind": "model_call", "agent": step.agent, "usage": step.usage()?, "duration_ms": duration_ms}),
        ),
        StepKind::Tool => Some(
            json!({"kind": "tool_call", "agent": step.agent, "check": step.check_id.as_ref()?, "duration_ms": duration_ms}),
        ),
        // No duration is reported: it could include a week's wait for a person, which is not the agent's latency.
        StepKind::Dispatch => {
            let order: WorkOrder = decode(step.input.as_ref()).ok()?;
            Some(json!({"kind": "tool_call", "agent": order.agent, "check": step.check_id.as_ref()?}))
        }
        _ => None,
    }
}
