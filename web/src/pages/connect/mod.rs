//! Connecting an agent: a token, what to paste, and the wait for its first event.

mod ways;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use self::ways::{Snippet, WAYS, Way};
use crate::{
    api::{
        self,
        connect::{EventCount, IssueToken, NewToken},
        fleet::ByName,
        run_setup::{ToolKind, Tools},
        types::Role,
    },
    paths::agent_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Button, Callout, Card, Field, FormError, Look, PageHeader, SupervisorSelect, Tabs, chosen, fact,
        url_parameter,
    },
};

#[derive(Clone, PartialEq)]
struct Issued {
    agent: String,
    token: String,
    /// An agent that is known already is connected once it sends more than it had.
    events_before: u64,
}

#[component]
pub fn Connect() -> impl IntoView {
    let issued = RwSignal::new(None::<Issued>);
    let first_step = move || {
        match issued.get() {
        None => view! { <TokenForm issued /> }.into_any(),
        Some(Issued { agent, .. }) => view! {
            <div class="connect">
                <div class="issued">
                    <span>"The token for " <strong>{agent}</strong> " is in the snippets below. It is not shown again once you leave this page."</span>
                    <Button look=Look::Quiet on_press=move || issued.set(None)>"Connect another"</Button>
                </div>
            </div>
        }
        .into_any(),
    }
    };
    view! {
        <PageHeader title="Connect an agent" about="Keep the agent as it is. Each way in takes a setting, or a few lines." />
        <Card title="1. Make its token">{first_step}</Card>
        {move || issued.get().map(|issued| view! { <FirstEvent issued /> })}
        <Card title="2. Choose a way in"><Ways issued /></Card>
    }
}

#[component]
fn TokenForm(issued: RwSignal<Option<Issued>>) -> impl IntoView {
    let (store, submission) = (Store::get(), Submission::default());
    let [name, supervisor] = [(); 2].map(|()| RwSignal::new(String::new()));
    let send = move |submit: leptos::ev::SubmitEvent| {
        submit.prevent_default();
        let (agent, supervisor_id) = (name.get_untracked().trim().to_owned(), chosen(supervisor));
        let issue = async move {
            let known = api::run(store, EventCount::build(ByName { name: agent.clone() })).await;
            let events_before = known.map_or(0, |known| known.agent.event_count.0);
            let made =
                api::run(store, IssueToken::build(NewToken { name: agent.clone(), supervisor_id })).await?;
            Ok(Issued { agent, token: made.create_token.token, events_before })
        };
        submission.send(store, issue, move |made| issued.set(Some(made)));
    };
    view! {
        <form class="connect" on:submit=send>
            <div class="who">
                <Field label="Agent's name"><input bind:value=name required placeholder="billing-1" /></Field>
                <Field label="Supervisor"><SupervisorSelect value=supervisor none="The default" /></Field>
                <Button look=Look::Primary unavailable=store.lacks(Role::Admin) busy=submission.busy>"Make a token"</Button>
            </div>
            <small>"The token acts for this one agent, and its supervisor's policies bind it."</small>
            <FormError submission />
        </form>
    }
}

#[component]
fn FirstEvent(issued: Issued) -> impl IntoView {
    let Issued { agent, events_before, .. } = issued;
    let name = agent.clone();
    let count = Query::new(move || EventCount::build(ByName { name: name.clone() })).polled();
    let is_heard =
        Memo::new(move |_| count.data.get().is_some_and(|data| data.agent.event_count.0 > events_before));
    move || {
        let (agent, path) = (agent.clone(), agent_path(&agent));
        match is_heard.get() {
            true => view! {
                <Callout tone="good">
                    <div class="signal">
                        <span><strong>"Connected. "</strong> {agent} " has sent an event."</span>
                        <a class="button quiet" href=path>"Open the agent"</a>
                    </div>
                </Callout>
            },
            false => view! {
                <Callout tone="info"><div class="signal"><span>"Waiting for the first event from " {agent} "."</span></div></Callout>
            },
        }
    }
}

#[component]
fn Ways(issued: RwSignal<Option<Issued>>) -> impl IntoView {
    let (way, tools) = (url_parameter("way"), Query::fixed(|| Tools::build(())));
    let shown = move || {
        let (agent, token) =
            issued.get().map_or_else(|| ("NAME".into(), "TOKEN".into()), |made| (made.agent, made.token));
        let configured = tools.data.get().into_iter().flat_map(|data| data.tools);
        let mcp_servers =
            configured.filter(|tool| tool.kind == ToolKind::Mcp && tool.id.is_none()).map(|tool| tool.name);
        let site = window().location().origin().unwrap_or_default();
        let Way { sees, stops, snippets } =
            ways::Setup { site, agent, token, mcp_servers: mcp_servers.collect() }
                .way(&way.get().unwrap_or_default());
        view! {
            <dl class="facts">{fact("What it sees", sees)} {fact("What it can stop", stops)}</dl>
            {snippets.into_iter().map(snippet).collect_view()}
        }
    };
    view! { <div class="connect"><Tabs parameter="way" choices=WAYS /> {shown}</div> }
}

fn snippet(Snippet(caption, text): Snippet) -> AnyView {
    let (store, copied) = (Store::get(), text.clone());
    let copy = move || {
        drop(window().navigator().clipboard().write_text(&copied));
        store.tell("Copied.".to_owned(), false);
    };
    // Browsers have a clipboard only for HTTPS and localhost.
    let button = window()
        .is_secure_context()
        .then(|| view! { <Button look=Look::Quiet on_press=copy>"Copy"</Button> });
    view! { <figure class="snippet"><figcaption>{caption} {button}</figcaption><pre class="code" tabindex="0">{text}</pre></figure> }.into_any()
}
