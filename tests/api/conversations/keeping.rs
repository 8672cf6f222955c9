//! Conversations go with their events, by age or by erasure.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_conversation_that_has_lost_its_start_is_unknown_and_then_goes,
    erasure_leaves_nothing_of_a_live_or_an_imported_conversation,
);

const DAY: u64 = 86_400;
const WORD: &str = "quixotic";

async fn age(app: &TestServer, days: u64) {
    app.pass(days * DAY).await;
    app.server.run_retention().await.unwrap();
}

async fn a_conversation_that_has_lost_its_start_is_unknown_and_then_goes(app: TestServer) {
    app.enforce_example(&app.capturing("worker").await, "send-after-untrusted-text").await;
    app.report(made("old", "fetch_page", json!({}), WORD.into())).await;
    app.import_logs(chat_log(1, "FAILED", &[WORD]).to_string()).await;
    age(&app, 29).await;
    assert_eq!(app.transcript("worker", "c1").await.len(), 3);
    age(&app, 3).await;
    assert!(!app.database.dump().await.concat().contains(WORD));

    let send = async |api: &Api, conversation: &str| {
        api.check_in(conversation, "send_mail", json!({})).await["verdict"].take()
    };
    assert_eq!(send(&app, "new").await, "allow");
    assert_ne!(send(&app, "old").await, "allow");
    let app = app.restart().await;
    assert_ne!(send(&app, "old").await, "allow");
    assert_eq!(
        (app.conversation("c1").await["outcome"].take(), app.timeline("worker", "c1").await),
        (json!("FAILED"), json!([]))
    );

    age(&app, 122).await;
    for table in ["conversations", "conversation_parts", "chat_logs"] {
        assert_eq!(app.database.count(table).await, 0, "{table}");
    }
}

async fn erasure_leaves_nothing_of_a_live_or_an_imported_conversation(app: TestServer) {
    let root = app.capturing("worker").await;
    app.enforce(
        &root,
        guard(
            "echo",
            format!("conversation.last_user_message == '{}' + 'tic'", &WORD[..5]),
            json!({"type": "deny"}),
        ),
    )
    .await;
    let mut opening = said("c", "user", WORD);
    opening["labels"] = json!({"customer": WORD});
    app.report(json!([opening, made("c", "t", json!({}), WORD.into()), said("kept", "user", "Hello.")]))
        .await;
    assert_eq!(app.check_in("c", "t", json!({})).await["verdict"], "deny");
    app.import_logs(chat_log(1, "FAILED", &[WORD]).to_string()).await;
    for (conversation, events) in [("c", 3), ("c1", 0)] {
        let erase = format!(
            r#"mutation {{ eraseConversation(conversation: "{conversation}") {{ events conversations }} }}"#
        );
        assert_eq!(
            app.graphql(&erase).await["eraseConversation"],
            json!({"events": events, "conversations": 1})
        );
    }
    let rows = Vec::from_iter(app.database.dump().await.into_iter().filter(|row| row.contains(WORD)));
    assert_eq!(
        (rows, app.transcript("worker", "kept").await),
        (Vec::new(), vec!["USER_MESSAGE Hello.".to_owned()])
    );
    assert_eq!(app.check_in("c", "t", Value::Null).await["verdict"], "pending", "no node remembers it");
}
