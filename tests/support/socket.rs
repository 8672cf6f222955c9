use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream,
    tungstenite::{Message, client::IntoClientRequest},
};

use super::{Api, PATIENCE};

/// A `graphql-transport-ws` client. A close is received as `{"type": "closed", "code": N}`.
pub struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    /// Opens a socket and says nothing.
    pub async fn open(api: &Api, headers: &[(&'static str, &str)]) -> Self {
        let mut request =
            format!("{}/graphql/ws", api.url.replace("http", "ws")).into_client_request().unwrap();
        for (name, value) in [("sec-websocket-protocol", "graphql-transport-ws")].iter().chain(headers) {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        Self(tokio_tungstenite::connect_async(request).await.unwrap().0)
    }

    /// Sends `connection_init`, and gives the answer.
    pub async fn init(&mut self, token: Option<&String>) -> Value {
        let payload = token.map(|token| json!({"authorization": format!("Bearer {token}")}));
        self.send(json!({"type": "connection_init", "payload": payload})).await;
        self.receive().await
    }

    pub async fn connect(api: &Api) -> Self {
        let cookie = api.cookie.as_deref().map(|cookie| ("cookie", cookie));
        let mut socket = Self::open(api, cookie.as_slice()).await;
        assert_eq!(socket.init(api.token.as_ref()).await["type"], "connection_ack");
        socket
    }

    /// Connects, and starts one operation.
    pub async fn run(api: &Api, query: &str) -> Self {
        let mut socket = Self::connect(api).await;
        socket.start("1", query).await;
        socket
    }

    pub async fn start(&mut self, id: &str, query: &str) {
        self.send(json!({"type": "subscribe", "id": id, "payload": {"query": query}})).await;
    }

    pub async fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).await.unwrap();
    }

    pub async fn receive(&mut self) -> Value {
        match tokio::time::timeout(PATIENCE, self.0.next()).await.expect("no message came") {
            Some(Ok(Message::Text(text))) => serde_json::from_str(&text).unwrap(),
            Some(Ok(Message::Close(Some(frame)))) => json!({"type": "closed", "code": u16::from(frame.code)}),
            other => panic!("unexpected {other:?}"),
        }
    }

    /// The next message that is not a ping.
    pub async fn next(&mut self) -> Value {
        loop {
            let message = self.receive().await;
            if message["type"] != "ping" {
                return message;
            }
        }
    }

    /// Whether the server ends the connection over this message, with no answer.
    pub async fn is_cut_for(&mut self, message: String) -> bool {
        self.0.send(Message::text(message)).await.is_err()
            || !matches!(self.0.next().await, Some(Ok(Message::Text(_))))
    }

    /// Finds out by writing, so that it reads nothing.
    pub async fn is_cut(&mut self) -> bool {
        self.0.send(Message::Pong(Default::default())).await.is_err()
    }

    /// The results that had come whole before the connection broke.
    pub async fn rest(&mut self) -> Vec<Value> {
        let mut results = Vec::new();
        while let Some(Ok(Message::Text(text))) = self.0.next().await {
            results
                .extend(serde_json::from_str(&text).ok().filter(|message: &Value| message["type"] == "next"));
        }
        results
    }

    /// The value of the one field in the next result.
    pub async fn item(&mut self) -> Value {
        let message = self.next().await;
        assert!(message["type"] == "next" && message["payload"].get("errors").is_none(), "{message}");
        message["payload"]["data"].as_object().unwrap().values().next().unwrap().clone()
    }

    pub async fn items(&mut self, count: usize) -> Value {
        let mut items = Vec::new();
        for _ in 0..count {
            items.push(self.item().await);
        }
        items.into()
    }
}
