//! Finds a supervisor, team or agent by its name, and creates or updates it only if it differs from the file.

use async_graphql::MaybeUndefined;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde_json::Value;
use watchbill_base::error::{Error, Kind, Result};
use watchbill_entity::{
    AgentId, SupervisorId, TeamId, agent, supervisor,
    team::{self, TeamRole},
};
use watchbill_fleet::{
    agents::{self, RegisterAgentInput, UpdateAgentInput},
    supervisors::{self, NewSupervisor, SupervisorChanges, capture, masking},
    teams::{self, CreateTeamInput, UpdateTeamInput},
};

use super::{Agent, Supervisor, Team, applier::Applier};

fn value_or_null<T>(value: Option<T>) -> MaybeUndefined<T> {
    value.map_or(MaybeUndefined::Null, MaybeUndefined::Value)
}

impl Applier<'_> {
    pub(super) async fn find_supervisor(
        &self,
        parent_id: Option<SupervisorId>,
        name: &str,
    ) -> Result<Option<supervisor::Model>> {
        let name = self.tx.config.limits.name("name", name.to_owned())?;
        let place = match (parent_id, self.caller.scope) {
            (Some(parent_id), _) => supervisor::Column::ParentId.eq(parent_id),
            // A scoped caller's file starts at the supervisor that is the root of their scope.
            (None, Some(scope)) => supervisor::Column::Id.eq(scope),
            (None, None) => supervisor::Column::ParentId.is_null(),
        };
        Ok(supervisors::existing()
            .filter(place)
            .filter(supervisor::Column::Name.eq(name))
            .one(self.tx)
            .await?)
    }

    pub(super) async fn upsert_supervisor(
        &self,
        parent_id: Option<SupervisorId>,
        wanted: &Supervisor,
    ) -> Result<SupervisorId> {
        let Self { caller, tx, .. } = *self;
        let description = wanted.description.clone();
        let config = Value::Object(wanted.config.clone());
        let supervisor = match self.find_supervisor(parent_id, &wanted.name).await? {
            None => {
                let new = NewSupervisor {
                    name: wanted.name.clone(),
                    description,
                    config,
                    parent_id,
                    capture: wanted.capture,
                };
                supervisors::create_in(caller, tx, new).await?
            }
            Some(known)
                if known.description == description
                    && *known.config == supervisors::check_config(config.clone())? =>
            {
                known
            }
            Some(known) => {
                let changes = SupervisorChanges {
                    description: value_or_null(description),
                    config: Some(config),
                    ..Default::default()
                };
                supervisors::update_in(caller, tx, known.id, changes).await?
            }
        };
        if *supervisor.masking != wanted.masking {
            masking::set_in(caller, tx, supervisor.id, wanted.masking.clone()).await?;
        }
        if supervisor.capture != wanted.capture {
            capture::set_in(caller, tx, supervisor.id, wanted.capture).await?;
        }
        Ok(supervisor.id)
    }

    async fn find_team(&self, supervisor_id: SupervisorId, name: &str) -> Result<Option<team::Model>> {
        let name = self.tx.config.limits.name("team", name.to_owned())?;
        let teams = team::Entity::find().filter(team::Column::SupervisorId.eq(supervisor_id));
        Ok(teams.filter(team::Column::Name.eq(name)).one(self.tx).await?)
    }

    pub(super) async fn team_id(
        &self,
        supervisor_id: SupervisorId,
        name: Option<&str>,
    ) -> Result<Option<TeamId>> {
        let Some(name) = name else { return Ok(None) };
        let missing = || Error::invalid("team", format!("`{name}` is not a team of that supervisor"));
        Ok(Some(self.find_team(supervisor_id, name).await?.ok_or_else(missing)?.id))
    }

    pub(super) async fn team(&self, supervisor_id: SupervisorId, wanted: &Team) -> Result<TeamId> {
        let Team { name, description, objective, config, .. } = wanted.clone();
        let config = Value::Object(config);
        let team = match self.find_team(supervisor_id, &name).await? {
            None => {
                let new =
                    CreateTeamInput { name, description, objective, config: Some(config), agent_ids: None };
                teams::create_in(self.caller, self.tx, supervisor_id, new).await?
            }
            Some(known)
                if (&known.description, &known.objective, &*known.config)
                    == (&description, &objective, &config) =>
            {
                known
            }
            Some(known) => {
                let description = value_or_null(description);
                let objective = value_or_null(objective);
                teams::update_in(
                    self.tx,
                    known,
                    UpdateTeamInput { name: None, description, objective, config: Some(config) },
                )
                .await?
            }
        };
        Ok(team.id)
    }

    pub(super) async fn agent(&self, supervisor_id: SupervisorId, wanted: &Agent) -> Result<AgentId> {
        let Self { caller, tx, .. } = *self;
        let Agent { name, description, team, role, labels, capabilities, capacity, cost_tier, .. } =
            wanted.clone();
        if role.is_some() && team.is_none() {
            return Err(Error::invalid("role", "needs a `team`"));
        }
        let membership = self
            .team_id(supervisor_id, team.as_deref())
            .await?
            .map(|id| (id, role.unwrap_or(TeamRole::Member)));
        let known = match agents::named(tx, &name).await {
            Ok(known) => caller.fetch::<agent::Model>(tx, known.id).await?,
            Err(error) if error.kind == Kind::NotFound => {
                let labels = Some(labels.clone());
                let capabilities = Some(capabilities.clone());
                let description = description.clone();
                let supervisor_id = Some(supervisor_id);
                agents::register_in(
                    caller,
                    tx,
                    RegisterAgentInput {
                        name,
                        description,
                        supervisor_id,
                        labels,
                        capabilities,
                        capacity,
                        cost_tier: Some(cost_tier),
                    },
                )
                .await?
            }
            Err(error) => return Err(error),
        };
        let mut known = known;
        if wanted.registers_itself && known.registered_by.is_none() && !known.awaits_token {
            known.awaits_token = true;
            agents::save(tx, &mut known, "updated").await?;
        }
        let capacity = capacity.unwrap_or(agents::DEFAULT_CAPACITY);
        let is_same = (
            known.supervisor_id,
            &known.description,
            &*known.labels,
            &*known.capabilities,
            known.capacity,
            known.cost_tier,
        ) == (supervisor_id, &description, &labels, &capabilities, capacity, cost_tier);
        let id = known.id;
        if known.team_id.zip(known.team_role) != membership {
            teams::set_membership(caller, tx, known, membership).await?;
        }
        if !is_same {
            let description = value_or_null(description);
            let supervisor_id = Some(supervisor_id);
            let changes = UpdateAgentInput {
                description,
                supervisor_id,
                labels: Some(labels),
                capabilities: Some(capabilities),
                capacity: Some(capacity),
                cost_tier: Some(cost_tier),
            };
            agents::update_in(caller, tx, id, changes).await?;
        }
        Ok(id)
    }
}
