//! The route that downloads lists as CSV or JSON Lines.

use axum::{
    body::Body,
    extract::{Request, State},
    http::header,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::DeserializeOwned};
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
};
use watchbill_entity::{SupervisorId, Timestamp};
use watchbill_fleet::approvals::ApprovalFilter;
use watchbill_supervision::interventions::InterventionFilter;

use crate::{
    exports::{self, Export, Format},
    http::{
        Services,
        extract::{PathParam, Query},
    },
};

const CSV: &str = "text/csv; charset=utf-8";

#[derive(Deserialize)]
struct StatusListParams {
    supervisor_id: Option<SupervisorId>,
    /// A comma-separated list of statuses.
    status: Option<String>,
    oldest_first: Option<bool>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
}

impl StatusListParams {
    fn statuses<T: DeserializeOwned>(&self) -> Result<Option<Vec<T>>> {
        let read = |word: &str| {
            serde_json::from_value(word.into())
                .map_err(|fault| Error::invalid("status", format!("has an {fault}")))
        };
        self.status.as_ref().map(|words| words.split(',').map(read).collect()).transpose()
    }
}

pub async fn download(
    State(services): State<Services>,
    caller: Caller,
    PathParam(file): PathParam,
    request: Request,
) -> Result<Response> {
    let uri = request.uri();
    let attachment = |media_type: &str, body: Body| {
        let name = format!("attachment; filename=\"watchbill-{file}\"");
        ([(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, name)], body)
            .into_response()
    };
    let export = match file.as_str() {
        "conversations.jsonl" => {
            let logs =
                exports::chat_logs(services.pipeline.clone(), caller, Query::parse_strict(uri)?).await?;
            return Ok(attachment("application/jsonl", Body::from_stream(logs)));
        }
        "calls.jsonl" => {
            let lines = Export::Calls(Query::parse_strict(uri)?).stream(Format::JsonLines, caller).await?;
            return Ok(attachment("application/jsonl", Body::from_stream(lines)));
        }
        "costs.csv" => {
            let (costs, by) = Query::<super::audit::CostParams>::parse_strict(uri)?.read(&caller).await?;
            return Ok(attachment(CSV, Body::from_stream(exports::costs::csv(caller, costs, by).await?)));
        }
        "calls.csv" => Export::Calls(Query::parse_strict(uri)?),
        "agents.csv" => Export::Agents(Query::parse_strict(uri)?),
        "alerts.csv" => Export::Alerts(Query::parse_strict(uri)?),
        "audit.csv" => Export::Audit(Query::parse_strict(uri)?),
        "approvals.csv" => {
            let wanted: StatusListParams = Query::parse_strict(uri)?;
            let StatusListParams { supervisor_id, oldest_first, from, to, .. } = wanted;
            Export::Approvals(ApprovalFilter {
                status: wanted.statuses()?,
                supervisor_id,
                oldest_first,
                from,
                to,
                ids: None,
                allowing: None,
            })
        }
        "interventions.csv" => {
            let wanted: StatusListParams = Query::parse_strict(uri)?;
            let StatusListParams { supervisor_id, oldest_first, from, to, .. } = wanted;
            Export::Interventions(InterventionFilter {
                status: wanted.statuses()?,
                supervisor_id,
                oldest_first,
                target_id: None,
                from,
                to,
            })
        }
        _ => {
            return Err(Error::not_found(
                "the exports are agents.csv, alerts.csv, approvals.csv, audit.csv, calls.csv, costs.csv, interventions.csv, calls.jsonl and conversations.jsonl",
            ));
        }
    };
    Ok(attachment(CSV, Body::from_stream(export.stream(Format::Csv, caller).await?)))
}
