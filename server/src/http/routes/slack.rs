//! The route that Slack sends button presses to.

use std::time::Duration;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
};
use watchbill_base::error::Result;
use watchbill_fleet::notify::slack_buttons::{Press, require_signed};

use crate::{
    http::{Services, extract::RawBody},
    slack,
};

/// Slack tells the person that their press has failed unless it is answered in three seconds.
const PATIENCE: Duration = Duration::from_secs(2);

/// A press comes with the whole of its message.
const MAX_BODY_BYTES: usize = 256 * 1024;

pub async fn actions(
    State(services): State<Services>,
    headers: HeaderMap,
    request: Request,
) -> Result<StatusCode> {
    let RawBody(body) = RawBody::read_with_limit(MAX_BODY_BYTES, request, &services).await?;
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    require_signed(&services.app, header("x-slack-request-timestamp"), header("x-slack-signature"), &body)?;
    let Some(press) = Press::read(&body) else { return Ok(StatusCode::OK) };
    let (app, pipeline) = (services.app.clone(), services.pipeline.clone());
    let (decided, decision) = tokio::sync::oneshot::channel::<()>();
    services.sockets.spawn(async move {
        let messages = Box::pin(slack::decide(&app, &pipeline, &press)).await;
        drop(decided);
        slack::reply(&app, &press, messages).await;
    });
    drop(tokio::time::timeout(PATIENCE, decision).await);
    Ok(StatusCode::OK)
}
