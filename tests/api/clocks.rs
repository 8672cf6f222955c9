//! Rules hold whatever the nodes' clocks say.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use watchbill::clock::Clock;

use crate::support::*;

on_both_databases!(
    two_nodes_with_different_clocks_allow_one_refund_for_each_order,
    a_clock_that_is_set_back_reopens_no_window_and_limits_no_rate,
    a_sender_whose_clock_is_fast_stays_in_its_window,
);

fn refund_of(order: usize) -> Value {
    json!({"agent": "worker", "conversation": format!("order-{order}"), "tool": {"name": "refund"}})
}

async fn two_nodes_with_different_clocks_allow_one_refund_for_each_order(app: TestServer) {
    app.enforce(&app.root_over("worker").await, one_refund_per_conversation()).await;
    let behind = Clock::manual(app.clock.now() - Duration::from_secs(90));
    let other = TestServer::on(Database::at(&app.database.url), behind).await;
    for order in 0..40 {
        let (refund, nodes) =
            (refund_of(order), if order % 2 == 0 { [&app, &other] } else { [&other, &app] });
        let answers = join_all(nodes.map(|node| node.check(&refund))).await;
        assert_eq!(answers.iter().filter(|answer| answer["verdict"] == "allow").count(), 1, "order {order}");
    }
    let times = app.database.texts("SELECT CAST(received_at AS TEXT) FROM events ORDER BY number").await;
    assert!(times.is_sorted());
}

async fn a_clock_that_is_set_back_reopens_no_window_and_limits_no_rate(app: TestServer) {
    app.enforce(&app.root_over("worker").await, one_refund_per_conversation()).await;
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    app.pass(60).await;
    assert_eq!(worker.check(&refund_of(1)).await["verdict"], "allow");
    app.clock.set_back(Duration::from_secs(8));
    assert_eq!(worker.check(&refund_of(1)).await["cause"], "POLICY");
    assert_eq!(app.restart().await.check(&refund_of(1)).await["cause"], "POLICY");
}

async fn a_sender_whose_clock_is_fast_stays_in_its_window(app: TestServer) {
    app.enforce(&app.root_over("worker").await, one_refund_per_conversation()).await;
    let mut reported = refund_of(1);
    reported["kind"] = json!("tool_call");
    reported["at"] = json!(app.clock.now() + Duration::from_secs(50));
    app.report(reported).await;
    assert_eq!(app.check(&refund_of(1)).await["cause"], "POLICY");
}
