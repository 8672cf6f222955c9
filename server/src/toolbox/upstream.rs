//! An MCP server as the gateway uses it: answers pass through whole.

use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult},
};

use super::{
    Toolbox,
    mcp::{MAX_PAGES, Session, cause},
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
    pub fn grant(&self) -> &crate::config::Grant {
        &self.server.grant
    }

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
            Some(Err(ServiceError::UnexpectedResponse)) => {
                Err(Fault::Unanswered("it asked for more input, which the gateway cannot pass on".to_owned()))
            }
            Some(Err(lost)) => {
                self.toolbox.sessions.forget(&self.name).await;
                let cause = self.server.without_address(&cause(lost));
                Err(if cause.contains("Connection refused") {
                    Fault::Unreachable(cause)
                } else {
                    Fault::Unanswered(cause)
                })
            }
            None => {
                tokio::spawn(self.clone().replace_if_hung(session));
                Err(Fault::Unanswered("it timed out".to_owned()))
            }
        }
    }

    /// One slow tool is no reason to restart a server that all clients share.
    async fn replace_if_hung(self, session: Session) {
        if self.toolbox.within(self.server.timeout, session.peer().list_tools(None)).await.is_none() {
            self.toolbox.sessions.forget(&self.name).await;
        }
    }

    /// Has the server say something. Listing also teaches the session which arguments go in headers.
    pub async fn probe(&self) -> Result<(), Fault> {
        let listed =
            self.read(|peer| async move { peer.list_all_tools_with_max_pages(MAX_PAGES).await }).await;
        match listed {
            Ok(_) | Err(Fault::Refused(_)) => Ok(()),
            Err(fault) => Err(fault),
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
