//! Every operation and route, tried with each role, with no token, and from another subtree.

mod fixture;
mod table;

use std::collections::BTreeSet;

use fixture::Fixture;
use serde_json::{Value, json};

use crate::support::{Api, Engine, Reply, Socket, TestServer, text};

on_both_databases!(
    the_table_has_every_operation_and_route,
    graphql_operations_follow_the_table,
    http_routes_follow_the_table
);

type Row = (&'static str, &'static str, Who, Outsider);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Anyone,
    AnyCredential,
    Readers,
    Operators,
    /// Auditors and admins.
    Auditors,
    /// All readers but viewers.
    ContentReaders,
    Admins,
    Agents,
    OperatorsAndAgents,
    /// Readers who cannot approve. Here, that is the viewers and auditors.
    Assistants,
    /// No caller that is limited to a subtree may; the tests of budgets and metrics show that others do.
    AdminsOfEverything,
    /// No token may; the tests of sessions show that a signed-in user does.
    SessionsOnly,
    /// Everyone gets this status.
    Nobody(u16),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outsider {
    Refused,
    /// Is answered, with nothing from the other subtree.
    SeesNothing,
}

impl Who {
    fn admits(self, role: &str) -> bool {
        match self {
            Self::Anyone | Self::AnyCredential => true,
            Self::Readers => role != "AGENT",
            Self::Operators => matches!(role, "OPERATOR" | "ADMIN"),
            Self::Auditors => matches!(role, "AUDITOR" | "ADMIN"),
            Self::ContentReaders => !matches!(role, "VIEWER" | "AGENT"),
            Self::OperatorsAndAgents => !matches!(role, "VIEWER" | "AUDITOR"),
            Self::Assistants => matches!(role, "VIEWER" | "AUDITOR"),
            Self::Admins => role == "ADMIN",
            Self::Agents => matches!(role, "AGENT" | "ADMIN"),
            Self::SessionsOnly | Self::AdminsOfEverything | Self::Nobody(_) => false,
        }
    }
}

async fn the_table_has_every_operation_and_route(app: TestServer) {
    let fields = "{ name fields(includeDeprecated: true) { name } }";
    let schema = app
        .graphql(&format!(
            "{{ __schema {{ queryType {fields} mutationType {fields} subscriptionType {fields} }} }}"
        ))
        .await;
    let roots = schema["__schema"].as_object().unwrap().values();
    let name = |root: &Value, field: &Value| format!("{}.{}", text(&root["name"]), text(&field["name"]));
    let operations: BTreeSet<_> = roots
        .flat_map(|root| root["fields"].as_array().unwrap().iter().map(|field| name(root, field)))
        .collect();
    // The proxy refuses in its providers' forms, and its own tests try each role.
    let routes = watchbill::http::route_table().into_iter().filter(|(_, path)| !path.starts_with("/proxy/"));
    let routes: BTreeSet<_> = routes.map(|(method, path)| format!("{method} {path}")).collect();

    for (served, rows) in [(operations, table::GRAPHQL), (routes, table::HTTP)] {
        let listed: BTreeSet<_> = rows.iter().map(|row| row.0.to_owned()).collect();
        let unmatched: Vec<_> = served.symmetric_difference(&listed).collect();
        assert!(unmatched.is_empty(), "served but not in the table, or the other way round: {unmatched:?}");
    }
    for (operation, request, ..) in table::GRAPHQL {
        assert_eq!(
            request.split([' ', '(']).next(),
            operation.split('.').nth(1),
            "this row calls another operation"
        );
    }
}

async fn graphql_operations_follow_the_table(engine: Engine) {
    check_all(engine, table::GRAPHQL).await;
}

async fn http_routes_follow_the_table(engine: Engine) {
    check_all(engine, table::HTTP).await;
}

/// Each row leaves a fixture behind, and they slow every later row down. So a server takes only a few rows.
async fn check_all(engine: Engine, rows: &[Row]) {
    for rows in rows.chunks(15) {
        let servers =
            serde_json::from_value(json!({"shop": {"command": ["true"], "grant": {"all": true}}})).unwrap();
        check(&TestServer::configured(engine, |config| config.mcp_servers = servers).await, rows).await;
    }
}

async fn callers(app: &TestServer, scope: &str) -> Vec<(&'static str, Api)> {
    let mut callers = Vec::new();
    for role in ["VIEWER", "OPERATOR", "ADMIN", "AGENT", "AUDITOR"] {
        let can_approve = matches!(role, "OPERATOR" | "ADMIN");
        callers.push((role, app.issue(json!({"role": role, "supervisor_id": scope, "can_approve": can_approve, "fleet": role == "AGENT"})).await));
    }
    callers
}

