//! Accepts alerts in two formats: Prometheus's push to an Alertmanager, and an Alertmanager's webhook.

use std::{collections::BTreeMap, time::Duration};

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::Caller,
    blocking,
    encoding::decode,
    error::{Error, Result},
    validate,
};
use watchbill_entity::Timestamp;
use watchbill_pipeline::{ExternalAlert, Receipt};
use watchbill_policy::{Alert, Digest, Severity};

use watchbill_pipeline::rejected::{InputKind, record_refusal};

use crate::http::{
    Services,
    credentials::PipelineCaller,
    extract::{Body, TextBody},
};

/// How long an alert with no end time keeps firing. Matches Alertmanager's default.
const DEFAULT_ALERT_DURATION: Duration = Duration::from_secs(300);
const USUAL_ALERT_BYTES: usize = 250;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IncomingAlert {
    labels: BTreeMap<String, String>,
    annotations: Option<BTreeMap<String, String>>,
    starts_at: Option<Timestamp>,
    ends_at: Option<Timestamp>,
    /// Present only in Alertmanager webhooks.
    status: Option<Status>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Firing,
    Resolved,
}

fn severity(label: Option<&String>) -> Severity {
    match label.map(|label| label.to_lowercase()).as_deref() {
        Some("critical" | "crit" | "fatal" | "emergency" | "page") => Severity::Critical,
        Some("error" | "high" | "major") => Severity::Error,
        Some("info" | "informational" | "notice" | "low" | "none" | "debug") => Severity::Info,
        _ => Severity::Warning,
    }
}

fn parse_alert(sent: Value, is_webhook: bool, now: Timestamp) -> Result<ExternalAlert, String> {
    if !sent.is_object() {
        return Err("an alert is a JSON object".to_owned());
    }
    let IncomingAlert { mut labels, annotations, starts_at, ends_at, status } =
        decode(sent).map_err(|fault| fault.message)?;
    // Go serializes an unset time as the year 1, and Prometheus treats an empty label as absent.
    let [starts_at, ends_at] = [starts_at, ends_at].map(|time| time.filter(|time| time.as_micros() > 0));
    labels.retain(|_, value| !value.is_empty());
    if labels.is_empty() {
        return Err("it has no labels".to_owned());
    }
    let has_ended = ends_at.is_some_and(|end| end <= now);
    let resolved = status.filter(|_| is_webhook).map_or(has_ended, |status| status == Status::Resolved);
    let ends_at = match (resolved, is_webhook) {
        (true, _) => ends_at,
        (false, false) => ends_at.or(Some(now + DEFAULT_ALERT_DURATION)),
        // An Alertmanager may not resend a firing alert for hours, so a webhook's alert gets no expiry.
        (false, true) => None,
    };
    let annotations = annotations.unwrap_or_default();
    let summary = ["summary", "description", "message"]
        .iter()
        .find_map(|key| annotations.get(*key).filter(|text| !text.trim().is_empty()));
    let agent = labels.get("agent").cloned();
    let team = labels.get("team").cloned();
    let alert = Alert {
        name: labels.remove("alertname").unwrap_or_else(|| "unnamed".to_owned()),
        severity: severity(labels.get("severity")),
        summary: summary.map(|summary| validate::storable_text(summary)),
        labels,
        resolved,
    };
    Ok(ExternalAlert { agent, team, alert, starts_at, ends_at, group_key: None })
}

async fn relay(
    services: &Services,
    caller: &Caller,
    alerts: Vec<Value>,
    is_webhook: bool,
    group_key: Option<String>,
) -> Result<Json<Receipt>> {
    let now = caller.app.clock.now();
    let parse_alert =
        |alert| Ok(ExternalAlert { group_key: group_key.clone(), ..parse_alert(alert, is_webhook, now)? });
    let alerts = blocking::if_large(alerts.len() * USUAL_ALERT_BYTES, || {
        alerts.into_iter().map(parse_alert).collect()
    });
    services.pipeline.relay(caller, alerts).await.map(Json)
}

pub async fn from_prometheus(
    State(services): State<Services>,
    PipelineCaller(caller): PipelineCaller,
    body: Result<TextBody>,
) -> Result<Json<Receipt>> {
    let relaying = async {
        let TextBody(body) = body?;
        let alerts = blocking::if_large(body.len(), || serde_json::from_str(&body)).map_err(|cause| {
            Error::invalid(
                "body",
                format!("is not a JSON list of alerts: {}", validate::storable_text(&cause.to_string())),
            )
        })?;
        relay(&services, &caller, alerts, false, None).await
    };
    let receipt = relaying.await;
    record_refusal(&caller, InputKind::Alert, receipt.as_ref().err()).await;
    receipt
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    group_key: Option<String>,
    alerts: Vec<Value>,
}

pub async fn from_webhook(
    State(services): State<Services>,
    PipelineCaller(caller): PipelineCaller,
    webhook: Result<Body<Webhook>>,
) -> Result<Json<Receipt>> {
    let relaying = async {
        let Body(webhook) = webhook?;
        // Hash the group key, because it may be long and every alert gets a copy.
        let key = webhook.group_key.map(|key| Digest::of(&key.into()).to_string());
        relay(&services, &caller, webhook.alerts, true, key).await
    };
    let receipt = relaying.await;
    record_refusal(&caller, InputKind::Alert, receipt.as_ref().err()).await;
    receipt
}
