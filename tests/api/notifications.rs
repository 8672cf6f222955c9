use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;
use watchbill_base::outbound::{check_url, is_link_local};

use crate::support::{
    Engine, Receiver, Script, TestServer, alert, assert_has, each, eventually, held_refunds, text,
};

on_both_databases!(
    arguments_are_cut_to_what_each_receiver_takes,
    news_goes_to_the_nearest_channel_that_takes_it_and_a_burst_goes_together,
    a_delivery_is_retried_under_one_id_and_its_recovery_waits_for_it,
    nobody_hears_of_a_recovery_without_having_heard_of_the_alert,
    an_alert_that_fires_again_while_its_recovery_is_on_the_way_stays_open,
    slack_and_pagerduty_get_their_own_forms_and_agents_cannot_ping,
    an_admin_of_a_subtree_cannot_say_where_a_secret_goes,
    arguments_are_left_out_unless_a_channel_asks,
    a_ping_comes_regularly_and_a_channel_is_checked_when_it_is_made,
);

#[test]
fn link_local_addresses_are_refused_in_every_spelling() {
    let hosts = [
        "169.254.169.254",
        "169.254.0.1",
        "2852039166",
        "0xa9.0xfe.1.1",
        "[fe80::1]",
        "[febf::1]",
        "[::ffff:169.254.169.254]",
        "[64:ff9b::a9fe:a9fe]",
        "[fd00:ec2::254]",
    ];
    for host in hosts {
        assert_eq!(
            check_url(&format!("http://user@{host}:80/x").parse().unwrap()),
            Err("must not be link-local"),
            "{host}"
        );
    }
    for address in ["127.0.0.1", "10.0.0.1", "169.253.255.255", "::1", "fec0::1", "2001:db8::a9fe:a9fe"] {
        assert!(!is_link_local(address.parse().unwrap()), "{address}");
    }
    assert!(check_url(&"file:///etc/hosts".parse().unwrap()).is_err());
}

async fn log(app: &TestServer, channel: &str) -> Value {
    app.get(&format!("channels/{channel}/deliveries")).await.is(200)["items"].take()
}

async fn news_goes_to_the_nearest_channel_that_takes_it_and_a_burst_goes_together(engine: Engine) {
    let app =
        TestServer::configured(engine, |config| config.public_url = "https://watch.example".parse().ok())
            .await;
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("a", &child).await;
    let (above, _) = app.listen(&root, json!({"batch_seconds": 30})).await;
    let (pager, _) = app.listen(&child, json!({"min_severity": "CRITICAL", "kinds": ["ALERT"]})).await;
    app.report(json!([
        alert("a", "one", "WARNING"),
        alert("a", "note", "INFO"),
        alert("a", "fire", "CRITICAL")
    ]))
    .await;
    app.pass(29).await;
    app.report(alert("a", "two", "ERROR")).await;
    app.try_intervention("RESTART", "a").await.is(201);
    assert_eq!((above.count(), pager.news()), (0, json!(["alert.opened"])));
    app.pass(1).await;
    let [burst] = &above.take()[..] else { panic!("it is not one request") };
    let sent = &burst.body["data"]["notifications"];
    assert_eq!(
        (&burst.body["type"], each(sent, "title")),
        (&json!("batch"), json!(["a: WARNING level", "a: ERROR level", "Restart a"]))
    );
    assert!(text(&sent[0]["link"]).starts_with("https://watch.example/alerts/"));

    app.report(alert("a", "one", "CRITICAL")).await;
    app.pass(30).await;
    assert_eq!((above.count(), pager.news()), (0, json!(["alert.worsened"])));
}

async fn a_delivery_is_retried_under_one_id_and_its_recovery_waits_for_it(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let ((receiver, channel), elsewhere) = (app.listen(&root, json!({})).await, Receiver::start().await);
    receiver.will([
        Script::status(307).with("location", &elsewhere.url),
        Script::status(429).with("retry-after", "100"),
    ]);
    app.report(alert("a", "disk", "ERROR")).await;
    app.run_jobs().await;
    app.recover("a", "disk").await;
    assert_has(
        &log(&app, &channel).await,
        json!([{"status": "PENDING", "attempts": 1, "response_status": 307}]),
    );
    let app = app.restart().await;
    app.pass(5).await;
    app.pass(99).await;
    assert_eq!(receiver.count(), 2);
    app.pass(1).await;
    let requests = receiver.take();
    assert_eq!(
        requests.iter().map(|request| &request.body["type"]).collect::<Vec<_>>(),
        ["alert.opened", "alert.opened", "alert.opened", "alert.resolved"]
    );
    let log = log(&app, &channel).await;
    assert!(requests[..3].iter().all(|request| request.header("webhook-id") == log[1]["id"]));
    assert_has(&log, json!([{"attempts": 1}, {"status": "DELIVERED", "attempts": 3, "error": null}]));
    assert_eq!(elsewhere.count(), 0);

    receiver.will([Script::status(410)]);
    assert_has(
        &app.post(&format!("channels/{channel}/test"), json!({})).await.is(200),
        json!({"status": "FAILED", "error": "HTTP 410 Gone"}),
    );
    assert_has(
        &app.get(&format!("supervisors/{root}/channels")).await.is(200)["items"],
        json!([{"enabled": false}]),
    );
}

