//! Reads a provider's errors, whose shape varies by server.

use std::time::Duration;

use serde_json::Value;

use super::items;

/// Finish reasons that mean that the server broke off, from OpenRouter, Mistral, DeepSeek and vLLM.
const BROKEN_OFF: [&str; 4] = ["error", "network_error", "insufficient_system_resource", "abort"];

#[derive(Debug, PartialEq)]
pub struct Failure {
    /// The HTTP status, or the one that an error inside a successful response stands for.
    pub status: u16,
    pub message: String,
    /// Whether the same request may well succeed later.
    pub is_transient: bool,
    /// The wait that the body asks for.
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// The failure that a response reports, if any. Routers answer 200 before the provider behind them has failed.
    pub fn read(status: u16, body: &Value, text: &str) -> Option<Self> {
        let body = body.get(0).unwrap_or(body);
        let choice = &body["choices"][0];
        let error = [&body["error"], &choice["error"]].into_iter().find(|error| message(error).is_some());
        let broken_off = choice["finish_reason"].as_str().filter(|reason| BROKEN_OFF.contains(reason));
        let status = match (status, error) {
            (200..300, Some(error)) => status_of(error),
            (200..300, None) => broken_off.map(|_| 502)?,
            (status, _) => status,
        };
        let error = error.unwrap_or(body);
        let said = message(error).or_else(|| Some(format!("the reply ended with `{}`", broken_off?)));
        let mut message = said.unwrap_or_else(|| text.to_owned());
        // OpenRouter's own message is only "Provider returned error".
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            let inner = serde_json::from_str(raw).ok().and_then(|raw: Value| self::message(&raw));
            message = format!("{message}: {}", inner.as_deref().unwrap_or(raw));
        }
        let is_out_of_credit =
            [&error["code"], &error["type"]].iter().any(|code| *code == "insufficient_quota");
        let delay =
            items(&error["details"]).find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'));
        Some(Self {
            status,
            message,
            is_transient: (status >= 500 || [408, 409, 429].contains(&status)) && !is_out_of_credit,
            retry_after: delay.and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok()),
        })
    }
}

fn status_of(error: &Value) -> u16 {
    let code = &error["code"];
    let number =
        code.as_u64().or_else(|| code.as_str()?.parse().ok()).and_then(|code| u16::try_from(code).ok());
    match (number, code.as_str().or(error["type"].as_str())) {
        (Some(status @ 400..600), _) => status,
        (_, Some("rate_limit_exceeded" | "rate_limit_error")) => 429,
        (_, Some("server_error" | "api_error" | "overloaded_error")) => 502,
        _ => 400,
    }
}

/// The words of an error, which may be nested, or be a list of faults as FastAPI gives them.
fn message(error: &Value) -> Option<String> {
    match error {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Array(faults) => {
            faults.iter().filter_map(message).reduce(|all, next| format!("{all}; {next}"))
        }
        Value::Object(fields) => {
            let said =
                ["message", "error", "detail", "msg"].iter().find_map(|key| message(fields.get(*key)?))?;
            let place = items(&error["loc"]).filter_map(Value::as_str).last();
            Some(place.map_or_else(|| said.clone(), |place| format!("{place}: {said}")))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_read_in_every_shape() {
        let raw = json!({"error": {"message": "too long"}}).to_string();
        for (status, body, wanted) in [
            (200, json!({"error": {"code": 502, "message": "down"}}), (502, "down", true)),
            (200, json!({"choices": [{"error": {"code": "429", "message": "slow"}}]}), (429, "slow", true)),
            (
                200,
                json!({"choices": [{"finish_reason": "abort"}]}),
                (502, "the reply ended with `abort`", true),
            ),
            (
                200,
                json!({"status": "failed", "error": {"code": "invalid_prompt", "message": "no"}}),
                (400, "no", false),
            ),
            (
                400,
                json!({"error": {"message": "Provider", "metadata": {"raw": raw}}}),
                (400, "Provider: too long", false),
            ),
            (
                422,
                json!({"message": {"detail": [{"loc": ["body", "seed"], "msg": "extra"}]}}),
                (422, "seed: extra", false),
            ),
            (404, json!({"detail": "Not Found"}), (404, "Not Found", false)),
            (429, json!({"error": {"code": "insufficient_quota", "message": "pay"}}), (429, "pay", false)),
            (529, Value::Null, (529, "as sent", true)),
        ] {
            let read = Failure::read(status, &body, "as sent").unwrap();
            assert_eq!((read.status, &*read.message, read.is_transient), wanted, "{body}");
        }
        assert_eq!(Failure::read(200, &json!({"error": null, "output": []}), ""), None);
    }

    #[test]
    fn a_wait_is_read_from_the_body() {
        let body = json!([{"error": {"message": "quota", "details": [{}, {"retryDelay": "1.5s"}]}}]);
        assert_eq!(Failure::read(429, &body, "").unwrap().retry_after, Some(Duration::from_millis(1500)));
    }
}
