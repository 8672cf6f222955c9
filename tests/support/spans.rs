//! OTLP requests in JSON.

use serde_json::{Value, json};

use super::{Api, Reply};

/// When a test server's clock starts.
pub const START_NANOS: u64 = 1_772_442_000_000_000_000;

pub fn attributes(plain: &Value) -> Value {
    let typed = |value: &Value| match value {
        Value::String(_) => json!({"stringValue": value}),
        Value::Number(_) => json!({"intValue": value.to_string()}),
        typed => typed.clone(),
    };
    plain.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}

/// It lasts for the second before the clock starts. A `parent` of 0 is none.
pub fn span(trace: u64, id: u64, parent: u64, plain: Value) -> Value {
    json!({
        "traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"), "name": "span",
        "startTimeUnixNano": (START_NANOS - 1_000_000_000).to_string(), "endTimeUnixNano": START_NANOS.to_string(),
        "attributes": attributes(&plain),
    })
}

pub fn agent_run(name: &str) -> Value {
    json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name})
}

pub fn chat(input_tokens: u64) -> Value {
    json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": input_tokens})
}

pub fn tool_use(name: &str, args: Value) -> Value {
    json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": args.to_string()})
}

pub fn trace_request(spans: &[Value]) -> Value {
    let resource = json!({"attributes": attributes(&json!({"service.name": "shop"}))});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

impl Api {
    pub async fn try_export(&self, spans: &[Value]) -> Reply {
        self.post("/v1/traces", trace_request(spans)).await
    }

    pub async fn export(&self, spans: &[Value]) {
        assert_eq!(self.try_export(spans).await.is(200), json!({}));
    }

    /// An agent's `event_count` and `input_tokens`.
    pub async fn totals(&self, agent: &str) -> [u64; 2] {
        let agent = self.get(&format!("agents/{agent}")).await.is(200);
        ["event_count", "input_tokens"].map(|field| agent[field].as_u64().unwrap())
    }
}
