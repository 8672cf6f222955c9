use std::collections::BTreeMap;

use leptos::prelude::*;

use crate::{api::fleet::Reading, ui::Chart};

const MAX_CHARTS: usize = 3;
/// These come before any other metric.
const FIRST: [&str; 3] = ["memory_mb", "cpu_percent", "anomaly_score"];

/// A chart for each of the agent's main metrics, with a line for each instance.
pub fn charts(readings: &[Reading]) -> impl IntoView + use<> {
    let mut metrics = BTreeMap::<&str, BTreeMap<Option<&str>, Vec<(f64, f64)>>>::new();
    // Oldest first, so that of readings with one time the last received counts as the latest.
    for Reading { at, body } in readings.iter().rev() {
        for (name, value) in body["metrics"].as_object().into_iter().flatten() {
            let line = metrics.entry(name).or_default().entry(body["instance"].as_str()).or_default();
            line.extend(value.as_f64().map(|value| (at.millis(), value)));
        }
    }
    // One point makes no line.
    let mut metrics: Vec<_> =
        metrics.into_iter().filter(|(_, lines)| lines.values().any(|line| line.len() > 1)).collect();
    metrics.sort_by_key(|(name, _)| FIRST.iter().position(|first| first == name).unwrap_or(FIRST.len()));
    let chart = |(name, lines): (&str, BTreeMap<_, Vec<(f64, f64)>>)| {
        let mut lines: Vec<_> = lines.into_values().collect();
        lines.iter_mut().for_each(|line| line.sort_by(|a, b| a.0.total_cmp(&b.0)));
        view! { <Chart name=name.to_owned() lines /> }.into_any()
    };
    let charts: Vec<AnyView> = metrics.into_iter().take(MAX_CHARTS).map(chart).collect();
    (!charts.is_empty()).then(|| view! { <div class="charts">{charts}</div> })
}
