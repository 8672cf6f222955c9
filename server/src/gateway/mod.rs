//! The MCP gateway. To its client it is the server behind it, but each tool call is a check.
//!
//! It keeps no sessions, so any node can take any request, in either revision of the protocol.

mod calls;
mod handler;
mod records;
mod waiters;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio_util::task::TaskTracker;

use self::waiters::Waiters;
use crate::{
    auth::{Caller, Permission},
    db,
    error::{Error, Result},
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
        caller.require(Permission::TakeWork)?;
        let agent = caller.agent_name(agent, "mcp-client")?;
        let conversation =
            conversation.map(|name| caller.config.limits.name("conversation", name)).transpose()?;
        agents::require_voice(&caller, &caller.db, &[&agent]).await?;
        let upstream = self.toolbox.upstream(server)?;
        require_grant(&caller, &agent, &upstream).await?;
        Ok(Visit { upstream, gateway: self, caller, agent, conversation })
    }
}

/// A server is called with its own credentials, so only the agents that it is granted to may use it.
async fn require_grant(caller: &Caller, agent: &str, upstream: &Upstream) -> Result<()> {
    let (grant, server) = (upstream.grant(), &upstream.name);
    let known = match agents::named(&caller.db, agent).await {
        Err(unseen) if unseen.is_refusal() => None,
        known => Some(known?),
    };
    let is_named =
        grant.agents.iter().any(|name| name == agent) && (known.is_some() || caller.fleet_token().is_none());
    let is_in_subtree = match known.map(|known| known.supervisor_id).or(caller.scope) {
        Some(home) => grant.covers(&db::get(&caller.db, home).await?),
        None => grant.all,
    };
    if is_named || is_in_subtree {
        return Ok(());
    }
    Err(Error::forbidden(format!(
        "the MCP server `{server}` is not granted to the agent `{agent}`; add it to `grant.agents` under [mcp_servers.{server}] in the config file"
    )))
}

impl Visit {
    /// The earlier revision gives up by a notice, which the library passes on only within a session.
    pub fn heed_cancellation(&self, body: &[u8]) {
        if let Ok(Notice::Cancelled(notice)) = serde_json::from_slice(body) {
            self.gateway.waiters.cancel(&self.digest(json!(notice.request_id)));
        }
    }

    /// Names something of this token, agent and server.
    fn digest(&self, what: serde_json::Value) -> String {
        let Self { caller, agent, upstream, .. } = self;
        caller.digest_key.digest(&json!([caller.lease_holder(), agent, upstream.name, what])).to_string()
    }
}
