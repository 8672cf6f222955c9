//! Imports and exports roadmaps as YAML.

use std::collections::HashSet;

use async_graphql::SimpleObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    encoding::{decode, null_as_default, to_yaml},
    error::{Error, Result},
};
use watchbill_entity::{RoadmapId, SupervisorId, TaskId, task::TaskStatus};
use watchbill_fleet::supervisors;
use watchbill_policy::clip;

use super::{
    draft::{Change, Draft},
    spec::TaskSpec,
    task_graph::TaskGraph,
};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
struct File<T> {
    #[serde(deserialize_with = "null_as_default")]
    roadmaps: Vec<Section<T>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
struct Section<T> {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    renamed_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(default = "Vec::new", deserialize_with = "null_as_default")]
    tasks: Vec<T>,
}

#[derive(Serialize)]
struct ExportedTask {
    #[serde(flatten)]
    spec: TaskSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<TaskStatus>,
}

/// The only statuses that a file can set, so that an import can never approve a task.
const IMPORTABLE_STATUSES: [TaskStatus; 2] = [TaskStatus::Completed, TaskStatus::Rejected];

/// What an import did, or would do. Each task is `roadmap/key`.
#[derive(Default, Serialize, SimpleObject)]
pub struct ImportReport {
    /// The new tasks.
    added: Vec<String>,
    /// Those that were rewritten, and each roadmap that was renamed, as `new (renamed from old)`.
    changed: Vec<String>,
    /// How many were as the file has them.
    unchanged: u32,
    /// Unfinished tasks of these roadmaps that the file does not have. They are left as they are.
    not_in_file: Vec<String>,
}

pub async fn export(caller: &Caller, supervisor_id: SupervisorId, only: Option<RoadmapId>) -> Result<String> {
    caller.require(Permission::Read)?;
    caller.supervisor(&caller.app.db, supervisor_id).await?;
    let task_graph = TaskGraph::load(caller.scope, &caller.app.db, supervisor_id).await?;
    let own = task_graph.roadmaps.values().filter(|it| {
        it.supervisor_id == supervisor_id && only.map_or(it.retired_at.is_none(), |id| it.id == id)
    });
    let roadmaps = own.map(|roadmap| Section {
        name: roadmap.name.clone(),
        renamed_from: None,
        description: roadmap.description.clone(),
        tasks: (task_graph.own().filter(|task| task.roadmap_id == Some(roadmap.id)))
            .map(|task| ExportedTask {
                spec: TaskSpec::of(&task_graph, task),
                status: Some(task.status).filter(|it| IMPORTABLE_STATUSES.contains(it)),
            })
            .collect(),
    });
    let file = File { roadmaps: roadmaps.collect() };
    if let Some(id) = only.filter(|_| file.roadmaps.is_empty()) {
        return Err(Error::not_found(format!("this supervisor has no roadmap with the id {id}")));
    }
    to_yaml(&file)
}

pub async fn import(
    caller: &Caller,
    supervisor_id: SupervisorId,
    source: &str,
    dry_run: bool,
) -> Result<ImportReport> {
    let tx = super::begin(caller).await?;
    supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
    let mut draft = Draft::open(caller, &tx, supervisor_id).await?;
    let mut roadmaps = HashSet::new();
    let mut named = HashSet::new();
    let mut report = ImportReport::default();
    for section in parse_sections(source)? {
        let place = format!("roadmap `{}`", clip(&section.name, 100));
        if let Some(former) = &section.renamed_from
            && draft.rename_roadmap(former, &section.name).map_err(|error| error.at(&place))?
        {
            report.changed.push(format!("{} (renamed from {former})", section.name));
        }
        let (id, tasks) = import_section(&mut draft, section).map_err(|error| error.at(&place))?;
        if !roadmaps.insert(id) {
            return Err(Error::invalid("name", "is given twice").at(&place));
        }
        named.extend(tasks);
    }
    draft.link(&tx).await?;
    if draft.changes_status_or_ruling() {
        caller.require_approver("close a planned task")?;
    }

    for task in draft.task_graph.own().filter(|task| task.roadmap_id.is_some_and(|id| roadmaps.contains(&id)))
    {
        let label = draft.task_graph.label(task.id);
        match draft.change_of(task.id) {
            Change::Added => report.added.push(label),
            Change::Edited => report.changed.push(label),
            Change::None if named.contains(&task.id) => report.unchanged += 1,
            Change::None => report.not_in_file.extend((!task.status.has_ended()).then_some(label)),
        }
    }
    if !dry_run {
        draft.store(&tx).await?;
        tx.commit().await?;
    }
    Ok(report)
}

fn parse_sections(source: &str) -> Result<Vec<Section<Value>>> {
    let documents = watchbill_policy::read_values(source)
        .map_err(|fault| Error::invalid("file", format!("is not valid YAML: {fault}")))?;
    if documents.is_empty() {
        return Err(Error::invalid("file", "is empty"));
    }
    let mut sections = Vec::new();
    for document in documents {
        if document.get("roadmaps").is_none() {
            return Err(Error::invalid("file", "must hold mappings with `roadmaps`"));
        }
        sections.extend(decode::<File<Value>>(document)?.roadmaps);
    }
    Ok(sections)
}

fn import_section(draft: &mut Draft, section: Section<Value>) -> Result<(RoadmapId, Vec<TaskId>)> {
    let roadmap = draft.put_roadmap(section.name, section.description)?;
    let read_task = |(place, mut task): (usize, Value)| {
        let place = format!("task {}", place + 1);
        let fields =
            task.as_object_mut().ok_or_else(|| Error::invalid(&place, "must be a mapping with a `title`"))?;
        let status =
            serde_json::from_value::<Option<TaskStatus>>(fields.remove("status").unwrap_or(json!(null)));
        match status {
            Ok(status) if status.is_none_or(|status| IMPORTABLE_STATUSES.contains(&status)) => {
                Ok((decode::<TaskSpec>(task).map_err(|error| error.at(&place))?, status))
            }
            _ => Err(Error::invalid("status", "must be COMPLETED or REJECTED, or be left out").at(&place)),
        }
    };
    let tasks = section.tasks.into_iter().enumerate().map(read_task);
    let (specs, statuses): (Vec<_>, Vec<_>) = tasks.collect::<Result<_>>()?;
    let ids = draft.put_tasks(roadmap.id, specs)?;
    for (id, status) in ids.iter().zip(statuses) {
        let task = draft.edit(*id)?;
        task.status = status.unwrap_or(task.status);
    }
    Ok((roadmap.id, ids))
}
