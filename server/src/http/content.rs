//! Filters every response by the caller's role: text marked as content is unmarked for callers who may read it, and
//! hidden from the rest.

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
use watchbill_base::{
    auth::{Caller, ContentReader},
    error::Error,
};

/// Records whether a request's caller may read content. It stays unset, and the response passes unchanged, unless
/// the request is authenticated.
#[derive(Clone, Default)]
pub struct ContentFilter(Arc<OnceLock<ContentReader>>);

impl ContentFilter {
    pub fn set_caller(request: &Parts, caller: &Caller) {
        if let Some(Self(reader)) = request.extensions.get() {
            reader.get_or_init(|| caller.reader());
        }
    }

    pub async fn apply(self, response: Response) -> Response {
        let Some(&reader) = self.0.get() else { return response };
        let (mut parts, body) = response.into_parts();
        // Each chunk of a streamed body is a whole message, so chunks can be filtered one at a time.
        if body.size_hint().exact().is_none() {
            let chunks = body.into_data_stream().map_ok(move |chunk| filter_bytes(reader, chunk));
            return Response::from_parts(parts, Body::from_stream(chunks));
        }
        match to_bytes(body, usize::MAX).await {
            Ok(whole) => {
                parts.headers.remove(header::CONTENT_LENGTH);
                Response::from_parts(parts, filter_bytes(reader, whole).into())
            }
            Err(error) => Error::internal(error).into_response(),
        }
    }
}

fn filter_bytes(reader: ContentReader, bytes: Bytes) -> Bytes {
    match str::from_utf8(&bytes).map(|json| reader.json(json)) {
        Ok(Cow::Owned(changed)) => changed.into(),
        _ => bytes,
    }
}
