//! A tool that is an HTTP endpoint.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use url::Url;
use watchbill_base::app::App;
use watchbill_entity::RunStepId;

use super::ToolOutcome;

pub struct Endpoint {
    pub method: Method,
    pub url: Url,
    pub description: String,
    pub parameters: Value,
    pub token: Option<String>,
    pub is_read_only: bool,
    pub timeout: Duration,
}

impl Endpoint {
    pub async fn call(&self, app: &App, arguments: &Value, call_id: RunStepId) -> ToolOutcome {
        let mut url = self.url.clone();
        let mut body = Some(arguments.to_string());
        if self.method == Method::GET {
            // The model may not override query parameters that the configured URL sets, such as a tenant.
            let is_free = |name: &str| self.url.query_pairs().all(|(fixed, _)| fixed != name);
            for (name, value) in arguments.as_object().into_iter().flatten().filter(|(name, _)| is_free(name))
            {
                url.query_pairs_mut()
                    .append_pair(name, &value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            }
            body = None;
        }
        let mut headers = vec![("idempotency-key", call_id.to_string())];
        headers.extend(self.token.as_ref().map(|token| ("authorization", format!("Bearer {token}"))));
        let answer = match app.outbound.send(self.method.clone(), url, &headers, body, self.timeout).await {
            Ok(answer) => answer,
            Err(silence) if silence.was_sent => return ToolOutcome::Unknown(silence.cause),
            Err(silence) => return ToolOutcome::Failed(format!("It was not called: {}.", silence.cause)),
        };
        let text = self
            .token
            .as_ref()
            .map_or_else(|| answer.body.clone(), |token| answer.body.replace(token, "[secret]"));
        match answer.status.as_u16() {
            200..300 => ToolOutcome::Done(text),
            // These mean that a proxy lost contact with the endpoint, which may still have acted.
            status @ (502 | 504) => ToolOutcome::Unknown(format!("HTTP {status}")),
            status => ToolOutcome::Failed(format!("HTTP {status}: {text}")),
        }
    }
}
