//! The endpoint for Claude Code's hooks. Claude Code runs the tool if a hook answers with any status but 2xx, so
//! every failure before a tool call is answered with 200 and a denial.

use axum::{
    Json,
    extract::{FromRequest, Request, State},
};
use serde::Deserialize;
use serde_json::{Number, Value, json};
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
    validate,
};
use watchbill_entity::AnyId;
use watchbill_pipeline::{
    gate::{Check, held},
    rejected::{InputKind, record_refusal},
};
use watchbill_policy::Verdict;

use crate::http::{
    Services,
    extract::{Body, Query, SmallTextBody, TextBody},
};

/// Shorter than the hook timeout in the settings that `watchbill claude-code` prints.
const DEFAULT_WAIT_SECONDS: f64 = 280.0;
const PRE_TOOL_USE: &str = "PreToolUse";

#[derive(Deserialize)]
pub struct Options {
    agent: Option<String>,
    wait: Option<f64>,
}

#[derive(Deserialize)]
struct HookEvent {
    hook_event_name: String,
}

#[derive(Deserialize)]
struct ToolUse {
    session_id: Option<String>,
    tool_name: String,
    tool_input: Option<Value>,
    tool_use_id: Option<String>,
    tool_response: Option<Value>,
    error: Option<String>,
    duration_ms: Option<Number>,
}

/// What the user typed, or what Claude said at the end of its turn.
#[derive(Deserialize)]
struct Said {
    session_id: Option<String>,
    prompt: Option<String>,
    last_assistant_message: Option<String>,
}

impl ToolUse {
    fn check_id(&self) -> Option<String> {
        Some(format!("{}:{}", self.session_id.as_deref().unwrap_or_default(), self.tool_use_id.as_ref()?))
    }
}

fn denial(reason: String) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": PRE_TOOL_USE, "permissionDecision": "deny", "permissionDecisionReason": reason}})
}

pub async fn hook(
    State(services): State<Services>,
    caller: Result<Caller>,
    options: Result<Query<Options>>,
    request: Request,
) -> Result<Json<Value>> {
    let body = match caller {
        Ok(_) => TextBody::from_request(request, &services).await,
        // Authentication failed, but the body is still needed: the hook's event name decides how the failure is
        // reported.
        Err(_) => {
            SmallTextBody::from_request(request, &services).await.map(|SmallTextBody(body)| TextBody(body))
        }
    };
    let body =
        body.map(|TextBody(body)| TextBody(watchbill_policy::replace_lone_surrogates(&body).into_owned()));
    let hook_event =
        body.as_ref().map_err(Error::clone).and_then(|TextBody(body)| Body::<HookEvent>::read(body));
    let name = hook_event.as_ref().map_or(PRE_TOOL_USE, |Body(hook_event)| &hook_event.hook_event_name);
    let answering = async {
        let caller = caller.clone()?;
        let Query(options) = options?;
        let TextBody(body) = body?;
        let agent = caller.agent_name(options.agent, "claude-code")?;
        hook_event.as_ref().map_err(Error::clone)?;
        match name {
            PRE_TOOL_USE => pre_tool_use(&services, caller, agent, Body::read(&body)?.0, options.wait).await,
            "PostToolUse" => post_tool_use(&services, &caller, agent, Body::read(&body)?.0, true).await,
            "PostToolUseFailure" => {
                post_tool_use(&services, &caller, agent, Body::read(&body)?.0, false).await
            }
            "UserPromptSubmit" | "Stop" => message(&services, &caller, agent, Body::read(&body)?.0).await,
            _ => Ok(json!({})),
        }
    };
    let answer = answering.await;
    if let Ok(caller) = &caller {
        record_refusal(caller, InputKind::Hook, answer.as_ref().err()).await;
    }
    match answer {
        Err(error) if name == PRE_TOOL_USE => {
            Ok(Json(denial(format!("Watchbill could not check this call: {error}."))))
        }
        answer => answer.map(Json),
    }
}

