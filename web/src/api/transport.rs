use std::fmt;

use cynic::Operation;
use futures_util::FutureExt;
use gloo_net::http::{Method, RequestBuilder, Response};
use leptos::prelude::*;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::types::{PageInfo, Paging};
use crate::{
    format::sentence_case,
    store::{Session, Store},
};

/// The `Date` header counts whole seconds, so a smaller difference means nothing.
const CLOCK_TOLERANCE_MS: f64 = 3000.0;

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub message: String,
}

impl ApiError {
    /// From an error of either API. Anything else came from a proxy, or from nowhere.
    fn from_answer(error: &Value) -> Self {
        error["message"].as_str().map_or_else(Self::unreachable, Self::new)
    }

    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }

    pub fn unreachable() -> Self {
        Self::new("the server cannot be reached")
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", sentence_case(self.message.trim_end_matches('.')))
    }
}

async fn send(method: Method, path: &str, body: String) -> Result<(Response, Value), ApiError> {
    let unreachable = |_| ApiError::unreachable();
    let request = RequestBuilder::new(path).method(method).header("content-type", "application/json");
    let response = request.body(body).map_err(unreachable)?.send().await.map_err(unreachable)?;
    let answer = response.json().await.unwrap_or_default();
    Ok((response, answer))
}

/// Signing in and out set a cookie, so they are plain routes.
pub async fn rest(method: Method, path: &str, body: Value) -> Result<(), ApiError> {
    let (response, answer) = send(method, path, body.to_string()).await?;
    if response.ok() { Ok(()) } else { Err(ApiError::from_answer(&answer)) }
}

/// A route that needs no credential.
pub async fn get(path: &str) -> Option<Value> {
    RequestBuilder::new(path).send().await.ok()?.json().await.ok()
}

/// All the pages of a list.
pub async fn every<Q: DeserializeOwned, T>(
    store: Store,
    build: fn(Paging) -> Operation<Q, Paging>,
    unpack: fn(Q) -> (Vec<T>, PageInfo),
) -> Result<Vec<T>, ApiError> {
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let (some, page) = unpack(run(store, build(Paging { after })).await?);
        all.extend(some);
        if !page.has_next_page {
            return Ok(all);
        }
        after = page.end_cursor;
    }
}

pub fn run<T: DeserializeOwned, V: Serialize>(
    store: Store,
    operation: Operation<T, V>,
) -> impl Future<Output = Result<T, ApiError>> {
    let read = |data: Result<Value, ApiError>| {
        T::deserialize(&data?).map_err(|_| ApiError::new("the server has been updated; reload this page"))
    };
    // Boxed, or each operation would add a copy of it to the download.
    exchange(store, serde_json::to_string(&operation).unwrap_or_default()).boxed_local().map(read)
}

async fn exchange(store: Store, operation: String) -> Result<Value, ApiError> {
    let (response, mut answer) = send(Method::POST, "/graphql", operation).await?;
    if let Some(date) = response.headers().get("date") {
        let offset = js_sys::Date::parse(&date) - js_sys::Date::now();
        store.clock_offset.set_value(if offset.abs() > CLOCK_TOLERANCE_MS { offset } else { 0.0 });
    }
    if response.status() == 401 {
        store.session.set(Session::SignedOut);
    }
    if !response.ok() || answer.get("errors").is_some() {
        return Err(ApiError::from_answer(&answer["errors"][0]));
    }
    Ok(answer.get_mut("data").map(Value::take).unwrap_or_default())
}
