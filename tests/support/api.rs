use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

use super::{PASSWORD, PATIENCE, text};

/// A client of the public API. A path without a leading slash is under `/api/v1`.
#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    pub url: String,
    pub token: Option<String>,
    pub cookie: Option<String>,
}

#[derive(Debug)]
#[must_use = "check the answer"]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The body as JSON, or else as one string.
    pub body: Value,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.unwrap();
        Self { status, headers, body: serde_json::from_str(&body).unwrap_or(body.into()) }
    }

    /// The body, which must have come with `status`.
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// Asserts an error with `status` whose message holds `words`, and gives its details.
    #[track_caller]
    pub fn refuses(self, status: u16, words: &str) -> Value {
        let mut body = self.is(status);
        assert!(text(&body["message"]).contains(words), "expected `{words}` in {body}");
        body["details"].take()
    }
}

impl Api {
    pub fn new(url: &str) -> Self {
        #[expect(deprecated, reason = "the provider that the server is built with")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(PATIENCE)
            .redirect(reqwest::redirect::Policy::none());
        Self { http: http.build().unwrap(), url: url.to_owned(), token: None, cookie: None }
    }

    pub fn anonymous(&self) -> Self {
        Self { token: None, cookie: None, ..self.clone() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.anonymous() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request = self.http.request(method, format!("{}{prefix}{path}", self.url));
        match (&self.token, &self.cookie) {
            (Some(token), _) => request.bearer_auth(token),
            (None, Some(cookie)) => request.header("cookie", cookie),
            (None, None) => request,
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn post_raw(&self, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        Reply::to(self.request(Method::POST, path).body(body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    /// The `data` of an operation that must succeed.
    pub async fn graphql(&self, query: &str) -> Value {
        self.graphql_with(query, json!({})).await
    }

    pub async fn graphql_with(&self, query: &str, variables: Value) -> Value {
        let mut answer = self.post("/graphql", json!({"query": query, "variables": variables})).await.is(200);
        assert!(answer.get("errors").is_none(), "{query} gave {answer}");
        answer["data"].take()
    }

    /// The first error of an operation that must fail with `code`.
    pub async fn graphql_error(&self, query: &str, code: &str) -> Value {
        let mut answer = self.post("/graphql", json!({"query": query})).await.is(200);
        assert_eq!(answer["errors"][0]["extensions"]["code"], code, "{answer}");
        answer["errors"][0].take()
    }

    pub async fn create(&self, path: &str, body: Value) -> String {
        text(&self.post(path, body).await.is(201)["id"])
    }

    pub async fn supervisor(&self, name: &str, parent: Option<&str>) -> String {
        self.create("supervisors", json!({"name": name, "parent_id": parent})).await
    }

    pub async fn agent(&self, name: &str, supervisor: &str) -> String {
        self.create("agents", json!({"name": name, "supervisor_id": supervisor})).await
    }

    /// A root with one agent under it, and the root's id.
    pub async fn root_with(&self, agent: &str, config: Value) -> String {
        let root =
            self.create("supervisors", json!({"name": format!("over {agent}"), "config": config})).await;
        self.agent(agent, &root).await;
        root
    }

    /// A client with a new token.
    pub async fn issue(&self, mut token: Value) -> Self {
        token.as_object_mut().unwrap().entry("name").or_insert("test".into());
        self.with_token(&text(&self.post("tokens", token).await.is(201)["token"]))
    }

    /// Makes a user whose password is [`PASSWORD`].
    pub async fn user(&self, username: &str, role: &str) -> String {
        self.create("users", json!({"username": username, "password": PASSWORD, "role": role})).await
    }

    pub async fn sign_in(&self, username: &str) -> Self {
        self.with_cookie_from(
            self.anonymous().post("session", json!({"username": username, "password": PASSWORD})).await,
        )
    }

    pub fn with_cookie_from(&self, reply: Reply) -> Self {
        assert_eq!(reply.status, 201, "{}", reply.body);
        let cookie = reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
        Self { cookie: Some(cookie.to_owned()), ..self.anonymous() }
    }

    /// Saves a policy and assigns it. Gives the policy's id.
    pub async fn enforce(&self, supervisor: &str, policy: Value) -> String {
        let id = self.create("policies", policy).await;
        self.create(&format!("supervisors/{supervisor}/policies"), json!({"policy_id": id})).await;
        id
    }

    /// Sends events that must all be accepted.
    pub async fn report(&self, events: Value) {
        let count = events.as_array().map_or(1, Vec::len);
        assert_eq!(
            self.post("events", events).await.is(200),
            json!({"accepted": count, "duplicates": 0, "rejected": []})
        );
    }

    pub async fn agent_status(&self, name: &str) -> Value {
        self.get(&format!("agents/{name}")).await.is(200)["status"].take()
    }

    /// What became of each action that the agent's latest event called for.
    pub async fn last_outcomes(&self, agent: &str) -> Value {
        let query = format!(
            r#"{{ events(agent: "{agent}", first: 1) {{ nodes {{ decision {{ findings {{ actions {{ outcome }} }} }} }} }} }}"#
        );
        let findings = self.graphql(&query).await["events"]["nodes"][0]["decision"]["findings"].take();
        findings
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|finding| finding["actions"].as_array().unwrap())
            .map(|action| action["outcome"].clone())
            .collect()
    }

    pub async fn try_intervention(&self, kind: &str, agent: &str) -> Reply {
        self.try_on(&format!("AGENT_{kind}"), agent, Value::Null).await
    }

    /// Asks for an intervention, and approves it if it waits. Gives its id.
    pub async fn intervene(&self, kind: &str, agent: &str) -> String {
        self.act_on(&format!("AGENT_{kind}"), agent, Value::Null).await
    }

    pub async fn intervention(&self, id: &str) -> Value {
        self.get(&format!("interventions/{id}")).await.is(200)
    }

    /// The interventions in a subtree, newest first.
    pub async fn interventions(&self, supervisor: &str) -> Value {
        self.get(&format!("supervisors/{supervisor}/interventions")).await.is(200)["items"].take()
    }

    /// The commands that are due for an instance, without waiting.
    pub async fn commands(&self, agent: &str, instance: &str) -> Value {
        self.get(&format!("agents/{agent}/commands?instance={instance}")).await.is(200)["items"].take()
    }

    pub async fn answer(&self, command: &Value, ok: bool) -> Reply {
        self.post(
            &format!("commands/{}/result", text(&command["id"])),
            json!({"ok": ok, "message": "as reported"}),
        )
        .await
    }

    pub async fn feed_cursor(&self) -> String {
        text(&self.graphql("{ feedCursor }").await["feedCursor"])
    }
}
