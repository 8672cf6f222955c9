//! rmcp's HTTP client, made to notice a lost session. The protocol's answer to one is 404, on which rmcp opens another
//! and sends the request again. Many servers answer 400 instead, often with an error that names no request.

use std::{collections::HashMap, sync::Arc};

use futures_util::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use tokio::sync::broadcast;

use super::ChangedList;

type Headers = HashMap<HeaderName, HeaderValue>;
type Result<T> = std::result::Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct Client {
    pub inner: reqwest::Client,
    pub changes: broadcast::Sender<ChangedList>,
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse> {
        let request_id = match &message {
            ClientJsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let had_session = session.is_some();
        let mut response = self.inner.post_message(uri, message, session, token, headers).await;
        let is_about_session = |text: &str| text.to_lowercase().contains("session");
        let is_lost = match &mut response {
            Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(refusal), _)) => {
                // Unless the error names the request, rmcp would wait for its answer until the timeout.
                let named = std::mem::replace(&mut refusal.id, request_id.clone());
                // An error that does name it may be the tool's own, and then the call must not be sent again.
                let text = &refusal.error.message;
                text.contains("No valid session ID") || (named != request_id && is_about_session(text))
            }
            Err(StreamableHttpError::UnexpectedServerResponse(text)) => {
                text.starts_with("HTTP 400") && is_about_session(text)
            }
            Err(StreamableHttpError::SessionExpired) => true,
            _ => false,
        };
        if had_session && is_lost {
            drop(self.changes.send(ChangedList::Tools));
            return Err(StreamableHttpError::SessionExpired);
        }
        response
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<()> {
        self.inner.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, std::result::Result<sse_stream::Sse, SseError>>> {
        self.inner.get_stream(uri, session, last_event, token, headers).await
    }
}
