//! Turns what passes through the proxy into events, and settles a call.

use std::time::Duration;

use serde_json::{Number, Value, json};
use watchbill_base::{app::App, auth::Caller, error::Result, validate};
use watchbill_entity::AnyId;
use watchbill_llm::wire::usage;
use watchbill_pipeline::proxy::{ID_PREFIX, Permit, ReplyKeys, RequestKeys, Settlement};
use watchbill_policy::{Event, Usage, clip, conversation::Role};
use watchbill_proxy_wire::{Api, Call, Entry, Fingerprint, Position, Request, Summary};

use super::{Proxy, ProxyRequest, reservations::Lease};

/// Where a reply has broken off, the model may have reasoned unseen, or written on. So this much is counted besides
/// what came, and so much more for each second, up to the reservation.
const UNSEEN_TOKENS: u64 = 4_096;
const UNSEEN_TOKENS_PER_SECOND: u64 = 200;
const SETTLING_ATTEMPTS: u32 = 4;
const SETTLING_PAUSE: Duration = Duration::from_millis(250);

fn key(app: &App, agent: &str, what: &str) -> String {
    app.digest_key.digest(&json!([agent, what])).to_string()
}

fn key_of(app: &App, agent: &str, fingerprint: Fingerprint) -> String {
    key(app, agent, &fingerprint.0.to_string())
}

pub(super) fn request_keys(app: &App, agent: &str, request: &Request<'_>) -> RequestKeys {
    let history = &request.history;
    let messages =
        json!([history.fingerprint().0.to_string(), request.previous_response_id, history.last_reply_id]);
    RequestKeys {
        request: key(app, agent, &messages.to_string()),
        turn: history.position.map(|at| (key_of(app, agent, at.turn), key_of(app, agent, at.history))),
        response: request.previous_response_id.as_ref().map(|id| key(app, agent, id)),
        item: history.last_reply_id.as_ref().map(|id| key(app, agent, id)),
        has_calls: history.has_calls(),
    }
}

/// The event, with no conversation yet, and for a result the provider's id for its call.
pub(super) fn event_of(app: &App, agent: &str, entry: Entry) -> Option<(Event, Option<String>)> {
    let checked = |event| watchbill_pipeline::check_one(event, &app.config.limits, app.clock.now()).ok();
    match entry {
        Entry::Message { role, text } => {
            Some((checked(json!({"agent": agent, "kind": "message", "role": role, "text": text}))?, None))
        }
        Entry::Result { call_id, call, ok, result } => {
            // It is checked as the result of a check, which needs no tool.
            let event = |tool: Value, result| json!({"agent": agent, "kind": "tool_call", "check": "-", "tool": tool, "ok": ok, "result": result});
            let tool = |args: Option<Value>| {
                json!(call.as_ref().map(|call| json!({"name": call.name, "args": args})))
            };
            let event = checked(event(Value::Null, result))?;
            // Arguments that are too large to keep must not hide the call.
            let with = |tool| {
                checked(json!({"agent": agent, "kind": "tool_call", "check": "-", "tool": tool}))?.tool
            };
            let tool =
                with(tool(call.as_ref().and_then(|call| call.args.clone()))).or_else(|| with(tool(None)));
            Some((Event { check: None, tool, ..event }, Some(call_id)))
        }
    }
}

/// What a call has used.
#[derive(Clone, Copy)]
pub(super) enum Used<'a> {
    /// The provider refused it, or never got it.
    Nothing,
    Reply(&'a Summary),
}

type Ending = Box<dyn Fn(&Summary) -> Position + Send + Sync>;

pub(super) struct Recorder {
    proxy: Proxy,
    caller: Caller,
    api: Api,
    /// `None` once the call is settled.
    lease: Option<Lease>,
    request: Event,
    reserved_output: u64,
    captures_content: bool,
    ending: Ending,
    began: Duration,
    /// How much of the reply's text has been recorded.
    recorded_bytes: usize,
    /// How many calls had been denied when it was settled.
    denied: usize,
}

impl Recorder {
    pub fn new(
        proxy: &Proxy,
        request: &ProxyRequest,
        api: Api,
        lease: Lease,
        event: Event,
        permit: &Permit,
        ending: Ending,
    ) -> Self {
        let conversation = permit.conversation.clone();
        Self {
            proxy: proxy.clone(),
            caller: request.caller.clone(),
            api,
            lease: Some(lease),
            request: Event { conversation, ..event },
            reserved_output: permit.output_tokens,
            captures_content: permit.captures_content,
            ending,
            began: proxy.app.clock.monotonic(),
            recorded_bytes: 0,
            denied: 0,
        }
    }

    pub fn app(&self) -> &App {
        &self.proxy.app
    }

    fn new_message(&mut self, reply: &Summary) -> Option<Event> {
        let text = reply.text[std::mem::replace(&mut self.recorded_bytes, reply.text.len())..].to_owned();
        let entry = (!text.trim().is_empty()).then_some(Entry::Message { role: Role::Assistant, text })?;
        let (message, _) = event_of(self.app(), &self.request.agent, entry)?;
        Some(Event { conversation: Some(self.request.conversation.clone()?), ..message })
    }

    /// Call before a tool call is judged, so that guards see what the model has said before it.
    pub async fn record_text(&mut self, reply: &Summary) -> Result<()> {
        let Some(message) = self.captures_content.then(|| self.new_message(reply)).flatten() else {
            return Ok(());
        };
        let message = Event { id: Some(format!("{ID_PREFIX}{}", AnyId::generate())), ..message };
        Box::pin(self.proxy.pipeline.report(&self.caller, vec![message])).await.map(drop)
    }

