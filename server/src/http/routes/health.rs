use axum::{Json, extract::State};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    feed,
    http::Services,
};

pub async fn alive() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

pub async fn ready(State(Services { app, .. }): State<Services>) -> Result<Json<Value>> {
    if app.stopping.is_cancelled() {
        return Err(Error::unavailable("the server is stopping"));
    }
    feed::head(&app.db).await.map_err(|_| Error::unavailable("the database is unavailable"))?;
    Ok(Json(json!({"status": "ready"})))
}
