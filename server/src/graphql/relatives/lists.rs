//! The queries behind the fields that lead to relatives.

use std::collections::HashMap;

use sea_orm::{EntityTrait, QueryFilter, QueryOrder};
use watchbill_base::{
    api::{Batched, PagedBatch, grouped, pages_of_each},
    app::App,
    auth::Subtree,
    db,
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    Id, PolicyId, agent, approval, assignment, intervention, kind, policy_version, supervisor, team,
};
use watchbill_fleet::{agents, supervisors};
use watchbill_supervision::policies::assignments;

/// A list that is short enough to be given whole.
macro_rules! whole_list {
    ($($name:ident: $table:ident of $kind:ident by $column:ident $field:ident in $rows:expr, sorted by $order:ident;)+) => {$(
        #[derive(Clone)]
        pub struct $name(pub Vec<$table::Model>);

        impl Batched for $name {
            type Kind = kind::$kind;

            async fn load(app: &App, ids: &[Id<kind::$kind>]) -> Result<HashMap<Id<kind::$kind>, Self>> {
                let rows = db::find_in(&app.db, $rows.order_by_asc($table::Column::$order), $table::Column::$column, ids).await?;
                let rows = grouped(rows, |row| Option::from(row.$field));
                Ok(rows.into_iter().filter_map(|(id, rows)| Some((id?, Self(rows)))).collect())
            }
        }
    )+};
}

whole_list! {
    Children: supervisor of Supervisor by ParentId parent_id in supervisors::existing(), sorted by Name;
    Teams: team of Supervisor by SupervisorId supervisor_id in team::Entity::find(), sorted by Name;
    SupervisorAssignments: assignment of Supervisor by SupervisorId supervisor_id in assignments::in_force(), sorted by Id;
}

/// `$rows` is given the caller's scope, to leave out what happened while an agent stood outside it.
macro_rules! paged_list {
    ($($name:ident: $table:ident of $kind:ident by $column:ident $owner:expr, in $rows:expr, $order:ident by $key:ident $key_of:expr;)+) => {$(
        pub struct $name;

        impl PagedBatch for $name {
            type Owner = kind::$kind;
            type Row = $table::Model;

            async fn load(app: &App, owners: &[Id<kind::$kind>], scope: Subtree, page: PageRequest) -> Result<HashMap<Id<kind::$kind>, Page<$table::Model>>> {
                use $table::Column;
                let rows: fn(Subtree) -> _ = $rows;
                pages_of_each::<$table::Model, _, _>(app, rows(scope), owners, page, Order::$order, (Column::$column, $owner), (Column::$key, $key_of)).await
            }
        }
    )+};
}

paged_list! {
    AgentApprovals: approval of Agent by AgentId |row| row.agent_id, in |scope| approval::Entity::find().filter(scope.holds(approval::Column::SupervisorId)), Descending by Id |row| row.id;
    AgentInterventions: intervention of Agent by TargetId |row| Some(row.target_id.typed()), in |scope| intervention::Entity::find().filter(scope.holds(intervention::Column::SupervisorId)), Descending by Id |row| row.id;
    SupervisorAgents: agent of Supervisor by SupervisorId |row| Some(row.supervisor_id), in |_| agents::in_service(), Ascending by Name |row| row.name.clone();
    TeamAgents: agent of Team by TeamId |row| row.team_id, in |_| agents::in_service(), Ascending by Name |row| row.name.clone();
    PolicyVersions: policy_version of Policy by PolicyId |row| Some(row.policy_id), in |_| policy_version::Entity::find(), Descending by Version |row| row.version;
}

/// A policy's assignments, each with its supervisor.
#[derive(Clone)]
pub struct PolicyAssignments(pub Vec<(assignment::Model, supervisor::Model)>);

impl Batched for PolicyAssignments {
    type Kind = kind::Policy;

    async fn load(app: &App, ids: &[PolicyId]) -> Result<HashMap<PolicyId, Self>> {
        let rows = assignments::in_force().order_by_asc(assignment::Column::Id);
        let rows = db::find_in(&app.db, rows, assignment::Column::PolicyId, ids).await?;
        let homes = Vec::from_iter(rows.iter().map(|row| row.supervisor_id));
        let homes = db::find_in(&app.db, supervisor::Entity::find(), supervisor::Column::Id, &homes).await?;
        let homes: HashMap<_, _> = homes.into_iter().map(|home| (home.id, home)).collect();
        let rows =
            rows.into_iter().filter_map(|row| homes.get(&row.supervisor_id).map(|home| (row, home.clone())));
        Ok(grouped(rows.collect(), |(row, _)| row.policy_id)
            .into_iter()
            .map(|(id, rows)| (id, Self(rows)))
            .collect())
    }
}
