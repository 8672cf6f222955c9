//! Runs a socket's operations, checking the credential again for each.

use std::sync::Arc;

use async_graphql::{Data, Executor, Request, Response, Value};
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use watchbill_base::{auth::Caller, error::Result};

use super::connection::Close;
use crate::graphql::{Schema, server_error};

/// How many responses a socket's operations may have made that the socket has not taken yet.
pub(super) const MAX_UNSENT: usize = 32;

/// A response, with its place among the [`MAX_UNSENT`].
type Unsent = (Response, OwnedSemaphorePermit);

/// Turns at making responses, shared by all sockets. Subscribers that cannot keep up wait here, and not in the
/// runtime's queue, where every step of a check would wait behind them.
#[derive(Clone)]
pub(crate) struct Turns(Arc<Semaphore>);

impl Default for Turns {
    fn default() -> Self {
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        Self(Arc::new(Semaphore::new(threads.div_ceil(2))))
    }
}

#[derive(Clone)]
pub(super) struct AuthenticatingExecutor {
    pub schema: Schema,
    pub turns: Turns,
    pub unsent: Arc<Semaphore>,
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

    /// Returns when the operation has ended or failed, or its socket has gone.
    async fn forward_responses(self, request: Request, to: mpsc::UnboundedSender<Unsent>) -> Option<()> {
        let caller = self.authenticate().await.ok()?;
        let mut responses = self.schema.execute_stream(caller, request);
        loop {
            let first = responses.next().await?;
            let place = self.unsent.clone().acquire_owned().await.ok()?;
            let _turn = self.turns.0.acquire().await.ok()?;
            let mut next = Some((first, place));
            // What has gathered while it waited is done in the same turn, and so shares a write.
            while let Some((response, place)) = next.take() {
                let has_failed = response.is_err() && response.data == Value::Null;
                to.send((response, place)).ok().filter(|()| !has_failed)?;
                if let Ok(place) = self.unsent.clone().try_acquire_owned()
                    && let Some(response) = responses.next().now_or_never()
                {
                    next = Some((response?, place));
                }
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
        let (sender, mut responses) = mpsc::unbounded_channel();
        let task = tokio::spawn(self.clone().forward_responses(request, sender).in_current_span());
        let task = AbortOnDropHandle::new(task);
        let poll = move |context: &mut std::task::Context<'_>| {
            let _aborted_with_the_stream = &task;
            responses.poll_recv(context).map(|unsent| unsent.map(|(response, _place)| response))
        };
        futures_util::stream::poll_fn(poll).boxed()
    }
}
