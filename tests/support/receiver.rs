//! The far end of the server's own requests: a webhook, Slack, PagerDuty or a model.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, StatusCode, Uri},
    response::AppendHeaders,
};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

/// One answer. With none left, the receiver answers 200.
#[derive(Default)]
pub struct Script {
    pub status: Option<u16>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
    /// In place of `body`, each chunk as it is sent here. An error breaks the connection.
    pub stream: Option<futures_channel::mpsc::UnboundedReceiver<std::io::Result<String>>>,
    /// It does not answer until this is notified.
    pub hold: Option<Arc<Notify>>,
}

impl Script {
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    pub fn body(body: Value) -> Self {
        Self { body, ..Self::default() }
    }

    /// The same answer, given only once the other value is notified.
    pub fn held(self) -> (Self, Arc<Notify>) {
        let release = Arc::new(Notify::new());
        (Self { hold: Some(release.clone()), ..self }, release)
    }

    pub fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.push((header, value.to_owned()));
        self
    }
}

type Responder = Box<dyn Fn(&Received) -> Script + Send>;

#[derive(Default)]
struct Log {
    received: Vec<Received>,
    script: VecDeque<Script>,
    otherwise: Option<Responder>,
}

pub struct Receiver {
    pub url: String,
    log: Arc<Mutex<Log>>,
    _serving: AbortOnDropHandle<()>,
}

impl Receiver {
    pub async fn start() -> Self {
        let log = Arc::<Mutex<Log>>::default();
        let shared = log.clone();
        let answer = move |uri: Uri, headers: HeaderMap, text: String| async move {
            let Script { status, headers, body, hold, stream } = {
                let mut log = shared.lock().unwrap();
                let body = serde_json::from_str(&text).unwrap_or_default();
                let request = Received {
                    path: uri.path().to_owned(),
                    query: uri.query().unwrap_or_default().to_owned(),
                    headers,
                    text,
                    body,
                };
                let answer = log
                    .script
                    .pop_front()
                    .or_else(|| log.otherwise.as_ref().map(|respond| respond(&request)));
                log.received.push(request);
                answer.unwrap_or_default()
            };
            if let Some(hold) = hold {
                hold.notified().await;
            }
            (
                StatusCode::from_u16(status.unwrap_or(200)).unwrap(),
                AppendHeaders(headers),
                stream.map_or_else(|| Body::from(body.to_string()), Body::from_stream),
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving = tokio::spawn(async {
            axum::serve(
                listener,
                Router::new().fallback(answer).layer(axum::extract::DefaultBodyLimit::disable()),
            )
            .await
            .unwrap()
        });
        Self { url, log, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn will(&self, answers: impl IntoIterator<Item = Script>) {
        self.log.lock().unwrap().script.extend(answers);
    }

    /// How it answers once its script has run out.
    pub fn otherwise(&self, respond: impl Fn(&Received) -> Script + Send + 'static) {
        self.log.lock().unwrap().otherwise = Some(Box::new(respond));
    }

    pub async fn has_got(&self, count: usize) {
        super::eventually(&format!("{count} requests have come"), async || {
            (self.count() >= count).then_some(())
        })
        .await;
    }

    pub fn count(&self) -> usize {
        self.log.lock().unwrap().received.len()
    }

    /// The requests since this was last asked.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.log.lock().unwrap().received)
    }

    /// The notifications in them.
    pub fn notices(&self) -> Value {
        self.take()
            .iter()
            .flat_map(|request| request.body["data"]["notifications"].as_array().unwrap().clone())
            .collect()
    }

    /// The types of those.
    pub fn news(&self) -> Value {
        super::each(&self.notices(), "type")
    }

    /// A channel to this receiver: a webhook that waits for no batch, unless `changes` says otherwise.
    pub fn channel(&self, changes: Value) -> Value {
        let mut channel = json!({"name": self.url, "channel_type": "WEBHOOK", "url": self.url, "secret": "signing", "batch_seconds": 0});
        channel.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        channel
    }
}
