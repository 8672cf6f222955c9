//! The MCP gateway. To its client it is the server behind it, but each tool call is a check.
//!
//! It keeps no sessions, so any node can take any request, in either revision of the protocol.

mod calls;
mod handler;
mod waiters;

use std::sync::Arc;

use axum::{
    body::{Body, Bytes},
    http::{Request, request::Parts},
    response::Response,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde::Deserialize;
use serde_json::json;
use tokio_util::task::TaskTracker;

use self::waiters::Waiters;
use crate::{
    auth::Caller,
    error::Result,
    fleet::agents,
    pipeline::Pipeline,
    toolbox::{Toolbox, upstream::Upstream},
};

#[derive(Clone)]
pub struct Gateway {
    pipeline: Pipeline,
    toolbox: Toolbox,
    waiters: Arc<Waiters>,
    /// A forwarded call outlives its request, so that its result is stored.
    calls: TaskTracker,
}

/// One request: who makes it, and of which server.
#[derive(Clone)]
pub struct Visit {
    gateway: Gateway,
    caller: Caller,
    agent: String,
    conversation: Option<String>,
    upstream: Upstream,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params")]
enum Notice {
    #[serde(rename = "notifications/cancelled")]
    Cancelled(rmcp::model::CancelledNotificationParam),
}

impl Gateway {
    pub fn new(pipeline: Pipeline, toolbox: Toolbox, calls: TaskTracker) -> Self {
        Self { pipeline, toolbox, waiters: Arc::default(), calls }
    }

    pub async fn admit(
        self,
        caller: Caller,
        server: &str,
        agent: Option<String>,
        conversation: Option<String>,
    ) -> Result<Visit> {
        let agent = caller.agent_name(agent, "mcp-client")?;
        let conversation =
            conversation.map(|name| caller.config.limits.name("conversation", name)).transpose()?;
        agents::require_voice(&caller, &caller.db, &[&agent]).await?;
        Ok(Visit { upstream: self.toolbox.upstream(server)?, gateway: self, caller, agent, conversation })
    }
}

impl Visit {
    pub async fn serve(self, parts: Parts, body: Bytes) -> Response {
        // The earlier revision gives up by a notice, which the library passes on only within a session.
        if let Ok(Notice::Cancelled(notice)) = serde_json::from_slice(&body) {
            self.gateway.waiters.cancel(&self.digest(json!(notice.request_id)));
        }
        // Every request bears a token, which a page that rebinds a host name does not have.
        let settings = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .disable_allowed_hosts()
            .with_max_request_body_bytes(self.caller.config.limits.body_bytes);
        let service = StreamableHttpService::new(
            move || Ok(self.clone()),
            Arc::new(NeverSessionManager::default()),
            settings,
        );
        service.handle(Request::from_parts(parts, Body::from(body))).await.map(Body::new)
    }

    /// Names something of this token, agent and server.
    fn digest(&self, what: serde_json::Value) -> String {
        let Self { caller, agent, upstream, .. } = self;
        caller.digest_key.digest(&json!([caller.lease_holder(), agent, upstream.name, what])).to_string()
    }
}
