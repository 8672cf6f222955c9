//! Intake: turns a request in plain words into planned tasks. It calls no model, and starts no work.

mod prerequisites;
mod sizing;
mod words;

use async_graphql::{Enum, InputObject, SimpleObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission},
    encoding::null_as_default,
    error::{Error, Result},
};
use watchbill_entity::{
    Id, RoadmapId, SupervisorId, TaskId,
    planning::{Effort, Provenance},
    task,
};
use watchbill_policy::Digest;
use watchbill_supervision::tasks;

use self::words::WordSet;
use super::{
    draft::Draft,
    items::{GraphAnalysis, Link, WorkItem},
    spec::TaskSpec,
    task_graph::{planning, planning_mut},
};

/// Two texts with at least this likeness are treated as the same work.
const SAME_WORK_THRESHOLD: f64 = 0.6;
const MAX_MATCHES: usize = 5;
const MAX_PIECES: usize = 100;
const INBOX: &str = "Inbox";
const SOURCE: &str = "intake";

/// A request in plain words. All else is optional, and overrides what the wording suggests.
#[derive(Default, Deserialize, JsonSchema, InputObject)]
#[serde(deny_unknown_fields)]
pub struct IntakeInput {
    /// What is wanted.
    pub request: String,
    /// The roadmap's name; it is made if need be. The default is the one with most words in common, or else `Inbox`.
    pub roadmap: Option<String>,
    /// Plan it even though existing work matches.
    #[serde(default)]
    #[graphql(default)]
    pub insist: bool,
    /// Say what would be planned, and store nothing.
    #[serde(default)]
    #[graphql(default)]
    pub dry_run: bool,
    /// The effort of each task that gives none.
    pub effort: Option<Effort>,
    /// The priority of each task that gives none, from 0 to 100.
    pub priority: Option<i32>,
    /// The capability of each task that gives none.
    pub capability: Option<String>,
    /// What all of it waits for. Each is `key`, `roadmap/key`, or any task's UUID.
    #[serde(default, deserialize_with = "null_as_default")]
    #[graphql(default)]
    pub depends_on: Vec<String>,
    /// Your own sizing: one task, or several that depend on each other by `id`.
    #[serde(default, deserialize_with = "null_as_default")]
    #[graphql(default)]
    pub breakdown: Vec<TaskSpec>,
}

/// What intake made of a request.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum IntakeOutcome {
    /// Existing work matches, so nothing was made.
    Duplicate,
    /// One task.
    Task,
    /// Several.
    Proposal,
}

/// Existing work that is like a request.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct IntakeMatch {
    /// The task.
    pub task: Link,
    /// The share of words in common, from 0 to 1.
    pub likeness: f64,
}

/// What intake did.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct IntakeReport {
    /// What it made of the request.
    pub outcome: IntakeOutcome,
    /// Existing work that matches, closest first.
    pub matches: Vec<IntakeMatch>,
    /// The roadmap's name.
    pub roadmap: Option<String>,
    /// Why it was sized and slotted so.
    pub notes: Vec<String>,
    /// What was planned, each with what blocks it. None of it starts before it is approved.
    pub tasks: Vec<WorkItem>,
}

/// A task to create, and whether it depends on the one before it.
type NewTask = (TaskSpec, bool);

/// An existing task, with the stemmed words of its title and of its whole text, to match requests against.
struct ExistingTask {
    task: task::Model,
    title: WordSet,
    whole: WordSet,
}

