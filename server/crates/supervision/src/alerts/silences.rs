//! Alert silences. A group whose alerts are all silenced is still stored and shown, but sends no notifications and
//! does not escalate.

use std::{collections::BTreeMap, time::Duration};

use async_graphql::InputObject;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    db::{self, Lock, Tx},
    error::{Error, Result},
    jobs::{self, Job, JobKind},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, Id, SilenceId, SupervisorId, TeamId, Timestamp, agent, alert_group, firing,
    silence::{self, Column},
    supervisor, team,
};
use watchbill_fleet::{agents, supervisors::Settings};

use super::{attention, still_firing, unresolved};

const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);
const SAMPLE_SIZE: u64 = 20;

/// A new silence. An alert must meet all that is given.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateSilenceInput {
    /// It covers this supervisor's subtree.
    pub supervisor_id: SupervisorId,
    /// Only alerts of this name.
    pub alert_name: Option<String>,
    /// Only this agent's.
    pub agent_id: Option<AgentId>,
    /// Only those of this team's members.
    pub team_id: Option<TeamId>,
    /// Only alerts that have all of these.
    pub labels: Option<BTreeMap<String, String>>,
    /// Why.
    pub reason: String,
    /// The default is now.
    pub starts_at: Option<Timestamp>,
    /// At most a year ahead.
    pub expires_at: Timestamp,
}

/// A job due when a silence on this supervisor's subtree starts or ends.
#[derive(Serialize, Deserialize)]
pub struct ReviewSilences {
    supervisor_id: SupervisorId,
}

impl Job for ReviewSilences {
    const KIND: JobKind = JobKind::ReviewSilences;
}

pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    expired: Option<bool>,
    page: PageRequest,
) -> Result<Page<silence::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let now = caller.app.clock.now();
    let silences = silence::Entity::find()
        .filter(subtree.holds_or_inherits(&caller.app.db, Column::SupervisorId).await?)
        .apply_if(expired, |query, expired| {
            query.filter(if expired { Column::ExpiresAt.lte(now) } else { Column::ExpiresAt.gt(now) })
        });
    page.fetch(&caller.app, silences, Column::Id, Order::Descending, |silence| silence.id).await
}

pub async fn create(caller: &Caller, input: CreateSilenceInput) -> Result<silence::Model> {
    // The lock is exclusive so that an alert raised concurrently cannot miss the new silence.
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let supervisor_id = caller.supervisor(&tx, input.supervisor_id).await?.id;
    let mut homes = Vec::new();
    if let Some(id) = input.agent_id {
        homes.push(("agent_id", caller.fetch::<agent::Model>(&tx, id).await?.supervisor_id));
    }
    if let Some(id) = input.team_id {
        homes.push(("team_id", caller.fetch::<team::Model>(&tx, id).await?.supervisor_id));
    }
    for (field, home) in homes {
        if !Subtree(Some(supervisor_id)).covers(&tx, Some(home)).await? {
            return Err(Error::invalid(field, "must lie in the supervisor's subtree"));
        }
    }
    let starts_at = input.starts_at.map_or(tx.now, |at| at.max(tx.now));
    if input.expires_at <= starts_at || input.expires_at > tx.now + MAX_DURATION {
        return Err(Error::invalid(
            "expires_at",
            format!("must be after {}, and at most a year ahead", starts_at.in_words()),
        ));
    }
    let limits = &tx.config.limits;
    let silence = silence::Model {
        id: Id::generate(),
        supervisor_id,
        alert_name: input.alert_name.map(|name| limits.name("alert_name", name)).transpose()?,
        agent_id: input.agent_id,
        team_id: input.team_id,
        labels: agents::check_labels(limits, input.labels.unwrap_or_default())?,
        reason: limits.required_text("reason", input.reason)?,
        starts_at,
        expires_at: input.expires_at,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
    };
    db::insert(&tx, &silence).await?;
    tx.record("created", &silence);
    for edge in [silence.starts_at, silence.expires_at].into_iter().filter(|edge| *edge > tx.now) {
        jobs::enqueue(&tx, ReviewSilences { supervisor_id }, edge).await?;
    }
    review(&tx, ReviewSilences { supervisor_id }).await?;
    tx.commit().await.map(|()| silence)
}

