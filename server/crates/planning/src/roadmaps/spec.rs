//! A planned task as people write it: in a roadmap file, an intake breakdown or a mutation.

use async_graphql::InputObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchbill_base::{
    config::Limits,
    encoding::null_as_default,
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    AnyId, JsonText,
    planning::{Delivery, Effort},
    task,
};
use watchbill_supervision::tasks::{self, DEFAULT_PRIORITY};

use super::task_graph::{TaskGraph, planning, planning_mut};

const MAX_LIST_ITEMS: usize = 100;
const SLUG_CHARS: usize = 40;

/// A task for a roadmap.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema, InputObject)]
#[serde(deny_unknown_fields)]
#[graphql(name = "PlannedTaskInput")]
pub struct TaskSpec {
    /// Its key, unique in its roadmap. The default is made from the title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What is to be done, in a line.
    pub title: String,
    /// What is to be done, in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// 0 to 100; the default is 50.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// The default is M.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// What must be true once it is done.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[graphql(default)]
    pub acceptance: Vec<String>,
    /// What must complete first. Each is `key`, `roadmap/key`, or any task's UUID.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[graphql(default)]
    pub depends_on: Vec<String>,
    /// Only agents with this capability may do it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capability: Option<String>,
    /// One that is the name of an open alert raises its rank.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[graphql(default)]
    pub tags: Vec<String>,
    /// The default is AUTO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    /// Any JSON object, for the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
}

pub fn check_key(limits: &Limits, field: &str, key: String) -> Result<String> {
    if key.contains('/') || key.parse::<AnyId>().is_ok() {
        return Err(Error::invalid(field, "must neither hold a `/` nor be a UUID"));
    }
    limits.name(field, key)
}

/// A key made of a title's first words.
pub fn slug(title: &str) -> String {
    let mut slug = String::new();
    for word in title.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if slug.is_empty() {
            slug.extend(word.chars().take(SLUG_CHARS));
        } else if slug.chars().count() + word.chars().count() < SLUG_CHARS {
            slug = format!("{slug}-{word}");
        } else {
            break;
        }
    }
    if slug.is_empty() || slug.parse::<AnyId>().is_ok() { "task".to_owned() } else { slug }
}

/// Checks a list's length, and each of its items with `check`.
pub fn check_list(
    field: &str,
    list: Vec<String>,
    check: impl Fn(&str, String) -> Result<String>,
) -> Result<Vec<String>> {
    if list.len() > MAX_LIST_ITEMS {
        return Err(Error::invalid(field, format!("must number at most {MAX_LIST_ITEMS}")));
    }
    list.into_iter().map(|item| check(field, item)).collect()
}

impl TaskSpec {
    /// Validates the spec and copies it into `task`, except for the key and dependencies. Returns the dependencies,
    /// unresolved.
    pub fn apply_to(self, limits: &Limits, task: &mut task::Model) -> Result<Vec<String>> {
        task.title = limits.name("title", self.title)?;
        task.description = limits.optional_text("description", self.description)?;
        task.priority = tasks::check_priority("priority", self.priority.unwrap_or(DEFAULT_PRIORITY))?;
        task.required_capability = self.capability.map(|name| limits.name("capability", name)).transpose()?;
        task.payload = JsonText(validate::settings("payload", self.payload)?);
        let planning = planning_mut(task);
        planning.effort = self.effort.unwrap_or_default();
        planning.delivery = self.delivery.unwrap_or_default();
        planning.acceptance =
            check_list("acceptance", self.acceptance, |field, text| limits.required_text(field, text))?;
        planning.tags = check_list("tags", self.tags, |field, tag| limits.name(field, tag))?;
        check_list("depends_on", self.depends_on, |field, text| limits.required_text(field, text))
    }

    pub fn of(task_graph: &TaskGraph, task: &task::Model) -> Self {
        let reference = |earlier: &task::Model| match &earlier.key {
            Some(key) if earlier.roadmap_id.is_some() && earlier.roadmap_id == task.roadmap_id => key.clone(),
            Some(_) if earlier.roadmap_id.is_some() && earlier.supervisor_id == task.supervisor_id => {
                task_graph.label(earlier.id)
            }
            _ => earlier.id.to_string(),
        };
        let planning = planning(task).clone();
        Self {
            id: task.key.clone(),
            title: task.title.clone(),
            description: task.description.clone(),
            priority: Some(task.priority).filter(|priority| *priority != DEFAULT_PRIORITY),
            effort: Some(planning.effort),
            acceptance: planning.acceptance,
            depends_on: task_graph.prerequisites(task).map(reference).collect(),
            capability: task.required_capability.clone(),
            tags: planning.tags,
            delivery: Some(planning.delivery).filter(|way| *way != Delivery::Auto),
            payload: Some(task.payload.0.clone())
                .filter(|payload| payload.as_object().is_some_and(|it| !it.is_empty())),
        }
    }
}
