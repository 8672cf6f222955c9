//! Loads the events of many agents or alerts at once, for the API. Nothing here checks a permission.

use std::{collections::HashMap, sync::Arc};

use sea_orm::EntityTrait;
use tokio::sync::OnceCell;
use watchbill_base::{
    api::{Batched, PagedBatch, grouped},
    app::App,
    db,
    error::Result,
    paging::{Page, PageRequest, Total},
};
use watchbill_entity::{AgentId, AlertId, alert, event, kind};

use crate::event_store::Events;

/// SQLite limits how deep an expression may be.
const RANGES_PER_QUERY: usize = 250;

async fn read(app: &App, ranges: &[(AgentId, std::ops::RangeInclusive<i64>)]) -> Result<Vec<event::Model>> {
    let mut events = Vec::new();
    for some in ranges.chunks(RANGES_PER_QUERY) {
        events.extend(Events::of_each_agent(some).all(&app.db).await?);
    }
    Ok(events)
}

/// An agent's events, latest first.
pub struct LatestEvents;

impl PagedBatch for LatestEvents {
    type Owner = kind::Agent;
    type Row = event::Model;

    async fn load(
        app: &App,
        owners: &[AgentId],
        _: watchbill_base::auth::Subtree,
        page: PageRequest,
    ) -> Result<HashMap<AgentId, Page<event::Model>>> {
        let (size, after) = (page.size(app.config.limits.page_size)?, page.after_key::<i64>()?);
        let before = after.unwrap_or(i64::MAX);
        let mut events = Vec::new();
        for some in owners.chunks(RANGES_PER_QUERY) {
            events.extend(Events::latest_of_each(some, before, size as u64 + 1).all(&app.db).await?);
        }
        events.sort_by_key(|event| -event.number);
        let mut found = grouped(events, |event| event.agent_id);

        let counted = Arc::new((app.clone(), owners.to_vec(), OnceCell::new()));
        let page_of = |&id: &AgentId| {
            let counted = counted.clone();
            let total = Total::counted_by(move || {
                let counted = counted.clone();
                Box::pin(async move {
                    let (app, owners, cell) = &*counted;
                    let counts = cell.get_or_try_init(|| Events::counts(&app.db, owners)).await?;
                    Ok(counts.get(&id).map_or(0, |count| count.unsigned_abs()))
                })
            });
            (id, page.page_of(found.remove(&id).unwrap_or_default(), size, total, |event| event.number))
        };
        Ok(owners.iter().map(page_of).collect())
    }
}

/// The event that an alert was raised on.
#[derive(Clone)]
pub struct AlertEvent(pub event::Model);

impl Batched for AlertEvent {
    type Kind = kind::Alert;

    async fn load(app: &App, ids: &[AlertId]) -> Result<HashMap<AlertId, Self>> {
        let alerts = db::find_in(&app.db, alert::Entity::find(), alert::Column::Id, ids).await?;
        let wanted = Vec::from_iter(
            alerts.iter().filter_map(|alert| Some((alert.id, alert.agent_id.zip(alert.event_number)?))),
        );
        let ranges =
            Vec::from_iter(wanted.iter().map(|(_, (agent_id, number))| (*agent_id, *number..=*number)));
        let events: HashMap<_, _> = read(app, &ranges)
            .await?
            .into_iter()
            .map(|event| ((event.agent_id, event.number), event))
            .collect();
        Ok(wanted.into_iter().filter_map(|(id, key)| Some((id, Self(events.get(&key)?.clone())))).collect())
    }
}
