//! Signing in through `oidc-provider`.

use std::{collections::BTreeMap, process::Command, time::Duration};

use reqwest::{Method, Url};
use serde_json::{Value, json};
use watchbill::clock::Clock;

use crate::support::*;

on_both_databases!(
    groups_give_a_role_and_a_subtree_at_each_sign_in,
    only_the_browser_that_began_can_finish_and_only_once
);

pub struct Company {
    pub app: TestServer,
    provider: Api,
    _process: Program,
}

impl FromEngine for Company {
    /// The provider sends groups in the ID token on one engine, and only by userinfo on the other.
    async fn from_engine(engine: Engine) -> Self {
        let (ours, theirs) = (free_port(), free_port());
        let callback = format!("http://127.0.0.1:{ours}/api/v1/oidc/callback");
        let groups_in = if engine == Engine::Sqlite { "token" } else { "userinfo" };
        let mut node = Command::new("node");
        node.arg(in_checkout("tests/clients/oidc_provider.mjs")).args([
            &theirs.to_string(),
            &callback,
            groups_in,
        ]);
        let process = Program::start(node.env("NODE_PATH", cached("js/node_modules")));
        process.wrote("stdout", "Listening").await;

        let roles = json!([
            {"group": "platform", "role": "ADMIN"},
            {"group": "On-Call", "role": "OPERATOR", "supervisor": "production/payments"},
            {"group": "lost", "role": "VIEWER", "supervisor": "payments"},
        ]);
        let oidc = json!({"issuer": format!("http://localhost:{theirs}"), "client_id": "watchbill", "client_secret": "OIDC", "label": "Example", "roles": roles});
        let app = TestServer::configured_at(engine, Clock::manual(Clock::System.now()), |config| {
            (config.listen, config.oidc) =
                (([127, 0, 0, 1], ours).into(), serde_json::from_value(oidc).unwrap());
            config.secrets.insert("OIDC".to_owned(), "a client's secret".to_owned());
        })
        .await;
        Self { app, provider: Api::new(&format!("http://127.0.0.1:{theirs}")), _process: process }
    }
}

/// Follows redirects as a browser does.
#[derive(Clone, Default)]
struct Visit {
    cookies: BTreeMap<String, String>,
    at: String,
}

impl Visit {
    async fn until(mut self, path: &str) -> Self {
        loop {
            let url: Url = self.at.parse().unwrap();
            let is_a_page = url.host_str() == Some("127.0.0.1") && !url.path().starts_with("/api/");
            if url.path() == path || is_a_page {
                return self;
            }
            let cookies =
                Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
            let request = Api::new(&url.origin().ascii_serialization())
                .request(Method::GET, &url[url::Position::BeforePath..]);
            let reply = Reply::to(request.header("cookie", cookies)).await;
            assert_eq!(reply.status, 303, "{url} gave {}", reply.body);
            for line in reply.headers.get_all("set-cookie") {
                let (name, value) =
                    line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
                self.cookies.insert(name.to_owned(), value.to_owned());
            }
            self.at = url.join(reply.headers["location"].to_str().unwrap()).unwrap().into();
        }
    }
}

impl Company {
    pub async fn will_vouch_for(&self, claims: Value) {
        self.provider.put("/person", claims).await.is(200);
    }

    async fn begin(&self, claims: Value, next: &str) -> Visit {
        self.will_vouch_for(claims).await;
        Visit { at: format!("{}/api/v1/oidc/start?next={next}", self.app.url), ..Visit::default() }
            .until("/api/v1/oidc/callback")
            .await
    }

    /// Where it ends, and the client that it has signed in, if any.
    async fn finish(&self, visit: Visit) -> (String, Api) {
        let (visit, mut user) = (visit.until("").await, self.app.anonymous());
        user.cookie =
            visit.cookies.get("watchbill_session").map(|secret| format!("watchbill_session={secret}"));
        (visit.at.strip_prefix(&self.app.url).unwrap().to_owned(), user)
    }

    async fn sign_in(&self, claims: Value) -> (String, Api) {
        self.finish(self.begin(claims, "/approvals").await).await
    }

    async fn refuses(&self, claims: Value, code: &str) {
        let (landing, user) = self.sign_in(claims).await;
        assert_eq!((landing, user.cookie), (format!("/sign-in?refused={code}&next=%2Fapprovals"), None));
    }
}

