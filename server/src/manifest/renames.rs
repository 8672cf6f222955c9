//! A manifest's `renames`, without which a new name in a file would make a copy.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Subtree},
    db::Tx,
    error::{Error, Kind, Result},
};
use watchbill_entity::{AgentId, agent, supervisor};
use watchbill_fleet::{
    agents::{self, lifecycle},
    supervisors::{self, SupervisorChanges},
};
use watchbill_policy::clip;
use watchbill_supervision::policies;

/// Each maps a former name to the present one. An entry does nothing once no record has the former name, or one has the
/// new name, so it can stay in the file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Renames {
    agents: BTreeMap<String, String>,
    policies: BTreeMap<String, String>,
    supervisors: BTreeMap<String, String>,
}

async fn find_agent(tx: &Tx, name: &str) -> Result<Option<agent::Model>> {
    match agents::named(tx, name).await {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

impl Renames {
    pub fn extend(&mut self, more: Self) {
        self.agents.extend(more.agents);
        self.policies.extend(more.policies);
        self.supervisors.extend(more.supervisors);
    }

    /// Returns a line for each rename that it has made, and the renamed agents with their former names.
    pub async fn apply(&self, caller: &Caller, tx: &Tx) -> Result<(Vec<String>, Vec<(String, AgentId)>)> {
        let (mut done, mut renamed_agents) = (Vec::new(), Vec::new());
        for (kind, names) in
            [("supervisor", &self.supervisors), ("policy", &self.policies), ("agent", &self.agents)]
        {
            for (former, name) in names {
                let rename = async {
                    let limits = &tx.config.limits;
                    let (former, name) =
                        (limits.name("renames", former.clone())?, limits.name("renames", name.clone())?);
                    match kind {
                        "supervisor" => rename_supervisor(caller, tx, &former, name).await,
                        "policy" => {
                            match (policies::named(tx, &former).await?, policies::named(tx, &name).await?) {
                                (Some(known), None) => {
                                    policies::lifecycle::rename_in(caller, tx, known.id, name)
                                        .await
                                        .map(|_| true)
                                }
                                _ => Ok(false),
                            }
                        }
                        _ => match (find_agent(tx, &former).await?, find_agent(tx, &name).await?) {
                            (Some(known), None) => {
                                renamed_agents.push((former, known.id));
                                lifecycle::rename_in(caller, tx, known.id, name).await.map(|_| true)
                            }
                            _ => Ok(false),
                        },
                    }
                };
                let place = format!("{kind} `{}`", clip(former, 255));
                if rename.await.map_err(|error| error.at(&format!("renaming {place}")))? {
                    done.push(format!("{place} is renamed `{name}`"));
                }
            }
        }
        Ok((done, renamed_agents))
    }
}

async fn rename_supervisor(caller: &Caller, tx: &Tx, former: &str, name: String) -> Result<bool> {
    let near = supervisors::existing().filter(Subtree(caller.scope).holds(supervisor::Column::Id));
    let found = near.filter(supervisor::Column::Name.is_in([former, &name])).all(tx).await?;
    let is_free = |known: &supervisor::Model| {
        !found.iter().any(|other| other.name == name && other.parent_id == known.parent_id)
    };
    match Vec::from_iter(found.iter().filter(|known| known.name == former && is_free(known)))[..] {
        [] => Ok(false),
        [known] => {
            let changes = SupervisorChanges { name: Some(name), ..Default::default() };
            supervisors::update_in(caller, tx, known.id, changes).await.map(|_| true)
        }
        _ => {
            Err(Error::conflict("several supervisors have that name; rename the one that you mean by its id"))
        }
    }
}
