//! Handles what a server sends unasked: its questions during a call, and news that a list has changed.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientCapabilities, ClientConfig,
        ClientRequest, ElicitRequest, ElicitRequestParams, ElicitResult, Implementation, InputRequest,
        InputRequests, InputResponses, ProtocolVersion, RequestId, RequestMetaObject, ServerNotification,
        ServerResult, SubscriptionFilter,
    },
    service::{InboundStreamOrigin, NotificationContext, PeerRequestOptions, RequestContext},
};
use serde_json::json;
use tokio::sync::{broadcast, mpsc, oneshot};

use super::Session;

const RELISTEN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum ChangedList {
    Tools,
    Prompts,
    Resources,
}

/// What a server asks the person behind a call. Dropping it tells the server that nobody answered.
pub struct Question {
    pub requests: InputRequests,
    pub answers: oneshot::Sender<InputResponses>,
}

struct CallInFlight {
    /// Unknown until the request has been queued.
    request_id: Option<RequestId>,
    /// Who made the call.
    owner: String,
    questions: mpsc::Sender<Question>,
}

#[derive(Clone)]
pub struct Handler {
    pub(super) changes: broadcast::Sender<ChangedList>,
    takes_questions: bool,
    calls: Arc<Mutex<Vec<CallInFlight>>>,
}

/// A tool call that waits for its result. Dropping it before then cancels the call.
pub struct SentCall {
    session: Session,
    own: mpsc::Sender<Question>,
    unanswered: Option<RequestId>,
}

impl SentCall {
    /// Sends one request. Servers of the earlier revision ask their `questions` while it is in flight. Those of the
    /// current one are told the caller's `capabilities`, and put their questions in the result.
    pub async fn send(
        session: &Session,
        call: CallToolRequestParams,
        owner: &str,
        capabilities: Option<ClientCapabilities>,
        questions: mpsc::Sender<Question>,
    ) -> Result<ServerResult, ServiceError> {
        let calls = &session.service().calls;
        calls.lock().push(CallInFlight {
            request_id: None,
            owner: owner.to_owned(),
            questions: questions.clone(),
        });
        let mut sent = Self { session: session.clone(), own: questions, unanswered: None };
        let mut options = PeerRequestOptions::no_options();
        if let Some(capabilities) = capabilities.filter(|_| is_current(session.peer())) {
            let mut meta = RequestMetaObject::default();
            meta.set_client_capabilities(capabilities);
            options = options.with_meta(meta);
        }
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let handle = session.peer().send_request_with_option(request, options).await?;
        sent.unanswered = Some(handle.id.clone());
        for call in calls.lock().iter_mut().filter(|call| call.questions.same_channel(&sent.own)) {
            call.request_id = Some(handle.id.clone());
        }
        let result = handle.await_response().await;
        sent.unanswered.take();
        result
    }
}

impl Drop for SentCall {
    fn drop(&mut self) {
        self.session.service().calls.lock().retain(|call| !call.questions.same_channel(&self.own));
        if let Some(id) = self.unanswered.take() {
            let peer = self.session.peer().clone();
            tokio::spawn(async move {
                peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await
            });
        }
    }
}

fn is_current(peer: &Peer<RoleClient>) -> bool {
    peer.peer_info()
        .is_some_and(|server| server.protocol_version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

impl Handler {
    pub(super) fn new(changes: broadcast::Sender<ChangedList>, takes_questions: bool) -> Self {
        Self { changes, takes_questions, calls: Arc::default() }
    }

    fn announce(&self, list: ChangedList) {
        drop(self.changes.send(list));
    }

    /// Subscribes to changes for as long as the session lasts. The current revision sends none unasked.
    pub(super) async fn follow_changes(self, peer: Peer<RoleClient>) {
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        filter.prompts_list_changed = Some(true);
        filter.resources_list_changed = Some(true);
        let mut was_cut_off = false;
        while self.takes_questions && is_current(&peer) && !peer.is_transport_closed() {
            match peer.listen(filter.clone()).await {
                Err(ServiceError::McpError(_)) => return,
                Err(_) => {}
                Ok(subscription) if *subscription.acknowledged() == SubscriptionFilter::default() => return,
                Ok(mut subscription) => {
                    if was_cut_off {
                        self.announce(ChangedList::Tools);
                    }
                    while let Ok(Some(news)) = subscription.next().await {
                        match news {
                            ServerNotification::ToolListChangedNotification(_) => {
                                self.announce(ChangedList::Tools)
                            }
                            ServerNotification::PromptListChangedNotification(_) => {
                                self.announce(ChangedList::Prompts)
                            }
                            ServerNotification::ResourceListChangedNotification(_) => {
                                self.announce(ChangedList::Resources)
                            }
                            _ => {}
                        }
                    }
                    if matches!(subscription.end(), Some(rmcp::service::SubscriptionEnd::Graceful(_)))
                        && was_cut_off
                    {
                        return;
                    }
                }
            }
            was_cut_off = true;
            tokio::time::sleep(RELISTEN_AFTER).await;
        }
    }

    /// Finds the call that a question belongs to. Over HTTP the question comes on that call's stream. Otherwise it is
    /// known only if one caller has calls in flight, and it is never shown to a caller that may be the wrong one.
    fn asked_call(&self, origin: Option<&InboundStreamOrigin>) -> Option<mpsc::Sender<Question>> {
        let calls = self.calls.lock();
        let mut possible: Vec<&CallInFlight> = calls.iter().collect();
        if let Some(InboundStreamOrigin::OutboundRequest(id)) = origin {
            let exact = calls.iter().find(|call| call.request_id.as_ref() == Some(id));
            possible = exact.map_or_else(
                || calls.iter().filter(|call| call.request_id.is_none()).collect(),
                |call| vec![call],
            );
        }
        let latest = possible.last()?;
        possible.iter().all(|call| call.owner == latest.owner).then(|| latest.questions.clone())
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.client_info = Implementation::new("watchbill", env!("CARGO_PKG_VERSION"));
        if self.takes_questions {
            config.capabilities.elicitation = serde_json::from_value(json!({"form": {}, "url": {}})).ok();
        }
        config
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let refusal = |why: &'static str| ErrorData::invalid_request(why, None);
        let call = self.asked_call(context.extensions.get());
        let call =
            call.ok_or_else(|| refusal("Watchbill cannot tell which of its clients this question is for."))?;
        let (answers, answered) = oneshot::channel();
        let requests =
            [("question".to_owned(), InputRequest::Elicitation(ElicitRequest::new(request)))].into();
        drop(call.send(Question { requests, answers }).await);
        let answer = answered
            .await
            .ok()
            .and_then(|answers| serde_json::from_value(answers.into_values().next()?).ok());
        answer.ok_or_else(|| refusal("Nobody has answered this question."))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.announce(ChangedList::Tools);
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.announce(ChangedList::Prompts);
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.announce(ChangedList::Resources);
    }
}
