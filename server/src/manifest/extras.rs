//! The records that the server has and a file does not name, under the things that it does name.

use std::collections::HashSet;

use watchbill_entity::Id;

use super::export::Fleet;
use crate::{
    auth::Caller,
    budgets::{self, prices},
    db::Tx,
    error::Result,
    fleet::teams,
    policies::{self, assignments},
    toolbox,
};

/// In the order in which they can be removed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Assignment,
    Policy,
    Budget,
    Team,
    Tool,
    Price,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extra {
    kind: Kind,
    pub description: String,
    id: Id,
}

/// `named` has the id of everything that the file names.
pub(super) fn find(fleet: &Fleet, named: &HashSet<Id>, scope: Option<Id>) -> Vec<Extra> {
    let name_of = |id: Id| {
        let supervisor =
            || fleet.supervisors.iter().find(|it| it.id == id).map(|it| ("supervisor", &it.name));
        let team = || fleet.teams.iter().find(|it| it.id == id).map(|it| ("team", &it.name));
        let policy = || fleet.policies.iter().find(|it| it.id == id).map(|it| ("policy", &it.name));
        let agent = || fleet.agents.values().flatten().find(|it| it.id == id).map(|it| ("agent", &it.name));
        let found = supervisor().or_else(team).or_else(policy).or_else(agent);
        found.map(|(kind, name)| format!("{kind} `{name}`")).unwrap_or_default()
    };
    let mut extras = Vec::new();
    let mut note = |kind, id, owner: Option<Id>, describe: &dyn Fn() -> String| {
        if !named.contains(&id) && owner.map_or(scope.is_none(), |owner| named.contains(&owner)) {
            extras.push(Extra { kind, description: describe(), id });
        }
    };
    for it in fleet.assignments.values().flatten() {
        let describe =
            || format!("the assignment of {} to {}", name_of(it.policy_id), name_of(it.supervisor_id));
        note(Kind::Assignment, it.id, Some(it.supervisor_id), &describe);
    }
    for it in fleet.policies.iter().filter(|policy| policy.is_active) {
        note(Kind::Policy, it.id, it.supervisor_id, &|| name_of(it.id));
    }
    for it in fleet.budgets.values().flatten() {
        let terms = format!("{} per {}", it.measure, it.period).to_lowercase();
        note(Kind::Budget, it.id, Some(it.target_id), &|| {
            format!("the budget of {terms} on {}", name_of(it.target_id))
        });
    }
    for it in &fleet.teams {
        note(Kind::Team, it.id, Some(it.supervisor_id), &|| name_of(it.id));
    }
    for it in &fleet.tools {
        note(Kind::Tool, it.id, it.supervisor_id, &|| format!("tool `{}`", it.name));
    }
    for it in &fleet.prices {
        note(Kind::Price, it.id, None, &|| format!("the price of `{}`", it.model_name));
    }
    extras.sort();
    extras
}

impl Extra {
    /// A policy is switched off, since its versions explain past decisions.
    pub async fn remove(&self, caller: &Caller, tx: &Tx) -> Result<()> {
        let removed = match self.kind {
            Kind::Assignment => assignments::unassign_in(caller, tx, caller.fetch(tx, self.id).await?).await,
            Kind::Policy => policies::set_active_in(caller, tx, self.id, false).await.map(drop),
            Kind::Budget => budgets::delete_in(caller, tx, self.id).await,
            Kind::Team => teams::delete_in(tx, caller.fetch(tx, self.id).await?).await,
            Kind::Tool => toolbox::catalog::delete_in(caller, tx, self.id).await,
            Kind::Price => prices::delete_in(caller, tx, self.id).await,
        };
        removed.map_err(|error| error.at(&format!("removing {}", self.description)))
    }
}
