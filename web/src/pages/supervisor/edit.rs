//! The dialogs that create, configure, move and delete a supervisor.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::{
        self,
        supervisors::{
            self, CreateSupervisor, CreateSupervisorInput, DeleteSupervisor, Destination, GoesWith,
            LiftedByMove, MaskingInput, MoveSupervisor, NewCapture, NewMasking, NewSupervisor, Node,
            Sensitive, SetCapture, SetMasking, StopSupervisor, SupervisorChange, SupervisorConfigInput,
            UpdateSupervisor, UpdateSupervisorInput,
        },
        types::{ById, Id},
    },
    format::sentence_case,
    query::{Query, Submission},
    store::Store,
    ui::{
        ButtonVariant,
        Control::*,
        Dialog, Field, Setting, SettingsForm, SupervisorSelect,
        editing::{confirm_removal, form_dialog, navigate_to},
        when_loaded,
    },
};

const NEW: &[Setting] = &[
    Setting("name", "Name", Required, ""),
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
    Setting("name", "Name", Required, ""),
    Setting("description", "Description", Line, ""),
    Setting("config.heartbeatIntervalSeconds", "Seconds between heartbeats", Whole, "10 to 300. Any blank number is inherited."),
    Setting("config.policyEvaluationIntervalSeconds", "Seconds between evaluations", Whole, "1 to 60."),
    Setting("config.alertCorrelationWindowSeconds", "Seconds within which alerts are grouped", Whole, "60 to 3,600."),
    Setting("config.escalationTimeoutSeconds", "Seconds until an alert is escalated", Whole, "10 to 86,400."),
    Setting("config.interventionTimeoutSeconds", "Seconds until a command times out", Whole, "60 to 3,600."),
    Setting("config.maxConcurrentInterventions", "Interventions at once", Whole, "1 to 100."),
    Setting("config.maxHierarchyDepth", "Levels in the tree", Whole, "1 to 10."),
    Setting("config.policyLearningRate", "Learning rate", Number, "0.01 to 0.5."),
    Setting("config.modelRequestsPerMinute", "Model requests a minute", Whole, "For each agent, through the proxy."),
    Setting("config.modelTokensPerMinute", "Model tokens a minute", Whole, "For each agent, through the proxy."),
];
const MASKING: &[Setting] = &[
    Setting("CARD_NUMBER", "Card numbers", Flag, ""),
    Setting("EMAIL", "Email addresses", Flag, ""),
    Setting(
        "secrets",
        "Keys and tokens",
        Choice(&["INHERITED", "ALWAYS_MASKED", "STORED_AS_SENT"]),
        "They are masked unless a supervisor in line stores them as sent.",
    ),
    Setting("paths", "Paths", Names, "One to a line, such as tool.args.card."),
    Setting(
        "regexes",
        "Regular expressions",
        Names,
        "One to a line. Events that are stored already stay as they are.",
    ),
];

const CAPTURE: &[Setting] = &[Setting(
    "capture",
    "What is kept of conversations",
    Choice(&["INHERITED", "CALLS", "CONTENT"]),
    "Content adds messages and what tools returned, from the next event on. They are masked, and hidden from viewers.",
)];

pub fn create(close: Callback<()>) -> AnyView {
    let save = |store, form: SettingsForm| {
        let input = CreateSupervisorInput {
            name: form.line("name"),
            description: form.given("description"),
            parent_id: form.id("parentId"),
        };
        api::run(store, CreateSupervisor::build(NewSupervisor { input }))
    };
    form_dialog(("New supervisor".to_owned(), "Create"), (NEW, Value::Null), close, save, drop)
}

pub fn settings(known: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let initial = json!({"name": known.node.name, "description": known.description, "config": known.config});
    let save = move |store, form: SettingsForm| {
        let config = SupervisorConfigInput {
            heartbeat_interval_seconds: form.whole("config.heartbeatIntervalSeconds"),
            policy_evaluation_interval_seconds: form.whole("config.policyEvaluationIntervalSeconds"),
            alert_correlation_window_seconds: form.whole("config.alertCorrelationWindowSeconds"),
            max_hierarchy_depth: form.whole("config.maxHierarchyDepth"),
            intervention_timeout_seconds: form.whole("config.interventionTimeoutSeconds"),
            max_concurrent_interventions: form.whole("config.maxConcurrentInterventions"),
            escalation_timeout_seconds: form.whole("config.escalationTimeoutSeconds"),
            model_requests_per_minute: form.whole("config.modelRequestsPerMinute"),
            model_tokens_per_minute: form.whole("config.modelTokensPerMinute"),
            policy_learning_rate: form.number("config.policyLearningRate"),
        };
        api::run(
            store,
            UpdateSupervisor::build(SupervisorChange {
                id: known.node.id.clone(),
                input: UpdateSupervisorInput {
                    name: form.line("name"),
                    description: form.given("description"),
                    config,
                },
                based_on: Some(known.edit_version.clone()),
            }),
        )
    };
    form_dialog((format!("Settings of {}", known.node.name), "Save"), (SETTINGS, initial), close, save, drop)
}

