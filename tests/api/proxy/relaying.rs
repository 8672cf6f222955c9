//! What passes between a client and a provider, and what does not.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_allowed_reply_passes_byte_for_byte_and_is_counted,
    each_party_gets_only_its_own_credential,
    only_an_agent_that_is_granted_the_provider_gets_in,
    a_fallback_is_tried_on_overload_and_an_error_passes_as_it_was_sent,
    a_client_that_asks_for_no_usage_gets_none,
    what_could_spend_unseen_or_is_too_large_is_refused,
);

async fn an_allowed_reply_passes_byte_for_byte_and_is_counted(app: Proxied) {
    for (api, path) in APIS {
        let stream = recorded_reply(api, "two-calls");
        assert_eq!(app.stream(path, &stream).await.text().await.unwrap(), stream);
        let whole = format!(" {}\n", recorded_reply(api, "whole"));
        app.will_stream().unbounded_send(Ok(whole.clone())).unwrap();
        let reply = app.worker.proxy_request(path, &asking("Refund it.")).send().await.unwrap();
        assert_eq!(reply.text().await.unwrap(), whole);
    }
    app.provider.will([Script::body(json!({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7}}))]);
    app.worker.proxy("openai/v1/embeddings", &json!({"model": "e", "input": "Hello"})).await.is(200);
    assert_eq!(app.tokens_of("worker").await, [247, 60]);
    let traffic = app.graphql("{ providers { name traffic { requests errors tokens } } }").await;
    assert_eq!(
        each(&traffic["providers"], "traffic"),
        json!([{"requests": 2, "errors": 0, "tokens": 100}, {"requests": 5, "errors": 0, "tokens": 207}])
    );
}

async fn each_party_gets_only_its_own_credential(engine: Engine) {
    let app = Proxied::configured(engine, |providers, _| providers["openai"]["api_key"] = Value::Null).await;
    let token = app.worker.token.clone().unwrap();
    let quoting = Script {
        status: Some(401),
        ..Script::body(json!({"error": {"message": format!("Bad key {PROVIDER_KEY}.")}}))
    };
    app.provider
        .will([quoting.with("x-key", PROVIDER_KEY).with("set-cookie", "a=b").with("x-request-id", "theirs")]);
    let request = app
        .anonymous()
        .proxy_request(&format!("anthropic/v1/messages?beta=true&key={token}"), &asking("Hi"))
        .header("x-api-key", &token);
    let reply =
        Reply::to(request.header("anthropic-beta", "a,b").header("x-note", &token).header("cookie", "c=d"))
            .await;
    assert!(
        !format!("{reply:?}").contains(PROVIDER_KEY) && !reply.headers.contains_key("set-cookie"),
        "{reply:?}"
    );
    assert_eq!(
        (reply.headers["x-request-id"].to_str().unwrap(), &reply.body["error"]["message"]),
        ("theirs", &json!("Bad key [key]."))
    );

    let own_key = app
        .with_token("sk-clients-own")
        .proxy_request(CHAT, &asking("Hi"))
        .header("x-watchbill-token", &token);
    Reply::to(own_key).await.is(200);
    app.worker.proxy(CHAT, &asking("Hi")).await.is(200);
    let got = app.provider.take();
    assert_eq!(
        [
            got[0].header("x-api-key"),
            got[0].header("anthropic-beta"),
            &got[0].query,
            &got[0].path,
            got[1].header("authorization")
        ],
        [PROVIDER_KEY, "a,b", "beta=true", "/v1/messages", "Bearer sk-clients-own"]
    );
    assert!(!format!("{got:?}").contains(&token) && !got[0].headers.contains_key("cookie"));
    assert_eq!(got[2].text, asking("Hi").to_string());
    assert!(!app.database.dump().await.concat().contains("sk-"));
}

async fn only_an_agent_that_is_granted_the_provider_gets_in(engine: Engine) {
    let app = Proxied::configured(engine, |providers, _| {
        (providers["openai"]["grant"], providers["anthropic"]["grant"]) =
            (json!({"agents": ["worker"]}), Value::Null);
    })
    .await;
    let other = app.issue(json!({"role": "AGENT", "agent": "other"})).await;
    let outsider =
        app.issue(json!({"role": "ADMIN", "supervisor_id": app.supervisor("outside", None).await})).await;
    for (method, route) in [(Method::POST, "chat/completions"), (Method::GET, "models")] {
        let try_as = async |api: &Api, agent: &str| {
            let request =
                api.request(method.clone(), &format!("/proxy/openai/v1/{route}")).json(&asking("Hi"));
            Reply::to(request.header("x-watchbill-agent", agent)).await
        };
        try_as(&app.anonymous(), "worker").await.refuses_as_provider(401, "AGENT token");
        try_as(&app.with_token("wbt_wrong"), "worker").await.refuses_as_provider(401, "not known");
        for role in ["VIEWER", "OPERATOR"] {
            try_as(&app.issue(json!({"role": role})).await, "worker").await.refuses_as_provider(403, "AGENT");
        }
        try_as(&other, "worker").await.refuses_as_provider(403, "only for the agent");
        try_as(&other, "other").await.refuses_as_provider(403, "grant.agents");
        try_as(&outsider, "worker").await.is(403);
        assert_eq!(app.provider.count(), 0);
        try_as(&app.worker, "worker").await.is(200);
        app.provider.take();
    }
    let refused = app.worker.proxy("anthropic/v1/messages", &asking("Hi")).await.is(403);
    assert_eq!((&refused["type"], &refused["error"]["type"]), (&json!("error"), &json!("permission_error")));
}

