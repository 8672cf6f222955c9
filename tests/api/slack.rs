//! Deciding approvals from Slack's buttons. Slack's side is scripted from its documentation.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_press_counts_as_its_user_with_the_same_quorum,
    only_a_fresh_signed_press_of_a_known_user_counts
);

const SECRET: &str = "the-signing-secret";

struct Slack {
    app: TestServer,
    slack: Receiver,
}

impl Slack {
    /// Each user's member id is `U` and their name in capitals.
    async fn start(engine: Engine, terms: Value) -> Self {
        let app = TestServer::configured(engine, |config| {
            config.secrets.insert("SLACK_SIGNING".to_owned(), SECRET.to_owned());
            config.slack = serde_json::from_value(json!({"signing_secret": "SLACK_SIGNING"})).unwrap();
        });
        let app = app.await;
        let root = app.root_with("worker", json!({})).await;
        app.enforce(&root, held_refunds(terms)).await;
        let (slack, _) = app.listen(&root, json!({"channel_type": "SLACK", "secret": null})).await;
        for (name, role) in [("one", "OPERATOR"), ("two", "ADMIN"), ("reader", "VIEWER")] {
            let id = app.user(name, role).await;
            app.graphql(&format!(
                r#"mutation {{ setSlackUser(id: "{id}", slackUserId: "u{name}") {{ id }} }}"#
            ))
            .await;
        }
        Self { app, slack }
    }

    async fn hold(&self, id: &str) -> (Value, Value) {
        let held = self.app.refund(id, 500).await;
        self.app.run_jobs().await;
        (held, self.slack.take().into_iter().map(|post| post.body).find(has_buttons).unwrap())
    }

    fn body(&self, message: &Value, action: &str, user: &str, comment: Option<&str>) -> String {
        let blocks = message["blocks"].as_array().unwrap();
        let of_type = |kind: &str| blocks.iter().find(|block| block["type"] == kind).unwrap();
        let button = of_type("actions")["elements"]
            .as_array()
            .unwrap()
            .iter()
            .find(|button| button["action_id"] == action);
        let (block, element) =
            (text(&of_type("input")["block_id"]), text(&of_type("input")["element"]["action_id"]));
        let payload = json!({
            "type": "block_actions", "user": {"id": user}, "actions": [button], "message": message,
            "state": {"values": {block: {element: {"type": "plain_text_input", "value": comment}}}},
            "response_url": format!("{}/response", self.slack.url),
        });
        serde_urlencoded::to_string([("payload", payload.to_string())]).unwrap()
    }

    async fn send(&self, body: String, secret: &str, seconds_ago: i64) -> Reply {
        let sent = self.app.clock.now().as_micros() / 1_000_000 - seconds_ago;
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())
            .unwrap()
            .chain_update(format!("v0:{sent}:{body}"));
        let request = self
            .app
            .anonymous()
            .request(Method::POST, "slack/actions")
            .header("x-slack-request-timestamp", sent);
        Reply::to(
            request
                .header("x-slack-signature", format!("v0={}", hex::encode(mac.finalize().into_bytes())))
                .body(body),
        )
        .await
    }

    /// Presses a button, and returns the `count` messages that come back.
    async fn press(
        &self,
        message: &Value,
        (action, user, comment): (&str, &str, Option<&str>),
        count: usize,
    ) -> Vec<Value> {
        self.send(self.body(message, action, user, comment), SECRET, 0).await.is(200);
        self.slack.has_got(count).await;
        self.slack.take().into_iter().map(|request| request.body).collect()
    }
}

fn has_buttons(message: &Value) -> bool {
    message["blocks"].as_array().unwrap().iter().any(|block| block["type"] == "actions")
}

async fn a_press_counts_as_its_user_with_the_same_quorum(engine: Engine) {
    let test = Slack::start(engine, json!({"quorum": 2})).await;
    let (held, message) = test.hold("r").await;
    let waiting = test.press(&message, ("approve", "UONE", None), 1).await.remove(0);
    assert!(has_buttons(&waiting) && waiting["replace_original"] == true);
    assert_eq!(waiting["text"], "Approved by one, and waiting for more approvers.");
    let again = test.press(&waiting, ("approve", "UONE", None), 1).await.remove(0);
    assert!(again["response_type"] == "ephemeral" && text(&again["text"]).contains("already"), "{again}");

    let done = test.press(&waiting, ("approve", "UTWO", Some("<!channel> fine")), 1).await.remove(0);
    assert!(!has_buttons(&done) && done["blocks"][0] == message["blocks"][0]);
    assert_eq!(done["text"], "Approved by one and two: &lt;!channel&gt; fine");
    assert_eq!(test.app.refund("r", 500).await["reason"], "Approved by two: <!channel> fine");
    assert_eq!(test.app.approval(&held).await["decided_by"], "two");

    let (held, message) = test.hold("s").await;
    test.app.decide(&held, "reject", json!({})).await.is(200);
    let late = test.press(&message, ("approve", "UTWO", None), 2).await;
    assert_eq!(
        (&late[0]["text"], &late[1]["response_type"]),
        (&json!("Rejected by env:admin-token."), &json!("ephemeral"))
    );

    let (held, message) = test.hold("t").await;
    test.app.sign_in("two").await.decide(&held, "approve", json!({"args": {"amount": 777}})).await.is(200);
    let stale = text(&test.press(&message, ("approve", "UONE", None), 1).await[0]["text"]);
    assert!(stale.contains("has been edited") && !stale.contains("777"), "{stale}");
}

async fn only_a_fresh_signed_press_of_a_known_user_counts(engine: Engine) {
    let test = Slack::start(engine, json!({"role": "ADMIN"})).await;
    let (held, message) = test.hold("r").await;
    let body = || test.body(&message, "approve", "UTWO", None);
    test.send(body(), "another secret", 0).await.refuses(401, "signature");
    test.send(body(), SECRET, 301).await.refuses(401, "five minutes");
    test.app.post_raw("slack/actions", body()).await.refuses(401, "signature");
    test.send("ssl_check=1".to_owned(), SECRET, 0).await.is(200);
    for (user, words) in
        [("UNOBODY", "member ID, UNOBODY"), ("UREADER", "yours is VIEWER"), ("UONE", "an admin's approval")]
    {
        let refusal = test.press(&message, ("approve", user, None), 1).await.remove(0);
        assert!(text(&refusal["text"]).contains(words) && refusal["replace_original"] == false, "{refusal}");
    }
    assert_eq!(test.app.approval(&held).await["status"], "PENDING");
    test.press(&message, ("reject", "UONE", Some("Too much")), 1).await;
    assert_eq!(test.app.refund("r", 500).await["reason"], "Rejected by one: Too much");
}
