//! Routes for liveness, readiness and Prometheus metrics.

use std::time::Duration;

use axum::{Json, extract::State, http::header, response::IntoResponse};
use serde_json::{Value, json};
use watchbill_base::{
    auth::Caller,
    db,
    error::{Error, Result},
};
use watchbill_monitoring::monitor::openmetrics::openmetrics;

use crate::http::Services;

/// A readiness probe should fail quickly, but the connection pool would keep trying to connect for longer than this.
const PROBE_DEADLINE: Duration = Duration::from_secs(2);

pub async fn alive() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

pub async fn ready(State(services): State<Services>) -> Result<Json<Value>> {
    let app = &services.app;
    if app.stopping.is_cancelled() {
        return Err(Error::unavailable("the server is stopping"));
    }
    let read = tokio::time::timeout(PROBE_DEADLINE, db::revision(app.db.reserved())).await;
    read.ok().and_then(Result::ok).ok_or_else(|| Error::unavailable("the database is unavailable"))?;
    if !services.pipeline.is_answering(app) {
        return Err(Error::unavailable("checks are not being answered"));
    }
    Ok(Json(json!({"status": "ready"})))
}

pub async fn metrics(caller: Caller) -> Result<impl IntoResponse> {
    let open_metrics = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, open_metrics)], openmetrics(&caller).await?))
}
