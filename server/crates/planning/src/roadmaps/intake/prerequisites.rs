//! Finds the existing tasks that a request names as prerequisites, as in "after the migration is done".

use watchbill_entity::task::{self, TaskStatus};
use watchbill_policy::clip;

use super::{ExistingTask, SAME_WORK_THRESHOLD, sizing, words::WordSet};
use crate::roadmaps::draft::Draft;

/// Returns the ids of the prerequisites that `text` names, and the text without the clauses that named them. Adds a
/// note for each phrase, saying which task it was taken to mean or why none was.
pub fn extract(
    draft: &Draft,
    existing: &[ExistingTask],
    text: &str,
    notes: &mut Vec<String>,
) -> (Vec<String>, String) {
    let mut ids = Vec::new();
    let mut rest = text.to_owned();
    for (what, clause) in sizing::conditions(text) {
        // "And" may join two tasks, or be part of one's title.
        let apart: Vec<_> =
            what.split(" and ").map(|part| (part, resolve_phrase(draft, existing, part))).collect();
        let whole = resolve_phrase(draft, existing, what);
        let are_all_tasks = apart.iter().all(|(_, found)| found.is_ok());
        let readings =
            if !are_all_tasks && whole.is_ok() && !what.contains('/') { vec![(what, whole)] } else { apart };
        if readings.iter().all(|(_, found)| found.is_ok()) {
            rest = rest.replacen(clause, if clause.ends_with('\n') { "\n" } else { " " }, 1);
        }
        for (phrase, found) in readings {
            let phrase = clip(phrase, 100);
            notes.push(match found {
                Ok(task) => {
                    ids.push(task.id.to_string());
                    format!("“{phrase}” is taken to mean the task “{}”.", task.title)
                }
                Err(why) => format!("Nothing waits for “{phrase}”, which {why}."),
            });
        }
    }
    (ids, rest)
}

/// Finds the one task that a phrase names, by its key or by likeness to its title. The error completes a sentence
/// for the user.
fn resolve_phrase<'a>(
    draft: &Draft,
    existing: &'a [ExistingTask],
    phrase: &str,
) -> Result<&'a task::Model, String> {
    let reference = phrase.trim_matches(['`', '"', '\'', ' ']);
    let by_key: Vec<&task::Model> = existing
        .iter()
        .map(|it| &it.task)
        .filter(|task| task.key.as_deref() == Some(reference) || draft.task_graph.label(task.id) == reference)
        .collect();
    let found = if by_key.is_empty() && (reference.contains(' ') || !reference.contains('/')) {
        closest(existing, phrase)
    } else {
        by_key
    };
    match found.as_slice() {
        [] => Err("names no task".to_owned()),
        [only] => Ok(only),
        several => Err(format!(
            "could be {}",
            several
                .iter()
                .take(5)
                .map(|task| draft.task_graph.label(task.id))
                .collect::<Vec<_>>()
                .join(" or ")
        )),
    }
}

fn closest<'a>(existing: &'a [ExistingTask], phrase: &str) -> Vec<&'a task::Model> {
    let words = WordSet::of(phrase);
    let live =
        existing.iter().filter(|it| !it.task.status.has_ended() || it.task.status == TaskStatus::Completed);
    let scored: Vec<(f64, &task::Model)> = live.map(|it| (it.title.likeness(&words), &it.task)).collect();
    let best = scored.iter().map(|(likeness, _)| *likeness).fold(SAME_WORK_THRESHOLD, f64::max);
    scored.into_iter().filter(|(likeness, _)| *likeness >= best).map(|(_, task)| task).collect()
}
