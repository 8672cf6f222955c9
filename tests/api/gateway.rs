//! The gateway on the wire, before a scripted server. `clients::mcp` has real ones on both sides.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    only_the_call_goes_upstream,
    a_result_joins_the_conversation_that_the_address_names,
    a_repeat_meets_the_same_approval_on_any_node,
    a_request_gives_way_to_a_newer_one_on_another_node,
    a_rejection_is_told_once_and_an_expiry_is_not,
    a_call_with_no_answer_is_not_sent_again,
    an_approval_is_not_spent_on_a_server_that_is_down,
    a_number_that_would_be_rounded_is_refused,
    only_servers_that_are_offered_can_be_reached,
    a_hooks_approval_covers_the_same_call_once,
);

struct Shop {
    app: TestServer,
    upstream: Receiver,
    client: Api,
}

impl FromEngine for Shop {
    async fn from_engine(engine: Engine) -> Self {
        let upstream = Receiver::start().await;
        upstream.otherwise(|request| {
            let answer = |key: &str, value: Value| {
                Script::body(json!({"jsonrpc": "2.0", "id": request.body["id"], key: value})).with("content-type", "application/json")
            };
            match (request.body["method"].as_str().unwrap_or_default(), request.body["params"]["name"].as_str()) {
                ("initialize", _) => {
                    answer("result", json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}))
                }
                ("notifications/initialized", _) => Script::status(202),
                ("tools/call", Some("refund")) => answer("result", json!({"content": [{"type": "text", "text": "paid"}]})),
                ("tools/call", Some("crash")) => Script::status(502),
                _ => answer("error", json!({"code": -32601, "message": "no such thing"})),
            }
        });
        let app = TestServer::configured(engine, |config| {
            config.secrets.insert("SHOP".to_owned(), "upstream-key".to_owned());
            let servers = json!({
                "shop": {"url": upstream.url, "secret": "SHOP", "grant": {"agents": ["worker"]}},
                "inner": {"url": upstream.url, "hosted_only": true},
                "down": {"url": format!("http://127.0.0.1:{}/?key=hush", free_port()), "grant": {"all": true}},
            });
            config.mcp_servers = serde_json::from_value(servers).unwrap();
        })
        .await;
        let root = app.root_with("worker", json!({})).await;
        app.enforce(&root, guard("large", "tool.args.amount >= 100", json!({"type": "require_approval"})))
            .await;
        Self { client: app.issue(json!({"role": "AGENT", "agent": "worker"})).await, app, upstream }
    }
}

fn request(api: &Api, server: &str, message: &Value) -> reqwest::RequestBuilder {
    let request = api.request(Method::POST, &format!("/mcp/gateway/{server}")).json(message);
    request
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2025-11-25")
}

