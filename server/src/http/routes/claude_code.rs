//! Claude Code's hooks. It goes ahead on any status but 2xx, so whatever goes wrong before a tool
//! is used is answered with 200 and a denial.

use axum::{
    Json,
    extract::{FromRequest, Request, State},
};
use serde::Deserialize;
use serde_json::{Number, Value, json};
use watchbill_entity::Id;
use watchbill_policy::Verdict;

use crate::{
    auth::Caller,
    error::{Error, Result},
    http::{
        Services,
        extract::{Body, Query, SmallText, Text},
    },
    pipeline::gate::{Check, held},
    validate,
};

/// Inside the timeout that the printed settings have.
const USUAL_WAIT_SECONDS: f64 = 280.0;
const BEFORE: &str = "PreToolUse";

#[derive(Deserialize)]
pub struct Options {
    agent: Option<String>,
    wait: Option<f64>,
}

#[derive(Deserialize)]
struct Occasion {
    hook_event_name: String,
}

#[derive(Deserialize)]
struct ToolUse {
    session_id: Option<String>,
    tool_name: String,
    tool_input: Option<Value>,
    tool_use_id: Option<String>,
    error: Option<String>,
    duration_ms: Option<Number>,
}

impl ToolUse {
    fn check_id(&self) -> Option<String> {
        Some(format!("{}:{}", self.session_id.as_deref().unwrap_or_default(), self.tool_use_id.as_ref()?))
    }
}

fn decision(decision: &str, reason: String) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": BEFORE, "permissionDecision": decision, "permissionDecisionReason": reason}})
}

pub async fn hook(
    State(services): State<Services>,
    caller: Result<Caller>,
    options: Result<Query<Options>>,
    request: Request,
) -> Result<Json<Value>> {
    let body = match caller {
        Ok(_) => Text::from_request(request, &services).await,
        // It is read only to learn which answer suits the refusal.
        Err(_) => SmallText::from_request(request, &services).await.map(|SmallText(body)| Text(body)),
    };
    let body = body.map(|Text(body)| Text(crate::encoding::mend_surrogates(&body).into_owned()));
    let occasion = body.as_ref().map_err(Error::clone).and_then(|Text(body)| Body::<Occasion>::read(body));
    let name = occasion.as_ref().map_or(BEFORE, |Body(occasion)| &occasion.hook_event_name);
    let answering = async {
        let (caller, Query(options), Text(body)) = (caller?, options?, body?);
        let agent = caller.agent_name(options.agent, "claude-code")?;
        occasion.as_ref().map_err(Error::clone)?;
        match name {
            BEFORE => before(&services, caller, agent, Body::read(&body)?.0, options.wait).await,
            "PostToolUse" => after(&services, &caller, agent, Body::read(&body)?.0, true).await,
            "PostToolUseFailure" => after(&services, &caller, agent, Body::read(&body)?.0, false).await,
            _ => Ok(json!({})),
        }
    };
    match answering.await {
        Err(error) if name == BEFORE => {
            Ok(Json(decision("deny", format!("Watchbill could not check this call: {error}."))))
        }
        answer => answer.map(Json),
    }
}

/// A call that nobody waits for any more. Claude Code never asks about one twice.
struct Abandoned(Option<(Caller, String, String)>);

impl Abandoned {
    async fn withdraw((caller, agent, id): (Caller, String, String)) {
        if let Err(error) = held::withdraw(&caller, &agent, &id).await {
            tracing::warn!(check = id, %error, "a hook's held call could not be withdrawn");
        }
    }
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let Some(call) = self.0.take() {
            tokio::spawn(Self::withdraw(call));
        }
    }
}

async fn before(
    services: &Services,
    caller: Caller,
    agent: String,
    call: ToolUse,
    wait: Option<f64>,
) -> Result<Value> {
    let id = call.check_id().unwrap_or_else(|| Id::generate().to_string());
    let wait = validate::wait(wait.unwrap_or(USUAL_WAIT_SECONDS))?;
    let check = |wait| Check {
        agent: agent.clone(),
        tool: json!({"name": call.tool_name, "args": call.tool_input}),
        id: Some(id.clone()),
        conversation: call.session_id.clone(),
        supervisor: None,
        wait,
    };
    let mut answer = services.pipeline.check(&caller, check(None)).await?;
    if answer.verdict == Verdict::Pending {
        let mut on_hang_up = Abandoned(Some((caller.clone(), agent.clone(), id.clone())));
        answer = services.pipeline.check(&caller, check(Some(wait.as_secs_f64()))).await?;
        if let Some(call) = on_hang_up.0.take().filter(|_| answer.verdict == Verdict::Pending) {
            Abandoned::withdraw(call).await;
        }
    }
    Ok(match answer.verdict {
        // "allow" would skip the user's own prompt.
        Verdict::Allow if !answer.edited => json!({}),
        Verdict::Allow => {
            let mut edit =
                decision("ask", format!("Watchbill has changed this call's input. {}", answer.reason));
            edit["hookSpecificOutput"]["updatedInput"] = answer.args.unwrap_or_default();
            edit
        }
        Verdict::Deny => decision("deny", format!("Watchbill denied this call: {}", answer.reason)),
        Verdict::Pending => decision(
            "deny",
            format!("This call needs a person's approval, and got none in time: {}", answer.reason),
        ),
    })
}

async fn after(
    services: &Services,
    caller: &Caller,
    agent: String,
    call: ToolUse,
    ok: bool,
) -> Result<Value> {
    let Some(check) = call.check_id() else { return Err(Error::invalid("tool_use_id", "is required")) };
    // Without the input, which the user's own prompt or another hook may rightly have changed.
    let event = json!({
        "kind": "tool_call", "agent": agent, "id": check, "check": check, "conversation": call.session_id,
        "tool": {"name": call.tool_name}, "ok": ok, "duration_ms": call.duration_ms,
        "text": call.error.as_deref().map(validate::remark),
    });
    match services.pipeline.ingest(caller, vec![Ok(event)]).await?.rejected.pop() {
        Some(rejection) => {
            Err(Error::invalid("body", format!("gives no valid event: {}", rejection.message)))
        }
        None => Ok(json!({})),
    }
}
