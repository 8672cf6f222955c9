//! Exports lists as CSV, and conversations as chat logs, streamed a page at a time.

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
use watchbill_pipeline::Pipeline;
use watchbill_supervision::{
    alerts::{self, AlertGroupFilter},
    interventions::{self, InterventionFilter},
};

/// Without a byte order mark, Excel reads UTF-8 as the local code page.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone)]
pub enum Export {
    Agents(AgentFilter),
    Alerts(AlertGroupFilter),
    Approvals(ApprovalFilter),
    Audit(AuditFilter),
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
            Self::Interventions(filter) => plain(interventions::list(caller, filter, page).await?),
        })
    }

    /// Returns one page as CSV, and the cursor of the next page. The first page includes the header row.
    async fn chunk(&self, caller: &Caller, after: Option<String>) -> Result<(Vec<u8>, Option<String>)> {
        let start = if after.is_none() { BYTE_ORDER_MARK.to_vec() } else { Vec::new() };
        let mut csv = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::Always)
            .terminator(csv::Terminator::CRLF)
            .from_writer(start);
        if after.is_none() {
            csv.write_record(self.columns()).map_err(Error::internal)?;
        }
        let Page { mut rows, has_next, .. } = self.page(caller, after).await?;
        for (_, row) in &rows {
            let shown = |value: &Value| {
                value.as_str().map_or_else(|| value.clone(), |text| caller.reader().text(text).into())
            };
            csv.write_record(self.columns().map(|column| cell(&shown(&row[column])).into_owned()))
                .map_err(Error::internal)?;
        }
        Ok((
            csv.into_inner().map_err(Error::internal)?,
            rows.pop().filter(|_| has_next).map(|(cursor, _)| cursor),
        ))
    }

    /// Streams the whole export. The first page is read up front, so that a refusal is returned as an error before
    /// the response starts.
    pub async fn csv(self, caller: Caller) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
        let (first, after) = self.chunk(&caller, None).await?;
        let rest = stream::try_unfold((self, caller, after), async |(export, caller, after)| {
            let Some(after) = after else { return Ok(None) };
            let (chunk, after) = export.chunk(&caller.refresh().await?, Some(after)).await?;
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
    caller.require(Permission::Operate)?;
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
            caller.require(Permission::Operate)?;
            page = conversations::list(&pipeline, &caller, filter.clone(), PageRequest { first: None, after: Some(cursor) }).await?;
        }
    })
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
