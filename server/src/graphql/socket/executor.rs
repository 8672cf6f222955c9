//! Runs a socket's operations, checking the credential again for each.

use std::sync::Arc;

use async_graphql::{Data, Executor, Request, Response, Value};
use futures_util::{StreamExt, stream::BoxStream};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use watchbill_base::{auth::Caller, error::Result};

use super::connection::Close;
use crate::graphql::{Schema, server_error};

#[derive(Clone)]
pub(super) struct AuthenticatingExecutor {
    pub schema: Schema,
    /// The caller as of the latest check of their credential.
    pub caller: watch::Sender<Caller>,
    /// Closes the socket.
    pub close: mpsc::UnboundedSender<Close>,
}

impl AuthenticatingExecutor {
    /// Checks the credential again, and closes the socket if that fails.
    pub async fn authenticate(&self) -> Result<Caller> {
        let known = self.caller.borrow().clone();
        let caller =
            known.refresh().await.inspect_err(|error| drop(self.close.send(error.clone().into())))?;
        self.caller.send_replace(caller.clone());
        Ok(caller)
    }

    async fn forward_responses(self, request: Request, to: mpsc::Sender<Response>) {
        let Ok(caller) = self.authenticate().await else { return };
        let mut responses = self.schema.execute_stream(caller, request);
        while let Some(response) = responses.next().await {
            let has_failed = response.is_err() && response.data == Value::Null;
            if to.send(response).await.is_err() || has_failed {
                return;
            }
        }
    }
}

#[async_graphql::async_trait::async_trait]
impl Executor for AuthenticatingExecutor {
    async fn execute(&self, request: Request) -> Response {
        match self.authenticate().await {
            Ok(caller) => self.schema.execute(caller, request).await,
            Err(error) => Response::from_errors(vec![server_error(error)]),
        }
    }

    /// The operation gets a task of its own. Otherwise a client that stopped reading would suspend a mutation in the
    /// middle of its transaction, and hold up every other writer.
    fn execute_stream(&self, request: Request, _: Option<Arc<Data>>) -> BoxStream<'static, Response> {
        let (sender, mut responses) = mpsc::channel(1);
        let task = tokio::spawn(self.clone().forward_responses(request, sender).in_current_span());
        let task = AbortOnDropHandle::new(task);
        let poll = move |context: &mut std::task::Context<'_>| {
            let _aborted_with_the_stream = &task;
            responses.poll_recv(context)
        };
        futures_util::stream::poll_fn(poll).boxed()
    }
}
