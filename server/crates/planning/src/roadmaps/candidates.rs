//! Candidates: the one shape in which sensors, programs and assistants propose work.

use std::collections::{BTreeSet, HashSet};

use async_graphql::{InputObject, SimpleObject};
use schemars::JsonSchema;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QuerySelect};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Subtree},
    encoding::null_as_default,
    error::{Error, Result},
};
use watchbill_entity::{
    Id, SupervisorId, TaskId, Timestamp,
    planning::{Effort, Provenance},
    task::{self, Column, TaskStatus},
};
use watchbill_fleet::supervisors;
use watchbill_policy::{Digest, clip};

use super::{
    draft::Draft,
    items::{GraphAnalysis, Link, WorkItem},
    spec::{TaskSpec, check_key, check_list},
    task_graph::planning_mut,
};

/// The most new candidates taken from one sensor in one cycle, and the most candidates in one request.
pub const MAX_CANDIDATES_AT_ONCE: usize = 500;
const DERIVED_KEY_PREFIX: &str = "found-";

/// Work that is proposed for a supervisor.
#[derive(Clone, Serialize, Deserialize, JsonSchema, InputObject)]
#[serde(deny_unknown_fields)]
#[graphql(name = "CandidateInput")]
pub struct Candidate {
    /// What is to be done, in a line with no space at either end. By default, up to 255 characters.
    #[schemars(length(min = 1))]
    pub title: String,
    /// What is to be done, in full.
    #[schemars(length(min = 1))]
    pub description: String,
    /// Why it is worth doing.
    #[schemars(length(min = 1))]
    pub rationale: String,
    /// Where it came from.
    pub provenance: Provenance,
    /// How much work it is.
    pub effort: Effort,
    /// From 0 to 100.
    #[schemars(range(min = 0, max = 100))]
    pub priority: i32,
    /// Its stable key, with no `/`. The default is a digest of its source and its sorted finding ids.
    #[schemars(pattern(r"^[^/]+$"))]
    pub suggested_id: Option<String>,
    /// What must complete first. Each is `key`, `roadmap/key`, or any task's UUID.
    #[serde(default, deserialize_with = "null_as_default")]
    #[graphql(default)]
    pub dependencies: Vec<String>,
    /// One that is the name of an open alert raises its rank.
    #[serde(default, deserialize_with = "null_as_default")]
    #[graphql(default)]
    pub tags: Vec<String>,
    /// What must be true once it is done.
    #[serde(default, deserialize_with = "null_as_default")]
    #[graphql(default)]
    pub acceptance: Vec<String>,
    /// Only agents with this capability may do it.
    pub capability: Option<String>,
    /// When a sensor last saw the trouble, if it can tell.
    #[serde(skip)]
    #[graphql(skip)]
    pub seen_at: Option<Timestamp>,
}

/// The published JSON Schema.
pub fn schema() -> Value {
    schemars::schema_for!(Candidate).to_value()
}

impl Candidate {
    pub fn key(&self) -> String {
        self.suggested_id.clone().unwrap_or_else(|| {
            let findings: BTreeSet<&String> = self.provenance.finding_ids.iter().collect();
            format!(
                "{DERIVED_KEY_PREFIX}{}",
                &Digest::of(&json!([self.provenance.source, findings])).to_string()[..16]
            )
        })
    }
}

/// What became of a candidate that was offered to a draft.
pub enum OfferResult {
    New(TaskId),
    /// The key is already known. Holds the id of the task that has it, if that task is the supervisor's own.
    Suppressed(Option<TaskId>),
}

/// The derived keys in use by a supervisor, its ancestors and its descendants. Their sensors see the same data, so
/// these keys suppress duplicates.
pub async fn related_supervisor_keys(
    db: &impl ConnectionTrait,
    supervisor_id: SupervisorId,
) -> Result<HashSet<String>> {
    let related = Subtree(Some(supervisor_id)).holds_or_inherits(db, Column::SupervisorId).await?;
    let derived = task::Entity::find().filter(Column::Key.starts_with(DERIVED_KEY_PREFIX)).filter(related);
    let keys = derived.select_only().column(Column::Key);
    Ok(keys.into_tuple::<String>().all(db).await?.into_iter().collect())
}

