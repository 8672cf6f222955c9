//! SVG line and bar charts.

use leptos::prelude::*;

use super::time::axis_time;
use crate::format::{metric, metric_name};

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;

/// One metric over time. Each line is one instance's `(milliseconds, value)` points, oldest first.
#[component]
pub fn Chart(name: String, lines: Vec<Vec<(f64, f64)>>) -> impl IntoView {
    let points = || lines.iter().flatten().copied();
    let range = |values: &mut dyn Iterator<Item = f64>| {
        values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
    };
    let (start, end) = range(&mut points().map(|(time, _)| time));
    let (low, high) = range(&mut points().map(|(_, value)| value));
    let bottom = if low < 0.0 { -round_up(-low) } else { 0.0 };
    let top = round_up(high);
    let latest = points().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, value)| metric(&name, value));

    let x = |time: f64| (time - start) / (end - start).max(1.0) * WIDTH;
    let y = |value: f64| HEIGHT - (value - bottom) / (top - bottom) * HEIGHT;
    let draw = |line: &Vec<(f64, f64)>| {
        let path = line
            .iter()
            .map(|(time, value)| format!("{:.1},{:.1}", x(*time), y(*value)))
            .collect::<Vec<_>>()
            .join(" ");
        let edge = |point: Option<&(f64, f64)>| {
            format!("{:.1},{:.1}", point.map_or(0.0, |(time, _)| x(*time)), y(0.0))
        };
        view! {
            <polygon class="area" points=format!("{} {path} {}", edge(line.first()), edge(line.last())) />
            <polyline class="line" points=path />
        }
    };
    let tip = |(time, value): (f64, f64)| {
        (x(time) / WIDTH, format!("{} at {}", metric(&name, value), axis_time(time, end - start)))
    };
    let label = metric_name(&name).0;
    let tips = points().map(tip).collect();
    view! {
        <figure class="card chart">
            <figcaption>
                <span>{label.clone()}</span>
                <strong>{latest}</strong>
            </figcaption>
            <div class="y-axis">
                <span>{metric(&name, top)}</span>
                <span>{metric(&name, bottom)}</span>
            </div>
            <svg viewBox=format!("0 0 {WIDTH} {HEIGHT}") preserveAspectRatio="none" role="img" aria-label=format!("{label} over time")>
                <path class="grid" d=format!("M0 0H{WIDTH}M0 {}H{WIDTH}M0 {HEIGHT}H{WIDTH}", HEIGHT / 2.0) />
                {lines.iter().map(draw).collect_view()}
            </svg>
            {hover_tooltips(tips)}
            <div class="x-axis">
                <span>{axis_time(start, end - start)}</span>
                <span>{axis_time(end, end - start)}</span>
            </div>
        </figure>
    }
}

/// A chart's tooltips, each given as `(position from 0 to 1, text)`. Each one's hover area reaches halfway to its
/// neighbours.
pub(super) fn hover_tooltips(mut tips: Vec<(f64, String)>) -> AnyView {
    tips.sort_by(|one, other| one.0.total_cmp(&other.0));
    let edges: Vec<f64> = [0.0]
        .into_iter()
        .chain(tips.windows(2).map(|pair| pair[0].0.midpoint(pair[1].0)))
        .chain([1.0])
        .collect();
    let probe = |((place, tip), edges): ((f64, String), &[f64])| {
        let percent = |share: f64| format!("{:.2}%", share * 100.0);
        view! { <i style:width=percent(edges[1] - edges[0]) style=("--at", percent(place)) data-tip=tip></i> }
    };
    view! { <div class="probes" aria-hidden="true">{tips.into_iter().zip(edges.windows(2)).map(probe).collect_view()}</div> }.into_any()
}

/// A bar for each `(label, value)`. `show` writes a value with its unit.
#[component]
pub fn Bars(caption: &'static str, bars: Vec<(String, f64)>, show: fn(f64) -> String) -> impl IntoView {
    let columns = bars.len();
    let top = round_up(bars.iter().map(|(_, value)| *value).fold(0.0, f64::max) * 1e4) / 1e4;
    let bar = |(place, (_, value)): (usize, &(String, f64))| {
        let height = value / top * HEIGHT;
        view! { <rect class="bar" x=place as f64 + 0.15 y=HEIGHT - height width="0.7" height=height /> }
    };
    let tip = |(place, (label, value)): (usize, &(String, f64))| {
        ((place as f64 + 0.5) / columns as f64, format!("{} on {label}", show(*value)))
    };
    let end = |bar: Option<&(String, f64)>| bar.map(|(label, _)| label.clone());
    view! {
        <figure class="chart">
            <figcaption><span>{caption}</span><strong>{show(bars.iter().map(|(_, value)| value).sum())}</strong></figcaption>
            <div class="y-axis"><span>{show(top)}</span><span>"0"</span></div>
            <svg viewBox=format!("0 0 {columns} {HEIGHT}") preserveAspectRatio="none" role="img" aria-label=caption>
                <path class="grid" d=format!("M0 0H{columns}M0 {}H{columns}M0 {HEIGHT}H{columns}", HEIGHT / 2.0) />
                {bars.iter().enumerate().map(bar).collect_view()}
            </svg>
            {hover_tooltips(bars.iter().enumerate().map(tip).collect())}
            <div class="x-axis"><span>{end(bars.first())}</span><span>{end(bars.last())}</span></div>
        </figure>
    }
}

/// Rounds up to 1, 2 or 5 times a power of ten, and to at least 1, for the top of an axis.
pub(super) fn round_up(value: f64) -> f64 {
    if value <= 1.0 {
        return 1.0;
    }
    let unit = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * unit).find(|top| *top >= value).unwrap_or(10.0 * unit)
}
