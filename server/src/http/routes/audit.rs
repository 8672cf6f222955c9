//! The routes that search calls and sum costs.

use axum::{Json, extract::Request};
use serde::Deserialize;
use serde_json::{Value, json};
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
    paging::{Page, PageRequest},
};
use watchbill_entity::{SupervisorId, Timestamp};
use watchbill_pipeline::calls::{self, Call, CallFilter};
use watchbill_supervision::budgets::costs::{CostFilter, Costs, Dimension};

use crate::{exports, http::extract::Query};

pub async fn calls(
    caller: Caller,
    Query(filter): Query<CallFilter>,
    page: PageRequest,
) -> Result<Page<Call>> {
    calls::list(&caller, filter, page, false).await
}

#[derive(Deserialize)]
pub struct CostParams {
    /// Dimensions, with commas between.
    by: Option<String>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    supervisor_id: Option<SupervisorId>,
    agent: Option<String>,
    team: Option<String>,
    model: Option<String>,
    /// `key=value`, with commas between.
    labels: Option<String>,
}

impl CostParams {
    pub async fn read(self, caller: &Caller) -> Result<(Costs, Vec<Dimension>)> {
        let Self { by, from, to, supervisor_id, agent, team, model, labels } = self;
        let pair = |pair: &str| {
            let (key, value) = pair
                .split_once('=')
                .ok_or_else(|| Error::invalid("labels", "must be `key=value`, with commas between"))?;
            Ok((key.trim().to_owned(), value.trim().to_owned()))
        };
        let labels = labels.map(|labels| labels.split(',').map(pair).collect::<Result<_>>()).transpose()?;
        let costs =
            Costs::of(caller, CostFilter { from, to, supervisor_id, agent, team, model, labels }).await?;
        let mut dimensions = Vec::new();
        for dimension in by.as_deref().unwrap_or("agent").split(',').map(str::parse::<Dimension>) {
            dimensions.extend(Some(dimension?).filter(|dimension| !dimensions.contains(dimension)));
        }
        Ok((costs, dimensions))
    }
}

pub async fn costs(caller: Caller, request: Request) -> Result<Json<Value>> {
    let (costs, by) = Query::<CostParams>::parse_strict(request.uri())?.read(&caller).await?;
    let items = exports::costs::rows(&costs, &by).await?;
    let total = costs.lines(&[], None).await?.pop().map(|line| line.spent);
    let currency = &caller.app.config.prices.currency;
    Ok(Json(
        json!({"currency": currency, "from": costs.from, "to": costs.to, "total": total, "items": items}),
    ))
}