async fn nobody_hears_of_a_recovery_without_having_heard_of_the_alert(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let ((patient, _), (prompt, _)) =
        (app.listen(&root, json!({"batch_seconds": 30})).await, app.listen(&root, json!({})).await);
    app.report(alert("a", "blip", "ERROR")).await;
    app.pass(5).await;
    app.recover("a", "blip").await;
    let (newcomer, _) = app.listen(&root, json!({})).await;
    app.pass(25).await;
    app.pass(3600).await;
    assert_eq!(
        (patient.count(), newcomer.count(), prompt.news()),
        (0, 0, json!(["alert.opened", "alert.resolved"]))
    );
    assert_has(
        &app.alert_groups(&root).await,
        json!([{"first_alert_at": "2026-03-02T09:00:00.000000Z", "resolved_at": "2026-03-02T09:00:05.000000Z"}]),
    );
}

async fn an_alert_that_fires_again_while_its_recovery_is_on_the_way_stays_open(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let ((receiver, _), hold) = (app.listen(&root, json!({})).await, Arc::new(Notify::new()));
    receiver.will([Script::default(), Script { hold: Some(hold.clone()), ..Script::default() }]);
    app.report(alert("a", "disk", "ERROR")).await;
    app.pass(60).await;
    app.recover("a", "disk").await;
    tokio::join!(app.run_jobs(), async {
        eventually("the recovery is being sent", async || (receiver.count() == 2).then_some(())).await;
        app.report(alert("a", "disk", "ERROR")).await;
        hold.notify_one();
    });
    let groups = app.alert_groups(&root).await;
    assert_has(&groups[0], json!({"resolved_at": null, "first_alert_at": "2026-03-02T09:01:00.000000Z"}));
    assert_eq!(
        each(&receiver.notices(), "subject_id"),
        json!([groups[1]["id"], groups[1]["id"], groups[0]["id"]])
    );
}

async fn slack_and_pagerduty_get_their_own_forms_and_agents_cannot_ping(engine: Engine) {
    let slack = Receiver::start().await;
    let secrets = [("SLACK", format!("{}/T0/hidden", slack.url)), ("PD", "routing-key".to_owned())];
    let app = TestServer::configured(engine, |config| {
        config.secrets.extend(secrets.map(|(name, value)| (name.to_owned(), value)))
    })
    .await;
    let root = app.root_with("a", json!({})).await;
    let channel = slack.channel(json!({"channel_type": "SLACK", "url": null, "secret": "SLACK"}));
    app.create(&format!("supervisors/{root}/channels"), channel).await;
    let (pagerduty, channel) = app.listen(&root, json!({"channel_type": "pagerduty", "secret": "PD"})).await;
    let summary = format!("<!channel> *now* <http://x.example|here> & {}", "é&".repeat(2000));
    app.report(json!({"agent": "a", "kind": "alert", "alert": {"name": "n", "severity": "CRITICAL", "summary": summary}})).await;
    app.run_jobs().await;
    let id = app.alert_groups(&root).await[0]["id"].take();

    let message = slack.take().remove(0);
    let (said, link) =
        (&message.body["blocks"][0]["text"], format!("<{}/alerts/{}|Open in Watchbill>", app.url, text(&id)));
    assert_has(
        &message.body,
        json!({"mrkdwn": false, "blocks": [{"text": {"type": "plain_text"}}, {"elements": [{"text": link}]}]}),
    );
    assert!(
        text(&said["text"])
            .starts_with("[CRITICAL] a: &lt;!channel&gt; *now* &lt;http://x.example|here&gt; &amp; é")
    );
    assert!(
        text(&said["text"]).chars().count() <= 3000
            && message.text.matches('<').count() == 1
            && message.path == "/T0/hidden"
    );

    for verb in ["acknowledge", "resolve"] {
        app.on_alert(&root, verb).await.is(200);
        app.run_jobs().await;
    }
    let events: Value = pagerduty.take().into_iter().map(|request| request.body).collect();
    assert_has(
        &events,
        ["trigger", "acknowledge", "resolve"]
            .map(|action| json!({"event_action": action, "dedup_key": id, "routing_key": "routing-key"}))
            .into(),
    );
    assert_has(&events[0]["payload"], json!({"severity": "critical", "source": "watchbill"}));
    assert!(text(&events[0]["payload"]["summary"]).len() <= 1024);

    assert_eq!(app.post(&format!("channels/{channel}/test"), json!({})).await.is(200)["status"], "DELIVERED");
    app.run_jobs().await;
    assert_eq!(
        pagerduty.take().iter().map(|request| &request.body["event_action"]).collect::<Vec<_>>(),
        ["trigger", "resolve"]
    );
    let shown = app
        .graphql("{ channels { nodes { origin secret } } auditLog { nodes { payload } } }")
        .await
        .to_string();
    assert!(!shown.contains("hidden") && !shown.contains("routing-key"));
}

