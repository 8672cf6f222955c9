//! One gated call, from its admission to its reply.

use std::borrow::Cow;

use axum::{
    body::Bytes,
    http::{HeaderValue, StatusCode, header::RETRY_AFTER},
    response::Response,
};
use serde_json::{Value, json};
use watchbill_base::{
    blocking,
    config::Provider,
    encoding::{check_parsed_size, parsed_size},
    error::{Error, Kind, Result},
    outbound::NetworkError,
};
use watchbill_entity::{AnyId, event::DenialCause};
use watchbill_pipeline::proxy::{Admission, Admitted, Permit, Refused};
use watchbill_policy::Event;
use watchbill_proxy_wire::{Api, Changes, Request};

use super::{
    Proxy, ProxyRequest,
    client::Client,
    error_response,
    judge::Judge,
    record::{self, Recorder, Used},
    refusal, relay, upstream,
};

/// Where clients name their session: ours, Claude Code's, and Codex's in its later and earlier spellings.
const CONVERSATION_HEADERS: [&str; 5] =
    ["x-watchbill-conversation", "x-claude-code-session-id", "thread-id", "session-id", "session_id"];
/// Claude Code sets it for a subagent, whose first message is the model's words and not the user's.
const SUBAGENT_HEADER: &str = "x-claude-code-agent-id";
/// More results than any reply has calls for. What is older is not recorded.
const MAX_NEWS: usize = 600;
/// Enough to take a conversation past the size up to which policies read its calls.
const MAX_EARLIER_ENTRIES: usize = 5_001;
/// About how long a model call takes to end, and so to free what it has reserved.
const RESERVED_RETRY_SECONDS: u32 = 5;

pub(super) async fn run(
    proxy: Proxy,
    request: ProxyRequest,
    api: Api,
    body: Bytes,
    memory: Box<dyn Send>,
    mut client: Client,
) {
    let sent = Box::pin(admit_and_send(&proxy, &request, api, &body, &client)).await;
    drop((body, memory));
    let Sent { mut recorder, judge, reply, is_stream, hides_usage } = match sent {
        Ok(sent) => sent,
        Err(response) => {
            proxy.count_refusal(&request.provider);
            client.respond(*response);
            return;
        }
    };
    drop(request);
    match reply {
        Ok(reply) if reply.status.is_success() && is_stream && reply.may_be_event_stream() => {
            Box::pin(relay::stream(api, hides_usage, reply, client, recorder, judge)).await;
        }
        Ok(reply) if reply.status.is_success() => {
            Box::pin(relay::whole(api, reply, client, recorder, judge)).await
        }
        Ok(reply) => {
            let (provider, cause) = (reply.provider.clone(), format!("HTTP {}", reply.status.as_u16()));
            let response = Box::pin(reply.into_response(api)).await;
            recorder.settle(&provider, Used::Nothing, Some(&cause)).await;
            client.respond(response);
        }
        Err(failure) => {
            let unknown = Default::default();
            let used = if failure.error.was_sent { Used::Reply(&unknown) } else { Used::Nothing };
            recorder.settle(&failure.provider, used, Some(&failure.error.cause)).await;
            client.respond(failure.into_response(api));
        }
    }
}

struct Sent {
    recorder: Recorder,
    judge: Judge,
    reply: Result<upstream::Reply, upstream::Failure>,
    is_stream: bool,
    hides_usage: bool,
}

async fn admit_and_send(
    proxy: &Proxy,
    request: &ProxyRequest,
    api: Api,
    body: &Bytes,
    client: &Client,
) -> Result<Sent, Box<Response>> {
    let failed = |error: Error| Box::new(error_response(api, &error));
    let (asked, admission) = blocking::if_large(body.len(), || read(request, api, body)).map_err(failed)?;
    let (id, event) = (admission.id, admission.request.clone());
    // A retry may be taken for a new conversation, so its messages are what identify it.
    let scope = event.conversation.clone().or(admission.keys.as_ref().map(|keys| keys.request.clone()));
    let scope = json!([scope, event.labels, asked.user]);
    let lease = proxy.reservations.hold(id);
    let permit = match admit(proxy, request, &asked, admission).await.map_err(failed)? {
        Ok(permit) => permit,
        Err(Refused { cause: DenialCause::Budget, reason, is_temporary }) => {
            let mut response = refusal(api, StatusCode::PAYMENT_REQUIRED, "insufficient_quota", &reason);
            if is_temporary {
                // OpenAI's and Anthropic's clients obey these whatever the status, and retry only twice.
                response.headers_mut().insert("x-should-retry", HeaderValue::from_static("true"));
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(RESERVED_RETRY_SECONDS));
            }
            return Err(response.into());
        }
        Err(Refused { reason, .. }) => {
            return Err(refusal(
                api,
                StatusCode::FORBIDDEN,
                "denied",
                &request.caller.reader().text(&reason),
            )
            .into());
        }
    };
    let judge = Judge::new(proxy, request, permit.conversation.clone(), scope);
    let recorder =
        Recorder::new(proxy, request, api, lease, event, &permit, Box::new(asked.history.ending()));
    let body_for = |provider: &Provider| {
        let host = provider.base_url.as_ref().map_or(Some("api.openai.com"), |url| url.domain());
        let is_openais_own =
            host.is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".azure.com"));
        let changes = Changes {
            output_limit: permit.lowered_limit,
            is_openais_own,
            denied_calls: &permit.denied_calls,
        };
        match blocking::if_large(body.len(), || asked.body(&changes)) {
            Cow::Borrowed(_) => body.clone(),
            Cow::Owned(changed) => changed.into(),
        }
    };
    let reply = if client.has_gone() {
        let error = NetworkError { cause: "the client hung up".to_owned(), was_sent: false };
        Err(upstream::Failure { provider: request.provider.clone(), error })
    } else {
        upstream::send(proxy, request, body_for).await
    };
    Ok(Sent { recorder, judge, reply, is_stream: asked.is_stream, hides_usage: asked.lacks_usage() })
}

