//! Counts a thing once where the proxy sees it, and a hook, an adapter or the gateway reports it too.

use std::time::Duration;

use serde_json::json;
use watchbill_base::{error::Result, feed::Actor};
use watchbill_entity::{AnyId, proxied_call};
use watchbill_policy::{Event, EventKind, Tool, Usage, Verdict};

use super::{
    ID_PREFIX,
    rows::{call_key, open_key},
};
use crate::{
    Receipt,
    batch::Batch,
    gate::{
        Answer,
        earlier_check::{MAX_AGE, may_be_same_tool},
    },
    span_dedup,
};

/// An agent reports a model call soon after it has ended.
const MODEL_CALLS_KEPT_FOR: Duration = Duration::from_secs(60);
const MODEL_CALLS_KEPT: usize = 64;

impl Batch<'_> {
    pub(crate) fn note_proxied_call(&mut self, call: &Event, answer: &Answer, provider_id: &str) {
        let Some(asked) = call.tool.as_ref().filter(|_| answer.verdict == Verdict::Allow) else {
            return;
        };
        let tool = Tool { name: asked.name.clone(), args: answer.args.clone() };
        self.proxy.new_calls.push(proxied_call::Model {
            id: AnyId::generate(),
            check_id: answer.id.clone(),
            call_key: call_key(self.key, &call.agent, call.conversation.as_deref(), provider_id),
            digest: self.key.call(&tool).to_string(),
            open_key: Some(open_key(self.key, &call.agent, &tool)),
            allowed_at: self.tx.now,
            tool: tool.name,
        });
    }

    /// The id of the check under which the proxy has let this call through. It is given only once.
    pub(crate) fn take_proxied_check(&mut self, call: &Event, is_proxied: bool) -> Result<Option<String>> {
        let Some(tool) = call.tool.as_ref().filter(|_| !is_proxied && !self.proxy.calls.is_empty()) else {
            return Ok(None);
        };
        let (key, agent_id) = (Some(open_key(self.key, &call.agent, tool)), self.agent(&call.agent)?.id);
        let fitting = self.proxy.calls.iter().map(|(_, known)| known).filter(|known| {
            known.open_key == key
                && may_be_same_tool(&known.tool, &tool.name)
                && self.tx.now.since(known.allowed_at) < MAX_AGE
                && !self.proxy.closed_calls.contains(&known.id)
        });
        let conversation = |known: &proxied_call::Model| {
            self.rows.check(agent_id, &known.check_id)?.0.body.conversation.as_deref()
        };
        // A name that the proxy has made says nothing against the check's, and a subagent's begins with its session's.
        let may_be_here = |known: &&proxied_call::Model| {
            conversation(known).zip(call.conversation.as_deref()).is_none_or(|(own, asked)| {
                own == asked
                    || own.starts_with(ID_PREFIX)
                    || own.strip_prefix(asked).is_some_and(|rest| rest.starts_with(':'))
            })
        };
        let found = fitting
            .filter(may_be_here)
            .min_by_key(|known| conversation(known) != call.conversation.as_deref())
            .cloned();
        self.proxy.closed_calls.extend(found.as_ref().map(|known| known.id));
        Ok(found.map(|known| known.check_id))
    }

    pub(super) fn remember_model_call(&mut self, agent: &str, usage: &Usage) -> Result<()> {
        let now = self.tx.now;
        let calls = &mut self.agent_mut(agent)?.watch.proxy.get_or_insert_default().calls;
        calls.extend(usage.input_tokens.zip(usage.output_tokens).map(|(input, output)| (now, input, output)));
        let old = calls.partition_point(|(at, ..)| now.since(*at) > MODEL_CALLS_KEPT_FOR);
        calls.drain(..old.max(calls.len().saturating_sub(MODEL_CALLS_KEPT)));
        Ok(())
    }

    /// Whether the event is the agent's last message again, from the other of the two sources.
    fn is_repeated_message(&mut self, event: &Event, is_from_proxy: bool) -> Result<bool> {
        if event.role.is_none() || !self.placement(&event.agent)?.inherited.captures_content() {
            return Ok(false);
        }
        let digest =
            self.key.digest(&json!([event.conversation, event.role, event.text.as_deref().map(str::trim)]));
        let agent = self.agent_mut(&event.agent)?;
        let is_repeat = agent.watch.last_message == Some((digest, !is_from_proxy)) && event.labels.is_none();
        agent.watch.last_message = (!is_repeat).then_some((digest, is_from_proxy));
        let id = agent.id;
        self.changed.insert(id);
        Ok(is_repeat)
    }

    /// Whether the event is a model call or a message that has been recorded already, by way of the proxy.
    pub(crate) fn was_reported_by_proxy(&mut self, event: &Event) -> Result<bool> {
        if span_dedup::is_span(event) {
            return Ok(false);
        }
        if self.is_repeated_message(event, event.id.as_ref().is_some_and(|id| id.starts_with(ID_PREFIX)))? {
            return Ok(true);
        }
        let now = self.tx.now;
        let agent = self.agent_mut(&event.agent)?;
        let (id, usage) = (agent.id, event.usage.as_ref().filter(|_| event.kind == EventKind::ModelCall));
        let Some((proxy_use, usage)) = agent.watch.proxy.as_mut().zip(usage) else { return Ok(false) };
        let is_it = |(at, input, output): &(_, u64, u64)| {
            now.since(*at) <= MODEL_CALLS_KEPT_FOR
                && [usage.input_tokens, usage.output_tokens] == [Some(*input), Some(*output)]
        };
        let found = proxy_use.calls.iter().position(is_it).map(|place| proxy_use.calls.remove(place));
        self.changed.extend(found.map(|_| id));
        Ok(found.is_some())
    }

    pub(super) async fn record_message(&mut self, sender: &Actor, message: &Event) -> Result<()> {
        if self.is_repeated_message(message, true)? {
            return Ok(());
        }
        self.report_one(sender, message, &mut Receipt::default()).await
    }
}