async fn check(app: &TestServer, rows: &[Row]) {
    let (inside, outside) = (app.supervisor("inside", None).await, app.supervisor("outside", None).await);
    let insiders = callers(app, &inside).await;
    let (admin, fleet) = (&insiders[2].1, &insiders[3].1);
    let shared = Fixture::new(app, &inside, admin, fleet, fleet).await;
    let shared = shared.with_parts(&rows.iter().map(|row| row.1).collect::<String>(), admin, fleet).await;
    let outsiders = callers(app, &outside).await;
    let state = async || {
        app.graphql("{ feedCursor agents(first: 500) { nodes { eventCount instances { connected } } } }")
            .await
    };

    for row @ (operation, _, who, outsider) in rows {
        let refusal = |usual| if let Who::Nobody(status) = who { *status } else { usual };
        let before = state().await;
        for (label, api) in [("no token", app.anonymous()), ("a wrong token", app.with_token("wbt_wrong"))] {
            let expected = if *who == Who::Anyone { 200 } else { refusal(401) };
            for (status, answer) in attempt(&api, row, &shared, Transports::All).await {
                assert_eq!(status, expected, "{operation} with {label}: {answer}");
            }
        }
        let refused_inside =
            insiders.iter().filter(|(role, _)| !who.admits(role)).map(|caller| ("inside", caller));
        for (place, (role, api)) in refused_inside.chain(outsiders.iter().map(|caller| ("outside", caller))) {
            let answered = place == "outside" && who.admits(role) && *outsider == Outsider::SeesNothing;
            for (status, answer) in attempt(api, row, &shared, Transports::All).await {
                assert_eq!(
                    status,
                    if answered { 200 } else { refusal(403) },
                    "{operation} as {role} {place}: {answer}"
                );
                assert!(
                    !answered || !(shared.shows_in(&answer) || answer.contains(&inside)),
                    "{operation} leaks to {role}: {answer}"
                );
            }
        }
        assert_eq!(state().await, before, "a refused {operation} changed something");

        let changes_nothing =
            *who == Who::Readers || operation.starts_with("Query") || *outsider == Outsider::SeesNothing;
        for (role, api) in insiders.iter().filter(|(role, _)| who.admits(role)) {
            let executor = if *who == Who::Agents { api } else { fleet };
            let own = if changes_nothing {
                None
            } else {
                Some(
                    Fixture::new(app, &inside, admin, fleet, executor)
                        .await
                        .with_parts(row.1, admin, executor)
                        .await,
                )
            };
            for (status, answer) in attempt(api, row, own.as_ref().unwrap_or(&shared), Transports::One).await
            {
                assert_eq!(status, 200, "{operation} as {role}: {answer}");
            }
        }
    }
}

#[derive(PartialEq)]
enum Transports {
    /// A change can be made only once.
    One,
    All,
}

/// Each transport's answer, with its outcome as an HTTP status. Any success is 200.
async fn attempt(
    api: &Api,
    (operation, request, ..): &Row,
    fixture: &Fixture,
    transports: Transports,
) -> Vec<(u16, String)> {
    let request = fixture.fill(request);
    if let Some((method, route)) = operation.split_once(' ') {
        let (parameter, body) = request.split_once(' ').unwrap_or((&request, ""));
        let path = match route.split_once('{') {
            Some((before, rest)) => format!("{before}{parameter}{}", rest.rsplit_once('}').unwrap().1),
            None => format!("{route}{parameter}"),
        };
        let request = api.request(method.parse().unwrap(), &path).header("content-type", "application/json");
        // A GET that takes a stream of events would never end.
        let accept = if method == "GET" { "application/json" } else { "application/json, text/event-stream" };
        let reply = Reply::to(request.header("accept", accept).body(body.to_owned())).await;
        return vec![(if reply.status < 300 { 200 } else { reply.status }, reply.body.to_string())];
    }

    let kind = operation.split('.').next().unwrap().to_lowercase();
    let query = format!("{kind} {{ {request} }}");
    let mut answers = Vec::new();
    if kind != "subscription" {
        let answer = api.post("/graphql", json!({"query": query})).await.body;
        answers.push((status_of(&answer["errors"]), answer.to_string()));
    }
    if kind == "subscription" || transports == Transports::All {
        let mut socket = Socket::open(api, &[]).await;
        let greeting = socket.init(api.token.as_ref()).await;
        if greeting["type"] == "closed" {
            assert_eq!(greeting["code"], 4403);
            answers.push((401, greeting.to_string()));
            return answers;
        }
        socket.start("1", &query).await;
        let message = socket.next().await;
        let errors =
            if message["type"] == "error" { &message["payload"] } else { &message["payload"]["errors"] };
        answers.push((status_of(errors), message.to_string()));
    }
    answers
}

fn status_of(errors: &Value) -> u16 {
    match errors[0]["extensions"]["code"].as_str() {
        _ if errors.is_null() => 200,
        Some("UNAUTHENTICATED") => 401,
        Some("FORBIDDEN") => 403,
        _ => 500,
    }
}
