//! Finds and removes extras: records that the server has and a manifest omits, under owners that the manifest does
//! name.

use std::collections::HashSet;

use watchbill_base::{auth::Caller, db::Tx, error::Result};
use watchbill_entity::{AnyId, Id, SupervisorId};
use watchbill_fleet::teams;
use watchbill_runs::toolbox;
use watchbill_supervision::{
    budgets::{self, prices},
    policies::{self, assignments},
};

use super::export::FleetSnapshot;

/// The variants are in an order in which the records can be removed, and extras are sorted by it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ExtraKind {
    Assignment,
    Policy,
    Budget,
    Team,
    Tool,
    Price,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extra {
    kind: ExtraKind,
    pub description: String,
    id: AnyId,
}

/// Lists the extras in removal order. `named` has the id of every record that the file names.
pub(super) fn find(fleet: &FleetSnapshot, named: &HashSet<AnyId>, scope: Option<SupervisorId>) -> Vec<Extra> {
    let name_of = |id: AnyId| {
        let supervisor =
            || fleet.supervisors.iter().find(|it| it.id.untyped() == id).map(|it| ("supervisor", &it.name));
        let team = || fleet.teams.iter().find(|it| it.id.untyped() == id).map(|it| ("team", &it.name));
        let policy = || fleet.policies.iter().find(|it| it.id.untyped() == id).map(|it| ("policy", &it.name));
        let agent =
            || fleet.agents.values().flatten().find(|it| it.id.untyped() == id).map(|it| ("agent", &it.name));
        let found = supervisor().or_else(team).or_else(policy).or_else(agent);
        found.map(|(kind, name)| format!("{kind} `{name}`")).unwrap_or_default()
    };
    let mut extras = Vec::new();
    let mut note = |kind, id, owner: Option<AnyId>, describe: &dyn Fn() -> String| {
        if !named.contains(&id) && owner.map_or(scope.is_none(), |owner| named.contains(&owner)) {
            extras.push(Extra { kind, description: describe(), id });
        }
    };
    for it in fleet.assignments.values().flatten() {
        let describe = || {
            format!(
                "the assignment of {} to {}",
                name_of(it.policy_id.untyped()),
                name_of(it.supervisor_id.untyped())
            )
        };
        note(ExtraKind::Assignment, it.id.untyped(), Some(it.supervisor_id.untyped()), &describe);
    }
    for it in fleet.policies.iter().filter(|policy| policy.is_active) {
        note(ExtraKind::Policy, it.id.untyped(), it.supervisor_id.map(Id::untyped), &|| {
            name_of(it.id.untyped())
        });
    }
    for it in fleet.budgets.values().flatten() {
        let each = it.each.map(|each| format!(" for each {each}")).unwrap_or_default();
        let terms = format!("{} per {}{each}", it.measure, it.period).to_lowercase();
        note(ExtraKind::Budget, it.id.untyped(), Some(it.target_id), &|| {
            format!("the budget of {terms} on {}", name_of(it.target_id))
        });
    }
    for it in &fleet.teams {
        note(ExtraKind::Team, it.id.untyped(), Some(it.supervisor_id.untyped()), &|| {
            name_of(it.id.untyped())
        });
    }
    for it in &fleet.tools {
        note(ExtraKind::Tool, it.id.untyped(), it.supervisor_id.map(Id::untyped), &|| {
            format!("tool `{}`", it.name)
        });
    }
    for it in &fleet.prices {
        note(ExtraKind::Price, it.id.untyped(), None, &|| format!("the price of `{}`", it.model_name));
    }
    extras.sort();
    extras
}

impl Extra {
    /// Removes the record. A policy is only deactivated, since its versions explain past decisions.
    pub async fn remove(&self, caller: &Caller, tx: &Tx) -> Result<()> {
        let removed = match self.kind {
            ExtraKind::Assignment => {
                assignments::unassign_in(caller, tx, caller.fetch(tx, self.id.typed()).await?).await
            }
            ExtraKind::Policy => policies::set_active_in(caller, tx, self.id.typed(), false).await.map(drop),
            ExtraKind::Budget => budgets::delete_in(caller, tx, self.id.typed()).await,
            ExtraKind::Team => teams::delete_in(tx, caller.fetch(tx, self.id.typed()).await?).await,
            ExtraKind::Tool => toolbox::catalog::delete_in(caller, tx, self.id.typed()).await,
            ExtraKind::Price => prices::delete_in(caller, tx, self.id.typed()).await,
        };
        removed.map_err(|error| error.at(&format!("removing {}", self.description)))
    }
}
