//! The client for MCP servers. Each server has one shared session, opened on first use.

mod handler;
mod hosted_call;
mod http;
mod tool_list;

use std::{collections::HashMap, sync::Arc};

pub use handler::{ChangedList, Question};
pub(super) use handler::{Handler, SentCall};
pub use hosted_call::call;
use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::sync::broadcast;
pub use tool_list::{ToolList, list_all, list_page};
use watchbill_base::{
    app::App,
    config::{Grant, McpServer},
    validate,
};

pub type Session = Arc<RunningService<RoleClient, Handler>>;

struct Slot {
    /// With the settings that it was opened with.
    session: tokio::sync::Mutex<Option<(McpServer, Session)>>,
    /// It outlives sessions, so that gateway clients go on hearing after the server has been restarted.
    changes: broadcast::Sender<ChangedList>,
}

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Arc<Slot>>>);

impl Sessions {
    fn slot(&self, name: &str) -> Arc<Slot> {
        let empty = || Arc::new(Slot { session: Default::default(), changes: broadcast::Sender::new(16) });
        self.0.lock().entry(name.to_owned()).or_insert_with(empty).clone()
    }

    pub fn changes(&self, name: &str) -> broadcast::Receiver<ChangedList> {
        self.slot(name).changes.subscribe()
    }

    pub async fn open(&self, app: &App, name: &str, server: &McpServer) -> Result<Session, String> {
        let slot = self.slot(name);
        let mut cached = slot.session.lock().await;
        if let Some((_, session)) =
            cached.as_ref().filter(|(by, session)| by == server && !session.is_transport_closed())
        {
            return Ok(session.clone());
        }
        let has_gateway_clients = !server.hosted_only && server.grant != Grant::default();
        let handler = Handler::new(slot.changes.clone(), has_gateway_clients);
        let either_revision = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let session = Arc::new(match connect(app, server, handler.clone(), either_revision).await {
            Ok(session) => session,
            // Some older servers exit, or break the connection, when they are asked which revisions they speak.
            Err(_) => connect(app, server, handler.clone(), ClientLifecycleMode::Initialize).await?,
        });
        tokio::spawn(handler.follow_changes(session.peer().clone()));
        // A server that was started again may offer other tools.
        drop(slot.changes.send(ChangedList::Tools));
        *cached = Some((server.clone(), session.clone()));
        Ok(session)
    }

    /// Removes a server's session from the cache. Calls in flight keep using it until they end.
    pub async fn evict(&self, name: &str) {
        self.slot(name).session.lock().await.take();
    }

    pub async fn list(&self, app: &App, name: &str, server: &McpServer) -> Result<ToolList, String> {
        if let Ok(tools) = list_all(self.open(app, name, server).await?.peer()).await {
            return Ok(tools);
        }
        // The server may have been restarted, and listing is safe to repeat.
        self.evict(name).await;
        list_all(self.open(app, name, server).await?.peer()).await.map_err(cause)
    }
}

pub(super) fn cause(error: impl std::error::Error + Send + Sync + 'static) -> String {
    let cause = anyhow::Error::from(error).root_cause().to_string();
    // rmcp prefixes its errors with the transport's type name; strip that.
    validate::storable_text(cause.rsplit("] error: ").next().unwrap_or_default().trim_end_matches('.'))
}

async fn connect(
    app: &App,
    server: &McpServer,
    handler: Handler,
    mode: ClientLifecycleMode,
) -> Result<RunningService<RoleClient, Handler>, String> {
    if let Some(url) = &server.url {
        let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        settings.auth_header =
            server.secret.as_ref().and_then(|name| app.config.secret(name)).map(str::to_owned);
        let client =
            http::Client { inner: app.outbound.client(url).await?.clone(), changes: handler.changes.clone() };
        let transport = StreamableHttpClientTransport::with_client(client, settings);
        return handler.serve_with_lifecycle(transport, mode).await.map_err(cause);
    }
    let command = app.config.command(&server.command, &server.env, &server.secret_env)?;
    let program = server.command.first().map_or("", String::as_str);
    let transport =
        TokioChildProcess::new(command).map_err(|error| format!("`{program}` cannot be run: {error}"))?;
    handler.serve_with_lifecycle(transport, mode).await.map_err(cause)
}
