//! Turns created records, pages and errors into HTTP responses.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Serialize;

pub struct Created<T>(pub T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

/// Responds with a record and its version as an `ETag`, which a client may send back as `If-Match`.
pub fn with_version(
    version: Option<watchbill_base::edits::EditVersion>,
    body: impl serde::Serialize,
) -> axum::response::Response {
    let tag = version.map(|version| [(axum::http::header::ETAG, format!("\"{}\"", version.0))]);
    (tag, axum::Json(body)).into_response()
}
