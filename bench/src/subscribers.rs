use std::time::{Duration, SystemTime};

use anyhow::ensure;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use watchbill_entity::Timestamp;

use crate::{
    client::{Client, Subscription, field},
    percentile,
};

const BETWEEN_CHANGES: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn measure(client: Client, subscribers: usize, changes: usize) -> anyhow::Result<Value> {
    let supervisor =
        client.post("/api/v1/supervisors", json!({"name": format!("for {subscribers}")})).await?;
    let task = json!({"supervisor_id": supervisor["id"], "title": "A change"});
    // Its loop starts it, which is a change too.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let (cursor, mut listening) = (client.cursor().await?, JoinSet::new());
    for _ in 0..subscribers {
        listening.spawn(listen(client.subscribe(cursor, "cursor at").await?, cursor, changes));
    }
    tokio::time::sleep(Duration::from_secs(1)).await;

    let (mut pace, mut sending) = (tokio::time::interval(BETWEEN_CHANGES), JoinSet::new());
    for _ in 0..changes {
        pace.tick().await;
        let (client, task) = (client.clone(), task.clone());
        sending.spawn(async move { client.post("/api/v1/tasks", task).await });
    }
    sending.join_all().await.into_iter().try_for_each(|sent| sent.map(drop))?;
    let delays = tokio::time::timeout(PATIENCE, listening.join_all()).await?;
    let delays = delays.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
    Ok(
        json!({"delivered": delays.len(), "p50_ms": percentile(delays.clone(), 50), "p99_ms": percentile(delays, 99)}),
    )
}

/// Gives each change's delay in milliseconds, and fails if one is missing or out of order.
async fn listen(mut subscription: Subscription, after: i64, changes: usize) -> anyhow::Result<Vec<f64>> {
    let mut delays = Vec::with_capacity(changes);
    for expected in (after + 1..).take(changes) {
        let message = subscription.next().await?;
        let now = Timestamp::from_micros(0) + SystemTime::UNIX_EPOCH.elapsed()?;
        ensure!(
            field(&message, r#""cursor"#)?.parse() == Ok(expected),
            "expected {expected}, and got {message}"
        );
        let at = field(&message, r#""at"#)?.parse().map_err(|_| anyhow::anyhow!("no time in {message}"))?;
        delays.push(now.since(at).as_secs_f64() * 1e3);
    }
    Ok(delays)
}
