//! Prints a command's result: as JSON, as sentences, as a table, or as a download.

use std::{io::Write, time::Duration};

use anyhow::Context;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_client::Client;

use super::display_text;

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn print(self, result: &Value, in_words: &str) -> anyhow::Result<()> {
        let said = if self.json { result.to_string() } else { in_words.to_owned() };
        Ok(writeln!(std::io::stdout(), "{said}")?)
    }

    /// Prints a new secret alone on standard output, where a script can capture it, and the rest on standard error.
    pub fn print_secret(self, result: &Value, secret: &Value, in_words: &str) -> anyhow::Result<()> {
        if !self.json {
            writeln!(std::io::stderr(), "{in_words}")?;
        }
        self.print(result, &display_text(secret))
    }

    /// `plural` completes "There are no …".
    pub fn print_list<const N: usize>(
        self,
        items: &[Value],
        plural: &str,
        headings: [&str; N],
        row: impl Fn(&Value) -> [String; N],
    ) -> anyhow::Result<()> {
        let in_words = match items {
            [] => format!("There are no {plural}."),
            _ => table([headings.map(str::to_owned)].into_iter().chain(items.iter().map(row)).map(Vec::from)),
        };
        self.print(&json!({"items": items}), &in_words)
    }
}

/// Lines up rows, of which the first has the headings. An empty cell is shown as a dash.
pub fn table(rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = Vec::from_iter(rows);
    let width = |cell: &String| cell.chars().count().max(1);
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(widest));
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, widest)| {
            format!("{}{}", if cell.is_empty() { "-" } else { cell }, " ".repeat(widest + 2 - width(cell)))
        });
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A value as a table shows it: nothing for null, and a list with commas between its items.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => display_text(other),
    }
}

/// One of the API's constants, such as `TIMED_OUT`, as plain words.
pub fn words(value: &Value) -> String {
    cell(value).to_lowercase().replace('_', " ")
}

/// An amount of money, with two decimal places, or up to six where it has more.
pub fn money(value: &Value) -> String {
    let exact = format!("{:.6}", value.as_f64().unwrap_or_default());
    let (cents, rest) = exact.split_at(exact.len() - 4);
    format!("{cents}{}", rest.trim_end_matches('0'))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Copies one of the server's exports to standard output as it arrives.
pub async fn download(client: &Client, file: &str, query: &impl Serialize) -> anyhow::Result<()> {
    let request = client.request(Method::GET, &["api", "v1", "exports", file]);
    let mut response =
        watchbill_client::send_and_check_status(request.query(query).timeout(DOWNLOAD_TIMEOUT)).await?;
    while let Some(chunk) = response.chunk().await.context("the export broke off, so it is not whole")? {
        std::io::stdout().write_all(&chunk)?;
    }
    Ok(std::io::stdout().flush()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_lines_up_its_columns_and_money_keeps_its_small_parts() {
        let rows = [json!(["NAME", "TAGS"]), json!(["café", null]), json!(["a\u{1b}", ["x", 2]])];
        let shown = table(rows.iter().map(|row| vec![cell(&row[0]), cell(&row[1])]));
        assert_eq!(shown, "NAME     TAGS\ncafé     -\na\\u{1b}  x, 2");
        assert_eq!([10.0, 0.015, 9.996].map(|it| money(&json!(it))), ["10.00", "0.015", "9.996"]);
    }
}
