//! Draws a roadmap's dependency graph, with each task to the right of those it depends on.

use std::collections::HashMap;

use leptos::prelude::*;

use crate::{
    api::{
        roadmaps::{WorkItem, WorkStage},
        tasks::TaskStatus,
        types::Id,
    },
    format::{enum_name, title},
    paths::task_path,
};

const WIDTH: usize = 200;
const HEIGHT: usize = 68;
const COLUMN: usize = WIDTH + 56;
const ROW: usize = HEIGHT + 16;
const MARGIN: usize = 16;

struct Node {
    id: Id,
    title: String,
    note: String,
    class: &'static str,
    is_done: bool,
    /// The indexes of the nodes that this one depends on.
    dependencies: Vec<usize>,
}

/// A node for each of the roadmap's tasks, followed by one for each outside task that they depend on.
fn nodes(items: &[WorkItem]) -> Vec<Node> {
    let own = |item: &WorkItem| Node {
        id: item.id.clone(),
        title: item.title.clone(),
        note: match item.stage {
            WorkStage::Ready | WorkStage::Blocked if item.status.is_unapproved() => {
                format!("{}, not approved", title(&enum_name(&item.stage)))
            }
            WorkStage::Dropped => title(&enum_name(&item.status)),
            stage => title(&enum_name(&stage)),
        },
        class: match item.stage {
            WorkStage::Done | WorkStage::InFlight => "task-box good",
            WorkStage::Ready => "task-box info",
            WorkStage::Blocked => "task-box warn",
            WorkStage::Dropped => "task-box bad",
            WorkStage::Deferred => "task-box plain",
        },
        is_done: item.stage == WorkStage::Done,
        dependencies: Vec::new(),
    };
    let mut nodes: Vec<Node> = items.iter().map(own).collect();
    let mut places: HashMap<&Id, usize> =
        items.iter().enumerate().map(|(place, item)| (&item.id, place)).collect();
    for (later, link) in items
        .iter()
        .enumerate()
        .flat_map(|(place, item)| item.depends_on.iter().map(move |link| (place, link)))
    {
        let earlier = *places.entry(&link.id).or_insert_with(|| {
            nodes.push(Node {
                id: link.id.clone(),
                title: link.title.clone(),
                note: format!("{} · {}", title(&enum_name(&link.status)), link.label),
                class: "task-box plain foreign",
                is_done: link.status == TaskStatus::Completed,
                dependencies: Vec::new(),
            });
            nodes.len() - 1
        });
        nodes[later].dependencies.push(earlier);
    }
    nodes
}

/// Gives each node a column and row: to the right of all its dependencies, in the first free row at or below their
/// average.
fn lay_out(nodes: &[Node]) -> Vec<(usize, usize)> {
    let mut places: Vec<Option<(usize, usize)>> = vec![None; nodes.len()];
    for column in 0..nodes.len() {
        let height = |node: &Node| {
            Some(
                node.dependencies.iter().map(|earlier| Some(places[*earlier]?.1)).sum::<Option<usize>>()?
                    / node.dependencies.len().max(1),
            )
        };
        let unplaced = nodes.iter().enumerate().filter(|(place, _)| places[*place].is_none());
        let mut next: Vec<(usize, usize)> =
            unplaced.filter_map(|(place, node)| Some((height(node)?, place))).collect();
        if next.is_empty() {
            break;
        }
        next.sort_unstable();
        let mut free = 0;
        for (wanted, place) in next {
            places[place] = Some((column, wanted.max(free)));
            free = wanted.max(free) + 1;
        }
    }
    places.into_iter().map(Option::unwrap_or_default).collect()
}

pub fn graph(items: &[WorkItem]) -> AnyView {
    let nodes = nodes(items);
    let corners: Vec<(usize, usize)> = lay_out(&nodes)
        .into_iter()
        .map(|(column, row)| (MARGIN + column * COLUMN, MARGIN + row * ROW))
        .collect();
    let width = corners.iter().map(|(x, _)| x + WIDTH + MARGIN).max().unwrap_or(0);
    let height = corners.iter().map(|(_, y)| y + HEIGHT + MARGIN).max().unwrap_or(0);
    let edge = |(earlier, later): (usize, usize)| {
        let (x1, y1) = (corners[earlier].0 + WIDTH, corners[earlier].1 + HEIGHT / 2);
        let (x2, y2) = (corners[later].0, corners[later].1 + HEIGHT / 2);
        let bend = (COLUMN - WIDTH) / 2;
        let line = format!(
            "M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}m-6 -4l6 4l-6 4",
            x1 + bend,
            x2.saturating_sub(bend)
        );
        view! { <path class="edge" class:met=nodes[earlier].is_done d=line /> }
    };
    let edges = nodes
        .iter()
        .enumerate()
        .flat_map(|(later, node)| node.dependencies.iter().map(move |earlier| (*earlier, later)));
    let edges: Vec<_> = edges.map(edge).collect();
    let card = |(node, (x, y)): (Node, (usize, usize))| {
        view! {
            <a class=node.class class:done=node.is_done href=task_path(&node.id) title=node.title.clone() style:left=format!("{x}px") style:top=format!("{y}px")>
                <span>{node.title.clone()}</span>
                <small>{node.note}</small>
            </a>
        }
    };
    view! {
        <div class="graph" role="group" aria-label="Dependency graph">
            <svg width=width height=height aria-hidden="true">{edges}</svg>
            {nodes.into_iter().zip(corners).map(card).collect_view()}
        </div>
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(dependencies: &[usize]) -> Node {
        let dependencies = dependencies.to_vec();
        Node {
            id: Id(String::new()),
            title: String::new(),
            note: String::new(),
            class: "",
            is_done: false,
            dependencies,
        }
    }

    #[test]
    fn a_task_stands_to_the_right_of_all_that_it_depends_on() {
        assert_eq!(
            lay_out(&[node(&[1, 2]), node(&[]), node(&[1]), node(&[])]),
            [(2, 0), (0, 0), (1, 0), (0, 1)]
        );
    }
}
