//! The tool calls in a reply.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_denied_call_never_reaches_the_client,
    a_held_call_waits_in_mid_stream_and_arrives_with_its_edit,
    a_client_that_gives_up_and_asks_again_meets_the_same_approval,
    a_halt_stops_the_calls_that_wait_behind_a_held_one,
    a_reply_that_cannot_be_read_lets_no_call_through,
    a_call_that_is_checked_again_is_one_call_with_one_approval,
    an_approval_covers_no_other_user_or_conversation,
);

fn will_reply_whole(app: &Proxied, api: &str) {
    app.provider.will([Script::body(serde_json::from_str(&recorded_reply(api, "whole")).unwrap())]);
}

async fn a_denied_call_never_reaches_the_client(app: Proxied) {
    let too_much = json!({"type": "deny", "reason": "Not for ${tool.name}."});
    app.enforce(&app.root, guard("large", "tool.name == 'refund' && tool.args.amount > 100", too_much)).await;
    for (api, path) in APIS {
        let streamed = app.stream(path, &recorded_reply(api, "two-calls")).await.text().await.unwrap();
        will_reply_whole(&app, api);
        for got in [streamed, app.worker.proxy(path, &asking("Hi")).await.is(200).to_string()] {
            assert!(got.contains("lookup") && !got.contains("900"), "{got}");
            assert_says(&got, "Watchbill denied the call of refund: Not for refund.");
        }
    }
}

