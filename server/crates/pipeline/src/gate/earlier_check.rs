//! Joins two checks of one call. Claude Code's hook sees a tool as `mcp__alias__tool`, and the gateway then sees it as
//! `server/tool`. Policies may match either name, so both checks are judged, but a person is asked once and a budget
//! is charged once. The same goes for a call that the model proxy has let through.

use std::time::Duration;

use watchbill_base::{app::App, auth::Caller, db, error::Result};
use watchbill_entity::{
    approval::{self, HeldCall},
    event::{self, EventKind, Gate},
};
use watchbill_fleet::agents;
use watchbill_policy::{CallPhase, Event, Tool, Verdict};

use super::denials;
use crate::{batch::Batch, event_store::Events};

/// Claude Code may ask its own user between the hook and the call.
pub(crate) const MAX_AGE: Duration = Duration::from_secs(3600);
const MAX_EVENTS_SEARCHED: i64 = 200;

/// The id and the conversation of the hook's check for one of Claude Code's tool uses.
pub async fn find_hook_check(
    app: &App,
    agent: &str,
    tool_use_id: &str,
) -> Result<Option<(String, Option<String>)>> {
    let agent = match agents::named(&app.db, agent).await {
        Err(unseen) if unseen.is_refusal() => return Ok(None),
        agent => agent?,
    };
    let recent = Events::of_agent(agent.id)
        .numbers(agents::last_event_number(&app.db, &agent).await? - MAX_EVENTS_SEARCHED..);
    let checks = recent.of_kinds([EventKind::ToolCall]).checks_ending_in(&format!(":{tool_use_id}"));
    let found = checks.newest_first().first(&app.db).await?;
    Ok(found.and_then(|row| Some((row.body.0.id?, row.body.0.conversation))))
}

pub(super) struct EarlierCheck {
    /// What a person approved, and their decision in words.
    pub approved: Option<(HeldCall, Option<String>)>,
}

/// Whether `later` may be the name of the tool that was `earlier` to the model.
pub(crate) fn may_be_same_tool(earlier: &str, later: &str) -> bool {
    let own_name = later.split_once('/').map_or(later, |(_, name)| name);
    let as_offered = own_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    [later, own_name, &as_offered].contains(&earlier) || earlier.ends_with(&format!("__{as_offered}"))
}

impl Batch<'_> {
    /// Answers a check of a call that the proxy has allowed under the check `id`. Under the same name it is not a second
    /// call, so it takes the first one's place in windows and in the conversation.
    pub(super) async fn check_after_proxy(
        &mut self,
        caller: &Caller,
        call: &Event,
        id: String,
    ) -> Result<Gate> {
        let agent_id = self.agent(&call.agent)?.id;
        let is_same_name = |row: &event::Model| {
            row.body.tool.as_ref().zip(call.tool.as_ref()).is_some_and(|(own, other)| own.name == other.name)
        };
        let first = self.rows.check(agent_id, &id).filter(|(row, _)| is_same_name(row));
        if let Some((conversation, gate)) =
            first.map(|(row, gate)| (row.body.conversation.clone(), gate.clone()))
            && let Some(allowed) = gate.allowed.filter(|_| gate.result.is_none() && !gate.erased)
        {
            let call = Event { conversation, check: None, ..call.clone() };
            let policy_results = self.evaluate_guards(&call, &gate, false).await?;
            if !self.is_stopped(&call)? && denials::from_recheck(&policy_results, &[]).is_none() {
                let call = Event { at: Some(allowed.at), verdict: Some(Verdict::Allow), ..call };
                let entry = self.apply_event(&caller.actor, call, CallPhase::Merge(allowed)).await?;
                let (entry, evaluator) = self.open(entry).await?;
                let gate = Gate { edit: None, approval_id: None, ..gate };
                return self.evaluate_and_store(entry, evaluator, Some(gate.clone())).await.map(|_| gate);
            }
        }
        self.check_new(caller, Event { check: call.check.clone().or(Some(id)), ..call.clone() }).await
    }
    /// Uses up the check `id`, if it allowed this call with these arguments and the call has not been made yet.
    pub(super) async fn continue_check(&mut self, id: &str, call: &Event) -> Result<Option<EarlierCheck>> {
        let agent_id = self.agent(&call.agent)?.id;
        let Some(((row, gate), tool)) = self.rows.check(agent_id, id).zip(call.tool.as_ref()) else {
            return Ok(None);
        };
        let name = row.body.tool.as_ref().map(|tool| tool.name.clone()).unwrap_or_default();
        let is_same_tool = may_be_same_tool(&name, &tool.name);
        let allowed_digest = gate.edit.as_ref().map_or(row.facts.call, |edit| edit.call);
        let is_same_call =
            is_same_tool && allowed_digest == Some(self.key.call(&Tool { name, args: tool.args.clone() }));
        let is_open = gate.result.is_none() && !gate.is_continued && !gate.erased;
        if !is_same_call
            || !is_open
            || gate.allowed.is_none_or(|allowed| self.tx.now.since(allowed.at.into()) > MAX_AGE)
        {
            return Ok(None);
        }
        let gate = Gate { is_continued: true, ..gate.clone() };
        let approved = match gate.approval_id.or(gate.allowance_id) {
            Some(id) => db::get::<approval::Model>(self.tx, id)
                .await?
                .held_call
                .map(|held| (held.0, gate.reason.clone())),
            None => None,
        };
        self.rows.set_gate(agent_id, id, gate);
        Ok(Some(EarlierCheck { approved }))
    }
}
