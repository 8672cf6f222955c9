//! The README, the tutorial and the guides, each followed from start to finish against a real server.

use serde_json::{Value, json};

use super::reader::Reader;
use crate::support::*;

/// Signs in with the password that the reader was given, and approves the next call that is held.
async fn approve(reader: &Reader, remarks: Value) {
    let before_password = "Their password is shown only now.\n";
    let printed = reader.has_seen("Refunded 20").await;
    let password = printed.split_once(before_password).unwrap().1.lines().next().unwrap();
    let visitor = Api::new(&reader.url);
    let admin = visitor
        .with_cookie_from(visitor.post("session", json!({"username": "admin", "password": password})).await);
    let held = eventually("the call is held", async || admin.pending_approvals().await.get(0).cloned()).await;
    admin.settle(&held, "approve", remarks).await.is(200);
}

#[tokio::test]
async fn the_readme_reaches_a_governed_agent() {
    let reader = Reader::start(&["README.md"], &[]);
    approve(&reader, json!({})).await;
    reader.finishes().await;
}

#[tokio::test]
async fn the_tutorial_holds_a_call_through_the_sdk_and_through_the_proxy() {
    let provider = Receiver::start().await;
    let as_json = |reply: Script| reply.with("content-type", "application/json");
    let refund = json!({"id": "1", "type": "function", "function": {"name": "refund", "arguments": r#"{"order": 1234, "amount": 900}"#}});
    provider
        .will([completion(json!({"role": "assistant", "tool_calls": [refund]})), says("Done.")].map(as_json));
    let edits = [("https://api.openai.com", provider.url.as_str()), ("pip install openai", "")];
    let reader = Reader::start(&["docs/tutorial.md"], &edits);
    approve(&reader, json!({"args": {"order": 1234, "amount": 450}})).await;
    provider.has_got(1).await;
    approve(&reader, json!({})).await;
    reader.finishes().await;
    assert_eq!(provider.take()[0].header("authorization"), "Bearer providers-key");
}

async fn follow(guide: &str) -> Reader {
    let reader = Reader::start(&["docs/guides/README.md", &format!("docs/guides/{guide}.md")], &[]);
    reader.finishes().await;
    reader
}

macro_rules! guides {
    ($($guide:ident),+) => {
        const GUIDES: &[&str] = &[$(stringify!($guide)),+];
        $(
            #[tokio::test]
            async fn $guide() {
                follow(&stringify!($guide).replace('_', "-")).await;
            }
        )+
    };
}

guides!(
    cap_spending,
    offboard,
    policies_in_git,
    promote_from_staging,
    rotate_a_token,
    stop_a_loop,
    write_a_rule
);

#[tokio::test]
async fn answer_an_auditor() {
    let reader = follow("answer-an-auditor").await;
    let rows = |file: &str| csv::Reader::from_reader(reader.file(file).as_bytes()).records().count();
    assert_eq!((rows("denied.csv"), rows("held.csv")), (1, 0));
    assert_says(&reader.file("denied.csv"), "refund-limit");
    assert_says(&reader.file("audit.csv"), "large-refund");
}

#[test]
fn no_guide_goes_untested() {
    // Beside those in the list, there are the auditor's guide and the index.
    assert_eq!(std::fs::read_dir(in_checkout("docs/guides")).unwrap().count(), GUIDES.len() + 2);
}
