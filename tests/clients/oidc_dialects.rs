//! Tokens as hosted providers give them, from a stand-in.

use std::{collections::HashMap, process::Command};

use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::support::*;

/// The role that a sign-in gets, or else the code of its refusal. `claims` that are text are the provider's `error`.
async fn outcome(app: &TestServer, mut claims: Value) -> String {
    let start = app.anonymous().get("oidc/start").await;
    let asked: HashMap<_, _> = start.headers["location"]
        .to_str()
        .unwrap()
        .parse::<Url>()
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect();
    let answer = match claims.as_str() {
        Some(error) => ("error", error.to_owned()),
        None => {
            claims["nonce"] = json!(asked["nonce"]);
            claims["sub"] = claims["email"].clone();
            ("code", claims.to_string())
        }
    };
    let cookie = start.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let callback = app
        .anonymous()
        .request(Method::GET, "oidc/callback")
        .query(&[("state", asked["state"].clone()), answer]);
    let reply = Reply::to(callback.header("cookie", cookie)).await;
    match reply.headers["location"].to_str().unwrap().split_once("refused=") {
        Some((_, rest)) => rest.split('&').next().unwrap().to_owned(),
        None => text(
            &app.with_cookie_from(Reply { status: 201, ..reply }).graphql("{ me { role } }").await["me"]["role"],
        ),
    }
}

#[tokio::test]
async fn hosted_providers_tokens_are_read_and_refusals_name_their_cause() {
    let port = free_port();
    let provider = Program::start(
        Command::new("node").arg(in_checkout("tests/clients/oidc_dialects.mjs")).arg(port.to_string()),
    );
    provider.wrote("stdout", "Listening").await;
    let roles = json!([
        {"group": "platform", "role": "ADMIN"}, {"email": "Lead@example.com", "role": "OPERATOR"}, {"domain": "example.com", "role": "VIEWER"},
    ]);
    let oidc =
        json!({"issuer": format!("http://127.0.0.1:{port}"), "client_id": "watchbill", "roles": roles});
    let app =
        TestServer::configured(Engine::Sqlite, |config| config.oidc = serde_json::from_value(oidc).unwrap())
            .await;

    let staff = |mut claims: Value| {
        (claims["email"], claims["groups"]) = (json!("staff@other.example"), json!(["platform"]));
        claims
    };
    for (claims, wanted) in [
        (staff(json!({"updated_at": "2026-01-02T03:04:05.678Z"})), "ADMIN"),
        (staff(json!({"email_verified": "true"})), "ADMIN"),
        (staff(json!({"aud": ["watchbill", "project"], "azp": "watchbill"})), "ADMIN"),
        (staff(json!({"aud": ["watchbill", "other"], "azp": "other"})), "provider"),
        (staff(json!({"aud": "other"})), "provider"),
        (json!({"email": "lead@example.com", "email_verified": true}), "OPERATOR"),
        (json!({"email": "a@Example.com", "xms_edov": true}), "VIEWER"),
        (json!({"email": "b@example.com"}), "no_role"),
        (json!({"email": "c@example.com", "email_verified": "false"}), "no_role"),
        (json!({"email": "d@notexample.com", "email_verified": true}), "no_role"),
        (json!({"email": "e@other.example", "_claim_names": {"groups": "src1"}}), "too_many_groups"),
        (json!("access_denied"), "declined"),
        (json!("invalid_scope"), "misconfigured"),
    ] {
        app.pass(60).await;
        assert_eq!(outcome(&app, claims.clone()).await, wanted, "{claims}");
    }
}
