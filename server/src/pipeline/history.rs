//! Reading back an agent's events and the decisions about them.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use watchbill_entity::event::{self, Column, EventKind};

use crate::{
    auth::Caller,
    db,
    error::{Error, Result},
    fleet::agents,
    journal,
    paging::{Order, Page, PageRequest},
};

pub async fn list(
    caller: &Caller,
    agent: &str,
    kinds: Option<Vec<EventKind>>,
    among_latest: Option<u32>,
    up_to: Option<u64>,
    page: PageRequest,
) -> Result<Page<event::Model>> {
    let agent = agents::get(caller, agent).await?;
    let events = event::Entity::find()
        .filter(Column::AgentId.eq(agent.id))
        .apply_if(among_latest, |query, count| {
            query.filter(Column::Number.gt(agent.last_event_number - i64::from(count)))
        })
        .apply_if(up_to, |query, number| {
            query.filter(Column::Number.lte(i64::try_from(number).unwrap_or(i64::MAX)))
        })
        .apply_if(kinds, |query, kinds| query.filter(db::among(Column::Kind, kinds)));
    let page = page.fetch(caller, events, Column::Number, Order::Descending, |event| event.number).await?;
    Ok(page.map(|event| caller.view(event)))
}

pub async fn get(caller: &Caller, agent: &str, number: u64) -> Result<event::Model> {
    let agent = agents::get(caller, agent).await?;
    let event = journal::numbered(&caller.db, agent.id, i64::try_from(number).unwrap_or(i64::MAX)).await?;
    let event =
        event.ok_or_else(|| Error::not_found(format!("`{}` has no event number {number}", agent.name)))?;
    Ok(caller.view(event))
}
