//! The demo's scripted refund agent, which sends a check before each refund.

use std::time::Duration;

use serde_json::{Value, json};
use watchbill_base::clock::Clock;
use watchbill_client::{Client, ClientError};

pub const NAME: &str = "refund-desk";
const JOB_INTERVAL: Duration = Duration::from_secs(4);
const PAST_JOBS: u32 = 400;
const PAST_JOB_INTERVAL: Duration = Duration::from_secs(200);

/// Builds a job's refund call. Most are small; one in eleven is large enough to be held for approval.
fn refund(job: u32) -> Value {
    let amount = if job % 11 == 9 { 520 + job * 37 % 900 } else { 8 + job * 53 % 240 };
    let args = json!({"order": format!("A-{}", 7000 + job), "amount": amount, "notify": format!("customer{job}@example.com")});
    json!({"name": "refund", "args": args})
}

/// Reports most of a day of past calls, so that backtests have data.
pub async fn report_history(client: &Client) -> Result<(), ClientError> {
    let now = Clock::System.now();
    let call = |job| {
        let at = now - PAST_JOB_INTERVAL * (PAST_JOBS - job);
        json!({"agent": NAME, "kind": "tool_call", "at": at, "conversation": format!("job-{job}"), "tool": refund(job), "ok": job % 17 != 0})
    };
    client.post(&["events"], &(0..PAST_JOBS).map(call).collect()).await.map(drop)
}

pub async fn work(client: Client) {
    for job in PAST_JOBS.. {
        tokio::time::sleep(JOB_INTERVAL).await;
        // Ignore errors: the user may have revoked this agent's token to see what happens.
        drop(do_job(&client, job).await);
    }
}

async fn do_job(client: &Client, job: u32) -> Result<(), ClientError> {
    let id = format!("job-{job}");
    let usage = json!({"model": "example-model", "input_tokens": 1800 + job * 71 % 900, "output_tokens": 150 + job * 13 % 200});
    client
        .post(&["events"], &json!({"agent": NAME, "kind": "model_call", "conversation": id, "usage": usage}))
        .await?;
    let check = json!({"agent": NAME, "id": id, "conversation": id, "tool": refund(job), "wait": 5});
    let mut answer = client.post(&["check"], &check).await?;
    while answer["verdict"] == "pending" {
        answer = client.post(&["check"], &check).await?;
    }
    if answer["verdict"] == "allow" {
        client
            .post(&["events"], &json!({"agent": NAME, "kind": "tool_call", "check": id, "ok": true}))
            .await?;
    }
    Ok(())
}
