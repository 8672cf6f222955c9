//! Extractors for request bodies and path parameters. Unlike axum's own, these fail with the API's error body.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderMap, HeaderName, header::CONTENT_ENCODING, request::Parts},
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use watchbill_base::{
    encoding::{self, decode},
    error::{Error, Kind, Result},
};
use watchbill_entity::Id;

pub use super::query::Query;
use super::{
    Services,
    body_budget::{BodyReservation, UNMETERED_BYTES},
};

/// Stops a slow or stalled sender from holding its share of `limits.bytes_in_flight` indefinitely.
const BODY_DEADLINE: Duration = Duration::from_secs(120);
const LONGEST_STALL: Duration = Duration::from_secs(10);

/// The media types that a header lists, in lower case, except those refused with `q=0`.
pub fn media_types(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let listed = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    listed.flat_map(|line| line.split(',')).filter_map(|item| {
        let mut parts = item.split(';').map(str::trim);
        let essence = parts.next()?.to_ascii_lowercase();
        let is_refused =
            parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0)));
        (!is_refused).then_some(essence)
    })
}

/// The body's bytes, after gzip decompression.
pub struct RawBody(pub Bytes);

impl FromRequest<Services> for RawBody {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        Self::read_with_limit(services.app.config.limits.body_bytes, request, services).await
    }
}

impl RawBody {
    pub async fn read_with_limit(limit: usize, request: Request, services: &Services) -> Result<Self> {
        let reservation = reservation_of(&request)?;
        let (parts, body) = request.into_parts();
        Self::read((limit, "body_bytes"), &parts.headers, body, &reservation, &services.app).await
    }

    /// The limit comes with its key in the config file.
    pub async fn read(
        (limit, limit_key): (usize, &str),
        headers: &HeaderMap,
        body: axum::body::Body,
        reservation: &BodyReservation,
        app: &watchbill_base::app::App,
    ) -> Result<Self> {
        // The decompression layer removes this header for gzip, so any encoding still named here is unsupported.
        if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Error::invalid("Content-Encoding", "must be gzip, or left out"));
        }
        let clock = &app.clock;
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let mut size = 0;
        let mut refusal = None;
        let deadline = clock.now() + BODY_DEADLINE;
        loop {
            let chunk = tokio::select! {
                biased;
                chunk = chunks.next() => chunk,
                () = clock.sleep_until(deadline) => return Err(Error::invalid("body", "took over two minutes to arrive")),
                () = clock.sleep_until(clock.now() + LONGEST_STALL) => return Err(Error::invalid("body", "stalled for 10 s")),
            };
            let Some(chunk) = chunk else { return refusal.map_or(Ok(Self(bytes.into())), Err) };
            let chunk =
                chunk.map_err(|cause| Error::invalid("body", format!("could not be read: {cause}")))?;
            size += chunk.len();
            if size > limit {
                return Err(match limit {
                    UNMETERED_BYTES => Error::new(
                        Kind::TooLarge,
                        format!("with no credential, a body may have {limit} bytes"),
                    ),
                    _ => Error::too_large("the body's size", limit_key, limit),
                });
            }
            // Keep reading and discarding a refused body, or the sender would see a connection reset instead of the
            // error.
            refusal = refusal.or_else(|| reservation.raise_to(size).err());
            match refusal {
                Some(_) => bytes = Vec::new(),
                None => bytes.extend_from_slice(&chunk),
            }
        }
    }

    fn into_text(self) -> Result<String> {
        encoding::decode_text(&self.0).map_err(|fault| Error::invalid("body", fault))
    }
}

pub fn reservation_of(request: &Request) -> Result<Arc<BodyReservation>> {
    request.extensions().get().cloned().ok_or_else(|| Error::internal("a request has no share of memory"))
}

/// The body as text, whatever its content type. Refuses a body that would take too much memory to parse whole.
pub struct TextBody(pub String);

impl FromRequest<Services> for TextBody {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        let reservation = reservation_of(&request)?;
        let text = RawBody::from_request(request, services).await?.into_text()?;
        let size = encoding::parsed_size(&text);
        let most = services.app.config.limits.parsed_body_bytes();
        encoding::check_parsed_size("the body", size, most, "body_bytes")?;
        reservation.raise_to_parsed(size).map(|()| Self(text))
    }
}

/// Like [`TextBody`], for a route that parses one item at a time, so the parsed size of the whole body is not
/// limited.
pub struct BatchTextBody(pub String);

impl FromRequest<Services> for BatchTextBody {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        let reservation = reservation_of(&request)?;
        let text = RawBody::from_request(request, services).await?.into_text()?;
        let at_once = encoding::parsed_size(&text).min(services.app.config.limits.parsed_body_bytes());
        reservation.raise_to_parsed(at_once).map(|()| Self(text))
    }
}

/// The body of an unauthenticated request, limited to [`UNMETERED_BYTES`] so that anonymous senders cannot use up
/// the body budget.
pub struct SmallTextBody(pub String);

impl FromRequest<Services> for SmallTextBody {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        RawBody::read_with_limit(UNMETERED_BYTES, request, services).await?.into_text().map(Self)
    }
}

/// A JSON body. An empty one reads as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Services> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        let TextBody(text) = TextBody::from_request(request, services).await?;
        Self::read(&text)
    }
}

impl<T: DeserializeOwned> Body<T> {
    pub fn read(text: &str) -> Result<Self> {
        let text = if text.trim().is_empty() { "{}" } else { text };
        // Tracking which field is at fault is slow, so try a plain parse first and track only if that fails.
        if text.starts_with('{')
            && let Ok(body) = serde_json::from_str(text)
        {
            return Ok(Self(body));
        }
        serde_json::from_str::<serde::de::IgnoredAny>(text)
            .map_err(|cause| Error::invalid("body", format!("is not JSON: {cause}")))?;
        // Without this check, serde would accept a JSON array and fill the struct's fields by position.
        if !text.trim_start().starts_with('{') {
            return Err(Error::invalid("body", "must be a JSON object"));
        }
        decode(&mut serde_json::Deserializer::from_str(text)).map(Self)
    }
}

/// A route's one path parameter as text, or a tuple of several.
pub struct PathParam<T = String>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Services> for PathParam<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let path = extract::Path::<T>::from_request_parts(parts, services).await;
        path.map(|path| Self(path.0)).map_err(|_| Error::invalid("path", "must be UTF-8"))
    }
}

/// A route's one path parameter, as an id.
pub struct PathId<T>(pub T);

impl<Kind> FromRequestParts<Services> for PathId<Id<Kind>> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let PathParam(text) = PathParam::<String>::from_request_parts(parts, services).await?;
        text.parse()
            .map(Self)
            .map_err(|_| Error::not_found(format!("nothing has the id `{text}`: ids are UUIDs")))
    }
}
