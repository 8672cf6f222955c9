//! Reads the query string. A list refuses a parameter that it does not know, so that no filter is passed over in silence.

use std::collections::BTreeSet;

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::Services;
use crate::{
    error::{Error, Kind, Result},
    paging::PageRequest,
    validate,
};

/// The parameters that nothing has read so far.
#[derive(Clone)]
struct Unread(BTreeSet<String>);

impl Unread {
    /// One that starts with `_` is there to get past a cache.
    fn refuse(&self) -> Result<()> {
        match self.0.iter().find(|name| !name.starts_with('_')) {
            Some(name) => Err(Error::invalid(&validate::remark(name), "is no parameter of this list")),
            None => Ok(()),
        }
    }
}

fn read<T: DeserializeOwned>(uri: &Uri) -> Result<(T, Unread)> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let mut unread = BTreeSet::new();
    let mut note = |name: serde_ignored::Path<'_>| unread.extend([name.to_string()]);
    let reader = serde_ignored::Deserializer::new(serde_urlencoded::Deserializer::new(pairs), &mut note);
    let value = serde_path_to_error::deserialize(reader).map_err(|fault| {
        Error::new(Kind::Invalid, validate::remark(&format!("the query string is not valid: {fault}")))
            .with("field", "query")
    })?;
    Ok((value, Unread(unread)))
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> Query<T> {
    /// For a list whose parameters are all in `T`.
    pub fn read_all(uri: &Uri) -> Result<T> {
        let (value, unread) = read(uri)?;
        unread.refuse().map(|()| value)
    }
}

impl<T: DeserializeOwned> FromRequestParts<Services> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Services) -> Result<Self> {
        let (value, mut unread) = read(&parts.uri)?;
        if let Some(Unread(earlier)) = parts.extensions.get() {
            unread.0.retain(|name| earlier.contains(name));
        }
        parts.extensions.insert(unread);
        Ok(Self(value))
    }
}

/// A handler takes it after its [`Query`], since it refuses the parameters that are left.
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
        parts.extensions.get().map_or(Ok(()), Unread::refuse)?;
        Ok(Self { first, after })
    }
}
