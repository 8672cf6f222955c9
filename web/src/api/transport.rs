use std::{cell::RefCell, collections::BTreeMap, fmt};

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

thread_local! {
    /// The mutations that have had no answer, with their idempotency keys. One that is sent again is not done again.
    static UNANSWERED: RefCell<BTreeMap<String, String>> = RefCell::default();
    /// The mutation that the user has just been told lifts a rule. Sending it again confirms it.
    static WARNED_OF: RefCell<Option<String>> = RefCell::default();
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub message: String,
    /// A GraphQL error's `extensions`.
    pub details: Value,
}

impl ApiError {
    /// From an error of either API. Anything else came from a proxy, or from nowhere.
    fn from_answer(error: &Value) -> Self {
        let Some(message) = error["message"].as_str() else { return Self::unreachable() };
        let message = message.replace("confirm with `reshape`", "press Approve anyway");
        Self { message, details: error["extensions"].clone() }
    }

    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), details: Value::Null }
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

async fn send(
    method: Method,
    path: &str,
    headers: &[(&str, &str)],
    body: String,
) -> Result<(Response, Value), ApiError> {
    let unreachable = |_| ApiError::unreachable();
    let request = RequestBuilder::new(path).method(method).header("content-type", "application/json");
    let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let response = request.body(body).map_err(unreachable)?.send().await.map_err(unreachable)?;
    let answer = response.json().await.unwrap_or_default();
    Ok((response, answer))
}

/// Signing in and out set a cookie, so they are plain routes.
pub async fn rest(method: Method, path: &str, body: Value) -> Result<(), ApiError> {
    let (response, answer) = send(method, path, &[], body.to_string()).await?;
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

/// As [`run`], where the user has been shown which rules it lifts.
pub fn run_confirmed<T: DeserializeOwned, V: Serialize>(
    store: Store,
    operation: Operation<T, V>,
) -> impl Future<Output = Result<T, ApiError>> {
    WARNED_OF.set(serde_json::to_string(&operation).ok());
    run(store, operation)
}

async fn exchange(store: Store, operation: String) -> Result<Value, ApiError> {
    if !operation.starts_with(r#"{"query":"mutation"#) {
        return post(store, &[], operation).await;
    }
    let fresh = || format!("{}-{}", js_sys::Date::now(), js_sys::Math::random());
    let key = UNANSWERED.with_borrow_mut(|keys| keys.entry(operation.clone()).or_insert_with(fresh).clone());
    let lifting = if WARNED_OF.take().as_ref() == Some(&operation) { "confirmed" } else { "ask" };
    let mut outcome =
        post(store, &[("idempotency-key", &key), ("watchbill-lifting", lifting)], operation.clone()).await;
    if outcome.as_ref().err() != Some(&ApiError::unreachable()) {
        UNANSWERED.with_borrow_mut(|keys| keys.remove(&operation));
    }
    if let Err(error) = &mut outcome
        && error.details["lifts"].is_array()
        && error.details["code"] == "CONFLICT"
    {
        error.message += ". Nothing has changed yet. Press the button again to go ahead";
        WARNED_OF.set(Some(operation));
    }
    outcome
}

async fn post(store: Store, headers: &[(&str, &str)], operation: String) -> Result<Value, ApiError> {
    let (response, mut answer) = send(Method::POST, "/graphql", headers, operation).await?;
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
