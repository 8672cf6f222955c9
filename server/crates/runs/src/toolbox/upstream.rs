//! The gateway's client for an upstream MCP server. Responses pass through unchanged.

use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ClientCapabilities, DEFAULT_MRTR_MAX_ROUNDS, ServerResult,
    },
};
use tokio::sync::{broadcast, mpsc, oneshot};
use watchbill_base::{
    config::McpServer,
    error::{Error, Result},
};

pub use super::mcp::{ChangedList, Question, ToolList};
use super::{
    Toolbox,
    mcp::{self, SentCall, Session, cause},
};

/// How long to wait for a server that asks only to be called again.
const CALL_AGAIN_AFTER: std::time::Duration = std::time::Duration::from_millis(250);

/// The client that a call is made for.
pub struct Client<'a> {
    /// Tells this client's calls from those of the others that share the session.
    pub key: &'a str,
    /// `None` for a client of the earlier revision, which states them only when it connects.
    pub capabilities: Option<ClientCapabilities>,
    pub questions: mpsc::Sender<Question>,
}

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

    pub fn timeout(&self) -> std::time::Duration {
        self.server.timeout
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
        let outcome = self.toolbox.with_timeout(self.server.timeout, request(session.peer().clone())).await;
        self.interpret(session, outcome).await
    }

    /// `outcome` is `None` after a timeout.
    async fn interpret<T>(
        &self,
        session: Session,
        outcome: Option<Result<T, ServiceError>>,
    ) -> Result<T, UpstreamError> {
        match outcome {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(ServiceError::McpError(refusal))) => Err(UpstreamError::Refused(refusal)),
            Some(Err(ServiceError::UnexpectedResponse)) => {
                Err(UpstreamError::Unanswered("its answer is not of the kind that was asked for".to_owned()))
            }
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
        if self
            .toolbox
            .with_timeout(self.server.timeout, mcp::list_page(session.peer(), None))
            .await
            .is_none()
        {
            self.toolbox.sessions.evict(&self.name).await;
        }
    }

    /// Checks that the server responds, by listing its tools. Listing also tells the session which arguments go in
    /// headers.
    pub async fn probe(&self) -> Result<(), UpstreamError> {
        let listed = self.send_idempotent(|peer| async move { mcp::list_all(&peer).await }).await;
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

    pub async fn list_tools(&self, cursor: Option<&str>) -> Result<ToolList, UpstreamError> {
        self.send_idempotent(|peer| async move { mcp::list_page(&peer, cursor.map(str::to_owned)).await })
            .await
    }

    pub fn changes(&self) -> broadcast::Receiver<ChangedList> {
        self.toolbox.sessions.changes(&self.name)
    }

    /// Makes a tool call without retrying it. It is sent again only when the server asks for that, with the client's
    /// answers to its questions.
    pub async fn call(
        &self,
        mut call: CallToolRequestParams,
        client: Client<'_>,
    ) -> Result<CallToolResult, UpstreamError> {
        let unanswered = |cause: &str| UpstreamError::Unanswered(cause.to_owned());
        for _ in 0..DEFAULT_MRTR_MAX_ROUNDS {
            let more = match self.send_call(call.clone(), &client).await? {
                ServerResult::CallToolResult(result) => return Ok(result),
                ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                    return Ok(CallToolResult::success(Vec::new()));
                }
                ServerResult::InputRequiredResult(more) => more,
                _ => return Err(unanswered("its answer is not a tool's result")),
            };
            call.request_state = more.request_state;
            call.input_responses = None;
            let Some(requests) = more.input_requests.filter(|requests| !requests.is_empty()) else {
                tokio::time::sleep(CALL_AGAIN_AFTER).await;
                continue;
            };
            let (answers, answered) = oneshot::channel();
            drop(client.questions.send(Question { requests, answers }).await);
            call.input_responses =
                Some(answered.await.map_err(|_| unanswered("it asked a question that nobody answered"))?);
        }
        Err(unanswered("it asked for more input too many times"))
    }

    /// The timeout starts again after each question, since a person may take minutes to answer one.
    async fn send_call(
        &self,
        call: CallToolRequestParams,
        client: &Client<'_>,
    ) -> Result<ServerResult, UpstreamError> {
        let session = self.session().await?;
        let (own, mut questions) = mpsc::channel(1);
        let waiting = async {
            let mut result =
                std::pin::pin!(SentCall::send(&session, call, client.key, client.capabilities.clone(), own));
            loop {
                let Question { requests, answers } = tokio::select! {
                    result = self.toolbox.with_timeout(self.server.timeout, &mut result) => return result,
                    Some(question) = questions.recv() => question,
                };
                let (relayed, answered) = oneshot::channel();
                drop(client.questions.send(Question { requests, answers: relayed }).await);
                drop(answered.await.map(|given| answers.send(given)));
            }
        };
        let outcome = waiting.await;
        self.interpret(session, outcome).await
    }
}
