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
        BudgetPeriod::Month => midnight - TimeDelta::days(now.day0().into()),
    })
}

pub fn end(budget: &budget::Model) -> Timestamp {
    let start: DateTime<Utc> = budget.period_start.into();
    Timestamp::from(match budget.period {
        BudgetPeriod::Hour => start + TimeDelta::hours(1),
        BudgetPeriod::Day => start + TimeDelta::days(1),
        BudgetPeriod::Month => start + Months::new(1),
    })
}

/// The budget as it stands at `now`: a period that is over has been left behind.
pub fn current(budget: budget::Model, now: Timestamp) -> budget::Model {
    // Not `!=`: a node whose clock lags must not take the budget back, and so clear it.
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
