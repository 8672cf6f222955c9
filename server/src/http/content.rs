//! Resolves the marks on content in every response, by the role of whoever made the request.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;

use crate::{
    auth::{Caller, Reader},
    error::Error,
};

/// Set when the request's credential has been checked.
#[derive(Clone, Default)]
pub struct Audience(Arc<OnceLock<Reader>>);

impl Audience {
    pub fn note(request: &Parts, caller: &Caller) {
        if let Some(Self(reader)) = request.extensions.get() {
            reader.get_or_init(|| caller.reader());
        }
    }

    pub async fn resolve(self, response: Response) -> Response {
        let Some(&reader) = self.0.get() else { return response };
        let (mut parts, body) = response.into_parts();
        // A stream's chunks are whole messages.
        if body.size_hint().exact().is_none() {
            let chunks = body.into_data_stream().map_ok(move |chunk| resolved(reader, chunk));
            return Response::from_parts(parts, Body::from_stream(chunks));
        }
        match to_bytes(body, usize::MAX).await {
            Ok(whole) => {
                parts.headers.remove(header::CONTENT_LENGTH);
                Response::from_parts(parts, resolved(reader, whole).into())
            }
            Err(error) => Error::internal(error).into_response(),
        }
    }
}

fn resolved(reader: Reader, bytes: Bytes) -> Bytes {
    match str::from_utf8(&bytes).map(|json| reader.json(json)) {
        Ok(Cow::Owned(changed)) => changed.into(),
        _ => bytes,
    }
}
