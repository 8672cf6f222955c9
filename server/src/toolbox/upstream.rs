//! An MCP server as the gateway uses it: answers pass through whole.

use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult},
};

use super::{
    Toolbox,
    mcp::{Session, cause},
};
use crate::{
    config::McpServer,
    error::{Error, Result},
};

#[derive(Clone)]
pub struct Upstream {
    toolbox: Toolbox,
    pub name: String,
    server: McpServer,
}

pub enum Fault {
    /// The server's own answer.
    Refused(ErrorData),
    /// Nothing was sent.
    Unreachable(String),
    /// It was sent, and may have had its effect.
    Unanswered(String),
}

impl Toolbox {
    /// Only the config file's servers are open to agents that do not list them.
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
    pub async fn session(&self) -> Result<Session, Fault> {
        let Self { toolbox, name, server } = self;
        let opened = toolbox.within(server.timeout, toolbox.sessions.open(&toolbox.app, name, server)).await;
        let opened = opened.unwrap_or_else(|| Err("connecting timed out".to_owned()));
        opened.map_err(|cause| Fault::Unreachable(server.without_address(&cause)))
    }

    async fn send<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        request: impl FnOnce(Peer<RoleClient>) -> F,
    ) -> Result<T, Fault> {
        let session = self.session().await?;
        match self.toolbox.within(self.server.timeout, request(session.peer().clone())).await {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(ServiceError::McpError(refusal))) => Err(Fault::Refused(refusal)),
            lost => {
                self.toolbox.sessions.forget(&self.name).await;
                let cause = lost.and_then(Result::err).map_or_else(|| "it timed out".to_owned(), cause);
                Err(Fault::Unanswered(self.server.without_address(&cause)))
            }
        }
    }

    /// For a request that is safe to repeat, as it is if the server turns out to have been restarted.
    pub async fn read<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        request: impl Fn(Peer<RoleClient>) -> F,
    ) -> Result<T, Fault> {
        match self.send(&request).await {
            Err(Fault::Unanswered(_)) => {}
            answer => return answer,
        }
        self.send(&request).await
    }

    /// Sends the call once.
    pub async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, Fault> {
        self.send(|peer| async move { peer.call_tool(call).await }).await
    }
}
