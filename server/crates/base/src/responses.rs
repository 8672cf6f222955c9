//! Errors and pages as HTTP responses.

use crate::{
    error::{Error, Kind},
    paging::Page,
};
use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Value, json};

impl<T: Serialize> IntoResponse for Page<T> {
    fn into_response(self) -> Response {
        let next = self.rows.last().filter(|_| self.has_next).map(|(cursor, _)| cursor);
        Json(json!({"items": self.rows.iter().map(|(_, row)| row).collect::<Vec<_>>(), "next": next}))
            .into_response()
    }
}

impl Error {
    /// Builds a response with this error's status and headers, and the given `body`.
    pub fn respond_with(&self, body: impl IntoResponse) -> Response {
        let status = match self.kind {
            Kind::Invalid => StatusCode::BAD_REQUEST,
            Kind::Unauthenticated => StatusCode::UNAUTHORIZED,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = (status, body).into_response();
        if let Some(seconds) = self.details.get("retry_after").and_then(Value::as_u64) {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if self.kind == Kind::Unauthenticated {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        self.respond_with(Json(
            json!({"error": self.kind.code(), "message": self.message, "details": self.details}),
        ))
    }
}
