//! Turns the choice of a period, or two dates, into a range of whole days in UTC.

use js_sys::Date;

use crate::{api::types::DateTime, ui::DAY_MS};

/// The start of the first day and the end of the last. A date that is given replaces that end of the period.
pub fn range(
    now: f64,
    period: Option<&str>,
    first_day: Option<String>,
    last_day: Option<String>,
) -> (DateTime, DateTime) {
    let day = |typed: Option<String>| typed.map(|date| Date::parse(&date)).filter(|start| start.abs() < 1e15);
    let end = day(last_day.clone()).unwrap_or(now - now % DAY_MS) + DAY_MS;
    let today = Date::new(&now.into());
    let month_start = |months_back: f64| {
        Date::utc(today.get_utc_full_year().into(), f64::from(today.get_utc_month()) - months_back)
    };
    let (from, to) = match period {
        Some("last_7_days") => (end - 7.0 * DAY_MS, end),
        Some("last_90_days") => (end - 90.0 * DAY_MS, end),
        Some("this_month") => (month_start(0.0), end),
        Some("last_month") if last_day.is_none() => (month_start(1.0), month_start(0.0)),
        Some("last_month") => (month_start(1.0), end),
        _ => (end - 30.0 * DAY_MS, end),
    };
    (DateTime::from_millis(day(first_day).unwrap_or(from)), DateTime::from_millis(to))
}
