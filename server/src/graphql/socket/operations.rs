//! Tracks a socket's running operations, to apply the rules of `graphql-transport-ws` that async-graphql leaves out.

use std::collections::HashSet;

use async_graphql::http::ClientMessage;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use watchbill_base::error::{Error, Kind};

use super::connection::Close;
use crate::graphql::server_error;

const MAX_OPERATIONS: usize = 100;

/// The ids of the operations that are running.
#[derive(Default)]
pub(super) struct Operations(HashSet<String>);

#[derive(Deserialize)]
struct OperationMessage<'a> {
    id: String,
    /// A `complete` has none.
    #[serde(borrow)]
    payload: Option<Payload<'a>>,
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(borrow)]
    errors: Option<&'a RawValue>,
}

impl Operations {
    /// Notes a client's message. Returns a refusal to send back, if the message must not be acted on.
    pub fn receive(&mut self, message: ClientMessage) -> Result<Option<String>, Close> {
        match message {
            ClientMessage::Start { id, .. } if self.0.contains(&id) => {
                return Err(Close::new(4409, "an operation with this id is already running"));
            }
            ClientMessage::Start { id, .. } if self.0.len() >= MAX_OPERATIONS => {
                let message = format!("a socket may run {MAX_OPERATIONS} operations at once");
                let refusal = server_error(Error::new(Kind::RateLimited, message));
                return Ok(Some(json!({"type": "error", "id": id, "payload": [refusal]}).to_string()));
            }
            ClientMessage::Start { id, .. } => drop(self.0.insert(id)),
            ClientMessage::Stop { id } => drop(self.0.remove(&id)),
            ClientMessage::ConnectionInit { .. } => {
                return Err(Close::new(4429, "connection_init came twice"));
            }
            ClientMessage::ConnectionTerminate => return Err(Close::new(1000, "")),
            ClientMessage::Ping { .. } | ClientMessage::Pong { .. } => {}
        }
        Ok(None)
    }

    /// What to send for a message of the library's. A result with only errors becomes an `error`, and nothing is
    /// sent for an operation that has failed or that the client has stopped.
    pub fn send(&mut self, text: &str) -> Option<String> {
        let Ok(OperationMessage { id, payload }) = serde_json::from_str(text) else {
            return Some(text.to_owned());
        };
        match payload {
            None => self.0.remove(&id).then(|| text.to_owned()),
            Some(Payload { data: None, errors: Some(errors) }) => {
                self.0.remove(&id).then(|| json!({"type": "error", "id": id, "payload": errors}).to_string())
            }
            Some(_) => self.0.contains(&id).then(|| text.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPLETE: &str = r#"{"type":"complete","id":"1"}"#;

    fn start(id: usize) -> ClientMessage {
        ClientMessage::Start { id: id.to_string(), payload: "{ me }".into() }
    }

    #[test]
    fn a_failed_operation_ends_with_an_error_and_no_complete() {
        let mut operations = Operations::default();
        assert_eq!(operations.receive(start(1)), Ok(None));
        let sent = operations.send(r#"{"type":"next","id":"1","payload":{"data":null,"errors":[{}]}}"#);
        let sent: serde_json::Value = serde_json::from_str(&sent.unwrap()).unwrap();
        assert_eq!(sent, json!({"type": "error", "id": "1", "payload": [{}]}));
        assert_eq!(operations.send(COMPLETE), None);
    }

    #[test]
    fn an_id_is_free_again_once_its_operation_is_stopped() {
        let mut operations = Operations::default();
        assert_eq!(operations.receive(start(1)), Ok(None));
        assert_eq!(operations.receive(start(1)).unwrap_err().0, 4409);
        assert_eq!(operations.receive(ClientMessage::Stop { id: "1".into() }), Ok(None));
        assert_eq!(operations.send(COMPLETE), None);
        assert_eq!(operations.receive(start(1)), Ok(None));
        assert_eq!(operations.send(COMPLETE).unwrap(), COMPLETE);
    }

    #[test]
    fn an_operation_past_the_limit_is_refused() {
        let mut operations = Operations::default();
        assert!((0..MAX_OPERATIONS).all(|id| operations.receive(start(id)) == Ok(None)));
        assert!(operations.receive(start(MAX_OPERATIONS)).unwrap().unwrap().contains("RATE_LIMITED"));
    }
}
