//! Exports lists as CSV or JSON Lines, and conversations as chat logs, streamed a page at a time.

pub mod costs;

use std::borrow::Cow;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    error::{Error, Result},
    paging::{Page, PageRequest},
};
use watchbill_fleet::{
    agents::{self, AgentFilter},
    approvals::{self, ApprovalFilter},
    audit::{self, AuditFilter},
};
use watchbill_monitoring::conversations::{self, ConversationFilter};
use watchbill_pipeline::{
    Pipeline,
    calls::{self, CallFilter},
};
use watchbill_supervision::{
    alerts::{self, AlertGroupFilter},
    interventions::{self, InterventionFilter},
};

/// Without a byte order mark, Excel reads UTF-8 as the local code page.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
pub enum Format {
    Csv,
    JsonLines,
}

#[derive(Clone)]
pub enum Export {
    Agents(AgentFilter),
    Alerts(AlertGroupFilter),
    Approvals(ApprovalFilter),
    Audit(AuditFilter),
    Calls(CallFilter),
    Interventions(InterventionFilter),
}

impl Export {
    fn columns(&self) -> std::str::SplitWhitespace<'static> {
        let names = match self {
            Self::Agents(_) => {
                "name status last_seen_at event_count anomaly_score input_tokens output_tokens labels description supervisor_id team_id id"
            }
            Self::Alerts(_) => {
                "first_alert_at last_alert_at name severity correlation_summary alert_count acknowledged_by resolved_by resolved_at supervisor_id id"
            }
            Self::Approvals(_) => {
                "created_at kind summary reason requested_by status expired withdrawn decided_by decided_at comment supervisor_id id"
            }
            Self::Audit(_) => "seq at actor topic action subject_id supervisor_id payload hash",
            Self::Calls(_) => {
                "at agent tool verdict cause reason policies held args edited_args conversation model ok approval_id number agent_id"
            }
            Self::Interventions(_) => {
                "created_at intervention_type target_name status reason requested_by approved_by completed_at error_message verification supervisor_id id"
            }
        };
        names.split_whitespace()
    }

    async fn page(&self, caller: &Caller, after: Option<String>) -> Result<Page<Value>> {
        fn plain(page: Page<impl Serialize>) -> Page<Value> {
            page.map(|row| json!(row))
        }
        let page =
            PageRequest { first: i32::try_from(caller.app.config.limits.page_size.min(200)).ok(), after };
        Ok(match self.clone() {
            Self::Agents(filter) => plain(agents::list(caller, filter, page).await?),
            Self::Alerts(filter) => plain(alerts::list(caller, filter, page).await?),
            Self::Approvals(filter) => plain(approvals::list(caller, filter, page).await?),
            Self::Audit(filter) => plain(audit::log(caller, filter, page).await?),
            Self::Calls(filter) => plain(calls::list(caller, filter, page, true).await?),
            Self::Interventions(filter) => plain(interventions::list(caller, filter, page).await?),
        })
    }

    /// Returns one page, and the cursor of the next.
    async fn chunk(
        &self,
        format: Format,
        caller: &Caller,
        after: Option<String>,
    ) -> Result<(Vec<u8>, Option<String>)> {
        let is_first = after.is_none();
        let Page { rows, has_next, .. } = self.page(caller, after).await?;
        let next = rows.last().filter(|_| has_next).map(|(cursor, _)| cursor.clone());
        let rows = rows.iter().map(|(_, row)| row);
        let bytes = match format {
            Format::Csv => to_csv(caller, &Vec::from_iter(self.columns()), is_first, rows)?,
            Format::JsonLines => {
                String::from_iter(rows.map(|row| caller.reader().json(&row.to_string()).into_owned() + "\n"))
                    .into()
            }
        };
        Ok((bytes, next))
    }

    /// Streams the whole export. The first page is read up front, so that a refusal is returned as an error before
    /// the response starts.
    pub async fn stream(self, format: Format, caller: Caller) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
        let (first, after) = self.chunk(format, &caller, None).await?;
        let rest = stream::try_unfold((self, caller, after), move |(export, caller, after)| async move {
            let Some(after) = after else { return Ok(None) };
            let (chunk, after) = export.chunk(format, &caller.refresh().await?, Some(after)).await?;
            Ok(Some((chunk, (export, caller, after))))
        });
        Ok(stream::iter([Ok(first)]).chain(rest.into_stream()))
    }
}

/// Streams conversations as JSON Lines, oldest first. The first page is read up front, as for CSV.
pub async fn chat_logs(
    pipeline: Pipeline,
    caller: Caller,
    filter: ConversationFilter,
) -> Result<impl Stream<Item = Result<String>>> {
    require_content(&caller)?;
    let filter = ConversationFilter { oldest_first: filter.oldest_first.or(Some(true)), ..filter };
    let mut page = conversations::list(&pipeline, &caller, filter.clone(), PageRequest::default()).await?;
    Ok(async_stream::try_stream! {
        loop {
            for (_, conversation) in &page.rows {
                let line = conversation.to_log(&caller.app).await?.to_json().to_string();
                yield watchbill_policy::content::escape_in_json(line) + "\n";
            }
            let Some((cursor, _)) = page.rows.pop().filter(|_| page.has_next) else { break };
            let caller = caller.refresh().await?;
            require_content(&caller)?;
            page = conversations::list(&pipeline, &caller, filter.clone(), PageRequest { first: None, after: Some(cursor) }).await?;
        }
    })
}

fn require_content(caller: &Caller) -> Result<()> {
    caller.require(Permission::Audit).or_else(|_| caller.require(Permission::Operate))
}

/// The start of a file has the header row.
fn to_csv<'a>(
    caller: &Caller,
    columns: &[&str],
    is_start: bool,
    rows: impl Iterator<Item = &'a Value>,
) -> Result<Vec<u8>> {
    let start = if is_start { BYTE_ORDER_MARK.to_vec() } else { Vec::new() };
    let mut csv = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer(start);
    if is_start {
        csv.write_record(columns).map_err(Error::internal)?;
    }
    let shown = |value: &Value| {
        value.as_str().map_or_else(|| value.clone(), |text| caller.reader().text(text).into())
    };
    for row in rows {
        csv.write_record(columns.iter().map(|column| cell(&shown(&row[column])).into_owned()))
            .map_err(Error::internal)?;
    }
    csv.into_inner().map_err(Error::internal)
}

/// Formats a value as a CSV cell. Text that a spreadsheet would run as a formula, or turn into a number, is prefixed
/// with an apostrophe.
fn cell(value: &Value) -> Cow<'_, str> {
    let is_misread = |text: &str| {
        text.starts_with(['\'', '\t', '\r', '\n'])
            || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            || text.trim().parse::<f64>().is_ok_and(|_| text.contains(|c: char| c.is_ascii_digit()))
    };
    match value {
        Value::Null => "".into(),
        Value::String(text) if is_misread(text) => format!("'{text}").into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text_in_a_spreadsheet() {
        for text in ["=1+1", " @sum", "-x", "007", "1e3", "'quoted"] {
            assert_eq!(cell(&json!(text)), format!("'{text}"));
        }
        assert_eq!([json!("plain"), json!(-1), json!(null)].each_ref().map(cell), ["plain", "-1", ""]);
    }
}
