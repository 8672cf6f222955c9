//! Charts of an agent's metrics.

use std::collections::BTreeMap;

use leptos::prelude::*;

use crate::{
    api::{fleet::Reading, types::EventKind},
    ui::Chart,
};

const MAX_CHARTS: usize = 4;
/// Metrics that are charted before any others, in this order.
const PRIORITY_METRICS: [&str; 4] = ["memory_mb", "cpu_percent", "anomaly_score", COMPUTED_SCORE_METRIC];
const COMPUTED_SCORE_METRIC: &str = "computed_anomaly_score";

/// A chart for each of the agent's main metrics, with a line for each instance.
pub fn charts(readings: &[Reading]) -> impl IntoView + use<> {
    let mut metrics = BTreeMap::<&str, BTreeMap<Option<&str>, Vec<(f64, f64)>>>::new();
    // Iterate oldest first, so that among readings with the same time the last one received counts as the latest.
    for Reading { at, kind, body, .. } in readings.iter().rev() {
        if let Some(score) =
            body["data"]["computed_anomaly_score"].as_f64().filter(|_| *kind == EventKind::Tick)
        {
            metrics
                .entry(COMPUTED_SCORE_METRIC)
                .or_default()
                .entry(None)
                .or_default()
                .push((at.millis(), score));
        }
        for (name, value) in body["metrics"].as_object().into_iter().flatten() {
            let line = metrics.entry(name).or_default().entry(body["instance"].as_str()).or_default();
            line.extend(value.as_f64().map(|value| (at.millis(), value)));
        }
    }
    if metrics
        .get(COMPUTED_SCORE_METRIC)
        .is_some_and(|lines| lines.values().flatten().all(|(_, score)| *score == 0.0))
    {
        metrics.remove(COMPUTED_SCORE_METRIC);
    }
    // Skip metrics that have no line of at least two points.
    let mut metrics: Vec<_> =
        metrics.into_iter().filter(|(_, lines)| lines.values().any(|line| line.len() > 1)).collect();
    metrics.sort_by_key(|(name, _)| {
        PRIORITY_METRICS.iter().position(|first| first == name).unwrap_or(PRIORITY_METRICS.len())
    });
    let chart = |(name, lines): (&str, BTreeMap<_, Vec<(f64, f64)>>)| {
        let mut lines: Vec<_> = lines.into_values().collect();
        lines.iter_mut().for_each(|line| line.sort_by(|a, b| a.0.total_cmp(&b.0)));
        view! { <Chart name=name.to_owned() lines /> }.into_any()
    };
    let charts: Vec<AnyView> = metrics.into_iter().take(MAX_CHARTS).map(chart).collect();
    (!charts.is_empty()).then(|| view! { <div class="charts">{charts}</div> })
}
