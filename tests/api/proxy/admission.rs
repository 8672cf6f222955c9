//! What stops a model call before the provider hears of it.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_halt_or_a_hold_stops_the_call,
    a_policy_judges_the_model_its_size_and_its_tools,
    limits_a_minute_bind_each_agent,
);

async fn a_halt_or_a_hold_stops_the_call(app: Proxied) {
    app.create("halts", json!({"supervisor_id": app.root, "reason": "A drill"})).await;
    app.worker.proxy(CHAT, &asking("Hi")).await.refuses_as_provider(403, "A drill");
    app.intervene("PAUSE", "worker").await;
    app.run_jobs().await;
    app.worker.proxy(CHAT, &asking("Hi")).await.refuses_as_provider(403, "The agent is paused.");
    assert_eq!(app.provider.count(), 0);
    let name = text(&app.conversation_names("").await[0]);
    assert_eq!(each(&app.timeline("worker", &name).await, "verdict"), json!([null, "deny", "deny"]));
}

async fn a_policy_judges_the_model_its_size_and_its_tools(app: Proxied) {
    let condition = "model_request.model != 'gpt-4o' || model_request.input_tokens > 1000
        || 'rm' in model_request.tools || size(model_request.provider_tools) > 0";
    let policy = guard("models", condition, json!({"type": "deny", "reason": "Not ${model_request.model}."}));
    app.worker.proxy(CHAT, &asking(&"word ".repeat(1_000))).await.is(200);
    app.enforce(&app.root, policy.clone()).await;
    app.enforce(&app.root, guard("tools", "tool.args.amount > 5", json!({"type": "deny"}))).await;
    for (key, value) in [
        ("model", json!("gpt-5")),
        ("system", json!("word ".repeat(1_000))),
        ("tools", json!([{"type": "function", "function": {"name": "rm"}}])),
        ("tools", json!([{"type": "web_search"}])),
    ] {
        let mut body = asking("Hi");
        body[key] = value;
        app.worker.proxy(CHAT, &body).await.refuses_as_provider(403, "Not gpt-");
    }
    app.worker.proxy(CHAT, &asking("Hi")).await.is(200);
    assert_eq!((app.refund("1", 1).await["verdict"].take(), app.provider.count()), (json!("allow"), 2));
    let report = app.backtest(&policy).await;
    assert_eq!((&report["judged"], &report["matched"]), (&json!(6), &json!(5)));
    app.post("policies", guard("held", condition, json!({"type": "require_approval"})))
        .await
        .refuses(400, "cannot be held");
}

async fn limits_a_minute_bind_each_agent(app: Proxied) {
    let set =
        async |config| app.put(&format!("supervisors/{}", app.root), json!({"config": config})).await.is(200);
    let call = async |agent: &str| {
        Reply::to(app.proxy_request(CHAT, &asking("Hi")).header("x-watchbill-agent", agent)).await
    };
    app.agent("other", &app.root).await;
    set(json!({"model_requests_per_minute": 2})).await;
    assert_eq!(
        [call("worker").await.status, call("worker").await.status, call("other").await.status],
        [200; 3]
    );
    let refused = call("worker").await;
    assert_eq!(refused.headers["retry-after"], "31");
    refused.refuses_as_provider(429, "model_requests_per_minute");
    app.pass(30).await;
    assert_eq!([call("worker").await.status, call("worker").await.status], [200, 429]);

    set(json!({"model_tokens_per_minute": 110})).await;
    assert_eq!([call("worker").await.status, call("worker").await.status], [200; 2]);
    call("worker").await.refuses_as_provider(429, "model_tokens_per_minute");
}
