//! The dialogs that make and change a supervisor.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{
        self,
        supervisors::{
            self, CreateSupervisor, CreateSupervisorInput, DeleteSupervisor, Destination, MaskingInput,
            MoveSupervisor, NewMasking, NewSupervisor, Node, Sensitive, SetMasking, SupervisorChange,
            UpdateSupervisor, UpdateSupervisorInput,
        },
        types::ById,
    },
    query::Submission,
    store::Store,
    ui::{
        Control::*,
        Dialog, Field, Setting, SupervisorSelect, chosen,
        editing::{confirm_removal, form_dialog, leaving_to},
    },
};

const NEW: &[Setting] = &[
    Setting("name", "Name", Line, ""),
    Setting("description", "Description", Line, ""),
    Setting(
        "parentId",
        "Parent",
        Supervisor("None: make it a root"),
        "Its policies, budgets and settings hold below it.",
    ),
];
#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("name", "Name", Line, ""),
    Setting("description", "Description", Line, ""),
    Setting("config.heartbeatIntervalSeconds", "Seconds between heartbeats", Number, "10 to 300. Any blank number is inherited."),
    Setting("config.policyEvaluationIntervalSeconds", "Seconds between evaluations", Number, "1 to 60."),
    Setting("config.alertCorrelationWindowSeconds", "Seconds within which alerts are grouped", Number, "60 to 3,600."),
    Setting("config.escalationTimeoutSeconds", "Seconds until an alert is escalated", Number, "10 to 86,400."),
    Setting("config.interventionTimeoutSeconds", "Seconds until a command times out", Number, "60 to 3,600."),
    Setting("config.maxConcurrentInterventions", "Interventions at once", Number, "1 to 100."),
    Setting("config.maxHierarchyDepth", "Levels in the tree", Number, "1 to 10."),
    Setting("config.policyLearningRate", "Learning rate", Number, "0.01 to 0.5."),
];
const MASKING: &[Setting] = &[
    Setting("CARD_NUMBER", "Card numbers", Flag, ""),
    Setting("EMAIL", "Email addresses", Flag, ""),
    Setting("SECRET", "Keys and tokens", Flag, ""),
    Setting("paths", "Paths", Names, "One to a line, such as tool.args.card."),
    Setting(
        "regexes",
        "Regular expressions",
        Names,
        "One to a line. Events that are stored already stay as they are.",
    ),
];

pub fn create(close: Callback<()>) -> AnyView {
    let save = |store, input| {
        api::run(store, CreateSupervisor::build(NewSupervisor { input: CreateSupervisorInput(input) }))
    };
    form_dialog(("New supervisor".to_owned(), "Create"), (NEW, Value::Null), close, save, drop)
}

pub fn settings(known: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let initial = json!({"name": known.node.name, "description": known.description, "config": known.config});
    let save = move |store, mut input: Value| {
        input["config"] = input.get("config").cloned().unwrap_or(json!({}));
        api::run(
            store,
            UpdateSupervisor::build(SupervisorChange {
                id: known.node.id.clone(),
                input: UpdateSupervisorInput(input),
            }),
        )
    };
    form_dialog((format!("Settings of {}", known.node.name), "Save"), (SETTINGS, initial), close, save, drop)
}

pub fn masking(known: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let patterns = [Sensitive::CardNumber, Sensitive::Email, Sensitive::Secret]
        .map(|pattern| (pattern, crate::format::word(&pattern)));
    let mut initial = json!({"paths": known.masking.paths, "regexes": known.masking.regexes});
    patterns.iter().for_each(|(pattern, key)| initial[key] = known.masking.patterns.contains(pattern).into());
    let save = move |store, typed: Value| {
        let patterns =
            Vec::from_iter(patterns.iter().filter(|(_, key)| typed[key] == true).map(|(pattern, _)| pattern));
        let input =
            MaskingInput(json!({"paths": typed["paths"], "regexes": typed["regexes"], "patterns": patterns}));
        api::run(store, SetMasking::build(NewMasking { id: known.node.id.clone(), input }))
    };
    form_dialog((format!("Masking under {}", known.node.name), "Save"), (MASKING, initial), close, save, drop)
}

pub fn delete(supervisors::Supervisor { node, .. }: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let leave = leaving_to("/fleet");
    confirm_removal(
        format!("Delete {}?", node.name),
        "It must have nothing left under it.",
        close,
        move |store| {
            let request = api::run(store, DeleteSupervisor::build(ById { id: node.id.clone() }));
            async move { request.await.map(|_| leave.try_run(())) }
        },
    )
}

#[component]
pub fn Move(node: Node, #[prop(into)] on_close: Callback<()>) -> impl IntoView {
    let (store, submission, parent) = (Store::get(), Submission::default(), RwSignal::new(String::new()));
    let send = move || {
        let request = MoveSupervisor::build(Destination { id: node.id.clone(), parent_id: chosen(parent) });
        submission.send(store, api::run(store, request), move |_| on_close.run(()));
    };
    view! {
        <Dialog title=format!("Move {}", node.name) confirm="Move".to_owned() submission on_submit=send on_close>
            <p class="muted">"All that is below it moves too. The policies, budgets and halts above its old place stop applying, and those above its new one start."</p>
            <Field label="New parent"><SupervisorSelect value=parent none="None: make it a root" /></Field>
        </Dialog>
    }
}