pub async fn intake(
    caller: &Caller,
    supervisor_id: SupervisorId,
    mut input: IntakeInput,
) -> Result<IntakeReport> {
    caller.require(Permission::Operate)?;
    caller.supervisor(&caller.app.db, supervisor_id).await?;
    input.request = caller
        .app
        .config
        .limits
        .required_text("request", input.request)?
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    if WordSet::of(&input.request).len() == 0 {
        return Err(Error::invalid("request", "must say what is wanted"));
    }
    let queued = tasks::unplanned_in_queue(&caller.app.db, supervisor_id).await?;
    let (task_graph, (matches, mut notes, made)) =
        super::change(caller, supervisor_id, input.dry_run, |draft| {
            let existing = existing_tasks(draft, queued);
            let (mut specs, mut notes) = split_into_tasks(draft, &mut input, &existing)?;
            specs.iter_mut().for_each(|(spec, _)| apply_defaults(spec, &input));
            let finding =
                Digest::of(&json!(input.request.to_lowercase().split_whitespace().collect::<Vec<_>>()))
                    .to_string();
            let matches = matches(&existing, &input.request, &finding, &specs);
            if !matches.is_empty() && !input.insist {
                return Ok((matches, Vec::new(), Vec::new()));
            }
            let (name, why) = choose_roadmap(draft, &input, &existing);
            let roadmap = draft.put_roadmap(name, None).map_err(|error| error.at("roadmap"))?;
            notes.push(why);
            let provenance = Provenance {
                source: SOURCE.to_owned(),
                finding_ids: vec![finding],
                generator: draft.by.clone(),
            };
            Ok((matches, notes, add_tasks(draft, roadmap.id, specs, &provenance)?))
        })
        .await?;

    let analysis = GraphAnalysis::of(&task_graph);
    let outcome = match made.len() {
        0 => IntakeOutcome::Duplicate,
        1 => IntakeOutcome::Task,
        _ => IntakeOutcome::Proposal,
    };
    notes.extend(
        made.is_empty()
            .then(|| "Existing work matches, so nothing was made. Insist to plan it anyway.".to_owned()),
    );
    Ok(IntakeReport {
        outcome,
        matches: matches
            .iter()
            .map(|(task, likeness)| IntakeMatch { task: analysis.link(task), likeness: *likeness })
            .collect(),
        roadmap: made
            .first()
            .and_then(|id| Some(task_graph.roadmap_name(task_graph.tasks.get(id)?)?.to_owned())),
        notes,
        tasks: analysis.items(&made),
    })
}

fn existing_tasks(draft: &Draft, queued: Vec<task::Model>) -> Vec<ExistingTask> {
    let with_words = |task: task::Model| ExistingTask {
        title: WordSet::of(&task.title),
        whole: WordSet::of(&format!("{} {}", task.title, task.description.as_deref().unwrap_or_default())),
        task,
    };
    draft.task_graph.planned().cloned().chain(queued).map(with_words).collect()
}

/// Splits the request into tasks. Also returns notes that tell the user how it was split.
fn split_into_tasks(
    draft: &Draft,
    input: &mut IntakeInput,
    existing: &[ExistingTask],
) -> Result<(Vec<NewTask>, Vec<String>)> {
    let sizing::Split { pieces, shared, priority, how } = sizing::split(&input.request);
    if (if input.breakdown.is_empty() { pieces.len() } else { input.breakdown.len() }) > MAX_PIECES {
        return Err(Error::invalid("request", format!("must come to at most {MAX_PIECES} tasks")));
    }
    if !input.breakdown.is_empty() {
        let given = input.breakdown.drain(..).map(|spec| (spec, false));
        return Ok((given.collect(), vec!["It is sized as you gave it.".to_owned()]));
    }
    let mut notes = vec![how.to_owned()];
    input.depends_on.extend(prerequisites::extract(draft, existing, &shared, &mut notes).0);
    let spec = |piece: sizing::Piece| {
        let (depends_on, rest) = prerequisites::extract(draft, existing, &piece.text, &mut notes);
        // The other pieces stay out of it, since a person may reject one of them.
        let in_context = format!("{}\n\nPart of this request:\n{}", piece.text, shared.trim_end());
        let priority = sizing::priority(&piece.text).or(priority);
        let fits = !shared.trim().is_empty() && in_context.chars().count() <= draft.config.limits.text_chars;
        let spec = TaskSpec {
            title: sizing::title(if WordSet::of(&rest).len() > 0 { &rest } else { &piece.text }),
            description: Some(if fits { in_context } else { piece.text }),
            effort: input.effort.or(Some(sizing::effort(&rest))),
            priority: input.priority.or(priority),
            depends_on,
            ..TaskSpec::default()
        };
        (spec, piece.follows)
    };
    Ok((pieces.into_iter().map(spec).collect(), notes))
}

