//! Formats counts, money, shares and lengths of time. Every figure on a page goes through one of these.

/// The most decimals that an amount of money is shown with.
const MAX_DECIMALS: usize = 8;

/// The number with exactly this many decimals, and commas between its thousands.
pub(super) fn fixed(number: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", number.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    format!("{}{}{fraction}", if number < 0.0 { "-" } else { "" }, grouped(whole))
}

fn grouped(digits: &str) -> String {
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

pub fn count(number: u64) -> String {
    grouped(&number.to_string())
}

/// A number of things, such as `1 agent` or `3 agents`.
pub fn pluralize(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// The amount with at least two decimals, and up to `decimals` of them where they are not zero.
fn money_to(amount: f64, decimals: usize) -> String {
    let text = fixed(amount, decimals);
    let shortest = text.len() - (decimals - 2);
    text[..text.trim_end_matches('0').len().max(shortest)].to_owned()
}

/// An amount that was spent. A small one has more decimals, since one model call can cost less than a cent.
pub fn money(amount: f64) -> String {
    match amount {
        ..0.0001 => money_to(amount, MAX_DECIMALS),
        ..1.0 => fixed(amount, 4),
        _ => fixed(amount, 2),
    }
}

/// An amount that a person chose, such as a limit or a price, with every decimal that they gave.
pub fn exact_money(amount: f64) -> String {
    money_to(amount, MAX_DECIMALS)
}

/// What was spent of a limit, with enough decimals to show on which side of the limit it lies.
pub fn money_against(spent: f64, limit: f64) -> String {
    let is_faithful = |text: &String| {
        text.replace(',', "")
            .parse::<f64>()
            .is_ok_and(|shown| shown.partial_cmp(&limit) == spent.partial_cmp(&limit))
    };
    let longer = (3..=MAX_DECIMALS).map(|decimals| money_to(spent, decimals));
    [money(spent)].into_iter().chain(longer).find(is_faithful).unwrap_or_else(|| money(spent))
}

/// A cost, marked as estimated if any part of it was priced at the fallback rate.
pub fn cost(amount: f64, estimated: f64) -> String {
    format!("{}{}", money(amount), if estimated > 0.0 { " (estimated)" } else { "" })
}

/// A share from 0 to 1. Only none of it reads 0%, and only all of it reads 100%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        points if points > 0.0 && points < 1.0 => "under 1%".to_owned(),
        points if points > 99.0 && points < 100.0 => "over 99%".to_owned(),
        points => format!("{points:.0}%"),
    }
}

/// A length of time to the second, such as `45s` or `1h 30m`.
pub fn span(seconds: f64) -> String {
    rough_span(seconds, 4)
}

/// A length of time in its largest `units` units, rounded down. It is for times that change as they are read.
pub fn rough_span(seconds: f64, units: usize) -> String {
    let seconds = seconds.max(0.0) as u64;
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let leading = parts.into_iter().skip_while(|(number, _)| *number == 0).take(units);
    let words = Vec::from_iter(
        leading.filter(|(number, _)| *number > 0).map(|(number, unit)| format!("{number}{unit}")),
    );
    if words.is_empty() { "0s".to_owned() } else { words.join(" ") }
}

/// Like [`span`], but takes milliseconds and keeps fractions of a second.
pub fn duration(millis: f64) -> String {
    match millis {
        ..999.5 => format!("{:.0} ms", millis.max(0.0)),
        ..59_950.0 => format!("{:.1}s", millis / 1000.0),
        _ => span((millis / 1000.0).round()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_of_time_keeps_its_smaller_units() {
        assert_eq!(
            [-5.0, 59.9, 90.0, 3_600.0, 5_400.0, 90_001.0].map(span),
            ["0s", "59s", "1m 30s", "1h", "1h 30m", "1d 1h 1s"]
        );
        assert_eq!([3_601.0, 5_459.0, 172_799.0].map(|time| rough_span(time, 2)), ["1h", "1h 30m", "1d 23h"]);
        assert_eq!(
            [12.0, 999.7, 1_500.0, 59_990.0, 90_000.0].map(duration),
            ["12 ms", "1.0s", "1.5s", "1m", "1m 30s"]
        );
    }

    #[test]
    fn counts_are_grouped_and_agree_with_their_noun() {
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!([pluralize(1, "agent"), pluralize(1_000, "agent")], ["1 agent", "1,000 agents"]);
        assert_eq!(fixed(-1234.5, 1), "-1,234.5");
    }

    #[test]
    fn a_small_cost_does_not_read_as_nothing() {
        assert_eq!(
            [0.0, 0.000_03, 0.0042, 0.5, 100.0, 12_345.678].map(money),
            ["0.00", "0.00003", "0.0042", "0.5000", "100.00", "12,345.68"]
        );
        assert_eq!(cost(12.5, 1.0), "12.50 (estimated)");
    }

    #[test]
    fn a_limit_is_exact_and_what_was_spent_stays_on_its_side_of_it() {
        assert_eq!([0.015, 10.0, 2.125].map(exact_money), ["0.015", "10.00", "2.125"]);
        assert_eq!(
            [3.251, 9.996, 9.999_96, 10.0, 10.001].map(|spent| money_against(spent, 10.0)),
            ["3.25", "9.996", "9.99996", "10.00", "10.001"]
        );
    }

    #[test]
    fn a_share_is_not_rounded_to_none_or_all() {
        assert_eq!([0.0, 0.004, 0.5, 0.996, 1.0].map(percent), ["0%", "under 1%", "50%", "over 99%", "100%"]);
    }
}