/// Withdraws a held call if the request is dropped while waiting. Claude Code never asks about a call twice, so
/// nobody would receive the decision.
struct WithdrawOnDrop(Option<(Caller, String, String)>);

impl WithdrawOnDrop {
    async fn withdraw((caller, agent, id): (Caller, String, String)) {
        if let Err(error) = held::withdraw(&caller, &agent, &id).await {
            tracing::warn!(check = id, %error, "a hook's held call could not be withdrawn");
        }
    }
}

impl Drop for WithdrawOnDrop {
    fn drop(&mut self) {
        if let Some(call) = self.0.take() {
            tokio::spawn(Self::withdraw(call));
        }
    }
}

async fn pre_tool_use(
    services: &Services,
    caller: Caller,
    agent: String,
    call: ToolUse,
    wait: Option<f64>,
) -> Result<Value> {
    let id = call.check_id().unwrap_or_else(|| AnyId::generate().to_string());
    let wait = validate::wait(wait.unwrap_or(DEFAULT_WAIT_SECONDS))?;
    let check = |wait| Check {
        agent: agent.clone(),
        tool: json!({"name": call.tool_name, "args": call.tool_input}),
        id: Some(id.clone()),
        conversation: call.session_id.clone(),
        wait,
        ..Check::default()
    };
    let mut answer = services.pipeline.check(&caller, check(None)).await?;
    if answer.verdict == Verdict::Pending {
        let mut on_hang_up = WithdrawOnDrop(Some((caller.clone(), agent.clone(), id.clone())));
        answer = services.pipeline.check(&caller, check(Some(wait.as_secs_f64()))).await?;
        if let Some(call) = on_hang_up.0.take().filter(|_| answer.verdict == Verdict::Pending) {
            WithdrawOnDrop::withdraw(call).await;
        }
    }
    Ok(match answer.verdict {
        // Give no decision, because "allow" would skip Claude Code's own permission prompt.
        Verdict::Allow if !answer.edited => json!({}),
        // "ask" would be a denial where nobody is at the terminal. With no decision, the user's own rules apply to the
        // new input.
        Verdict::Allow => {
            let input = answer.args.unwrap_or_default();
            let note = format!("An approver changed this call's input to {input}.");
            json!({"hookSpecificOutput": {"hookEventName": PRE_TOOL_USE, "updatedInput": input, "additionalContext": note}})
        }
        Verdict::Deny => denial(format!("Watchbill denied this call: {}", answer.reason)),
        Verdict::Pending => {
            denial(format!("This call needs a person's approval, and got none in time: {}", answer.reason))
        }
    })
}

async fn post_tool_use(
    services: &Services,
    caller: &Caller,
    agent: String,
    call: ToolUse,
    ok: bool,
) -> Result<Value> {
    let Some(check) = call.check_id() else { return Err(Error::invalid("tool_use_id", "is required")) };
    // Leave out the tool's input, which the user's permission prompt or another hook may legitimately have changed
    // since the check.
    let event = json!({
        "kind": "tool_call", "agent": agent, "id": check, "check": check, "conversation": call.session_id,
        "tool": {"name": call.tool_name}, "ok": ok, "duration_ms": call.duration_ms,
        "text": call.error.as_deref().map(validate::storable_text),
        "result": call.tool_response,
    });
    report(services, caller, event).await
}

async fn message(services: &Services, caller: &Caller, agent: String, said: Said) -> Result<Value> {
    let (role, text) = match (said.prompt, said.last_assistant_message) {
        (Some(prompt), _) => ("user", prompt),
        (None, Some(reply)) => ("assistant", reply),
        (None, None) => return Ok(json!({})),
    };
    let event = json!({"kind": "message", "agent": agent, "conversation": said.session_id, "role": role, "text": text});
    report(services, caller, event).await
}

async fn report(services: &Services, caller: &Caller, event: Value) -> Result<Value> {
    match services.pipeline.ingest(caller, vec![Ok(event)]).await?.rejected.pop() {
        Some(rejection) => {
            Err(Error::invalid("body", format!("gives no valid event: {}", rejection.message)))
        }
        None => Ok(json!({})),
    }
}
