//! Reading back an agent's events and the decisions about them.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use watchbill_entity::event::{self, Column, EventKind};

use crate::{
    auth::Caller,
    db,
    error::{Error, Result},
    fleet::agents,
    paging::{Order, Page, PageRequest},
};

pub async fn list(
    caller: &Caller,
    agent: &str,
    kinds: Option<Vec<EventKind>>,
    page: PageRequest,
) -> Result<Page<event::Model>> {
    let agent = agents::get(caller, agent).await?;
    let events = event::Entity::find()
        .filter(Column::AgentId.eq(agent.id))
        .apply_if(kinds, |query, kinds| query.filter(db::among(Column::Kind, kinds)));
    page.fetch(caller, events, Column::Number, Order::Descending, |event| event.number).await
}

pub async fn get(caller: &Caller, agent: &str, number: u64) -> Result<event::Model> {
    let agent = agents::get(caller, agent).await?;
    let numbered = Column::Number.eq(i64::try_from(number).unwrap_or(i64::MAX));
    let event =
        event::Entity::find().filter(Column::AgentId.eq(agent.id)).filter(numbered).one(&caller.db).await?;
    event.ok_or_else(|| Error::not_found(format!("`{}` has no event number {number}", agent.name)))
}
