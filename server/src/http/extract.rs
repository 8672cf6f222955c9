//! Reads the parts of a request. Unlike axum's own extractors, these fail with our error body.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderMap, HeaderName, header::CONTENT_ENCODING, request::Parts},
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use watchbill_entity::Id;

pub use super::query::Query;
use super::{
    Services,
    bodies::{Charge, FREE_BYTES},
};
use crate::{
    encoding::{self, decode},
    error::{Error, Kind, Result},
};

/// So that a sender who is slow, or stalls, cannot keep its share of `limits.bytes_in_flight`.
const BODY_DEADLINE: Duration = Duration::from_secs(120);
const LONGEST_STALL: Duration = Duration::from_secs(10);

/// The media types that a header lists, in lower case. One that it refuses with `q=0` is left out.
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

/// The body, inflated.
pub struct Raw(pub Bytes);

impl FromRequest<Services> for Raw {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        Self::up_to(services.app.config.limits.body_bytes, request, services).await
    }
}

impl Raw {
    async fn up_to(limit: usize, request: Request, services: &Services) -> Result<Self> {
        // The layer that inflates gzip removes the header, so any that is left names something else.
        if request.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Error::invalid("Content-Encoding", "must be gzip, or left out"));
        }
        let (clock, charge) = (&services.app.clock, charge_of(&request)?);
        let (mut chunks, mut bytes, mut size) = (request.into_body().into_data_stream(), Vec::new(), 0);
        let (mut refusal, deadline) = (None, clock.now() + BODY_DEADLINE);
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
                    FREE_BYTES => Error::new(
                        Kind::TooLarge,
                        format!("with no credential, a body may have {limit} bytes"),
                    ),
                    _ => Error::too_large("the body's size", "body_bytes", limit),
                });
            }
            // The rest of a refused body is read and dropped, or its sender would see a reset and no answer.
            refusal = refusal.or_else(|| charge.raise_to(size).err());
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

pub fn charge_of(request: &Request) -> Result<Arc<Charge>> {
    request.extensions().get().cloned().ok_or_else(|| Error::internal("a request has no share of memory"))
}

/// The body as text, whatever its content type claims. It is small enough to parse whole.
pub struct Text(pub String);

impl FromRequest<Services> for Text {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        let charge = charge_of(&request)?;
        let text = Raw::from_request(request, services).await?.into_text()?;
        let (size, most) = (encoding::parsed_size(&text), services.app.config.limits.parsed_body_bytes());
        encoding::check_parsed_size("the body", size, most, "body_bytes")?;
        charge.raise_to_parsed(size).map(|()| Self(text))
    }
}

/// As [`Text`], for a route that parses it a part at a time.
pub struct TextInParts(pub String);

impl FromRequest<Services> for TextInParts {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        let charge = charge_of(&request)?;
        let text = Raw::from_request(request, services).await?.into_text()?;
        let at_once = encoding::parsed_size(&text).min(services.app.config.limits.parsed_body_bytes());
        charge.raise_to_parsed(at_once).map(|()| Self(text))
    }
}

/// The body of someone with no credential, who must not be able to take a share of memory.
pub struct SmallText(pub String);

impl FromRequest<Services> for SmallText {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        Raw::up_to(FREE_BYTES, request, services).await?.into_text().map(Self)
    }
}

/// A JSON body. An empty one reads as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Services> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Services) -> Result<Self> {
        let Text(text) = Text::from_request(request, services).await?;
        Self::read(&text)
    }
}

impl<T: DeserializeOwned> Body<T> {
    pub fn read(text: &str) -> Result<Self> {
        let text = if text.trim().is_empty() { "{}" } else { text };
        // Finding the field at fault is slow, so it waits until there is a fault.
        if text.starts_with('{')
            && let Ok(body) = serde_json::from_str(text)
        {
            return Ok(Self(body));
        }
        serde_json::from_str::<serde::de::IgnoredAny>(text)
            .map_err(|cause| Error::invalid("body", format!("is not JSON: {cause}")))?;
        // serde would fill a struct from a list, by position.
        if !text.trim_start().starts_with('{') {
            return Err(Error::invalid("body", "must be a JSON object"));
        }
        decode(&mut serde_json::Deserializer::from_str(text)).map(Self)
    }
}

/// A route's one path parameter, as text.
pub struct Name(pub String);

impl FromRequestParts<Services> for Name {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let path = extract::Path::<String>::from_request_parts(parts, services).await;
        path.map(|path| Self(path.0)).map_err(|_| Error::invalid("path", "must be UTF-8"))
    }
}

/// A route's one path parameter, as an id.
pub struct PathId(pub Id);

impl FromRequestParts<Services> for PathId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        let Name(text) = Name::from_request_parts(parts, services).await?;
        text.parse()
            .map(Self)
            .map_err(|_| Error::not_found(format!("nothing has the id `{text}`: ids are UUIDs")))
    }
}
