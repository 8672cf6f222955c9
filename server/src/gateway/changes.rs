//! Tells listening clients when the upstream server's tools, prompts or resources change.

use std::time::Duration;

use futures_util::Stream;
use serde_json::{Value, json};
use watchbill_runs::toolbox::upstream::ChangedList;

use super::GatewayRequest;

/// How often a listener's credential is checked again, and a lost session with the server is opened anew.
const RECHECK_INTERVAL: Duration = Duration::from_secs(15);

impl GatewayRequest {
    /// The changes from now on. The stream ends when the credential does, or the server stops.
    pub(super) async fn changes(self) -> impl Stream<Item = ChangedList> {
        drop(self.upstream.session().await);
        let mut changes = self.upstream.changes();
        async_stream::stream! {
            let app = &self.caller.app;
            loop {
                let change = tokio::select! {
                    // A listener that has fallen behind has missed some change.
                    change = changes.recv() => Some(change.unwrap_or(ChangedList::Tools)),
                    () = app.clock.sleep_until(app.clock.now() + RECHECK_INTERVAL) => None,
                    () = app.stopping.cancelled() => return,
                };
                if self.caller.refresh().await.is_err_and(|error| error.is_refusal()) {
                    return;
                }
                match change {
                    Some(change) => yield change,
                    None => drop(self.upstream.session().await),
                }
            }
        }
    }

    /// [`Self::changes`] as the notifications of the earlier revision.
    pub async fn change_notifications(self) -> impl Stream<Item = Value> {
        futures_util::StreamExt::map(self.changes().await, |change| {
            let list = match change {
                ChangedList::Tools => "tools",
                ChangedList::Prompts => "prompts",
                ChangedList::Resources => "resources",
            };
            json!({"jsonrpc": "2.0", "method": format!("notifications/{list}/list_changed")})
        })
    }
}