pub fn masking(known: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let patterns = [Sensitive::CardNumber, Sensitive::Email]
        .map(|pattern| (pattern, crate::format::enum_name(&pattern)));
    let secrets = match (known.masking.patterns.contains(&Sensitive::Secret), known.masking.keep_secrets) {
        (true, _) => "ALWAYS_MASKED",
        (false, true) => "STORED_AS_SENT",
        (false, false) => "INHERITED",
    };
    let mut initial =
        json!({"paths": known.masking.paths, "regexes": known.masking.regexes, "secrets": secrets});
    patterns.iter().for_each(|(pattern, key)| initial[key] = known.masking.patterns.contains(pattern).into());
    let save = move |store, form: SettingsForm| {
        let ticked = patterns.iter().filter(|(_, key)| form.flag(key)).map(|(pattern, _)| *pattern);
        let patterns = Vec::from_iter(
            ticked.chain((form.line("secrets") == "ALWAYS_MASKED").then_some(Sensitive::Secret)),
        );
        let input = MaskingInput {
            paths: form.names("paths"),
            regexes: form.names("regexes"),
            patterns,
            keep_secrets: form.line("secrets") == "STORED_AS_SENT",
        };
        let based_on = Some(known.edit_version.clone());
        api::run(store, SetMasking::build(NewMasking { id: known.node.id.clone(), input, based_on }))
    };
    form_dialog((format!("Masking under {}", known.node.name), "Save"), (MASKING, initial), close, save, drop)
}

pub fn capture(known: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let initial = json!({"capture": known.capture.map_or("INHERITED".to_owned(), |capture| crate::format::enum_name(&capture))});
    let save = move |store, form: SettingsForm| {
        let capture = form.choice("capture");
        let based_on = Some(known.edit_version.clone());
        api::run(store, SetCapture::build(NewCapture { id: known.node.id.clone(), capture, based_on }))
    };
    form_dialog((format!("Capture under {}", known.node.name), "Save"), (CAPTURE, initial), close, save, drop)
}

pub fn stop(supervisors::Supervisor { node, .. }: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    confirm_removal(
        format!("Stop {} for good?", node.name),
        "Of its policies, only guards and those over runs go on acting. Its agents keep running, and its history stays. It cannot be resumed.",
        close,
        move |store| api::run(store, StopSupervisor::build(ById { id: node.id.clone() })),
    )
}

pub fn delete(supervisors::Supervisor { node, .. }: supervisors::Supervisor, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let leave = navigate_to("/fleet");
    let id = StoredValue::new(node.id);
    let query = Query::without_live_updates(move || GoesWith::build(ById { id: id.get_value() }));
    let send = move || {
        submission.send(
            store,
            api::run(store, DeleteSupervisor::build(ById { id: id.get_value() })),
            move |_| leave.run(()),
        );
    };
    view! {
        <Dialog title=format!("Delete {}?", node.name) confirm="Delete".to_owned() variant=ButtonVariant::Danger submission on_submit=send on_close=close>
            <p>"It must have no supervisors or unfinished tasks under it, and its agents must be retired first."</p>
            {when_loaded(query, |data| warning_list("These go with it:", "Nothing else goes with it.", data.deleted_with_supervisor))}
        </Dialog>
    }
    .into_any()
}

fn warning_list(heading: &'static str, if_none: &'static str, items: Vec<String>) -> AnyView {
    if items.is_empty() {
        return view! { <p class="muted">{if_none}</p> }.into_any();
    }
    let item = |text: String| view! { <li>{sentence_case(&text)}</li> };
    view! { <div class="callout warn" role="status"><div>{heading}<ul>{items.into_iter().map(item).collect_view()}</ul></div></div> }.into_any()
}

#[component]
pub fn Move(node: Node, #[prop(into)] on_close: Callback<()>) -> impl IntoView {
    const ROOT: &str = "root";
    let store = Store::get();
    let submission = Submission::default();
    let parent = RwSignal::new(String::new());
    let id = StoredValue::new(node.id);
    let to = move |parent: String| Destination {
        id: id.get_value(),
        parent_id: (parent != ROOT).then_some(Id(parent)),
    };
    let send = move || {
        let request = MoveSupervisor::build(to(parent.get_untracked()));
        submission.send(store, api::run_confirmed(store, request), move |_| on_close.run(()));
    };
    let lifted = move || {
        let parent = Some(parent.get()).filter(|parent| !parent.is_empty())?;
        let query = Query::without_live_updates(move || LiftedByMove::build(to(parent.clone())));
        Some(when_loaded(query, |data| {
            warning_list(
                "These will stop binding it:",
                "All that binds it now will go on doing so.",
                data.lifted_by_move,
            )
        }))
    };
    view! {
        <Dialog title=format!("Move {}", node.name) confirm="Move".to_owned() submission on_submit=send on_close>
            <p class="muted">"All that is below it moves too. The policies, budgets and halts above its new place start to apply."</p>
            <Field label="New parent" name="parent_id"><SupervisorSelect value=parent none="Choose one" required=true extra_option=(ROOT, "None: make it a root") /></Field>
            {lifted}
        </Dialog>
    }
}
