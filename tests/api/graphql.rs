//! What holds for the schema as a whole.

use serde_json::json;

use crate::support::{Socket, TestServer, assert_has, each, text};

on_both_databases!(
    a_failed_field_that_may_not_be_null_nulls_what_is_above_it,
    a_get_runs_queries_alone,
    introspection_passes_the_limits_and_everything_is_described,
    an_outsized_query_is_refused_on_both_transports,
    connections_page_by_cursor,
    errors_carry_a_code_and_their_details,
    a_reference_out_of_scope_reads_as_null,
);

async fn introspection_passes_the_limits_and_everything_is_described(app: TestServer) {
    let reference = format!("kind name {}{}", "ofType { kind name ".repeat(9), "}".repeat(9));
    let members = format!(
        "fields {{ name description args {{ type {{ {reference} }} }} }} inputFields {{ name description }}"
    );
    let schema = app.graphql(&format!("{{ __schema {{ types {{ name description {members} }} }} }}")).await;

    let mut undescribed = Vec::new();
    for each in schema["__schema"]["types"].as_array().unwrap() {
        let name = text(&each["name"]);
        // The library makes these.
        if name.starts_with("__")
            || name.ends_with("Connection")
            || ["ID", "PageInfo"].contains(&name.as_str())
        {
            continue;
        }
        let members =
            ["fields", "inputFields"].into_iter().filter_map(|kind| each[kind].as_array()).flatten();
        undescribed.extend(
            members
                .chain([each])
                .filter(|part| part["description"].is_null())
                .map(|part| format!("{name}.{}", part["name"])),
        );
    }
    assert_eq!(undescribed, [""; 0]);
}

async fn an_outsized_query_is_refused_on_both_transports(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let nested = |levels: usize| {
        format!(
            r#"{{ supervisor(id: "{root}") {{ {} id {} }} }}"#,
            "parent { ".repeat(levels - 2),
            "}".repeat(levels - 2)
        )
    };
    app.graphql(&nested(20)).await;
    app.graphql(&format!(
        r#"{{ agents(filter: {{search: "\" {}"}}) {{ nodes {{ id }} }} }} # "{{"#,
        "{".repeat(100)
    ))
    .await;

    let pages: String =
        (0..40).map(|n| format!("a{n}: agents(first: 500) {{ nodes {{ id name status }} }} ")).collect();
    let doubling: String =
        (0..25).map(|n| format!("fragment F{n} on Query {{ ...F{0} ...F{0} ...F{0} }} ", n + 1)).collect();
    let cases = [
        (nested(21), "graphql_depth"),
        (nested(100_000), "graphql_depth"),
        (format!("{{ agent(name: {}) {{ id }} }}", "[".repeat(100_000)), "graphql_depth"),
        (format!("{{ {pages} }}"), "graphql_complexity"),
        (format!("{{ ...F0 }} {doubling} fragment F25 on Query {{ feedCursor }}"), "graphql_complexity"),
    ];
    for (query, limit) in cases {
        assert_eq!(app.graphql_error(&query, "TOO_LARGE").await["extensions"]["limit"], limit);
        assert_has(
            &Socket::run(&app, &query).await.next().await,
            json!({"type": "error", "payload": [{"extensions": {"limit": limit}}]}),
        );
    }
}

async fn connections_page_by_cursor(app: TestServer) {
    app.report(["b", "a", "C"].iter().map(|name| json!({"agent": name, "kind": "task"})).collect()).await;
    let page = async |arguments: String| {
        app.graphql(&format!("{{ agents({arguments}) {{ edges {{ cursor }} nodes {{ name }} pageInfo {{ hasNextPage endCursor }} }} }}")).await["agents"].take()
    };
    let first = page("first: 2".to_owned()).await;
    assert_has(
        &first,
        json!({"nodes": [{"name": "C"}, {"name": "a"}], "pageInfo": {"hasNextPage": true, "endCursor": first["edges"][1]["cursor"]}}),
    );
    let rest = page(format!("first: 2, after: {}", first["edges"][0]["cursor"])).await;
    assert_eq!(
        (each(&rest["nodes"], "name"), &rest["pageInfo"]["hasNextPage"]),
        (json!(["a", "b"]), &json!(false))
    );
    for size in [0, -1, 501] {
        app.graphql_error(&format!("{{ agents(first: {size}) {{ nodes {{ id }} }} }}"), "VALIDATION_ERROR")
            .await;
    }
}

async fn errors_carry_a_code_and_their_details(app: TestServer) {
    let create =
        r#"mutation { createSupervisor(input: {name: "a", config: {heartbeatIntervalSeconds: 5}}) { id } }"#;
    let expected = json!({"field": "config.heartbeat_interval_seconds", "constraint": "must be a whole number between 10 and 300"});
    assert_has(&app.graphql_error(create, "VALIDATION_ERROR").await["extensions"], expected);
    app.graphql_error(r#"{ agent(name: "nobody") { id } }"#, "NOT_FOUND").await;
    for broken in ["{", "{ agent(name: \"open) }", r#"{ supervisor(id: "7") { id } }"#, "{ ...Missing }"] {
        app.graphql_error(broken, "VALIDATION_ERROR").await;
    }
    assert_eq!(
        app.post_raw("/graphql", "query").await.is(400)["errors"][0]["extensions"]["code"],
        "VALIDATION_ERROR"
    );
    app.delete("/graphql").await.refuses(405, "does not take DELETE");
    app.get("nowhere").await.refuses(404, "no route GET /api/v1/nowhere");
}

async fn a_reference_out_of_scope_reads_as_null(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    let query = format!(r#"{{ supervisor(id: "{child}") {{ parent {{ name }} }} }}"#);
    assert_eq!(app.graphql(&query).await["supervisor"]["parent"]["name"], "root");
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": child})).await;
    assert_eq!(local.graphql(&query).await["supervisor"], json!({"parent": null}));
}

async fn a_get_runs_queries_alone(app: TestServer) {
    let both = r#"query Read { supervisors { nodes { id } } } mutation Write { createSupervisor(input: {name: "x"}) { id } }"#;
    let get = async |name: &str| {
        let request =
            app.request(reqwest::Method::GET, "/graphql").query(&[("query", both), ("operationName", name)]);
        crate::support::Reply::to(request).await
    };
    let refused = get("Write").await;
    assert_eq!((refused.status, refused.headers["allow"].to_str().unwrap()), (405, "POST"));
    assert_eq!(get("Read").await.is(200), json!({"data": {"supervisors": {"nodes": []}}}));
}

async fn a_failed_field_that_may_not_be_null_nulls_what_is_above_it(app: TestServer) {
    app.root_with("x", json!({})).await;
    let query = r#"{ a: agent(name: "x") { name } b: agent(name: "nobody") { name } }"#;
    let answer = app.post("/graphql", json!({"query": query})).await.is(200);
    assert_eq!((answer.get("data"), &answer["errors"][0]["path"]), (Some(&json!(null)), &json!(["b"])));
}
