//! `watchbill budgets`: lists the budgets, and how much of each is spent.

use serde_json::{Value, json};

use crate::cli::{
    lookup,
    output::{Output, cell, money, words},
    with_client,
};

const FIELDS: &str =
    "id target_type: targetType target_id: targetId target_name: targetName each measure period
    limit spent reserved state currency period_end: periodEnd warn_at_percent: warnAtPercent
    largest_shares: largestShares { target_name: targetName conversation spent state }";

#[derive(clap::Args)]
pub struct Arguments {
    /// Listing is all that this command does, so the word may be left out
    #[arg(value_parser = ["list"], hide = true)]
    _list: Option<String>,
    /// Only those set on this supervisor or below it
    #[arg(long, value_name = "NAME")]
    supervisor: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub fn run(Arguments { supervisor, output, .. }: Arguments) -> anyhow::Result<()> {
    let budgets = with_client(async |client| {
        let variables = json!({"id": lookup::optional_supervisor(&client, supervisor.as_deref()).await?});
        let connection = ("$id: UUID", "budgets(supervisorId: $id, first: 20, after: $after)");
        lookup::nodes(&client, connection, FIELDS, variables).await
    })?;
    output.print_list(&budgets, "budgets", ["FOR", "LIMIT", "SPENT", "STATE"], row)
}

fn row(budget: &Value) -> [String; 4] {
    let amount = |value: &Value| match budget["measure"].as_str() {
        Some("MONEY") => format!("{} {}", money(value), cell(&budget["currency"])),
        _ => format!("{} {}", value.as_f64().unwrap_or_default(), words(&budget["measure"])),
    };
    let period = match words(&budget["period"]) {
        period if period == "total" => "in all".to_owned(),
        period => format!("per {period}"),
    };
    let (limit, name) = (format!("{} {period}", amount(&budget["limit"])), cell(&budget["target_name"]));
    if budget["each"].is_null() {
        let target = format!("{} {name}", words(&budget["target_type"]));
        return [target, limit, amount(&budget["spent"]), words(&budget["state"])];
    }
    // A cap for each agent or conversation spends nothing itself, so the one that has spent most stands for it.
    let (target, top) =
        (format!("each {} under {name}", words(&budget["each"])), &budget["largest_shares"][0]);
    if top.is_null() {
        return [target, limit, amount(&json!(0)), words(&budget["state"])];
    }
    let whose = if top["conversation"].is_null() { "by" } else { "in a conversation of" };
    [
        target,
        limit,
        format!("{} {whose} {}", amount(&top["spent"]), cell(&top["target_name"])),
        words(&top["state"]),
    ]
}
