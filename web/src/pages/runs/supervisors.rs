//! The table of supervisors that take runs, and the dialog for their run settings.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        run_inputs::{CriterionInput, QualityGateInput, RunLimitsInput, RunSettingsInput},
        run_setup::{Desk, NewSettings, OnFailure, RunSettings, RunSetup, SetRunSettings, Setups},
        runs::RunPattern,
        types::{EditVersion, Id},
    },
    format::{enum_name, title},
    paths::supervisor_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Card,
        Control::*,
        Dialog, Empty, Field, Setting, SettingsForm, SupervisorSelect, Table,
        editing::{Editing, Editor, admin_button, chips, confirm_removal, row_actions},
        when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("pattern", "Pattern", Choice(&["SUPERVISOR", "SEQUENTIAL", "PARALLEL", "ITERATIVE"]), "Who decides which agent works next."),
    Setting("model", "Model", Model("The server’s default"), ""),
    Setting("prompt", "System prompt", Text, "Blank has one made from its agents’ descriptions."),
    Setting("delegates", "Delegates", Names, "Its agents and child supervisors, one to a line. Blank is all its hosted agents."),
    Setting("tools", "Its own tools", Names, "One to a line."),
    Setting("planApproval", "A person approves its plan", Flag, ""),
    Setting("approvalDeadlineSeconds", "Seconds to approve in", Whole, "Blank is the server’s deadline."),
    Setting("onFailure", "When an agent fails", Choice(&["FAIL_FAST", "COLLECT"]), ""),
    Setting("quality.monitor", "Monitor", Line, "The hosted agent that scores responses."),
    Setting("quality.maxIterations", "Most iterations", Whole, ""),
    Setting("quality.agentThreshold", "Least score of a response", Number, ""),
    Setting("quality.answerThreshold", "Least score of the answer", Number, ""),
    Setting("quality.maxRetries", "Retries before a person is asked", Whole, ""),
    Setting("quality.rubric", "Rubric", Criteria, "One to a line, as “name: what earns a high score”. Blank is the usual five."),
    Setting("limits.maxSteps", "Most steps", Whole, ""),
    Setting("limits.maxDepth", "Greatest depth", Whole, ""),
    Setting("limits.maxTokens", "Most tokens", Whole, ""),
    Setting("limits.maxCost", "Greatest cost", Number, ""),
    Setting("limits.maxSeconds", "Most seconds of work", Whole, ""),
    Setting("limits.maxRepeats", "Most identical calls", Whole, ""),
    Setting("limits.maxCorrections", "Most corrections", Whole, ""),
];

#[component]
pub fn Supervisors() -> impl IntoView {
    let editor: Editor<(Desk, RunSettings, EditVersion)> = RwSignal::new(None);
    let close = Callback::new(move |()| editor.set(None));
    let row = move |RunSetup { supervisor, delegates, settings, edit_version }| {
        let desk: Desk = supervisor?;
        Some(view! {
            <tr>
                <td><a class="name" href=supervisor_path(&desk.id)>{desk.name.clone()}</a><small>{desk.description.clone()}</small></td>
                <td>{title(&enum_name(&settings.pattern))}<small>{settings.plan_approval.then_some("Plans are approved")}</small></td>
                <td>{chips(delegates)}</td>
                <td class="number">{row_actions(editor, &(desk, settings, edit_version), "Stop")}</td>
            </tr>
        })
    };
    let list = when_loaded(Query::new(|| Setups::build(())), move |Setups { run_setups }| {
        if run_setups.nodes.is_empty() {
            return view! { <Empty title="No supervisor takes runs">"Set one up, and give it hosted agents to delegate to."</Empty> }.into_any();
        }
        view! { <Table headings=&["Supervisor", "Pattern", "Delegates", "Actions#"]>{run_setups.nodes.into_iter().map(row).collect_view()}</Table> }.into_any()
    });
    let dialog = move || {
        editor.get().map(|editing| match editing {
            Editing::New => edit(None, close),
            Editing::Change(known) => edit(Some(known), close),
            Editing::Remove((desk, ..)) => confirm_removal(
                format!("Stop {} from taking runs?", desk.name),
                "Its run settings are deleted. Runs under way go on.",
                close,
                move |store| {
                    api::run(
                        store,
                        SetRunSettings::build(NewSettings {
                            id: desk.id.clone(),
                            settings: None,
                            based_on: None,
                        }),
                    )
                },
            ),
        })
    };
    view! { <Card title="Supervisors that take runs" tools=move || admin_button("Set one up", move || editor.set(Some(Editing::New)))>{list}</Card> {dialog} }
}