async fn a_held_call_waits_in_mid_stream_and_arrives_with_its_edit(app: Proxied) {
    app.enforce(&app.root, held_refunds(json!({}))).await;
    for (api, path) in APIS {
        let (sender, recorded) = (app.will_stream(), recorded_reply(api, "two-calls"));
        let (text, calls) = recorded.split_at(recorded.find("lookup").unwrap());
        sender.unbounded_send(Ok(text.to_owned())).unwrap();
        let mut stream = app.open_stream(path).await;
        read_until(&mut stream, "llo 👋").await;
        sender.unbounded_send(Ok(calls.to_owned())).unwrap();
        drop(sender);
        let approval = app.question().await;
        let keep_alive = match api {
            "messages" => "event: ping\ndata: {\"type\": \"ping\"}",
            "responses" => "event: keepalive",
            _ => ": waiting",
        };
        let waiting = async {
            loop {
                app.clock.advance(std::time::Duration::from_secs(5));
                app.get("/healthz").await.is(200);
            }
        };
        let so_far =
            tokio::select! { read = read_until(&mut stream, keep_alive) => read, never = waiting => never };
        app.settle(&approval, "approve", json!({"args": {"amount": 45}})).await.is(200);
        let rest = stream.text().await.unwrap();
        assert!(
            !so_far.contains("refund") && rest.contains(r#"{\"amount\":45}"#) && !rest.contains("900"),
            "{so_far}{rest}"
        );
    }
}

async fn a_client_that_gives_up_and_asks_again_meets_the_same_approval(app: Proxied) {
    app.enforce(&app.root, held_refunds(json!({}))).await;
    let ask = async || {
        will_reply_whole(&app, "chat");
        app.worker.proxy(CHAT, &asking("Refund it.")).await.is(200).to_string()
    };
    let give_up = async || {
        let approval = tokio::select! { reply = ask() => panic!("it did not wait: {reply}"), approval = app.question() => approval };
        let has_noticed = async || {
            (app.database.count("proxied_conversations WHERE retry_key IS NOT NULL").await > 0).then_some(())
        };
        eventually("the proxy has noticed the hang-up", has_noticed).await;
        approval
    };
    app.settle(&give_up().await, "approve", json!({})).await.is(200);
    assert_says(&ask().await, "900");
    assert_eq!(app.conversation_names("").await.as_array().unwrap().len(), 1);

    app.settle(&give_up().await, "reject", json!({"comment": "Once is enough."})).await.is(200);
    assert_says(&ask().await, "Once is enough.");
    assert_eq!(app.database.count("approvals").await, 2);
}

async fn an_approval_covers_no_other_user_or_conversation(app: Proxied) {
    app.enforce(&app.root, held_refunds(json!({}))).await;
    let ask = async |user: &str| {
        let mut body = asking("Refund it.");
        body["user"] = json!(user);
        will_reply_whole(&app, "chat");
        Reply::to(app.worker.proxy_request(CHAT, &body).header("x-watchbill-conversation", "c"))
            .await
            .is(200)
            .to_string()
    };
    let approving = async {
        let both = async || app.pending_approvals().await.as_array().filter(|all| all.len() == 2).cloned();
        for approval in eventually("each has an approval", both).await {
            app.settle(&approval, "approve", json!({})).await.is(200);
        }
    };
    let (first, second, ()) = tokio::join!(ask("ann"), ask("bo"), approving);
    assert!(first.contains("900") && second.contains("900"), "{first}{second}");
    assert_eq!(app.check_in("other", "refund", json!({"amount": 900})).await["verdict"], "pending");
}

async fn a_halt_stops_the_calls_that_wait_behind_a_held_one(app: Proxied) {
    app.enforce(&app.root, guard("first", "tool.name == 'lookup'", json!({"type": "require_approval"})))
        .await;
    let stream = app.stream(APIS[2].1, &recorded_reply("messages", "two-calls")).await;
    eventually("both are checked", async || {
        json!(app.events("worker").await).to_string().contains("refund").then_some(())
    })
    .await;
    app.create("halts", json!({"supervisor_id": app.root})).await;
    app.clock.advance(std::time::Duration::from_secs(1));
    let got = stream.text().await.unwrap();
    assert!(got.matches("Calls are halted").count() == 2 && !got.contains("tool_use"), "{got}");
}

async fn a_reply_that_cannot_be_read_lets_no_call_through(app: Proxied) {
    for (api, path) in APIS {
        let recorded = recorded_reply(api, "two-calls");
        let cut = &recorded[..recorded.find("900").unwrap()];
        for stream in [cut.to_owned(), format!("{cut}900, \"\n\n")] {
            let got = app.stream(path, &stream).await.text().await.unwrap();
            assert!(
                got.contains("llo 👋") && got.contains("cannot be passed on") && !got.contains("refund"),
                "{got}"
            );
        }
        app.will_stream().unbounded_send(Ok(recorded)).unwrap();
        app.worker.proxy(path, &asking("Hi")).await.refuses_as_provider(502, "not a JSON object");
    }
    app.provider.will([Script::body(json!("packed")).with("content-encoding", "gzip")]);
    assert_eq!(app.open_stream(CHAT).await.status(), 502);
}

async fn a_call_that_is_checked_again_is_one_call_with_one_approval(app: Proxied) {
    app.enforce(&app.root, held_refunds(json!({}))).await;
    app.enforce(&app.root, one_refund_per_conversation()).await;
    app.budget(("SUPERVISOR", &app.root), "CALLS", "DAY", 9.0).await;
    will_reply_whole(&app, "chat");
    let request =
        app.worker.proxy_request(CHAT, &asking("Refund it.")).header("x-watchbill-conversation", "c");
    let approving = async {
        app.settle(&app.question().await, "approve", json!({"args": {"amount": 450}})).await.is(200)
    };
    let reply = tokio::join!(Reply::to(request), approving).0.is(200);

    app.worker.post("events", model_call(json!({"input_tokens": 40, "output_tokens": 10}))).await.is(200);
    assert_eq!(app.worker.check_in("c", "shop/lookup", json!({"order": "é7"})).await["verdict"], "allow");
    let again = app.worker.refund("again", 450).await;
    assert_eq!((&again["verdict"], &again["edited"]), (&json!("allow"), &json!(false)));
    app.worker.report_result(&again, json!("Paid.")).await;

    let mut next = asking("Refund it.");
    let result = json!({"role": "tool", "tool_call_id": "call_2", "content": "Paid."});
    next["messages"].as_array_mut().unwrap().extend([reply["choices"][0]["message"].clone(), result]);
    Reply::to(app.worker.proxy_request(CHAT, &next).header("x-watchbill-conversation", "c")).await.is(200);
    let transcript = app.transcript("worker", "c").await;
    assert_eq!(transcript.iter().filter(|line| line.starts_with("RESULT")).count(), 1, "{transcript:?}");
    assert_eq!((app.spent_and_reserved().await[0], app.tokens_of("worker").await), (2.0, [80, 20]));
    assert_eq!((app.database.count("approvals").await, app.alert_names(&app.root).await), (1, json!([])));
    let third: Value = app.worker.check_in("c", "refund", json!({"amount": 450})).await;
    assert_eq!(third["verdict"], "deny", "that is a second refund");
}
