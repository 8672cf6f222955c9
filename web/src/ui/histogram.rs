//! The histogram in a backtest report.

use leptos::prelude::*;

use super::{
    chart::{hover_tooltips, round_up},
    time::axis_time,
};
use crate::{
    api::backtests::BacktestBucket,
    format::{count, span},
};

const HEIGHT: f64 = 100.0;
/// The chart is at least this many columns wide, so that a few buckets do not become a few huge bars.
const MIN_COLUMNS: usize = 24;

/// A backtest's matches over time, with its unknowns stacked on them.
pub fn histogram(buckets: &[BacktestBucket], bucket_seconds: u64) -> Option<AnyView> {
    let start = buckets.first()?.start.millis();
    let width = bucket_seconds as f64 * 1000.0;
    let columns = buckets.len().max(MIN_COLUMNS);
    let whole = width * columns as f64;
    let top = round_up(buckets.iter().map(|bucket| bucket.matched.0 + bucket.unknown.0).max()? as f64);
    let bar = |(place, bucket): (usize, &BacktestBucket)| {
        let BacktestBucket { matched, unknown, .. } = bucket;
        let x = place as f64 + 0.1;
        let [low, high] = [matched, unknown].map(|part| part.0 as f64 / top * HEIGHT);
        view! {
            <g>
                <rect class="matched" x=x y=HEIGHT - low width="0.8" height=low />
                <rect class="unknown" x=x y=HEIGHT - low - high width="0.8" height=high />
            </g>
        }
    };
    let tip = |(place, BacktestBucket { start, judged, matched, unknown }): (usize, &BacktestBucket)| {
        let when = axis_time(start.millis(), whole);
        (
            (place as f64 + 0.5) / columns as f64,
            format!(
                "{when}: {} matched and {} unknown, of {}",
                count(matched.0),
                count(unknown.0),
                count(judged.0)
            ),
        )
    };
    let chart = view! {
        <figure class="chart">
            <figcaption>
                <span>{format!("Per {}", span(bucket_seconds as f64))}</span>
                <span class="legend"><span class="matched">"Matched"</span><span class="unknown">"Unknown"</span></span>
            </figcaption>
            <div class="y-axis"><span>{count(top as u64)}</span><span>"0"</span></div>
            <svg viewBox=format!("0 0 {columns} {HEIGHT}") preserveAspectRatio="none" role="img" aria-label="Matches over time">
                <path class="grid" d=format!("M0 0H{columns}M0 {}H{columns}M0 {HEIGHT}H{columns}", HEIGHT / 2.0) />
                {buckets.iter().enumerate().map(bar).collect_view()}
            </svg>
            {hover_tooltips(buckets.iter().enumerate().map(tip).collect())}
            <div class="x-axis"><span>{axis_time(start, whole)}</span><span>{axis_time(start + whole, whole)}</span></div>
        </figure>
    };
    Some(chart.into_any())
}