fn read_settings(form: SettingsForm) -> RunSettingsInput {
    let rubric = form
        .pairs("quality.rubric", ':')
        .into_iter()
        .map(|(name, description)| CriterionInput { name, description });
    RunSettingsInput {
        pattern: form.choice("pattern").unwrap_or(RunPattern::Supervisor),
        on_failure: form.choice("onFailure").unwrap_or(OnFailure::FailFast),
        model: form.given("model"),
        prompt: form.given("prompt"),
        delegates: form.names("delegates"),
        tools: form.names("tools"),
        plan_approval: form.flag("planApproval"),
        approval_deadline_seconds: form.whole("approvalDeadlineSeconds"),
        limits: RunLimitsInput {
            max_steps: form.whole("limits.maxSteps"),
            max_depth: form.whole("limits.maxDepth"),
            max_tokens: form.whole("limits.maxTokens"),
            max_cost: form.number("limits.maxCost"),
            max_seconds: form.whole("limits.maxSeconds"),
            max_repeats: form.whole("limits.maxRepeats"),
            max_corrections: form.whole("limits.maxCorrections"),
        },
        quality: QualityGateInput {
            monitor: form.given("quality.monitor"),
            agent_threshold: form.number("quality.agentThreshold"),
            answer_threshold: form.number("quality.answerThreshold"),
            max_retries: form.whole("quality.maxRetries"),
            max_iterations: form.whole("quality.maxIterations"),
            rubric: rubric.collect(),
        },
    }
}

fn edit(known: Option<(Desk, RunSettings, EditVersion)>, close: Callback<()>) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let form = SettingsForm::new(SETTINGS, &json!(known.as_ref().map(|(_, settings, _)| settings)));
    let supervisor = RwSignal::new(known.as_ref().map(|(desk, ..)| desk.id.0.clone()).unwrap_or_default());
    let version = EditVersion::of(known.as_ref().map(|(.., version)| version));
    let send = move || {
        let based_on = Some(version.clone());
        let id = Id(supervisor.get_untracked());
        let save = api::run(
            store,
            SetRunSettings::build(NewSettings { id, settings: Some(read_settings(form)), based_on }),
        );
        submission.send(store, save, move |_| close.run(()));
    };
    let of_pattern = move || match form.text("pattern").as_str() {
        "PARALLEL" => Some(form.controls(|path| path == "onFailure")),
        "ITERATIVE" => Some(form.controls(|path| path.starts_with("quality."))),
        _ => None,
    };
    let is_new = known.is_none();
    let title = known.map_or_else(
        || "Have a supervisor take runs".to_owned(),
        |(desk, ..)| format!("Run settings of {}", desk.name),
    );
    view! {
        <Dialog title confirm="Save".to_owned() submission on_submit=send on_close=close>
            {is_new.then(|| view! { <Field label="Supervisor"><SupervisorSelect value=supervisor none="Choose one" required=true /></Field> })}
            {form.controls(|path| !path.contains('.') && path != "onFailure")}
            {of_pattern}
            <details><summary>"Limits on a run’s whole tree"</summary>{form.controls(|path| path.starts_with("limits."))}</details>
        </Dialog>
    }
    .into_any()
}
