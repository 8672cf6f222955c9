//! A tool that is an HTTP endpoint.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use url::Url;
use watchbill_entity::Id;

use super::Outcome;
use crate::app::App;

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
    pub async fn call(&self, app: &App, arguments: &Value, call_id: Id) -> Outcome {
        let (mut url, mut body) = (self.url.clone(), Some(arguments.to_string()));
        if self.method == Method::GET {
            // What the address fixes, such as a tenant, is not the model's to change.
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
            Err(silence) if silence.was_sent => return Outcome::Unknown(silence.cause),
            Err(silence) => return Outcome::Failed(format!("It was not called: {}.", silence.cause)),
        };
        let text = self
            .token
            .as_ref()
            .map_or_else(|| answer.body.clone(), |token| answer.body.replace(token, "[secret]"));
        match answer.status.as_u16() {
            200..300 => Outcome::Done(text),
            // A gateway says that it lost the endpoint, not that the endpoint did nothing.
            status @ (502 | 504) => Outcome::Unknown(format!("HTTP {status}")),
            status => Outcome::Failed(format!("HTTP {status}: {text}")),
        }
    }
}