fn calling(id: u32, tool: &str, amount: u32) -> Value {
    let params = json!({"name": tool, "arguments": {"amount": amount}, "_meta": {"progressToken": id, "mine": "private"}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

/// The rest of a stream.
async fn outcome(stream: reqwest::Response) -> String {
    stream.text().await.unwrap()
}

/// A refund's stream, once it has said that it waits.
async fn waiting(api: &Api, id: u32, amount: u32) -> reqwest::Response {
    let mut stream = request(api, "shop", &calling(id, "refund", amount)).send().await.unwrap();
    let first = stream.chunk().await.unwrap().unwrap();
    assert_says(&String::from_utf8_lossy(&first), "Waiting for a person's approval");
    stream
}

impl Shop {
    async fn call(&self, server: &str, tool: &str, amount: u32) -> String {
        outcome(request(&self.client, server, &calling(1, tool, amount)).send().await.unwrap()).await
    }

    fn forwarded(&self) -> Vec<Received> {
        self.upstream.take().into_iter().filter(|request| request.body["method"] == "tools/call").collect()
    }

    /// The rest of a stream, while time goes by. The steps are small because an allow lapses in a minute.
    async fn outcome_in_time(&self, stream: reqwest::Response) -> String {
        let rest = tokio::spawn(outcome(stream));
        eventually("the stream ends", async || {
            self.app.clock.advance(Duration::from_millis(200));
            rest.is_finished().then_some(())
        })
        .await;
        rest.await.unwrap()
    }

    async fn give_up(&self, id: u32, stream: reqwest::Response) {
        let notice =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
        Reply::to(request(&self.client, "shop", &notice)).await.is(202);
        assert_says(&outcome(stream).await, "Make the same call again");
    }
}

async fn a_result_joins_the_conversation_that_the_address_names(shop: Shop) {
    shop.call("shop?conversation=before", "refund", 5).await;
    shop.app.capture(&shop.app.supervisor_id("over worker").await, "content").await.is(200);
    shop.call("shop?conversation=after", "refund", 5).await;
    for (name, result) in [("before", "RESULT shop/refund"), ("after", "RESULT shop/refund paid")] {
        assert_eq!(shop.app.transcript("worker", name).await, [r#"CALL shop/refund {"amount":5}"#, result]);
    }
}

async fn only_the_call_goes_upstream(shop: Shop) {
    assert_says(&shop.call("shop?conversation=c", "refund", 5).await, "paid");
    for sent in shop.upstream.take() {
        assert_eq!(sent.header("authorization"), "Bearer upstream-key");
        let all = format!("{:?} {} {}", sent.headers, sent.query, sent.text);
        assert!(!all.contains("wbt_") && !all.contains("private"), "{all}");
    }
    assert_says(&shop.call("shop", "nonesuch", 5).await, "-32601");
    assert_has(
        &shop.app.events("worker").await.into(),
        json!([{"tool": {"name": "shop/refund", "args": {"amount": 5}}, "conversation": "c"}, {"ok": true}, {}, {"ok": false, "text": "no such thing"}]),
    );
}

async fn a_repeat_meets_the_same_approval_on_any_node(shop: Shop) {
    let first = waiting(&shop.client, 1, 100).await;
    let second = waiting(&shop.client, 2, 100).await;
    assert_says(&outcome(first).await, "Make the same call again");
    let (_node, admin) = shop.app.second_node().await;
    let third = waiting(&admin.with_token(shop.client.token.as_ref().unwrap()), 3, 100).await;

    shop.app.settle(&shop.app.question().await, "approve", json!({"args": {"amount": 50}})).await.is(200);
    assert_says(&outcome(second).await, "has gone to another request");
    assert_says(&shop.outcome_in_time(third).await, r#"changed this call's arguments to {\"amount\":50}"#);
    let sent: Vec<_> =
        shop.forwarded().into_iter().map(|call| call.body["params"]["arguments"].clone()).collect();
    assert_eq!(sent, [json!({"amount": 50})]);

    // It has been forwarded, so this is a new call. So are those of another token, or with other arguments.
    let other_token = shop.app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    for (api, amount) in [(&shop.client, 100), (&other_token, 100), (&shop.client, 101)] {
        waiting(api, 4, amount).await;
    }
    assert_eq!(shop.app.pending_approvals().await.as_array().unwrap().len(), 3);
}

async fn a_request_gives_way_to_a_newer_one_on_another_node(shop: Shop) {
    let (_node, admin) = shop.app.second_node().await;
    let elsewhere = admin.with_token(shop.client.token.as_ref().unwrap());
    let first = waiting(&shop.client, 1, 100).await;
    let second = waiting(&elsewhere, 2, 100).await;
    shop.app.clock.advance(Duration::from_secs(10));
    assert_says(&outcome(first).await, "Make the same call again");

    let third = waiting(&shop.client, 3, 100).await;
    assert_says(&shop.outcome_in_time(second).await, "Make the same call again");
    shop.app.settle(&shop.app.question().await, "approve", json!({})).await.is(200);
    assert_says(&outcome(third).await, "paid");
    assert_eq!(shop.forwarded().len(), 1);
}

async fn a_rejection_is_told_once_and_an_expiry_is_not(shop: Shop) {
    shop.give_up(1, waiting(&shop.client, 1, 100).await).await;
    shop.app.settle(&shop.app.question().await, "reject", json!({"comment": "Too much"})).await.is(200);
    assert_says(&shop.call("shop", "refund", 100).await, "Too much");

    shop.give_up(2, waiting(&shop.client, 2, 100).await).await;
    shop.app.pass(3600).await;
    shop.give_up(3, waiting(&shop.client, 3, 100).await).await;
    shop.app.settle(&shop.app.question().await, "approve", json!({})).await.is(200);
    let (app, token) = (shop.app.restart().await, shop.client.token.unwrap());
    let shop = Shop { client: app.with_token(&token), app, upstream: shop.upstream };
    assert_eq!(shop.forwarded().len(), 0);
    assert_says(&shop.call("shop", "refund", 100).await, "paid");
    assert_eq!(shop.forwarded().len(), 1);
}

async fn a_call_with_no_answer_is_not_sent_again(shop: Shop) {
    assert_says(&shop.call("shop", "crash", 5).await, "It may have had its effect");
    assert_eq!(shop.forwarded().len(), 1);
    assert_says(&shop.call("shop", "refund", 5).await, "paid");
}

async fn an_approval_is_not_spent_on_a_server_that_is_down(shop: Shop) {
    shop.give_up(1, waiting(&shop.client, 1, 100).await).await;
    shop.app.settle(&shop.app.question().await, "approve", json!({})).await.is(200);
    shop.upstream.will((0..3).map(|_| Script::status(502)));
    assert_says(&shop.call("shop", "refund", 100).await, "The call was not made.");
    eventually("it is up again", async || {
        shop.call("shop", "refund", 100).await.contains("paid").then_some(())
    })
    .await;
    assert_eq!((shop.forwarded().len(), shop.app.pending_approvals().await), (1, json!([])));
}

async fn a_number_that_would_be_rounded_is_refused(shop: Shop) {
    let call = calling(1, "refund", 77).to_string().replace("77", "12345678901234567890123");
    let sent = request(&shop.client, "shop", &json!({})).body(call).send().await.unwrap();
    assert_says(&outcome(sent).await, "too large to pass on exactly");
    assert_eq!(shop.forwarded().len(), 0);
}

async fn only_servers_that_are_offered_can_be_reached(shop: Shop) {
    let call = calling(1, "refund", 100);
    for server in ["inner", "nonesuch"] {
        Reply::to(request(&shop.client, server, &call)).await.refuses(404, "mcp_servers");
    }
    Reply::to(request(&shop.client, "shop?agent=other", &call)).await.is(403);
    let (stranger, fleet) =
        (json!({"role": "AGENT", "agent": "other"}), json!({"role": "AGENT", "fleet": true}));
    for token in [stranger, fleet] {
        Reply::to(request(&shop.app.issue(token).await, "shop", &call)).await.refuses(403, "is not granted");
    }
    let root = shop.app.supervisor_id("over worker").await;
    let (local, agent) = (
        shop.app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await,
        shop.app.agent("hosted", &root).await,
    );
    let host = format!(
        r#"mutation {{ hostAgent(agentId: "{agent}", hosting: {{tools: ["shop/refund"]}}) {{ id }} }}"#
    );
    local.graphql_error(&host, "FORBIDDEN").await;
    shop.app.graphql(&host).await;
    Reply::to(request(&shop.client, "shop", &call).header("origin", "https://elsewhere.example"))
        .await
        .is(403);
    assert_says(&shop.client.get("/mcp/gateway/shop").await.is(200), "MCP client");
    let down = shop.call("down", "refund", 100).await;
    assert!(down.contains("The MCP server down cannot be reached") && !down.contains("hush"), "{down}");
    assert_eq!((shop.app.totals("worker").await[0], shop.upstream.count()), (0, 0));
}

async fn a_hooks_approval_covers_the_same_call_once(shop: Shop) {
    let root = shop.app.supervisor_id("over worker").await;
    let admins = json!({"type": "require_approval", "role": "ADMIN", "quorum": 2});
    shop.app
        .enforce(&root, guard("huge", "tool.name == 'shop/refund' && tool.args.amount > 999", admins))
        .await;
    shop.app.budget(("SUPERVISOR", &root), "CALLS", "DAY", 100.0).await;
    let approved = async |id: &str, amount: u32| {
        let hook = json!({"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": id, "tool_name": "mcp__till__refund", "tool_input": {"amount": amount}});
        let approving =
            async { shop.app.settle(&shop.app.question().await, "approve", json!({})).await.is(200) };
        assert_eq!(tokio::join!(shop.client.post("hooks/claude-code", hook), approving).0.is(200), json!({}));
    };
    let first_words = async |id: &str, amount: u32| {
        let mut call = calling(1, "refund", amount);
        call["params"]["_meta"]["claudecode/toolUseId"] = json!(id);
        let mut stream = request(&shop.client, "shop", &call).send().await.unwrap();
        String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).into_owned()
    };
    approved("one", 100).await;
    approved("two", 1000).await;
    assert_says(&first_words("one", 101).await, "Waiting for");
    assert_says(&first_words("one", 100).await, "paid");
    assert_eq!(shop.app.first_budget().await["spent"], 2.0);
    assert_says(&first_words("one", 100).await, "Waiting for");
    assert_says(&first_words("two", 1000).await, "Waiting for");
}
