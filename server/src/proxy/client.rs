//! The client's end of a proxied call.

use std::{io, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use tokio::sync::{mpsc, oneshot};
use watchbill_base::clock::Clock;

/// A client that reads nothing for this long is taken to have gone.
const LONGEST_STALL: Duration = Duration::from_secs(120);
const CHUNKS_AHEAD: usize = 4;

enum State {
    Waiting(oneshot::Sender<Response>),
    Reading(mpsc::Sender<io::Result<Bytes>>),
    Gone,
}

pub(super) struct Client {
    clock: Clock,
    state: State,
}

impl Client {
    pub fn new(clock: Clock) -> (Self, oneshot::Receiver<Response>) {
        let (sender, response) = oneshot::channel();
        (Self { clock, state: State::Waiting(sender) }, response)
    }

    pub fn respond(&mut self, response: Response) {
        if let State::Waiting(sender) = std::mem::replace(&mut self.state, State::Gone) {
            drop(sender.send(response));
        }
    }

    /// Sends the head of a response whose body follows by [`Self::send`], unless that has been done.
    pub fn start(&mut self, status: StatusCode, headers: &HeaderMap) {
        if self.is_waiting() {
            let (sender, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
            let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
            self.respond((status, headers.clone(), Body::from_stream(chunks)).into_response());
            self.state = State::Reading(sender);
        }
    }

    pub async fn send(&mut self, bytes: impl Into<Bytes>) {
        let (State::Reading(sender), bytes) = (&self.state, bytes.into()) else { return };
        let is_sent = bytes.is_empty()
            || tokio::select! {
                biased;
                sent = sender.send(Ok(bytes)) => sent.is_ok(),
                () = self.clock.sleep_until(self.clock.now() + LONGEST_STALL) => false,
            };
        if !is_sent {
            self.state = State::Gone;
        }
    }

    /// Breaks the connection, which is the only way left to fail once the status has gone.
    pub async fn abort(&mut self) {
        if let State::Reading(sender) = std::mem::replace(&mut self.state, State::Gone) {
            drop(sender.send(Err(io::ErrorKind::ConnectionAborted.into())).await);
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    pub fn has_gone(&self) -> bool {
        match &self.state {
            State::Waiting(sender) => sender.is_closed(),
            State::Reading(sender) => sender.is_closed(),
            State::Gone => true,
        }
    }

    pub async fn hangs_up(&mut self) {
        match &mut self.state {
            State::Waiting(sender) => sender.closed().await,
            State::Reading(sender) => sender.closed().await,
            State::Gone => {}
        }
    }
}
