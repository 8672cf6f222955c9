//! Costs as rows, with a column for each dimension.

use futures_util::Stream;
use serde_json::{Value, json};
use watchbill_base::{auth::Caller, error::Result};
use watchbill_supervision::budgets::costs::{Costs, Dimension, Line};

use super::to_csv;

const SUMS: [&str; 5] = ["cost", "currency", "estimated_cost", "tokens", "unpriced_tokens"];

pub async fn rows(costs: &Costs, by: &[Dimension]) -> Result<Vec<Value>> {
    let mut lines = costs.lines(by, None).await?;
    if let Some(place) = by.iter().position(|dimension| *dimension == Dimension::Day) {
        lines.sort_by_key(|line| line.keys[place].day());
    }
    let row = |Line { keys, spent }| {
        let mut row = json!(spent);
        for (dimension, key) in by.iter().zip(keys) {
            let day = (*dimension == Dimension::Day).then(|| format!("{:.10}", key.day().to_string()));
            row[dimension.heading()] = day.or(key.name).into();
        }
        row
    };
    Ok(lines.into_iter().map(row).collect())
}

/// By day it is read a day at a time, so that a long range takes no more memory than a short one. The first part is
/// read up front, so that a refusal is an error and not a broken download.
pub async fn csv(
    caller: Caller,
    costs: Costs,
    by: Vec<Dimension>,
) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
    let parts = if by.contains(&Dimension::Day) {
        costs.days().map(|day| costs.of_day(day)).collect()
    } else {
        vec![costs]
    };
    let first = part(&caller, &parts[0], &by, true).await?;
    Ok(async_stream::try_stream! {
        yield first;
        for costs in &parts[1..] {
            yield part(&caller, costs, &by, false).await?;
        }
    })
}

async fn part(caller: &Caller, costs: &Costs, by: &[Dimension], is_start: bool) -> Result<Vec<u8>> {
    let headings = Vec::from_iter(by.iter().map(Dimension::heading));
    let mut rows = rows(costs, by).await?;
    rows.iter_mut().for_each(|row| row["currency"] = caller.app.config.prices.currency.clone().into());
    to_csv(caller, &Vec::from_iter(headings.iter().map(String::as_str).chain(SUMS)), is_start, rows.iter())
}