/// Adds a candidate, unless its key is already known. If the problem was seen again after its task ended, that task
/// is reopened, unless it was rejected.
pub fn offer(
    draft: &mut Draft,
    nearby: &HashSet<String>,
    candidate: Candidate,
    sensed: bool,
) -> Result<OfferResult> {
    let limits = &draft.config.limits;
    let key = check_key(limits, "suggested_id", candidate.key())?;
    let Candidate {
        seen_at,
        title,
        effort,
        priority,
        dependencies,
        tags,
        acceptance,
        capability,
        provenance,
        ..
    } = candidate;
    let rationale = limits.required_text("rationale", candidate.rationale)?;
    let description = limits.required_text("description", candidate.description)?;
    if provenance.finding_ids.is_empty() {
        return Err(Error::invalid("provenance.finding_ids", "must name at least one finding"));
    }
    let provenance = Provenance {
        source: limits.name("provenance.source", provenance.source)?,
        generator: limits.name("provenance.generator", provenance.generator)?,
        finding_ids: check_list("provenance.finding_ids", provenance.finding_ids, |field, id| {
            limits.required_text(field, id)
        })?,
    };
    let known = draft.tasks_with_key(&key).next();
    let is_back = known.is_some_and(|task| {
        task.status != TaskStatus::Rejected && task.status.has_ended() && task.finished_at < seen_at
    });
    let known = known.map(|task| task.id);
    if !is_back && (known.is_some() || nearby.contains(&key)) {
        return Ok(OfferResult::Suppressed(known));
    }
    if let Some(id) = known {
        let task = draft.edit(id)?;
        task.status = if task.roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate };
        let planning = planning_mut(task);
        planning.rationale = Some(format!("It has come back. {rationale}"));
        planning.standing = None;
        (planning.approved_by, planning.approved_at, planning.surfaced_to) = Default::default();
        return Ok(OfferResult::New(id));
    }
    let spec = TaskSpec {
        title,
        description: Some(description),
        priority: Some(priority),
        effort: Some(effort),
        depends_on: dependencies,
        acceptance,
        capability,
        tags,
        ..TaskSpec::default()
    };
    let task = draft.add(Id::generate(), None, key, spec)?;
    let planning = planning_mut(task);
    planning.rationale = Some(rationale);
    planning.provenance = Some(provenance);
    planning.sensed = sensed;
    Ok(OfferResult::New(task.id))
}

/// A candidate that is surfaced, tracked or rejected already.
#[derive(Serialize, SimpleObject)]
#[graphql(name = "SuppressedCandidate")]
pub struct Suppressed {
    /// Its stable key.
    key: String,
    /// The task with that key. Null if it belongs to a supervisor above or below.
    task: Option<Link>,
}

/// What became of posted candidates.
#[derive(Serialize, SimpleObject)]
#[graphql(name = "CandidateSubmission")]
pub struct Submission {
    /// Those that the next cycle will surface.
    accepted: Vec<WorkItem>,
    /// The others.
    suppressed: Vec<Suppressed>,
}

/// Adds candidates atomically: if any is invalid, none is stored.
pub async fn submit(
    caller: &Caller,
    supervisor_id: SupervisorId,
    candidates: Vec<Candidate>,
) -> Result<Submission> {
    let tx = super::begin(caller).await?;
    supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
    if candidates.len() > MAX_CANDIDATES_AT_ONCE {
        return Err(Error::invalid("candidates", format!("must number at most {MAX_CANDIDATES_AT_ONCE}")));
    }
    let mut draft = Draft::open(caller, &tx, supervisor_id).await?;
    let nearby = related_supervisor_keys(&tx, supervisor_id).await?;
    let mut accepted = Vec::new();
    let mut known = Vec::new();
    for (place, candidate) in candidates.into_iter().enumerate() {
        let key = candidate.key();
        let place = format!("candidate {} (`{}`)", place + 1, clip(&candidate.title, 60));
        match offer(&mut draft, &nearby, candidate, false).map_err(|error| error.at(&place))? {
            OfferResult::New(id) => accepted.push(id),
            OfferResult::Suppressed(id) => known.push((key, id)),
        }
    }
    draft.link(&tx).await?;
    let task_graph = draft.store(&tx).await?;
    tx.commit().await?;
    let analysis = GraphAnalysis::of(&task_graph);
    let link = |id: Option<TaskId>| Some(analysis.link(task_graph.tasks.get(&id?)?));
    let suppressed = known.into_iter().map(|(key, id)| Suppressed { key, task: link(id) }).collect();
    Ok(Submission { accepted: analysis.items(&accepted), suppressed })
}
