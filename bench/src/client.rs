use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream,
    tungstenite::{Message, Utf8Bytes, client::IntoClientRequest, protocol::WebSocketConfig},
};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
}

pub struct Subscription(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Client {
    pub fn new(url: String, token: String) -> anyhow::Result<Self> {
        #[expect(deprecated, reason = "the provider that the server is built with")]
        drop(rustls::crypto::ring::default_provider().install_default());
        Ok(Self { http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?, url, token })
    }

    pub async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let request = self.http.post(format!("{}{path}", self.url)).bearer_auth(&self.token).json(&body);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    pub async fn cursor(&self) -> anyhow::Result<i64> {
        let answer = self.post("/graphql", json!({"query": "{ feedCursor }"})).await?;
        Ok(answer["data"]["feedCursor"].as_str().context("no cursor")?.parse()?)
    }

    /// To these fields of every change after `cursor`.
    pub async fn subscribe(&self, cursor: i64, fields: &str) -> anyhow::Result<Subscription> {
        let mut request =
            format!("{}/graphql/ws", self.url.replacen("http", "ws", 1)).into_client_request()?;
        request.headers_mut().insert("sec-websocket-protocol", "graphql-transport-ws".parse()?);
        let small = WebSocketConfig::default().read_buffer_size(2048);
        let (mut socket, _) =
            tokio_tungstenite::connect_async_with_config(request, Some(small), true).await?;
        let query = format!(r#"subscription {{ changes(after: "{cursor}") {{ {fields} }} }}"#);
        let init = json!({"type": "connection_init", "payload": {"authorization": self.token}});
        for message in [init, json!({"type": "subscribe", "id": "1", "payload": {"query": query}})] {
            socket.send(Message::text(message.to_string())).await?;
        }
        socket.next().await.context("the socket has closed")??;
        Ok(Subscription(socket))
    }
}

impl Subscription {
    pub async fn next(&mut self) -> anyhow::Result<Utf8Bytes> {
        loop {
            let text = self.0.next().await.context("the socket has closed")??.into_text()?;
            if text.contains(r#""changes":"#) {
                return Ok(text);
            } else if !text.contains("ping") {
                bail!("unexpected message: {text}");
            }
        }
    }
}

/// A text field of a message, found without parsing it: this process shares the server's cores.
pub fn field<'a>(message: &'a str, key: &str) -> anyhow::Result<&'a str> {
    let after = message.split_once(key).and_then(|(_, rest)| rest.split('"').nth(2));
    after.with_context(|| format!("no {key} in {message}"))
}
