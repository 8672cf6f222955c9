use std::fmt;

use cynic::Operation;
use gloo_net::http::{Method, RequestBuilder, Response};
use leptos::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    format::sentence_case,
    store::{Session, Store},
};

/// The `Date` header counts whole seconds, so a smaller difference means nothing.
const CLOCK_TOLERANCE_MS: f64 = 3000.0;

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub message: String,
    /// For a policy that was refused, each fault with its place.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Diagnostic {
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub suggestion: Option<String>,
}

impl ApiError {
    /// From an error of either API. Anything else came from a proxy, or from nowhere.
    fn from_answer(error: &Value) -> Self {
        Self {
            message: error["message"].as_str().unwrap_or("the server cannot be reached").to_owned(),
            diagnostics: Vec::deserialize(&error["extensions"]["diagnostics"]).unwrap_or_default(),
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", sentence_case(self.message.trim_end_matches('.')))
    }
}

async fn send(method: Method, path: &str, body: &impl Serialize) -> Result<(Response, Value), ApiError> {
    let unreachable = |_| ApiError::from_answer(&Value::Null);
    let response = RequestBuilder::new(path)
        .method(method)
        .json(body)
        .map_err(unreachable)?
        .send()
        .await
        .map_err(unreachable)?;
    let answer = response.json().await.unwrap_or_default();
    Ok((response, answer))
}

/// Signing in and out set a cookie, so they are plain routes.
pub async fn rest(method: Method, path: &str, body: Value) -> Result<(), ApiError> {
    let (response, answer) = send(method, path, &body).await?;
    if response.ok() { Ok(()) } else { Err(ApiError::from_answer(&answer)) }
}

pub async fn run<T: DeserializeOwned, V: Serialize>(
    store: Store,
    operation: Operation<T, V>,
) -> Result<T, ApiError> {
    let (response, answer) = send(Method::POST, "/graphql", &operation).await?;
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
    T::deserialize(&answer["data"]).map_err(|_| ApiError {
        message: "the server has been updated; reload this page".to_owned(),
        diagnostics: Vec::new(),
    })
}