/// The existing tasks that are like the request, closest first, each with its likeness.
fn matches(
    existing: &[ExistingTask],
    request: &str,
    finding: &str,
    specs: &[NewTask],
) -> Vec<(task::Model, f64)> {
    let titles: Vec<WordSet> = specs.iter().map(|(spec, _)| WordSet::of(&spec.title)).collect();
    let whole = WordSet::of(request);
    let likeness = |it: &ExistingTask| {
        let origin = planning(&it.task).provenance.as_ref();
        if origin.is_some_and(|origin| origin.source == SOURCE && origin.finding_ids == [finding]) {
            return 1.0;
        }
        let by_title = titles.iter().map(|title| it.title.likeness(title));
        let is_prerequisite = specs.iter().any(|(spec, _)| spec.depends_on.contains(&it.task.id.to_string()));
        by_title.chain((!is_prerequisite).then(|| it.whole.likeness(&whole))).fold(0.0, f64::max)
    };
    let mut found: Vec<_> = existing
        .iter()
        .map(|it| (&it.task, likeness(it)))
        .filter(|(_, it)| *it >= SAME_WORK_THRESHOLD)
        .collect();
    found.sort_by(|a, b| b.1.total_cmp(&a.1));
    found
        .into_iter()
        .take(MAX_MATCHES)
        .map(|(task, likeness)| (task.clone(), (likeness * 100.0).round() / 100.0))
        .collect()
}

/// Chooses the roadmap for the request. Returns its name, and a note that says why.
fn choose_roadmap(draft: &Draft, input: &IntakeInput, existing: &[ExistingTask]) -> (String, String) {
    if let Some(name) = &input.roadmap {
        let why = if draft.roadmap_named(name).is_some() {
            "It is in the roadmap that you named."
        } else {
            "The roadmap that you named is new."
        };
        return (name.clone(), why.to_owned());
    }
    let request = WordSet::of(&input.request);
    let own = draft
        .task_graph
        .roadmaps
        .values()
        .filter(|it| it.supervisor_id == draft.task_graph.supervisor_id && it.name != INBOX);
    let fits = own.map(|roadmap| {
        let heading =
            WordSet::of(&format!("{} {}", roadmap.name, roadmap.description.as_deref().unwrap_or_default()));
        let tasks = existing.iter().filter(|it| it.task.roadmap_id == Some(roadmap.id));
        (
            2 * heading.shared_with(&request)
                + tasks.map(|it| it.title.shared_with(&request)).max().unwrap_or(0),
            roadmap,
        )
    });
    // One word shared with one task, such as "add", is too weak a match.
    match fits.filter(|(fit, _)| *fit >= 2).max_by_key(|(fit, _)| *fit) {
        Some((_, roadmap)) => {
            (roadmap.name.clone(), format!("{} is the roadmap with most words in common.", roadmap.name))
        }
        None => (INBOX.to_owned(), format!("No roadmap fits, so it is in {INBOX}.")),
    }
}

fn apply_defaults(spec: &mut TaskSpec, input: &IntakeInput) {
    spec.effort = spec.effort.or(input.effort);
    spec.priority = spec.priority.or(input.priority);
    spec.capability = spec.capability.take().or(input.capability.clone());
    spec.depends_on.extend(input.depends_on.iter().cloned());
}

fn add_tasks(
    draft: &mut Draft,
    roadmap_id: RoadmapId,
    specs: Vec<NewTask>,
    provenance: &Provenance,
) -> Result<Vec<TaskId>> {
    let mut made = Vec::<TaskId>::new();
    for (place, (mut spec, follows)) in specs.into_iter().enumerate() {
        let place = format!("task {}", place + 1);
        let key = spec.id.clone().unwrap_or_else(|| draft.unused_key(roadmap_id, &spec.title));
        if draft.in_roadmap(Some(roadmap_id), &key).is_some() {
            return Err(Error::duplicate(
                "id",
                format!("the roadmap has a task with the id `{key}` already"),
            )
            .at(&place));
        }
        spec.depends_on.extend(made.last().filter(|_| follows).map(Id::to_string));
        let task =
            draft.add(Id::generate(), Some(roadmap_id), key, spec).map_err(|error| error.at(&place))?;
        planning_mut(task).provenance = Some(provenance.clone());
        made.push(task.id);
    }
    Ok(made)
}