async fn arguments_are_left_out_unless_a_channel_asks(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let ((plain, _), (trusted, _)) =
        (app.listen(&root, json!({})).await, app.listen(&root, json!({"include_arguments": true})).await);
    app.enforce(&root, held_refunds(json!({"reason": "A refund of ${tool.args.amount}"}))).await;
    let held = app.refund("1", 31337.5).await;
    app.decide(&held, "reject", json!({"comment": "31337.5 is too much"})).await.is(200);
    app.run_jobs().await;
    let told = plain.notices();
    assert_has(
        &told,
        json!([{"title": "Let worker call refund", "detail": "Held by large-refund. It expires in 1 hour."}, {"type": "approval.decided"}]),
    );
    assert!(!told.to_string().contains("31337.5"));
    assert_eq!(trusted.notices()[0]["arguments"], json!({"amount": 31337.5}));
}

async fn a_ping_comes_regularly_and_a_channel_is_checked_when_it_is_made(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (monitor, channel) =
        app.listen(&root, json!({"channel_type": "PING", "secret": null, "ping_seconds": 30})).await;
    monitor.will([Script::status(500)]);
    app.report(alert("a", "disk", "ERROR")).await;
    app.watch(0).await;
    app.watch(90).await;
    assert_eq!(monitor.take().iter().map(|request| &request.body["type"]).collect::<Vec<_>>(), ["ping"; 4]);
    app.delete(&format!("channels/{channel}")).await.is(204);
    app.pass(60).await;
    assert_eq!((monitor.count(), log(&app, &channel).await[3]["status"].take()), (0, json!("FAILED")));

    for (change, words) in [
        (json!({"url": "ftp://127.0.0.1"}), "url must be an http"),
        (json!({"url": null}), "url is required"),
        (json!({"secret": null}), "secret is required"),
        (json!({"secret": "whsec_pasted"}), "WATCHBILL_SECRET_NAME"),
        (json!({"secret": "digest_key", "channel_type": "PAGERDUTY"}), "the server's own keys"),
        (json!({"channel_type": "SLACK"}), "not both"),
        (json!({"kinds": []}), "at least one"),
        (json!({"batch_seconds": -1}), "between 0 and 600"),
    ] {
        app.post(&format!("supervisors/{root}/channels"), monitor.channel(change)).await.refuses(400, words);
    }
}

async fn an_admin_of_a_subtree_cannot_say_where_a_secret_goes(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let (receiver, channel) = app.listen(&root, json!({"channel_type": "PAGERDUTY"})).await;
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    local
        .post(&format!("supervisors/{root}/channels"), receiver.channel(json!({"name": "mine"})))
        .await
        .refuses(403, "whole server");
    let change = |input: &str| {
        format!(r#"mutation {{ updateChannel(id: "{channel}", input: {{{input}}}) {{ id }} }}"#)
    };
    local.graphql_error(&change(&format!(r#"url: "{}/mine""#, receiver.url)), "FORBIDDEN").await;
    local.graphql(&change("minSeverity: CRITICAL")).await;
}

async fn arguments_are_cut_to_what_each_receiver_takes(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let pagerduty = app
        .listen(
            &root,
            json!({"channel_type": "PAGERDUTY", "min_severity": "INFO", "include_arguments": true}),
        )
        .await
        .0;
    let webhook = app.listen(&root, json!({"include_arguments": true})).await.0;
    app.enforce(&root, held_refunds(json!({}))).await;
    for id in ["1", "2"] {
        app.check(&crate::support::call(id, "refund", json!({"amount": 500, "note": "é\"".repeat(150_000)})))
            .await;
    }
    app.pass(60).await;
    for (receiver, limit) in [(pagerduty, 512_000), (webhook, 1 << 20)] {
        let sent = receiver.take();
        let sizes = Vec::from_iter(sent.iter().map(|each| (each.text.len(), each.text.contains("amount"))));
        assert!(
            !sizes.is_empty() && sizes.iter().all(|(size, has_args)| *size <= limit && *has_args),
            "{sizes:?}"
        );
    }
}
