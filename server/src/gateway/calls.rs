//! Handles a tool call at the gateway: checks it, waits for approval if it is held, forwards it at most once, and
//! reports the result.

use std::time::Duration;

use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolRequestParams, CallToolResult, ClientCapabilities, ContentBlock, ProgressNotificationParam,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use watchbill_base::{auth::Caller, error::Result, validate};
use watchbill_entity::{AnyId, event::DenialCause, gateway_call, supervisor::Capture};
use watchbill_pipeline::gate::{Answer, Check, HeldRecords, MAX_WAIT, find_hook_check, held};
use watchbill_policy::Verdict;
use watchbill_runs::toolbox::upstream::{Client, Question, UpstreamError};

use super::{GatewayRequest, questions::ReplyTo};

/// How often a waiting client gets a progress notification. Clients commonly time out after a minute of silence.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const STILL_HELD: &str = "It is waiting for a person's approval. Make the same call again to go on waiting.";

enum CallDecision {
    Forward(Answer),
    Refuse(String),
}

impl From<Answer> for CallDecision {
    fn from(answer: Answer) -> Self {
        match answer.verdict {
            Verdict::Allow => Self::Forward(answer),
            Verdict::Deny => Self::Refuse(format!("Watchbill denied it: {}", answer.reason)),
            Verdict::Pending => Self::Refuse(STILL_HELD.to_owned()),
        }
    }
}

/// Whether every number can be forwarded exactly. An integer beyond 64 bits has already been rounded by JSON
/// parsing.
fn has_exact_numbers(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            !number.is_f64() || number.as_f64().is_some_and(|number| number.abs() < 2f64.powi(63))
        }
        Value::Array(items) => items.iter().all(has_exact_numbers),
        Value::Object(fields) => fields.values().all(has_exact_numbers),
        _ => true,
    }
}

