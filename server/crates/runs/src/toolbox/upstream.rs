//! The gateway's client for an upstream MCP server. Responses pass through unchanged.

use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult},
};
use watchbill_base::{
    config::McpServer,
    error::{Error, Result},
};

use super::{
    Toolbox,
    mcp::{MAX_PAGES, Session, cause},
};

#[derive(Clone)]
pub struct Upstream {
    toolbox: Toolbox,
    pub name: String,
    server: McpServer,
}

pub enum UpstreamError {
    /// The server answered with an error.
    Refused(ErrorData),
    /// Nothing was sent.
    Unreachable(String),
    /// The request was sent but got no answer, so it may have had its effect.
    Unanswered(String),
}

impl Toolbox {
    /// Looks up a server for the gateway, which reaches only those in the config file that are not `hosted_only`.
    pub fn upstream(&self, name: &str) -> Result<Upstream> {
        let server = self.app.config.mcp_servers.get(name).filter(|server| !server.hosted_only);
        let unknown =
            || Error::not_found(format!("the config file has no [mcp_servers.{name}] for the gateway"));
        Ok(Upstream {
            toolbox: self.clone(),
            name: name.to_owned(),
            server: server.ok_or_else(unknown)?.clone(),
        })
    }
}

impl Upstream {
    pub fn grant(&self) -> &watchbill_base::config::Grant {
        &self.server.grant
    }

    pub async fn session(&self) -> Result<Session, UpstreamError> {
        let Self { toolbox, name, server } = self;
        let opened =
            toolbox.with_timeout(server.timeout, toolbox.sessions.open(&toolbox.app, name, server)).await;
        let opened = opened.unwrap_or_else(|| Err("connecting timed out".to_owned()));
        opened.map_err(|cause| UpstreamError::Unreachable(server.redact_url(&cause)))
    }

    async fn send<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        request: impl FnOnce(Peer<RoleClient>) -> F,
    ) -> Result<T, UpstreamError> {
        let session = self.session().await?;
        match self.toolbox.with_timeout(self.server.timeout, request(session.peer().clone())).await {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(ServiceError::McpError(refusal))) => Err(UpstreamError::Refused(refusal)),
            Some(Err(ServiceError::UnexpectedResponse)) => Err(UpstreamError::Unanswered(
                "it asked for more input, which the gateway cannot pass on".to_owned(),
            )),
            Some(Err(lost)) => {
                self.toolbox.sessions.evict(&self.name).await;
                let cause = self.server.redact_url(&cause(lost));
                Err(if cause.contains("Connection refused") {
                    UpstreamError::Unreachable(cause)
                } else {
                    UpstreamError::Unanswered(cause)
                })
            }
            None => {
                tokio::spawn(self.clone().replace_if_hung(session));
                Err(UpstreamError::Unanswered("it timed out".to_owned()))
            }
        }
    }

    /// After a timeout, drops the session only if listing tools times out too. All clients share the server, so one
    /// slow tool must not restart it.
    async fn replace_if_hung(self, session: Session) {
        if self.toolbox.with_timeout(self.server.timeout, session.peer().list_tools(None)).await.is_none() {
            self.toolbox.sessions.evict(&self.name).await;
        }
    }

    /// Checks that the server responds, by listing its tools. Listing also tells the session which arguments go in
    /// headers.
    pub async fn probe(&self) -> Result<(), UpstreamError> {
        let listed = self
            .send_idempotent(|peer| async move { peer.list_all_tools_with_max_pages(MAX_PAGES).await })
            .await;
        match listed {
            Ok(_) | Err(UpstreamError::Refused(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// Sends a request that is safe to repeat. It is retried once if unanswered, as happens when the server has been
    /// restarted.
    pub async fn send_idempotent<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        request: impl Fn(Peer<RoleClient>) -> F,
    ) -> Result<T, UpstreamError> {
        match self.send(&request).await {
            Err(UpstreamError::Unanswered(_)) => {}
            answer => return answer,
        }
        self.send(&request).await
    }

    /// Sends a tool call once, without retrying.
    pub async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, UpstreamError> {
        self.send(|peer| async move { peer.call_tool(call).await }).await
    }
}
