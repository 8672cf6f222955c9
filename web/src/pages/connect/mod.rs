//! The page for connecting an agent: it issues a token, shows setup snippets and waits for the first event.

mod integrations;
mod rejected;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use self::integrations::{INTEGRATIONS, Integration, Snippet};
use crate::{
    api::{
        self,
        connect::{EventCount, IssueToken, NewToken, Newcomer, Progress},
        fleet::ByName,
        run_setup::{ToolKind, Tools},
        types::{Id, Role},
    },
    paths::agent_path,
    query::{Query, Submission},
    store::Store,
    ui::{
        Button, ButtonVariant, Callout, Card, Field, Form, FormError, PageHeader, SupervisorSelect, Tabs,
        fact, selected_id, url_parameter,
    },
};

#[derive(Clone, PartialEq)]
struct IssuedCredentials {
    agent: String,
    token: String,
    token_id: Id,
    /// The agent's event count when the token was issued. The agent counts as connected once it has more, and
    /// this token has been used: the events may otherwise come from an older one.
    events_before: u64,
}

#[component]
pub fn Connect() -> impl IntoView {
    let issued = RwSignal::new(None::<IssuedCredentials>);
    let first_step = move || {
        match issued.get() {
        None => view! { <TokenForm issued /> }.into_any(),
        Some(IssuedCredentials { agent, .. }) => view! {
            <div class="connect">
                <div class="issued">
                    <span>"The token for " <strong>{agent}</strong> " is in the snippets below. It is not shown again once you leave this page."</span>
                    <Button variant=ButtonVariant::Quiet on_press=move || issued.set(None)>"Connect another"</Button>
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
        <Card title="2. Choose a way in"><IntegrationTabs issued /></Card>
        <rejected::Rejected />
    }
}

#[component]
fn TokenForm(issued: RwSignal<Option<IssuedCredentials>>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let [name, supervisor] = [(); 2].map(|()| RwSignal::new(String::new()));
    let send = move || {
        let agent = name.get_untracked().trim().to_owned();
        let supervisor_id = selected_id(supervisor);
        let issue = async move {
            let known = api::run(store, EventCount::build(ByName { name: agent.clone() })).await;
            let events_before = known.map_or(0, |known| known.agent.event_count.0);
            let made =
                api::run(store, IssueToken::build(NewToken { name: agent.clone(), supervisor_id })).await?;
            Ok(IssuedCredentials {
                agent,
                token: made.create_token.token,
                token_id: made.create_token.record.id,
                events_before,
            })
        };
        submission.send(store, issue, move |made| issued.set(Some(made)));
    };
    view! {
        <Form class="connect" submission on_submit=send>
            <div class="who">
                <Field label="Agent's name" name="name"><input bind:value=name required placeholder="billing-1" /></Field>
                <Field label="Supervisor"><SupervisorSelect value=supervisor none="The default" /></Field>
                <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Admin) busy=submission.busy>"Make a token"</Button>
            </div>
            <small>"The token acts for this one agent, and its supervisor's policies bind it."</small>
            <FormError submission />
        </Form>
    }
}

#[component]
fn FirstEvent(issued: IssuedCredentials) -> impl IntoView {
    let IssuedCredentials { agent, token_id, events_before, .. } = issued;
    let name = agent.clone();
    let count =
        Query::new(move || Progress::build(Newcomer { token_id: token_id.clone(), name: name.clone() }))
            .polled();
    let is_heard = Memo::new(move |_| {
        count
            .data
            .get()
            .is_some_and(|data| data.token.last_used_at.is_some() && data.agent.event_count.0 > events_before)
    });
    move || {
        let (agent, path) = (agent.clone(), agent_path(&agent));
        match is_heard.get() {
            true => view! {
                <Callout tone="good">
                    <div class="signal">
                        <span><strong>"Connected. "</strong> {agent} " has sent an event, and the new token is in use."</span>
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
fn IntegrationTabs(issued: RwSignal<Option<IssuedCredentials>>) -> impl IntoView {
    let integration = url_parameter("way");
    let tools = Query::without_live_updates(|| Tools::build(()));
    let providers = Query::without_live_updates(|| api::providers::ProviderList::build(()));
    let shown = move || {
        let providers = providers.data.get().map(|data| data.providers).unwrap_or_default();
        let (agent, token) =
            issued.get().map_or_else(|| ("NAME".into(), "TOKEN".into()), |made| (made.agent, made.token));
        let configured = tools.data.get().into_iter().flat_map(|data| data.tools);
        let mcp_servers =
            configured.filter(|tool| tool.kind == ToolKind::Mcp && tool.id.is_none()).map(|tool| tool.name);
        let site = window().location().origin().unwrap_or_default();
        let Integration { sees, stops, snippets } = integrations::SnippetContext {
            site,
            agent,
            token,
            mcp_servers: mcp_servers.collect(),
            providers,
        }
        .integration(&integration.get().unwrap_or_default());
        view! {
            <dl class="facts">{fact("What it sees", sees)} {fact("What it can stop", stops)}</dl>
            {snippets.into_iter().map(snippet).collect_view()}
        }
    };
    view! { <div class="connect"><Tabs parameter="way" choices=INTEGRATIONS /> {shown}</div> }
}

fn snippet(Snippet(caption, text): Snippet) -> AnyView {
    let store = Store::get();
    let copied = text.clone();
    let copy = move || {
        drop(window().navigator().clipboard().write_text(&copied));
        store.show_notice("Copied.".to_owned(), false);
    };
    // Browsers have a clipboard only for HTTPS and localhost.
    let button = window()
        .is_secure_context()
        .then(|| view! { <Button variant=ButtonVariant::Quiet on_press=copy>"Copy"</Button> });
    view! { <figure class="snippet"><figcaption>{caption} {button}</figcaption><pre class="code" tabindex="0">{text}</pre></figure> }.into_any()
}
