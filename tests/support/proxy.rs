//! A server with a scripted provider behind its model proxy.

use std::ops::Deref;

use futures_channel::mpsc::{UnboundedSender, unbounded};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use watchbill::config::Config;

use super::{Api, Engine, FromEngine, Receiver, Reply, Script, TestServer, in_checkout};

pub const PROVIDER_KEY: &str = "sk-the-providers-own-key";
/// Each API's name, and its address at the proxy.
pub const APIS: [(&str, &str); 3] = [
    ("chat", "openai/v1/chat/completions"),
    ("responses", "openai/v1/responses"),
    ("messages", "anthropic/v1/messages"),
];
pub const CHAT: &str = APIS[0].1;

/// `worker` is under `root`, which captures content.
pub struct Proxied {
    pub app: TestServer,
    pub provider: Receiver,
    pub worker: Api,
    pub root: String,
}

impl Deref for Proxied {
    type Target = TestServer;

    fn deref(&self) -> &TestServer {
        &self.app
    }
}

impl FromEngine for Proxied {
    async fn from_engine(engine: Engine) -> Self {
        Self::configured(engine, |_, _| {}).await
    }
}

impl Proxied {
    /// `change` gets the providers, as JSON, and the rest of the config.
    pub async fn configured(engine: Engine, change: impl FnOnce(&mut Value, &mut Config)) -> Self {
        let provider = Receiver::start().await;
        provider.otherwise(|_| chat_reply(json!({"content": "Hello."})));
        let app = TestServer::configured(engine, |config| {
            let of = |protocol| json!({"protocol": protocol, "base_url": format!("{}/v1", provider.url), "api_key": "KEY", "grant": {"all": true}});
            let mut providers = json!({"openai": of("openai"), "anthropic": of("anthropic")});
            change(&mut providers, config);
            config.secrets.insert("KEY".to_owned(), PROVIDER_KEY.to_owned());
            config.providers = serde_json::from_value(providers).unwrap();
        })
        .await;
        let root = app.capturing("worker").await;
        Self { worker: app.issue(json!({"role": "AGENT", "agent": "worker"})).await, app, provider, root }
    }

    /// The next reply is a stream, which ends when the sender is dropped.
    pub fn will_stream(&self) -> UnboundedSender<std::io::Result<String>> {
        let (sender, chunks) = unbounded();
        self.provider
            .will([Script { stream: Some(chunks), ..Script::default() }
                .with("content-type", "text/event-stream")]);
        sender
    }

    pub async fn open_stream(&self, path: &str) -> reqwest::Response {
        let mut body = asking("Refund it.");
        (body["stream"], body["stream_options"]) = (json!(true), json!({"include_usage": true}));
        self.worker.proxy_request(path, &body).send().await.unwrap()
    }

    /// Has the provider send all of `stream`.
    pub async fn stream(&self, path: &str, stream: &str) -> reqwest::Response {
        self.will_stream().unbounded_send(Ok(stream.to_owned())).unwrap();
        self.open_stream(path).await
    }
}

/// A reply that says "Héllo 👋", calls `lookup`, and calls `refund` for 900. It uses 40 and 10 tokens. `form` is
/// `two-calls` for a stream, or `whole`.
pub fn recorded_reply(api: &str, form: &str) -> String {
    std::fs::read_to_string(in_checkout("server/crates/proxy-wire/tests/inputs").join(api).join(form))
        .unwrap()
}

/// It uses 40 and 10 tokens.
pub fn chat_reply(mut message: Value) -> Script {
    message["role"] = json!("assistant");
    Script::body(
        json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 40, "completion_tokens": 10}}),
    )
}

pub fn asking(words: &str) -> Value {
    json!({"model": "gpt-4o", "max_tokens": 100, "messages": [{"role": "user", "content": words}]})
}

/// Reads on until `words` have come, and gives all that it has read.
pub async fn read_until(stream: &mut reqwest::Response, words: &str) -> String {
    let mut read = Vec::new();
    while !String::from_utf8_lossy(&read).contains(words) {
        let chunk = stream.chunk().await.unwrap();
        read.extend(chunk.unwrap_or_else(|| panic!("no `{words}` in {}", String::from_utf8_lossy(&read))));
    }
    String::from_utf8(read).unwrap()
}

impl Api {
    pub fn proxy_request(&self, path: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, &format!("/proxy/{path}")).json(body)
    }

    pub async fn proxy(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.proxy_request(path, body)).await
    }

    /// Its input and output tokens.
    pub async fn tokens_of(&self, agent: &str) -> [u64; 2] {
        let agent = self.get(&format!("agents/{agent}")).await.is(200);
        ["input_tokens", "output_tokens"].map(|key| agent[key].as_u64().unwrap())
    }

    /// Those of the first budget.
    pub async fn spent_and_reserved(&self) -> [f64; 2] {
        let budget = self.get("budgets").await.is(200)["items"][0].take();
        ["spent", "reserved"].map(|key| budget[key].as_f64().unwrap())
    }
}

impl Reply {
    /// Asserts a refusal in a provider's form.
    #[track_caller]
    pub fn refuses_as_provider(self, status: u16, words: &str) {
        assert_eq!(self.headers.contains_key("x-should-retry"), status < 429, "{self:?}");
        super::assert_says(&self.is(status)["error"]["message"], words);
    }
}
