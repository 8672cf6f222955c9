//! Reading back an agent's events and the decisions about them.

use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
    paging::{Page, PageRequest},
};
use watchbill_entity::event::{self, EventKind};
use watchbill_fleet::agents;

use crate::event_store::{self, Events};

pub async fn list(
    caller: &Caller,
    agent: &str,
    kinds: Option<Vec<EventKind>>,
    among_latest: Option<u32>,
    up_to: Option<u64>,
    page: PageRequest,
) -> Result<Page<event::Model>> {
    let agent = agents::get(caller, agent).await?;
    let events = Events::of_agent(agent.id)
        .apply_if(among_latest, |events, count| {
            events.numbers(agent.last_event_number - i64::from(count) + 1..)
        })
        .apply_if(up_to, |events, number| events.numbers(..=i64::try_from(number).unwrap_or(i64::MAX)))
        .apply_if(kinds, Events::of_kinds);
    let page = events.page(&caller.app, page).await?;
    Ok(page.map(|event| caller.view(event)))
}

pub async fn get(caller: &Caller, agent: &str, number: u64) -> Result<event::Model> {
    let agent = agents::get(caller, agent).await?;
    let event =
        event_store::find_by_number(&caller.app.db, agent.id, i64::try_from(number).unwrap_or(i64::MAX))
            .await?;
    let event =
        event.ok_or_else(|| Error::not_found(format!("`{}` has no event number {number}", agent.name)))?;
    Ok(caller.view(event))
}