    /// Also says whether any of it is an estimate.
    fn usage(&self, used: Used<'_>, took: Duration) -> (Usage, bool) {
        let asked = self.request.model_request.as_deref().cloned().unwrap_or_default();
        let is_only_error =
            |reply: &Summary| reply.has_failed && reply.usage.is_empty() && reply.output_tokens == 0;
        let reply = match used {
            Used::Reply(reply) if !is_only_error(reply) => reply,
            _ => return (Usage { model: Some(asked.model), ..Usage::default() }, false),
        };
        let given = Value::from(reply.usage.clone());
        let given = if self.api == Api::Messages { usage::anthropic(&given) } else { usage::openai(&given) };
        let count = |tokens: i64| u64::try_from(tokens).ok().filter(|tokens| *tokens > 0);
        let is_counted = reply.has_final_usage && count(given.input_tokens + given.output_tokens).is_some();
        let unseen = if reply.has_ended || reply.has_failed {
            0
        } else {
            UNSEEN_TOKENS + UNSEEN_TOKENS_PER_SECOND * took.as_secs()
        };
        let guess = if is_counted { 0 } else { (reply.output_tokens + unseen).min(self.reserved_output) };
        let model = reply.model.as_deref().map(|name| clip(&validate::storable_text(name), 255).into_owned());
        let usage = Usage {
            model: model.or(Some(asked.model)),
            input_tokens: count(given.input_tokens).or(Some(if is_counted { 0 } else { asked.input_tokens })),
            output_tokens: Some(count(given.output_tokens).unwrap_or_default().max(guess)),
            cached_input_tokens: count(given.cached_input_tokens),
            cache_write_tokens: count(given.cache_write_tokens),
            reasoning_tokens: count(given.reasoning_tokens),
            cost: given
                .dollars
                .filter(|_| is_counted)
                .and_then(|cost| Number::from_f64(self.app().config.prices.convert_dollars(cost))),
        };
        (usage, !is_counted)
    }

    fn reply_keys(&self, reply: &Summary) -> ReplyKeys {
        let (app, agent, position) = (self.app(), &self.request.agent, (self.ending)(reply));
        let stored = |id: &Option<String>| {
            id.as_ref().filter(|_| self.api == Api::Responses).map(|id| key(app, agent, id))
        };
        let denied = reply.calls.iter().filter(|call| call.is_denied() && self.api == Api::Responses);
        ReplyKeys {
            turn: key_of(app, agent, position.turn),
            history: key_of(app, agent, position.history),
            response: stored(&reply.id),
            item: stored(&reply.first_item_id),
            denied_calls: denied.map(|call| validate::storable_text(&call.id)).collect(),
        }
    }

    /// If this cannot be stored, the reservation stands as spent. Only the first call does anything.
    pub async fn settle(&mut self, provider: &str, used: Used<'_>, failure: Option<&str>) {
        if let Some(lease) = self.lease.take() {
            // Boxed, like the recorder's other writes, so that an open stream needs no memory for it.
            Box::pin(self.settle_lease(lease, provider, used, failure)).await;
        }
    }

    async fn settle_lease(&mut self, lease: Lease, provider: &str, used: Used<'_>, failure: Option<&str>) {
        let took = self.app().clock.monotonic() - self.began;
        let (usage, is_estimate) = self.usage(used, took);
        let reply = if let Used::Reply(reply) = used { Some(reply) } else { None };
        let has_failed = failure.is_some() || reply.is_some_and(|reply| reply.has_failed || !reply.has_ended);
        let tokens = usage.tokens().unwrap_or_default();
        let mut data = json!({"provider": provider});
        if is_estimate {
            data["estimated"] = true.into();
        }
        let call = Event {
            usage: Some(usage),
            ok: Some(!has_failed),
            duration_ms: Some((took.as_millis() as u64).into()),
            text: failure.map(validate::storable_text),
            data: Some(data),
            ..self.request.clone()
        };
        let message = reply.and_then(|reply| self.new_message(reply));
        let keys = reply.filter(|_| !has_failed).map(|reply| self.reply_keys(reply));
        self.denied = reply.map_or(0, |reply| denied(&reply.calls));
        for attempt in 1..=SETTLING_ATTEMPTS {
            let settlement = Settlement {
                id: lease.id,
                call: call.clone(),
                message: message.clone(),
                is_turn: self.api != Api::Embeddings,
                keys: keys.clone(),
            };
            match self
                .proxy
                .pipeline
                .settle_model_call(self.app(), self.caller.actor.clone(), settlement)
                .await
            {
                Ok(cost) => {
                    return self.proxy.count_use(
                        provider,
                        tokens,
                        cost,
                        has_failed && reply.is_some_and(|reply| reply.id.is_some()),
                    );
                }
                Err(error) => tracing::warn!(%error, attempt, "a model call could not be settled"),
            }
            // Real time, since it waits for the database and not for anything that a clock decides.
            tokio::time::sleep(SETTLING_PAUSE * attempt).await;
        }
    }

    /// Call once the calls have been ruled on, and before the client has the end of the reply.
    pub async fn note_delivery(&self, reply: Option<&Summary>) {
        let Some(name) = &self.request.conversation else { return };
        if reply.is_none_or(|reply| denied(&reply.calls) != self.denied) {
            let keys = reply.map(|reply| self.reply_keys(reply));
            let correction =
                self.proxy.pipeline.correct_reply(self.app(), &self.request.agent, name, keys.as_ref());
            // A failure is logged where it arises. At worst the next request begins a new conversation.
            drop(Box::pin(correction).await);
        }
    }
}

fn denied(calls: &[Call]) -> usize {
    calls.iter().filter(|call| call.is_denied()).count()
}