async fn a_fallback_is_tried_on_overload_and_an_error_passes_as_it_was_sent(engine: Engine) {
    let spare = Receiver::start().await;
    let app = Proxied::configured(engine, |providers, _| {
        providers["down"] = json!({"protocol": "openai", "base_url": format!("http://127.0.0.1:{}", free_port()), "grant": {"all": true}});
        providers["spare"] = json!({"protocol": "openai", "base_url": spare.url});
        providers["openai"]["fallbacks"] = json!(["down", "spare"]);
    })
    .await;
    app.budget(("SUPERVISOR", &app.root), "TOKENS", "DAY", 1e6).await;
    let error = |status| {
        Script { status: Some(status), ..Script::body(json!({"error": {"code": status}})) }
            .with("retry-after", "7")
    };
    app.provider.will([error(529), error(400), error(429)]);
    spare.will([chat_reply(json!({"content": "Spare."})), error(503)]);
    assert_eq!(
        app.worker.proxy(CHAT, &asking("Hi")).await.is(200)["choices"][0]["message"]["content"],
        "Spare."
    );
    for status in [400, 503] {
        let reply = app.worker.proxy(CHAT, &asking("Hi")).await;
        assert_eq!(
            (reply.headers["retry-after"].clone(), reply.is(status)),
            ("7".parse().unwrap(), json!({"error": {"code": status}}))
        );
    }
    app.worker
        .proxy("down/v1/chat/completions", &asking("Hi"))
        .await
        .refuses_as_provider(502, "`down` gave no answer");
    assert!(!format!("{:?}", spare.take()).contains(PROVIDER_KEY));
    assert_eq!(app.spent_and_reserved().await, [50.0, 0.0]);
    let traffic = app.graphql("{ providers { traffic { errors } } }").await;
    assert_eq!(each(&each(&traffic["providers"], "traffic"), "errors"), json!([0, 3, 3, 1]));
}

async fn a_client_that_asks_for_no_usage_gets_none(app: Proxied) {
    let (stream, mut body) = (recorded_reply("chat", "two-calls"), asking("Hi"));
    app.will_stream().unbounded_send(Ok(stream.clone())).unwrap();
    body["stream"] = json!(true);
    let without_usage =
        String::from_iter(stream.split_inclusive("\n\n").filter(|frame| !frame.contains("usage")));
    assert_eq!(app.worker.proxy(CHAT, &body).await.is(200), without_usage);
    assert_eq!(
        (&app.provider.take()[0].body["stream_options"], app.tokens_of("worker").await),
        (&json!({"include_usage": true}), [40, 10])
    );
}

async fn what_could_spend_unseen_or_is_too_large_is_refused(engine: Engine) {
    let app = Proxied::configured(engine, |_, config| config.limits.proxy_body_bytes = 1 << 20).await;
    for route in ["openai/v1/batches", "openai/v1/messages", "anthropic/v1/messages/batches"] {
        app.worker.proxy(route, &asking("Hi")).await.refuses_as_provider(404, "could spend unseen");
    }
    app.worker.get("/proxy/openai/v1/models/..%2Ffiles").await.refuses_as_provider(404, "could spend unseen");
    app.worker.proxy("none/v1/messages", &asking("Hi")).await.refuses_as_provider(404, "[providers.none]");
    app.worker.proxy(CHAT, &asking(&"x".repeat(20 << 20))).await.refuses_as_provider(413, "proxy_body_bytes");
    app.worker.proxy(CHAT, &json!({"messages": []})).await.refuses_as_provider(400, "`model` is required");
    app.worker
        .proxy(APIS[1].1, &json!({"model": "m", "background": true}))
        .await
        .refuses_as_provider(400, "background");
    app.worker.post_raw(&format!("/proxy/{CHAT}"), "{").await.refuses_as_provider(400, "not a valid request");
    assert_eq!(app.provider.count(), 0);
}
