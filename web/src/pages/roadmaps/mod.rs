//! The list of roadmaps, and the dialog that edits roadmaps as YAML.

mod detail;
mod graph;
pub mod intake;
pub mod work;

use cynic::{MutationBuilder, QueryBuilder};
pub use detail::Roadmap;
use leptos::prelude::*;

use crate::{
    api::{
        self,
        roadmaps::{After, File, Import, ImportReport, RoadmapList, RoadmapRow, WorkStage},
        types::{Id, Role},
    },
    paths::roadmap_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Button, ButtonVariant, Dialog, Empty, Field, PageHeader, Pager, SupervisorSelect, Table, Tabs,
        supervisor_link, url_parameter, when_loaded,
    },
};

const STARTER: &str = "roadmaps:
  - name: My roadmap
    tasks:
      - id: first
        title: The first thing
        effort: S
      - id: second
        title: What follows it
        depends_on: [first]
        acceptance: [How to tell that it is done]
";

#[component]
pub fn Roadmaps() -> impl IntoView {
    let store = Store::get();
    let writing = RwSignal::new(None);
    let after = url_parameter("after");
    let show = url_parameter("show");
    let query =
        Query::new(move || RoadmapList::build(After { retired: show.get().is_some(), after: after.get() }));
    view! {
        <PageHeader title="Roadmaps" about="Planned work. None of it starts until it is approved in a digest.">
            <Tabs parameter="show" choices=&[("", "In use"), ("retired", "Retired")] />
            <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Operator) on_press=move || writing.set(Some(STARTER.to_owned()))>"New or import"</Button>
        </PageHeader>
        <div class="card">{when_loaded(query, move |RoadmapList { roadmaps }| view! { {table(roadmaps.nodes, show.get().is_some())} <Pager page=roadmaps.page_info /> })}</div>
        {editor(None, writing)}
    }
}

fn table(roadmaps: Vec<RoadmapRow>, are_retired: bool) -> AnyView {
    if roadmaps.is_empty() && are_retired {
        return view! { <Empty title="No retired roadmaps">"A roadmap can be retired once all of its tasks have ended."</Empty> }.into_any();
    }
    if roadmaps.is_empty() {
        return view! { <Empty title="No roadmaps yet">"Import one, or ask for work on the " <a href="/digest">"digest"</a> "."</Empty> }.into_any();
    }
    let row = |roadmap: RoadmapRow| {
        let stages = [WorkStage::Ready, WorkStage::InFlight, WorkStage::Blocked, WorkStage::Done];
        let counts = stages.map(|stage| roadmap.items.iter().filter(|item| item.stage == stage).count());
        view! {
            <tr>
                <td><a class="name" href=roadmap_path(&roadmap.id)>{roadmap.name}</a><small>{roadmap.description}</small></td>
                <td>{roadmap.supervisor.map(supervisor_link)}</td>
                {counts.map(|count| view! { <td class="number" class:muted=count == 0>{count}</td> })}
            </tr>
        }
    };
    view! { <Table headings=&["Roadmap", "Supervisor", "Ready#", "In flight#", "Blocked#", "Done#"]>{roadmaps.into_iter().map(row).collect_view()}</Table> }.into_any()
}

/// A dialog that edits and imports the YAML in `writing`. It is open while `writing` is `Some`.
fn editor(supervisor_id: Option<Id>, writing: RwSignal<Option<String>>) -> AnyView {
    let open = move |first: String| {
        let store = Store::get();
        let submission = Submission::default();
        let source = RwSignal::new(first);
        let is_new = supervisor_id.is_none();
        let supervisor = RwSignal::new(supervisor_id.clone().map(|id| id.0).unwrap_or_default());
        let send = move || {
            let file = File { supervisor_id: Id(supervisor.get_untracked()), source: source.get_untracked() };
            submission.send(store, api::run(store, Import::build(file)), move |answer| {
                let ImportReport { added, changed, not_in_file } = answer.import_roadmaps;
                let left = if not_in_file.is_empty() {
                    String::new()
                } else {
                    format!(" Left as they are: {}.", not_in_file.join(", "))
                };
                store.show_notice(format!("{} added, {} changed.{left}", added.len(), changed.len()), false);
                writing.set(None);
            });
        };
        view! {
            <Dialog title="Roadmaps as YAML".to_owned() confirm="Save".to_owned() disabled_reason=store.missing_role(Role::Operator) submission on_submit=send on_close=move || writing.set(None)>
                {is_new.then(|| view! { <Field label="Supervisor"><SupervisorSelect value=supervisor none="Choose one" required=true /></Field> })}
                <Field label="YAML" name="file" hint="Tasks are added and rewritten by id. To drop one, reject it.">
                    <textarea class="code wide" rows="18" spellcheck="false" required bind:value=source></textarea>
                </Field>
            </Dialog>
        }
    };
    (move || writing.get().map(|first| untrack(|| open(first).into_any()))).into_any()
}
