//! Parses query strings. List routes reject unknown parameters, so that a mistyped filter is never silently ignored.

use std::collections::BTreeSet;

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};
use watchbill_base::{
    error::{Error, Kind, Result},
    paging::PageRequest,
    validate,
};

use super::Services;

/// The query parameters that no extractor has consumed so far.
#[derive(Clone)]
struct UnusedParams(BTreeSet<String>);

impl UnusedParams {
    /// Fails on the first unused parameter. Names that start with `_` are allowed, since clients add them to bypass
    /// caches.
    fn ensure_none(&self) -> Result<()> {
        match self.0.iter().find(|name| !name.starts_with('_')) {
            Some(name) => Err(Error::invalid(&validate::storable_text(name), "is no parameter of this list")),
            None => Ok(()),
        }
    }
}

fn read<T: DeserializeOwned>(uri: &Uri) -> Result<(T, UnusedParams)> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let mut unused = BTreeSet::new();
    let mut note = |name: serde_ignored::Path<'_>| unused.extend([name.to_string()]);
    let reader = serde_ignored::Deserializer::new(serde_urlencoded::Deserializer::new(pairs), &mut note);
    let value = serde_path_to_error::deserialize(reader).map_err(|fault| {
        let parameter = fault.path().iter().next().map_or("query".to_owned(), ToString::to_string);
        Error::new(Kind::Invalid, validate::storable_text(&format!("the query string is not valid: {fault}")))
            .with("field", validate::storable_text(&parameter))
    })?;
    Ok((value, UnusedParams(unused)))
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> Query<T> {
    /// Parses the query string, and rejects any parameter that is not a field of `T`.
    pub fn parse_strict(uri: &Uri) -> Result<T> {
        let (value, unused) = read(uri)?;
        unused.ensure_none().map(|()| value)
    }
}

impl<T: DeserializeOwned> FromRequestParts<Services> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Services) -> Result<Self> {
        let (value, mut unused) = read(&parts.uri)?;
        if let Some(UnusedParams(earlier)) = parts.extensions.get() {
            unused.0.retain(|name| earlier.contains(name));
        }
        parts.extensions.insert(unused);
        Ok(Self(value))
    }
}

/// Must come after every [`Query`] in a handler's arguments, because it rejects the parameters that are still
/// unused.
impl FromRequestParts<Services> for PageRequest {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self> {
        #[derive(Deserialize)]
        struct Paging {
            #[serde(alias = "limit")]
            first: Option<i32>,
            #[serde(alias = "cursor")]
            after: Option<String>,
        }
        let Query(Paging { first, after }) = Query::from_request_parts(parts, services).await?;
        parts.extensions.get().map_or(Ok(()), UnusedParams::ensure_none)?;
        Ok(Self { first, after })
    }
}
