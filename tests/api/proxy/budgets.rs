//! Reserving a call's cost, and settling it however the call ends.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::json;

use crate::support::*;

on_both_databases!(
    forty_calls_at_once_cannot_overspend,
    a_request_with_no_limit_gets_one_that_fits,
    a_hang_up_or_a_broken_stream_loses_no_spend,
    usage_is_read_as_providers_give_it,
);

async fn forty_calls_at_once_cannot_overspend(app: Proxied) {
    // At gpt-4o's price, each reserves a little over a cent, and uses one.
    app.budget(("SUPERVISOR", &app.root), "MONEY", "DAY", 0.105).await;
    let second = if app.database.url.starts_with("sqlite") { None } else { Some(app.second_node().await) };
    let nodes = [&*app.app, second.as_ref().map_or(&*app.app, |(_, api)| api)];
    let reply = || {
        Script::body(json!({"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 1_000}})).held()
    };
    let (replies, releases): (Vec<_>, Vec<_>) = (0..40).map(|_| reply()).unzip();
    app.provider.will(replies);
    let mut body = asking("Hi");
    body["max_tokens"] = json!(1_000);
    for agent in 0..8 {
        app.agent(&agent.to_string(), &app.root).await;
    }
    let call = |place: usize| {
        Reply::to(nodes[place % 2].proxy_request(CHAT, &body).header("x-watchbill-agent", place % 8))
    };
    let mut calls = FuturesUnordered::from_iter((0..40).map(call));
    for _ in 0..30 {
        let refused = calls.next().await.unwrap();
        assert_eq!([&refused.headers["x-should-retry"], &refused.headers["retry-after"]], ["true", "5"]);
        refused.refuses_as_provider(402, "Calls that are under way have reserved");
    }
    let [spent, reserved] = app.spent_and_reserved().await;
    assert!(spent == 0.0 && (0.1..=0.105).contains(&reserved), "{spent} {reserved}");
    releases.iter().for_each(|release| release.notify_one());
    assert_eq!(calls.map(|reply| reply.status).collect::<Vec<_>>().await, [200; 10]);
    assert_eq!((app.spent_and_reserved().await, app.provider.count()), ([0.1, 0.0], 10));
}

async fn a_request_with_no_limit_gets_one_that_fits(app: Proxied) {
    let bodies = [json!({"model": "gpt-4o", "messages": []}), json!({"model": "gpt-4o", "input": "Hi"})];
    app.worker.proxy(CHAT, &bodies[0]).await.is(200);
    assert_eq!(app.provider.take()[0].body, bodies[0]);
    app.budget(("SUPERVISOR", &app.root), "TOKENS", "DAY", 500.0).await;
    for ((body, (_, path)), (key, left)) in
        bodies.iter().zip(APIS).zip([("max_tokens", 500), ("max_output_tokens", 450)])
    {
        app.worker.proxy(path, body).await.is(200);
        let limit = app.provider.take()[0].body[key].as_u64().unwrap();
        assert!((left - 30..left).contains(&limit), "{limit}");
    }
    let mut several = asking("Hi");
    several["n"] = json!(4);
    app.worker.proxy(CHAT, &several).await.refuses_as_provider(402, "has 400 left");
}

async fn usage_is_read_as_providers_give_it(app: Proxied) {
    let [chat, messages] = ["chat", "messages"].map(|api| recorded_reply(api, "two-calls"));
    let (end, usage) = (r#"{"output_tokens":10}"#, r#""usage":{"prompt_tokens":40,"completion_tokens":10}"#);
    let compacted =
        r#"{"output_tokens":10,"iterations":[{"type":"compaction","input_tokens":900,"output_tokens":5}]}"#;
    let mut total = [0, 0];
    for (path, stream, tokens) in [
        (APIS[2].1, messages.replace(end, r#"{"input_tokens":0,"output_tokens":10}"#), [40, 10]),
        (APIS[2].1, messages.replace(end, compacted), [940, 15]),
        (APIS[2].1, "event: error\ndata: {\"type\":\"error\",\"error\":{}}\n\n".to_owned(), [0, 0]),
        (CHAT, chat.replace(usage, &format!(r#""x_groq":{{{usage}}}"#)), [40, 10]),
        (CHAT, format!("data: {{\"choices\":[],{usage}}}\n\n"), [40, 100]),
    ] {
        app.stream(path, &stream).await.text().await.unwrap();
        total = [0, 1].map(|kind| total[kind] + tokens[kind]);
        assert_eq!(app.tokens_of("worker").await, total, "{stream}");
    }
}

async fn a_hang_up_or_a_broken_stream_loses_no_spend(app: Proxied) {
    app.budget(("SUPERVISOR", &app.root), "TOKENS", "DAY", 1e6).await;
    let recorded = recorded_reply("messages", "two-calls");
    let (start, rest) = recorded.split_at(recorded.find("event: content_block_stop").unwrap());
    let begin = async || {
        let sender = app.will_stream();
        sender.unbounded_send(Ok(start.to_owned())).unwrap();
        let mut stream = app.open_stream(APIS[2].1).await;
        read_until(&mut stream, "llo").await;
        (sender, stream)
    };
    let settled = async |step: Duration| {
        let spent = async || {
            app.clock.advance(step);
            Some(app.spent_and_reserved().await).filter(|[_, reserved]| *reserved == 0.0)
        };
        eventually("the call is settled", spent).await[0]
    };

    let (sender, stream) = begin().await;
    drop(stream);
    sender.unbounded_send(Ok(rest.to_owned())).unwrap();
    drop(sender);
    assert_eq!(settled(Duration::ZERO).await, 50.0, "the usage came after the hang-up");

    let (sender, stream) = begin().await;
    sender.unbounded_send(Err(std::io::ErrorKind::BrokenPipe.into())).unwrap();
    assert_says(&stream.text().await.unwrap(), "broke off");
    assert_eq!(app.spent_and_reserved().await, [190.0, 0.0], "its input, and all of its limit");

    let (sender, stream) = begin().await;
    drop(stream);
    assert_eq!(settled(Duration::from_secs(5)).await, 330.0);
    eventually("the provider is told to stop", async || sender.is_closed().then_some(())).await;
}
