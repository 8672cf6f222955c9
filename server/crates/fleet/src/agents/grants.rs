//! Whether the config file lets an agent use something that holds the server's own credentials.

use watchbill_base::{auth::Caller, config::Grant, db, error::Result};

pub async fn is_granted(caller: &Caller, agent: &str, grant: &Grant) -> Result<bool> {
    if grant.all {
        return Ok(true);
    }
    let known = match super::named(&caller.app.db, agent).await {
        Err(unseen) if unseen.is_refusal() => None,
        known => Some(known?),
    };
    let is_named =
        grant.agents.iter().any(|name| name == agent) && (known.is_some() || caller.fleet_token().is_none());
    match known.map(|known| known.supervisor_id).or(caller.scope).filter(|_| !is_named) {
        Some(home) => Ok(grant.covers(&db::get(&caller.app.db, home).await?)),
        None => Ok(is_named),
    }
}
