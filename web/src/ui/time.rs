//! Formats times and deadlines.

use js_sys::{Date, wasm_bindgen::JsValue};
use leptos::prelude::*;

use crate::{api::types::DateTime, format::rough_span, store::Store};

const HOUR_MS: f64 = 3_600_000.0;
pub const DAY_MS: f64 = 24.0 * HOUR_MS;

/// A time on the axis of a chart that spans `span` milliseconds.
pub fn axis_time(millis: f64, span: f64) -> String {
    let date = Date::new(&JsValue::from_f64(millis));
    let clock = format!("{:02}:{:02}", date.get_hours(), date.get_minutes());
    if span < HOUR_MS && Date::now() - millis < 12.0 * HOUR_MS {
        return format!("{clock}:{:02}", date.get_seconds());
    }
    format!("{}-{:02}-{:02} {clock}", date.get_full_year(), date.get_month() + 1, date.get_date())
}

/// A relative time that updates every second, with the exact time on hover. `words` receives the seconds elapsed
/// since `at`.
fn relative(at: &DateTime, words: fn(f64) -> String) -> AnyView {
    let now = Store::get().now;
    let millis = at.millis();
    let exact = String::from(Date::new(&JsValue::from_f64(millis)).to_string());
    view! { <time datetime=at.0.clone() title=exact>{move || words((now.get() - millis) / 1000.0)}</time> }
        .into_any()
}

pub fn ago(at: &DateTime) -> AnyView {
    relative(at, |seconds| {
        if seconds < 5.0 { "just now".to_owned() } else { format!("{} ago", rough_span(seconds, 1)) }
    })
}

pub fn time_left(until: &DateTime) -> AnyView {
    relative(until, |seconds| {
        if seconds < 0.0 { format!("{} left", rough_span(-seconds, 2)) } else { "out of time".to_owned() }
    })
}

/// A time that is still to come, such as `in 1h 30m`.
pub fn upcoming(at: &DateTime) -> AnyView {
    relative(
        at,
        |seconds| if seconds < 0.0 { format!("in {}", rough_span(-seconds, 2)) } else { "now".to_owned() },
    )
}

/// Converts a `datetime-local` input's value to ISO 8601. Invalid text is passed through for the server to reject.
pub fn iso_time(local: &str) -> String {
    let date = Date::new(&JsValue::from_str(local));
    if date.get_time().is_nan() { local.to_owned() } else { date.to_iso_string().into() }
}
