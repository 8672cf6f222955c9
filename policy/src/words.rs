//! Counts and durations as they are written in a sentence.

use std::time::Duration;

/// Such as "1 call" or "3 calls".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as "1 hour 30 minutes". It is rounded down to the second, unless it is shorter than one.
pub fn duration(duration: Duration) -> String {
    let mut left = duration.as_secs();
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute"), (1, "second")];
    let parts = units.map(|(size, unit)| {
        let whole = left / size;
        left %= size;
        (whole > 0).then(|| count(whole, unit))
    });
    let parts = Vec::from_iter(parts.into_iter().flatten());
    if parts.is_empty() { count(duration.as_millis(), "millisecond") } else { parts.join(" ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_rounded_away_and_one_has_no_plural() {
        let said = [86_400, 5_400, 90, 172_801].map(|seconds| duration(Duration::from_secs(seconds)));
        assert_eq!(said, ["1 day", "1 hour 30 minutes", "1 minute 30 seconds", "2 days 1 second"]);
        assert_eq!([count(1, "example"), count(0, "example")], ["1 example", "0 examples"]);
    }
}
