//! The tasks that a request says must come first.

use watchbill_entity::task::{self, TaskStatus};
use watchbill_policy::clip;

use super::{Known, SAME_WORK, sizing, words::Words};
use crate::roadmaps::draft::Draft;

/// Their ids, and the text without the clauses that name them. Each reading, and each failure to read, gets a note.
pub fn in_text(draft: &Draft, known: &[Known], text: &str, notes: &mut Vec<String>) -> (Vec<String>, String) {
    let (mut ids, mut rest) = (Vec::new(), text.to_owned());
    for (what, clause) in sizing::conditions(text) {
        // "And" may join two tasks, or be part of one's title.
        let apart: Vec<_> = what.split(" and ").map(|part| (part, named_by(draft, known, part))).collect();
        let (whole, are_all_tasks) =
            (named_by(draft, known, what), apart.iter().all(|(_, found)| found.is_ok()));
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

/// The one task that a phrase names, by its key or in words.
fn named_by<'a>(draft: &Draft, known: &'a [Known], phrase: &str) -> Result<&'a task::Model, String> {
    let reference = phrase.trim_matches(['`', '"', '\'', ' ']);
    let by_key: Vec<&task::Model> = known
        .iter()
        .map(|it| &it.task)
        .filter(|task| task.key.as_deref() == Some(reference) || draft.board.label(task.id) == reference)
        .collect();
    let found = if by_key.is_empty() && (reference.contains(' ') || !reference.contains('/')) {
        closest(known, phrase)
    } else {
        by_key
    };
    match found.as_slice() {
        [] => Err("names no task".to_owned()),
        [only] => Ok(only),
        several => Err(format!(
            "could be {}",
            several.iter().take(5).map(|task| draft.board.label(task.id)).collect::<Vec<_>>().join(" or ")
        )),
    }
}

fn closest<'a>(known: &'a [Known], phrase: &str) -> Vec<&'a task::Model> {
    let words = Words::of(phrase);
    let live =
        known.iter().filter(|it| !it.task.status.has_ended() || it.task.status == TaskStatus::Completed);
    let scored: Vec<(f64, &task::Model)> = live.map(|it| (it.title.likeness(&words), &it.task)).collect();
    let best = scored.iter().map(|(likeness, _)| *likeness).fold(SAME_WORK, f64::max);
    scored.into_iter().filter(|(likeness, _)| *likeness >= best).map(|(_, task)| task).collect()
}