/// Has a silence expire now.
pub async fn end(caller: &Caller, id: SilenceId) -> Result<silence::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let mut silence: silence::Model = caller.fetch(&tx, id).await?;
    if silence.expires_at <= tx.now {
        return Err(Error::conflict("this silence has expired already"));
    }
    silence.expires_at = tx.now;
    db::update(&tx, &silence).await?;
    tx.record("ended", &silence);
    review(&tx, ReviewSilences { supervisor_id: silence.supervisor_id }).await?;
    tx.commit().await.map(|()| silence)
}

pub async fn review(tx: &Tx, ReviewSilences { supervisor_id }: ReviewSilences) -> Result<()> {
    use alert_group::Column::{Id, SilencedUntil, SupervisorId};
    // Include every silenced group, because one may have moved out of the subtree that its silence covers.
    let concerned = sea_orm::Condition::any()
        .add(Subtree(Some(supervisor_id)).holds(SupervisorId))
        .add(SilencedUntil.is_not_null());
    for group in unresolved().filter(concerned).order_by_asc(Id).all(tx).await? {
        review_group(tx, group).await?;
    }
    Ok(())
}

/// Brings a locked group's `silenced_until` up to date.
pub(super) async fn review_group(tx: &Tx, mut group: alert_group::Model) -> Result<()> {
    let until = ActiveSilences::for_group(tx, &group).await?.group_silenced_until(tx, &group).await?;
    if until != group.silenced_until {
        group.silenced_until = until;
        let settings = Settings::of(tx, group.supervisor_id).await?;
        attention::on_silence_changed(tx, &mut group, &settings).await?;
        db::update(tx, &group).await?;
        tx.record(if until.is_some() { "silenced" } else { "unsilenced" }, &group);
    }
    Ok(())
}

/// The silences in force that could apply to a group.
pub(super) struct ActiveSilences(Vec<silence::Model>);

impl ActiveSilences {
    pub async fn for_group(tx: &Tx, group: &alert_group::Model) -> Result<Self> {
        let in_force =
            silence::Entity::find().filter(Column::StartsAt.lte(tx.now)).filter(Column::ExpiresAt.gt(tx.now));
        let mut silences = in_force.all(tx).await?;
        silences.retain(|silence| silence.alert_name.as_ref().is_none_or(|name| *name == group.name));
        if !silences.is_empty() {
            let home: supervisor::Model = db::get(tx, group.supervisor_id).await?;
            silences.retain(|silence| home.is_within(Some(silence.supervisor_id)));
        }
        Ok(Self(silences))
    }

    /// When the last silence that matches the firing expires. `None` if none matches.
    pub fn until(&self, firing: &firing::Model) -> Option<Timestamp> {
        let matching = self.0.iter().filter(|silence| {
            silence.agent_id.is_none_or(|id| id.untyped() == firing.subject_id)
                && silence.team_id.is_none_or(|id| Some(id) == firing.team_id)
                && has_labels(firing, &silence.labels)
        });
        matching.map(|silence| silence.expires_at).max()
    }

    /// When the first of the group's firings stops being silenced. `None` if any is not silenced now.
    pub async fn group_silenced_until(
        &self,
        tx: &Tx,
        group: &alert_group::Model,
    ) -> Result<Option<Timestamp>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        // A flapping group that has recovered has no active firings, so use its past ones.
        let firings = if group.recovered_at.is_some() { firing::Entity::find() } else { still_firing() };
        let firings = firings.filter(firing::Column::GroupId.eq(group.id));
        // A small sample usually contains an unsilenced firing, which avoids loading every firing of a storm.
        if firings.clone().limit(SAMPLE_SIZE).all(tx).await?.iter().any(|firing| self.until(firing).is_none())
        {
            return Ok(None);
        }
        Ok(firings.all(tx).await?.iter().map(|firing| self.until(firing)).min().flatten())
    }
}

pub(super) fn has_labels(firing: &firing::Model, wanted: &BTreeMap<String, String>) -> bool {
    wanted.iter().all(|(key, value)| firing.labels.get(key) == Some(value))
}
