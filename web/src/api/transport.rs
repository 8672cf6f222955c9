//! Sends GraphQL and REST requests to the server, and turns failures into `ApiError`.

use std::{cell::RefCell, collections::BTreeMap};

use cynic::Operation;
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, Shared},
};
use gloo_net::http::{Method, RequestBuilder, Response};
use leptos::prelude::*;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    ApiError,
    types::{PageInfo, Paging},
};
use crate::store::{Session, Store};

/// The `Date` header has one-second resolution, so a clock offset within this tolerance is ignored.
const CLOCK_TOLERANCE_MS: f64 = 3000.0;

/// How long after a mutation has succeeded the same one counts as a second press of its button.
const SECOND_PRESS_MS: f64 = 1000.0;

thread_local! {
    static RECENT_MUTATION: RefCell<Option<RecentMutation>> = RefCell::default();
    /// The idempotency key of each mutation that got no response. A retry reuses the key, so the server does not
    /// apply the mutation twice.
    static PENDING_IDEMPOTENCY_KEYS: RefCell<BTreeMap<String, String>> = RefCell::default();
    /// The mutation that the user was last warned would lift a rule. Sending the same mutation again confirms it.
    static AWAITING_CONFIRMATION: RefCell<Option<String>> = RefCell::default();
}

/// The latest mutation, which is kept while it is in flight and for a moment after it has succeeded.
struct RecentMutation {
    operation: String,
    answer: Shared<LocalBoxFuture<'static, Result<Value, ApiError>>>,
    kept_until: f64,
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

/// Calls a REST route. Signing in and out use REST instead of GraphQL because they set a cookie.
pub async fn rest(method: Method, path: &str, body: Value) -> Result<(), ApiError> {
    let (response, answer) = send(method, path, &[], body.to_string()).await?;
    if response.ok() { Ok(()) } else { Err(ApiError::from_response(&answer)) }
}

/// Fetches JSON from a route that needs no credential.
pub async fn get(path: &str) -> Option<Value> {
    RequestBuilder::new(path).send().await.ok()?.json().await.ok()
}

/// Fetches every page of a list and concatenates them.
pub async fn fetch_all_pages<Q: DeserializeOwned, T>(
    store: Store,
    build: fn(Paging) -> Operation<Q, Paging>,
    unpack: fn(Q) -> (Vec<T>, PageInfo),
) -> Result<Vec<T>, ApiError> {
    let mut all = Vec::new();
    let mut after = None;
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
    // Boxed, or the wasm bundle would hold a copy of this future for each operation type.
    send_operation(store, serde_json::to_string(&operation).unwrap_or_default()).boxed_local().map(read)
}

/// Like [`run`], but confirms up front that the mutation may lift rules. Call it only after showing the user which
/// rules.
pub fn run_confirmed<T: DeserializeOwned, V: Serialize>(
    store: Store,
    operation: Operation<T, V>,
) -> impl Future<Output = Result<T, ApiError>> {
    AWAITING_CONFIRMATION.set(serde_json::to_string(&operation).ok());
    run(store, operation)
}

/// Every button is safe to press twice because of this: a second press sends nothing, and gets the first one's answer.
async fn send_operation(store: Store, operation: String) -> Result<Value, ApiError> {
    if !operation.starts_with(r#"{"query":"mutation"#) {
        return post(store, &[], operation).await;
    }
    let repeated = RECENT_MUTATION.with_borrow(|recent| {
        let recent = recent.as_ref()?;
        (recent.operation == operation && js_sys::Date::now() < recent.kept_until)
            .then(|| recent.answer.clone())
    });
    if let Some(answer) = repeated {
        return answer.await;
    }
    let answer = send_mutation(store, operation.clone()).boxed_local().shared();
    RECENT_MUTATION.set(Some(RecentMutation {
        operation: operation.clone(),
        answer: answer.clone(),
        kept_until: f64::MAX,
    }));
    let outcome = answer.await;
    RECENT_MUTATION.with_borrow_mut(|recent| {
        if let Some(recent) = recent.as_mut().filter(|recent| recent.operation == operation) {
            recent.kept_until = if outcome.is_ok() { js_sys::Date::now() + SECOND_PRESS_MS } else { 0.0 };
        }
    });
    outcome
}

async fn send_mutation(store: Store, operation: String) -> Result<Value, ApiError> {
    let fresh = || format!("{}-{}", js_sys::Date::now(), js_sys::Math::random());
    let key = PENDING_IDEMPOTENCY_KEYS
        .with_borrow_mut(|keys| keys.entry(operation.clone()).or_insert_with(fresh).clone());
    let lifting = if AWAITING_CONFIRMATION.take().as_ref() == Some(&operation) { "confirmed" } else { "ask" };
    let mut outcome =
        post(store, &[("idempotency-key", &key), ("watchbill-lifting", lifting)], operation.clone()).await;
    if outcome.as_ref().err() != Some(&ApiError::unreachable()) {
        PENDING_IDEMPOTENCY_KEYS.with_borrow_mut(|keys| keys.remove(&operation));
    }
    if let Err(error) = &mut outcome
        && error.details["lifts"].is_array()
        && error.details["code"] == "CONFLICT"
    {
        error.message += ". Nothing has changed yet. Press the button again to go ahead";
        AWAITING_CONFIRMATION.set(Some(operation));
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
        return Err(ApiError::from_response(&answer["errors"][0]));
    }
    Ok(answer.get_mut("data").map(Value::take).unwrap_or_default())
}