pub fn person(sub: &str, groups: Value) -> Value {
    json!({"sub": sub, "email": format!("{sub}@Example.com"), "email_verified": true, "groups": groups})
}

async fn groups_give_a_role_and_a_subtree_at_each_sign_in(company: Company) {
    let app = &company.app;
    let payments = app.supervisor("payments", Some(&app.supervisor("production", None).await)).await;
    let me = async |user: &Api| user.graphql("{ me { name role supervisorId } }").await["me"].take();
    let (landing, first) = company.sign_in(person("one", json!(["On-Call", "Finance"]))).await;
    assert_eq!(
        (&*landing, me(&first).await),
        ("/approvals", json!({"name": "one@example.com", "role": "OPERATOR", "supervisorId": payments}))
    );

    app.agent("worker", &payments).await;
    app.enforce(&payments, held_refunds(json!({"group": "finance"}))).await;
    assert_eq!(
        first.decide(&app.refund("1", 500).await, "approve", json!({})).await.is(200)["status"],
        "APPROVED"
    );

    let (_, promoted) = company
        .sign_in(json!({"sub": "one", "email": "renamed@example.com", "groups": ["On-Call", "platform"]}))
        .await;
    assert_eq!(
        me(&promoted).await,
        json!({"name": "one@example.com", "role": "ADMIN", "supervisorId": null})
    );
    first.get("agents").await.is(401);
    company.refuses(person("one", json!(["Finance"])), "no_role").await;
    promoted.get("agents").await.is(401);

    let id = text(&app.graphql("{ users { nodes { id } } }").await["users"]["nodes"][0]["id"]);
    for change in [
        format!(r#"updateUser(id: "{id}", input: {{password: "{PASSWORD}"}}) {{ id }}"#),
        format!(r#"createSignInLink(userId: "{id}")"#),
    ] {
        assert_says(
            &app.graphql_error(&format!("mutation {{ {change} }}"), "CONFLICT").await,
            "OpenID Connect",
        );
    }
    app.anonymous().post("session", json!({"username": "one@example.com", "password": ""})).await.is(401);
    app.graphql(&format!(r#"mutation {{ updateUser(id: "{id}", input: {{disabled: true}}) {{ id }} }}"#))
        .await;
    company.refuses(person("one", json!(["platform"])), "disabled").await;

    app.user("two@example.com", "ADMIN").await;
    company.refuses(person("two", json!("platform")), "taken").await;
    company.refuses(person("three", json!(["lost"])), "no_subtree").await;
    company.refuses(json!({"sub": "four", "email": "four@example.com", "email_verified": false, "groups": ["platform"]}), "no_username").await;
    company.refuses(Value::Null, "declined").await;

    let (_, brief) = company.sign_in(person("five", json!(["platform"]))).await;
    app.pass(12 * 3600 - 1).await;
    brief.get("agents").await.is(200);
    app.clock.advance(Duration::from_secs(1));
    brief.get("agents").await.is(401);
    company.refuses(person("five", json!(["platform"])), "provider").await;
}

async fn only_the_browser_that_began_can_finish_and_only_once(company: Company) {
    let begin = async |next| company.begin(person("one", json!(["platform"])), next).await;
    let (mine, theirs) = (begin("/").await, begin("/").await);
    let code_of =
        |visit: &Visit| visit.at.split(['?', '&']).find(|pair| pair.starts_with("code=")).unwrap().to_owned();
    for (forged, code) in [
        (Visit { cookies: BTreeMap::new(), ..theirs.clone() }, "stale"),
        (Visit { at: theirs.at.clone(), ..mine.clone() }, "stale"),
        (Visit { at: mine.at.replace(&code_of(&mine), &code_of(&theirs)), ..mine.clone() }, "provider"),
    ] {
        let (landing, user) = company.finish(forged).await;
        assert!(
            landing.starts_with(&format!("/sign-in?refused={code}")) && user.cookie.is_none(),
            "{landing}"
        );
    }
    assert!(company.finish(mine.clone()).await.1.cookie.is_some());
    assert!(company.finish(mine).await.1.cookie.is_none());

    // Only the address is read, so that a fault here could send no request anywhere.
    for elsewhere in ["//127.0.0.1:1/", "/%5C127.0.0.1:1/", "http://127.0.0.1:1/", "/.//127.0.0.1:1/"] {
        assert_eq!(company.finish(begin(elsewhere).await).await.0, "/");
    }
}
