//! The MCP gateway: a proxy for an upstream MCP server that checks each tool call against policies.
//!
//! It keeps no client sessions, so any node can take any request, in either revision of the protocol.

mod calls;
mod changes;
mod handler;
mod questions;
mod waiters;

use std::sync::Arc;

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender};
use serde::Deserialize;
use serde_json::json;
use tokio_util::task::TaskTracker;
use watchbill_base::{
    auth::{Caller, Permission},
    error::{Error, Result},
};
use watchbill_fleet::agents;
use watchbill_pipeline::Pipeline;
use watchbill_runs::toolbox::{Toolbox, upstream::Upstream};

use self::waiters::Waiters;

#[derive(Clone)]
pub struct Gateway {
    pipeline: Pipeline,
    toolbox: Toolbox,
    waiters: Arc<Waiters>,
    /// Calls run as tasks that outlive their requests, so that a result is stored even if the client disconnects.
    calls: TaskTracker,
}

/// One request to the gateway: who makes it, and which upstream server it is for.
#[derive(Clone)]
pub struct GatewayRequest {
    gateway: Gateway,
    caller: Caller,
    agent: String,
    conversation: Option<String>,
    upstream: Upstream,
    /// The id that a client of the earlier revision was given when it connected. Nothing is kept under it.
    session: Option<String>,
    /// Messages for the response's stream that rmcp would not send without a session.
    own_messages: UnboundedSender<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params")]
enum ClientNotification {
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
        session: Option<String>,
    ) -> Result<(GatewayRequest, UnboundedReceiver<serde_json::Value>)> {
        caller.require(Permission::TakeWork)?;
        let agent = caller.agent_name(agent, "mcp-client")?;
        let conversation =
            conversation.map(|name| caller.app.config.limits.name("conversation", name)).transpose()?;
        agents::require_may_act_for(&caller, &caller.app.db, &[&agent]).await?;
        let upstream = self.toolbox.upstream(server)?;
        require_grant(&caller, &agent, &upstream).await?;
        let (own_messages, messages) = futures_channel::mpsc::unbounded();
        Ok((
            GatewayRequest { upstream, gateway: self, caller, agent, conversation, session, own_messages },
            messages,
        ))
    }
}

/// The gateway calls a server with that server's own credentials, so only agents that are granted the server may use
/// it.
async fn require_grant(caller: &Caller, agent: &str, upstream: &Upstream) -> Result<()> {
    let server = &upstream.name;
    if agents::is_granted(caller, agent, upstream.grant()).await? {
        return Ok(());
    }
    Err(Error::forbidden(format!(
        "the MCP server `{server}` is not granted to the agent `{agent}`; add it to `grant.agents` under [mcp_servers.{server}] in the config file"
    )))
}

impl GatewayRequest {
    /// Stops the waiting request that a `notifications/cancelled` message names. The earlier protocol revision
    /// cancels this way, and rmcp delivers the message only within a session.
    pub fn handle_cancellation(&self, body: &[u8]) {
        if let Ok(ClientNotification::Cancelled(notice)) = serde_json::from_slice(body) {
            self.gateway.waiters.cancel(&self.digest(json!([self.session, notice.request_id])));
        }
    }

    fn owner(&self) -> String {
        self.digest(json!("owner"))
    }

    /// A digest of `what`, scoped to this token, agent and upstream server.
    fn digest(&self, what: serde_json::Value) -> String {
        let Self { caller, agent, upstream, .. } = self;
        caller.app.digest_key.digest(&json!([caller.principal_key(), agent, upstream.name, what])).to_string()
    }
}
