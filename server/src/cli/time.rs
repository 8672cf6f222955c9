//! Reads times from flags, and writes them for people.

use std::time::Duration;

use serde_json::Value;
use watchbill_base::clock::Clock;
use watchbill_entity::Timestamp;

/// An RFC 3339 time, the start of a day in UTC, or a length of time before now.
pub fn past(text: &str) -> Result<Timestamp, &'static str> {
    text.parse()
        .ok()
        .or_else(|| Some(Clock::System.now() - humantime::parse_duration(text).ok()?))
        .ok_or("expected a day (2026-03-02), a time (2026-03-02T09:00:00Z), or how long ago (30d)")
}

/// As [`past`], except that a length of time is counted forward from now.
pub fn future(text: &str) -> Result<Timestamp, &'static str> {
    text.parse()
        .ok()
        .or_else(|| Some(Clock::System.now() + humantime::parse_duration(text).ok()?))
        .ok_or("expected a day (2026-03-02), a time (2026-03-02T09:00:00Z), or how long from now (90d)")
}

pub fn length(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "expected a length of time, such as 30m, 12h or 7d")
}

/// A time of the API, to the second. Anything else is empty.
pub fn show(time: &Value) -> String {
    let time = time.as_str().and_then(|text| text.parse::<Timestamp>().ok());
    time.and_then(|time| Some(format!("{}Z", time.to_string().split_once('.')?.0))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_flag_takes_a_day_a_time_or_a_length_of_time() {
        assert_eq!(show(&json!(past("2026-03-02").unwrap())), "2026-03-02T00:00:00Z");
        assert_eq!(show(&json!(past("2026-03-02T11:00:00.5+02:00").unwrap())), "2026-03-02T09:00:00Z");
        assert_eq!(past("1d").map(|then| future("1d").unwrap().since(then).as_secs() / 3600), Ok(48));
        assert!(past("01/02/2026").is_err() && past("2026-02-30").is_err() && past("2026").is_err());
    }
}
