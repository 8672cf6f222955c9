//! `watchbill costs`: what was spent, grouped as the user asks.

use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use watchbill_entity::Timestamp;
use watchbill_supervision::budgets::costs::Dimension;

use crate::cli::{
    each, lookup,
    output::{self, Output, cell, money},
    printable, time, with_client,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    query: Query,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args, Serialize)]
struct Query {
    /// What to group by, with commas between: agent, model, team, supervisor, day or label:KEY
    #[arg(long, value_name = "GROUPS", default_value = "agent")]
    by: String,
    /// The first day, in UTC, or how long ago, as in 7d [default: 30 days before --to]
    #[arg(long, value_name = "DAY", value_parser = time::past)]
    from: Option<Timestamp>,
    /// The first day to leave out [default: tomorrow]
    #[arg(long, value_name = "DAY", value_parser = time::past)]
    to: Option<Timestamp>,
    /// Only the agents under this supervisor
    #[arg(long = "supervisor", value_name = "NAME")]
    supervisor_id: Option<String>,
    /// Only this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this team
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Only this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only spending with these labels, with commas between
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Option<String>,
}

pub fn run(Arguments { mut query, csv, output }: Arguments) -> anyhow::Result<()> {
    with_client(async |client| {
        query.supervisor_id = lookup::optional_supervisor(&client, query.supervisor_id.as_deref()).await?;
        if csv {
            return output::download(&client, "costs.csv", &query).await;
        }
        let request = client.request(Method::GET, &["api", "v1", "costs"]).query(&query);
        let report: Value = watchbill_client::send(request).await?;
        let keys = query.by.split(',').map(|word| Ok(word.parse::<Dimension>()?.heading()));
        output.print(&report, &in_words(&report, &keys.collect::<anyhow::Result<Vec<_>>>()?))
    })
}

/// `keys` are the columns that it is grouped by.
fn in_words(report: &Value, keys: &[String]) -> String {
    let (from, to) = (time::show(&report["from"]), time::show(&report["to"]));
    if each(&report["items"]).next().is_none() {
        return format!("Nothing was spent from {from} to {to}.");
    }
    let headings =
        keys.iter().map(|key| printable(&key.strip_prefix("label:").unwrap_or(key).to_uppercase()));
    let headings = headings.chain([format!("COST ({})", cell(&report["currency"])), "TOKENS".to_owned()]);
    let sums = |spent: &Value| [money(&spent["cost"]), cell(&spent["tokens"])];
    let rows =
        each(&report["items"]).map(|it| keys.iter().map(|key| cell(&it[key])).chain(sums(it)).collect());
    let total = (0..keys.len()).map(|column| if column == 0 { "Total" } else { " " }.to_owned());
    let total = total.chain(sums(&report["total"])).collect();
    let mut text = output::table([headings.collect()].into_iter().chain(rows).chain([total]));
    text += &format!("\nFrom {from} to {to}.");
    let estimated = &report["total"]["estimated_cost"];
    if estimated.as_f64().is_some_and(|amount| amount > 0.0) {
        text += &format!(" Of the total, {} is estimated, for models that have no price.", money(estimated));
    }
    text
}
