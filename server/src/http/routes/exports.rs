use axum::{
    body::Body,
    extract::Request,
    http::header,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::DeserializeOwned};
use watchbill_entity::{Id, Timestamp};

use crate::{
    approvals::ApprovalFilter,
    auth::Caller,
    error::{Error, Result},
    exports::Export,
    http::extract::{Name, Query},
    interventions::InterventionFilter,
};

#[derive(Deserialize)]
struct WithStatuses {
    supervisor_id: Option<Id>,
    /// With commas between.
    status: Option<String>,
    oldest_first: Option<bool>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
}

impl WithStatuses {
    fn statuses<T: DeserializeOwned>(&self) -> Result<Option<Vec<T>>> {
        let read = |word: &str| {
            serde_json::from_value(word.into())
                .map_err(|fault| Error::invalid("status", format!("has an {fault}")))
        };
        self.status.as_ref().map(|words| words.split(',').map(read).collect()).transpose()
    }
}

pub async fn download(caller: Caller, Name(file): Name, request: Request) -> Result<Response> {
    let uri = request.uri();
    let export = match file.as_str() {
        "agents.csv" => Export::Agents(Query::read_all(uri)?),
        "alerts.csv" => Export::Alerts(Query::read_all(uri)?),
        "audit.csv" => Export::Audit(Query::read_all(uri)?),
        "approvals.csv" => {
            let wanted: WithStatuses = Query::read_all(uri)?;
            let WithStatuses { supervisor_id, oldest_first, from, to, .. } = wanted;
            Export::Approvals(ApprovalFilter {
                status: wanted.statuses()?,
                supervisor_id,
                oldest_first,
                from,
                to,
                ids: None,
            })
        }
        "interventions.csv" => {
            let wanted: WithStatuses = Query::read_all(uri)?;
            let WithStatuses { supervisor_id, oldest_first, from, to, .. } = wanted;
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
                "the exports are agents.csv, alerts.csv, approvals.csv, audit.csv and interventions.csv",
            ));
        }
    };
    let about = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"watchbill-{file}\"")),
    ];
    Ok((about, Body::from_stream(export.csv(caller).await?)).into_response())
}
