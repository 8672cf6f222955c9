//! A manifest's `renames`, without which a new name in a file would make a copy.

use std::collections::{BTreeMap, HashSet};

use sea_orm::{ColumnTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Subtree},
    db::{self, Tx},
    error::{Error, Kind, Result},
};
use watchbill_entity::{AgentId, PolicyId, SupervisorId, agent, supervisor};
use watchbill_fleet::{
    agents::{self, lifecycle},
    renames::Renamed,
    supervisors::{self, SupervisorChanges},
};
use watchbill_policy::clip;
use watchbill_supervision::policies;

use super::Manifest;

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

    /// Returns a line for each rename that it has made, and the renamed records with their former names.
    pub async fn apply(
        &self,
        caller: &Caller,
        tx: &Tx,
        manifests: &[Manifest],
    ) -> Result<(Vec<String>, Vec<(String, Renamed)>)> {
        let (mut done, mut former_names) = (Vec::new(), Vec::new());
        let listed = listed_supervisors(manifests, &self.supervisors);
        for (kind, names) in
            [("supervisor", &self.supervisors), ("policy", &self.policies), ("agent", &self.agents)]
        {
            let mut to_try = Vec::from_iter(names);
            // Entries that have done nothing yet, by their new names, which a later rename may free.
            let mut waiting = BTreeMap::new();
            while let Some((former, name)) = to_try.pop() {
                let place = format!("{kind} `{}`", clip(former, 255));
                let rename = async {
                    let limits = &tx.config.limits;
                    let (former, name) =
                        (limits.name("renames", former.clone())?, limits.name("renames", name.clone())?);
                    let record = match kind {
                        "policy" => rename_policy(caller, tx, &former, name).await?.map(Renamed::Policy),
                        "agent" => rename_agent(caller, tx, &former, name).await?.map(Renamed::Agent),
                        _ => rename_supervisor(caller, tx, &former, name, &listed)
                            .await?
                            .map(Renamed::Supervisor),
                    };
                    former_names.extend(record.map(|record| (former, record)));
                    Ok::<_, Error>(record.is_some())
                };
                if rename.await.map_err(|error| error.at(&format!("renaming {place}")))? {
                    done.push(format!("{place} is renamed `{name}`"));
                    to_try.extend(waiting.remove(former).map(|other| (other, former)));
                    // A record may be two renames behind the file.
                    let next = names.get(name).filter(|next| waiting.get(next) == Some(&name));
                    to_try.extend(next.and_then(|next| Some((waiting.remove(next)?, next))));
                } else {
                    waiting.insert(name, former);
                }
            }
        }
        Ok((done, former_names))
    }
}

/// The names of the supervisors that the file lists, each after its parent's name, and after its parent's former name.
type Listed<'a> = HashSet<(Option<&'a str>, &'a str)>;

fn listed_supervisors<'a>(manifests: &'a [Manifest], renames: &'a BTreeMap<String, String>) -> Listed<'a> {
    let former_names: BTreeMap<_, _> = renames.iter().map(|(former, name)| (&**name, &**former)).collect();
    let mut to_enter =
        Vec::from_iter(manifests.iter().flat_map(|it| &it.supervisors).map(|root| (None, root)));
    let mut listed = HashSet::new();
    while let Some((parent, supervisor)) = to_enter.pop() {
        let former = parent.and_then(|parent| former_names.get(parent).copied());
        listed.extend([parent, former.or(parent)].map(|parent| (parent, &*supervisor.name)));
        to_enter.extend(supervisor.supervisors.iter().map(|child| (Some(&*supervisor.name), child)));
    }
    listed
}

async fn rename_policy(caller: &Caller, tx: &Tx, former: &str, name: String) -> Result<Option<PolicyId>> {
    match (policies::named(tx, former).await?, policies::named(tx, &name).await?) {
        (Some(known), None) => {
            policies::lifecycle::rename_in(caller, tx, known.id, name).await.map(|_| Some(known.id))
        }
        _ => Ok(None),
    }
}

async fn rename_agent(caller: &Caller, tx: &Tx, former: &str, name: String) -> Result<Option<AgentId>> {
    match (find_agent(tx, former).await?, find_agent(tx, &name).await?) {
        (Some(known), None) => lifecycle::rename_in(caller, tx, known.id, name).await.map(|_| Some(known.id)),
        _ => Ok(None),
    }
}

/// Supervisors under different parents may share a name, so where the file lists each name tells which is meant.
async fn rename_supervisor(
    caller: &Caller,
    tx: &Tx,
    former: &str,
    name: String,
    listed: &Listed<'_>,
) -> Result<Option<SupervisorId>> {
    let near = supervisors::existing().filter(Subtree(caller.scope).holds(supervisor::Column::Id));
    let found = near.filter(supervisor::Column::Name.is_in([former, &name])).all(tx).await?;
    let is_free = |known: &supervisor::Model| {
        !found.iter().any(|other| other.name == name && other.parent_id == known.parent_id)
    };
    let mut meant = Vec::new();
    for known in found.iter().filter(|known| known.name == former && is_free(known)) {
        let parent = match known.parent_id.filter(|_| caller.scope != Some(known.id)) {
            Some(id) => Some(db::get::<supervisor::Model>(tx, id).await?.name),
            None => None,
        };
        let lists = |name| listed.contains(&(parent.as_deref(), name));
        let is_done_elsewhere = found.iter().any(|other| other.name == name);
        meant.extend((lists(&name) || !(lists(former) || is_done_elsewhere)).then_some(known));
    }
    match meant[..] {
        [] => Ok(None),
        [known] => {
            let changes = SupervisorChanges { name: Some(name), ..Default::default() };
            supervisors::update_in(caller, tx, known.id, changes).await.map(|_| Some(known.id))
        }
        _ => {
            Err(Error::conflict("several supervisors have that name; rename the one that you mean by its id"))
        }
    }
}
