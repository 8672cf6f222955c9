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
    let (bottom, top) = (if low < 0.0 { -round_up(-low) } else { 0.0 }, round_up(high));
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
    let label = metric_name(&name).0;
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
            <div class="x-axis">
                <span>{axis_time(start, end - start)}</span>
                <span>{axis_time(end, end - start)}</span>
            </div>
        </figure>
    }
}

/// The next 1, 2 or 5 times a power of ten.
pub(super) fn round_up(value: f64) -> f64 {
    if value <= 1.0 {
        return 1.0;
    }
    let unit = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * unit).find(|top| *top >= value).unwrap_or(10.0 * unit)
}