fn read<'a>(request: &ProxyRequest, api: Api, body: &'a [u8]) -> Result<(Request<'a>, Admission)> {
    let (app, invalid) = (&request.caller.app, |message: String| Error::new(Kind::Invalid, message));
    let body = str::from_utf8(body).map_err(|_| Error::invalid("body", "must be UTF-8"))?;
    let limits = &app.config.limits;
    let most = limits.proxy_body_bytes.saturating_mul(2).max(limits.parsed_body_bytes());
    check_parsed_size("the body", parsed_size(body), most, "proxy_body_bytes")?;
    let asked = Request::read(api, body).map_err(invalid)?;

    let header = |name: &str| {
        let value = String::from_utf8_lossy(request.headers.get(name)?.as_bytes()).trim().to_owned();
        Some(value).filter(|value| !value.is_empty())
    };
    let conversation = CONVERSATION_HEADERS.into_iter().find_map(header).or(asked.session.clone());
    let conversation =
        conversation.map(|name| header(SUBAGENT_HEADER).map_or(name.clone(), |sub| format!("{name}:{sub}")));
    let event = json!({
        "agent": request.agent, "kind": "model_call", "conversation": conversation.as_deref().unwrap_or("-"),
        "labels": header("x-watchbill-labels").as_deref().map(labels).transpose()?,
        "model_request": {
            "provider": request.provider, "model": limits.name("model", asked.model.clone())?,
            "input_tokens": asked.input_tokens, "max_output_tokens": asked.output_limit,
            "tools": asked.tools, "provider_tools": asked.provider_tools,
        },
    });
    let event = watchbill_pipeline::check_one(event, limits, app.clock.now()).map_err(invalid)?;
    let mut news = asked.history.new_entries();
    news.drain(..news.len().saturating_sub(MAX_NEWS));
    let admission = Admission {
        id: AnyId::generate(),
        request: Event {
            conversation: event.conversation.clone().filter(|_| conversation.is_some()),
            ..event
        },
        replies: asked.replies,
        keys: (api != Api::Embeddings).then(|| record::request_keys(app, &request.agent, &asked)),
        news: news.into_iter().filter_map(|entry| record::event_of(app, &request.agent, entry)).collect(),
        has_unreported_turns: asked.history.has_earlier_entries(),
    };

    Ok((asked, admission))
}

/// A JSON object, or `key=value` with commas between.
fn labels(header: &str) -> Result<Value> {
    let pair =
        |pair: &str| pair.split_once('=').map(|(key, value)| (key.trim().to_owned(), json!(value.trim())));
    let labels = match header.starts_with('{') {
        true => serde_json::from_str(header).ok(),
        false => header.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect(),
    };
    labels.ok_or_else(|| {
        Error::invalid("X-Watchbill-Labels", "must be `key=value` with commas between, or a JSON object")
    })
}

async fn admit(
    proxy: &Proxy,
    request: &ProxyRequest,
    asked: &Request<'_>,
    mut admission: Admission,
) -> Result<Result<Permit, Refused>> {
    loop {
        let answer;
        (admission, answer) = proxy.pipeline.admit_model_call(&request.caller, admission).await?;
        let name = match answer {
            Admitted::Go(permit) => return Ok(Ok(permit)),
            Admitted::Denied(refused) => return Ok(Err(refused)),
            Admitted::TooSoon(error) => return Err(error),
            Admitted::NeedsEarlierTurns(name) => name,
        };
        let events = blocking::run(|| {
            let latest = asked.history.earlier_entries().into_iter().rev().take(MAX_EARLIER_ENTRIES).rev();
            let events = latest.filter_map(|entry| record::event_of(&proxy.app, &request.agent, entry));
            let events = events.map(|(event, _)| Event { conversation: Some(name.clone()), ..event });
            events.filter(|event| event.role.is_some() || event.tool.is_some()).collect()
        });
        proxy.pipeline.report(&request.caller, events).await?;
        (admission.request.conversation, admission.has_unreported_turns) = (Some(name), false);
    }
}
