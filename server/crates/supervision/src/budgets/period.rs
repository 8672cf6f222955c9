//! The boundaries of budget periods, in UTC.

use chrono::{DateTime, Datelike, Months, NaiveTime, TimeDelta, Timelike, Utc};
use watchbill_entity::{
    Timestamp,
    budget::{self, BudgetPeriod},
};

pub fn start(period: BudgetPeriod, now: Timestamp) -> Timestamp {
    let now: DateTime<Utc> = now.into();
    let midnight = now.date_naive().and_time(NaiveTime::MIN).and_utc();
    Timestamp::from(match period {
        BudgetPeriod::Hour => midnight + TimeDelta::hours(now.hour().into()),
        BudgetPeriod::Day => midnight,
        BudgetPeriod::Total => now,
        BudgetPeriod::Month => midnight - TimeDelta::days(now.day0().into()),
    })
}

pub fn end(budget: &budget::Model) -> Timestamp {
    let start: DateTime<Utc> = budget.period_start.into();
    Timestamp::from(match budget.period {
        BudgetPeriod::Hour => start + TimeDelta::hours(1),
        BudgetPeriod::Day => start + TimeDelta::days(1),
        BudgetPeriod::Month => start + Months::new(1),
        BudgetPeriod::Total => start + Months::new(1_200),
    })
}

/// Such as " until 2027-01-02 00:00 UTC". Empty for a budget that never starts afresh.
pub fn until(budget: &budget::Model) -> String {
    if budget.period == BudgetPeriod::Total {
        String::new()
    } else {
        format!(" until {}", end(budget).in_words())
    }
}

/// The budget as of `now`. If its stored period has ended, its counters are reset for the current one.
pub fn current(budget: budget::Model, now: Timestamp) -> budget::Model {
    // Compare with the period's end, not for a different period: a node whose clock lags must not move the budget
    // back a period and so reset it.
    if now < end(&budget) {
        return budget;
    }
    budget::Model {
        period_start: start(budget.period, now),
        spent_units: 0,
        unpriced: Default::default(),
        estimates: Default::default(),
        has_news: false,
        ..budget
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_starts_on_the_calendar_in_utc() {
        let time = |text: &str| text.parse::<Timestamp>().unwrap();
        let now = time("2028-03-01T00:59:59+01:00");
        assert_eq!(start(BudgetPeriod::Hour, now), time("2028-02-29T23:00:00Z"));
        assert_eq!(start(BudgetPeriod::Day, now), time("2028-02-29T00:00:00Z"));
        assert_eq!(start(BudgetPeriod::Month, now), time("2028-02-01T00:00:00Z"));
    }
}