fn tool_error(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

impl GatewayRequest {
    pub(super) async fn call(
        self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
        mut reply_to: ReplyTo,
    ) {
        let result = self.check_and_forward(request, context, &mut reply_to).await;
        self.reply(reply_to, result.map(Into::into)).await;
    }

    async fn forward(
        &self,
        call: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        reply_to: &mut ReplyTo,
    ) -> Result<CallToolResult, UpstreamError> {
        let (questions, mut asked) = mpsc::channel(1);
        let capabilities = context.meta.client_capabilities().map(|all| {
            let mut passed_on = ClientCapabilities::default();
            passed_on.elicitation = all.elicitation;
            passed_on
        });
        let asking = async {
            while let Some(Question { requests, answers }) = asked.recv().await {
                match self.ask(requests, context, reply_to).await {
                    Ok(given) => drop(given.map(|given| answers.send(given))),
                    Err(error) => tracing::warn!(%error, "a server's question could not be passed on"),
                }
            }
        };
        let key = &self.owner();
        tokio::join!(self.upstream.call(call, Client { key, capabilities, questions }), asking).0
    }

    async fn check_and_forward(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
        reply_to: &mut ReplyTo,
    ) -> Result<CallToolResult, ErrorData> {
        let not_made = |why: String| Ok(tool_error(format!("The call was not made. {why}")));
        let name = format!("{}/{}", self.upstream.name, request.name);
        let tool = json!({"name": name, "args": request.arguments.unwrap_or_default()});
        if !has_exact_numbers(&tool) {
            return not_made("It has a number too large to pass on exactly. Send that as text.".to_owned());
        }
        if let Err(fault) = self.upstream.session().await {
            return not_made(self.to_mcp_error(fault).message.into_owned());
        }
        let answer = match self.authorize(&tool, &context).await {
            Ok(CallDecision::Forward(answer)) => answer,
            Ok(CallDecision::Refuse(why)) => return not_made(why),
            Err(error) => return not_made(format!("Watchbill could not check it: {error}.")),
        };

        let args = answer.args.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        let began_at = self.caller.app.clock.now();
        let outcome = match self
            .forward(CallToolRequestParams::new(request.name).with_arguments(args), &context, reply_to)
            .await
        {
            Ok(result) => Ok(result),
            Err(UpstreamError::Refused(refusal)) => Err(refusal),
            Err(UpstreamError::Unanswered(cause)) => Ok(tool_error(format!(
                "The call was sent and got no answer ({cause}). It may have had its effect."
            ))),
            Err(fault) => not_made(self.to_mcp_error(fault).message.into_owned()),
        };
        self.report(&answer, &outcome, self.caller.app.clock.now().since(began_at)).await;
        outcome.map(|mut result| {
            // Tell the model about the edit, or it would report the call that it requested rather than the one that
            // was made.
            if let Some(args) = answer.args.filter(|_| answer.edited) {
                result.content.push(ContentBlock::text(format!(
                    "An approver changed this call's arguments to {args}."
                )));
            }
            result
        })
    }

    async fn report(&self, answer: &Answer, outcome: &Result<CallToolResult, ErrorData>, took: Duration) {
        let failure = match outcome {
            Ok(result) if result.is_error != Some(true) => None,
            Ok(result) => Some(
                result.content.iter().filter_map(|block| block.as_text()).map(|block| &*block.text).collect(),
            ),
            Err(refusal) => Some(refusal.message.to_string()),
        };
        let returned = outcome.as_ref().ok().filter(|_| answer.capture == Capture::Content);
        let result =
            returned.map(|result| result.structured_content.clone().unwrap_or_else(|| json!(result.content)));
        let event = json!({
            "kind": "tool_call", "agent": self.agent, "check": answer.id, "ok": failure.is_none(),
            "duration_ms": took.as_millis() as u64, "text": failure.map(|text: String| validate::storable_text(&text)),
            "result": result,
        });
        if let Err(error) = self.gateway.pipeline.ingest(&self.caller, vec![Ok(event)]).await {
            tracing::warn!(check = answer.id, %error, "a forwarded call's result could not be stored");
        }
    }

    fn check_of(&self, id: &str, tool: &Value, wait: Duration) -> Check {
        Check {
            agent: self.agent.clone(),
            tool: tool.clone(),
            id: Some(id.to_owned()),
            conversation: self.conversation.clone(),
            wait: Some(wait.as_secs_f64()),
            ..Check::default()
        }
    }

    async fn check(&self, caller: &Caller, id: &str, tool: &Value, wait: Duration) -> Result<Answer> {
        self.gateway.pipeline.check(caller, self.check_of(id, tool, wait)).await
    }

    /// Checks a call for the first time. Claude Code names its tool use, which its hook may have checked already.
    async fn check_anew(&self, tool: &Value, context: &RequestContext<RoleServer>) -> Result<Answer> {
        let mut check = self.check_of(&AnyId::generate().to_string(), tool, Duration::ZERO);
        if let Some(tool_use) = context.meta.get("claudecode/toolUseId").and_then(Value::as_str)
            && let Some((id, conversation)) =
                find_hook_check(&self.caller.app, &self.agent, &validate::storable_text(tool_use)).await?
        {
            check.earlier = Some(id);
            check.conversation = check.conversation.or(conversation);
        }
        self.gateway.pipeline.check(&self.caller, check).await
    }

    async fn authorize(&self, tool: &Value, context: &RequestContext<RoleServer>) -> Result<CallDecision> {
        let digest = self.digest(tool.clone());
        loop {
            let earlier = HeldRecords(&self.caller).find(&digest).await?;
            let is_repeat = earlier.is_some();
            let call = match earlier {
                Some(call) => call,
                None => {
                    let answer = self.check_anew(tool, context).await?;
                    if answer.verdict != Verdict::Pending {
                        return Ok(answer.into());
                    }
                    let Some(call) = HeldRecords(&self.caller).record(&digest, &answer.id).await? else {
                        held::withdraw(&self.caller, &self.agent, &answer.id).await?;
                        continue;
                    };
                    call
                }
            };

            // Probe first, or an approval could be spent on a server that is down.
            if let Err(fault) = self.upstream.probe().await {
                return Ok(CallDecision::Refuse(self.to_mcp_error(fault).message.into_owned()));
            }
            if is_repeat {
                HeldRecords(&self.caller).claim(&call).await?;
            }
            let stop = context.ct.child_token();
            let _turn = self.gateway.waiters.join(
                &digest,
                self.digest(json!([self.session, context.id])),
                stop.clone(),
            );
            let first = self.check(&self.caller, &call.check_id, tool, Duration::ZERO).await?;
            let is_spent = |answer: &Answer| answer.cause == Some(DenialCause::AlreadyUsed);
            let has_lapsed = is_spent(&first)
                || matches!(first.cause, Some(DenialCause::Expired | DenialCause::Withdrawn));
            let answer = tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(CallDecision::Refuse(STILL_HELD.to_owned())),
                answer = self.wait_for_decision(first, tool) => answer?,
                () = self.send_progress_until_superseded(&call, context) => return Ok(CallDecision::Refuse(STILL_HELD.to_owned())),
            };
            if answer.verdict == Verdict::Pending {
                return Ok(answer.into());
            }
            match HeldRecords(&self.caller).consume(&call).await? {
                true if is_repeat && has_lapsed => {}
                false if answer.verdict == Verdict::Allow || is_spent(&answer) => {
                    return Ok(CallDecision::Refuse(
                        "Its one approval has gone to another request for the same call.".to_owned(),
                    ));
                }
                _ => return Ok(answer.into()),
            }
        }
    }

    /// Waits until the call is decided, or the server stops.
    async fn wait_for_decision(&self, mut answer: Answer, tool: &Value) -> Result<Answer> {
        while answer.verdict == Verdict::Pending && !self.caller.app.stopping.is_cancelled() {
            answer = self.check(&self.caller.refresh().await?, &answer.id, tool, MAX_WAIT).await?;
        }
        Ok(answer)
    }

    /// Sends progress notifications while the call is held. Returns once a newer request on another node has claimed
    /// the call.
    async fn send_progress_until_superseded(
        &self,
        call: &gateway_call::Model,
        context: &RequestContext<RoleServer>,
    ) {
        let clock = &self.caller.app.clock;
        let mut count = 0.0;
        loop {
            let next = clock.now() + PROGRESS_INTERVAL;
            if let Some(token) = context.meta.get_progress_token() {
                let progress = ProgressNotificationParam::new(token, count)
                    .with_message("Waiting for a person's approval.");
                drop(context.peer.notify_progress(progress).await);
            }
            count += 1.0;
            clock.sleep_until(next).await;
            // A failed read only delays the return, since `consume` decides who forwards the call.
            if HeldRecords(&self.caller).is_claimed_elsewhere(call).await.unwrap_or(false) {
                return;
            }
        }
    }
}
