//! Hosted agents, run settings, tools and models, as they are saved.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    cycles_and_other_mistakes_are_refused_on_save,
    an_export_applies_unchanged_to_another_server,
    with_no_model_it_says_how_to_set_one,
    a_secret_goes_only_where_its_name_allows,
    a_tool_serves_only_its_owners_subtree,
    what_is_removed_while_a_run_waits_is_not_used,
);

async fn refusal(api: &Api, file: Value) -> String {
    let apply = "mutation($source: String!) { applyFleet(source: $source) { changed } }";
    let answer = api
        .post("/graphql", json!({"query": apply, "variables": {"source": file.to_string()}}))
        .await
        .is(200);
    text(&answer["errors"][0]["message"])
}

async fn cycles_and_other_mistakes_are_refused_on_save(desk: Desk) {
    for (place, value, words) in [
        ("/agents/0/hosted/tools", json!(["shipping"]), "could make a cycle"),
        ("/runs", json!({"delegates": ["desk"]}), "would make a cycle"),
        ("/runs", json!({"delegates": ["supervisor:desk"]}), "would make a cycle"),
        ("/supervisors", json!([{"name": "child", "runs": {"delegates": ["desk"]}}]), "would make a cycle"),
        (
            "/supervisors",
            json!([{"name": "child", "runs": {"delegates": ["order"]}}]),
            "neither an agent nor a child",
        ),
        ("/runs", json!({"delegates": ["order", "order"]}), "twice"),
        ("/runs", json!({"limits": {"max_steps": 0}}), "limits.max_steps must be between"),
        ("/runs", json!({"quality": {"monitor": "nobody"}}), "no hosted agent"),
        ("/runs", json!({"patern": "PARALLEL"}), "patern"),
        ("/agents/0/hosted/tools", json!(["lookup/x"]), "is no MCP server"),
        ("/tools/lookup/url", json!("file:///etc/passwd"), "http://"),
        ("/tools/lookup/parameters", json!({"type": "array"}), "of type `object`"),
        ("/tools/lookup/parameters", json!({"$ref": format!("{}/schema", desk.tools.url)}), "is not valid"),
        ("/tools/lookup", json!({"command": ["sh"]}), "command"),
        ("/tools", json!({"delegate_to_x": {"url": desk.tools.url}}), "must not hold"),
    ] {
        let mut file = desk_file(&desk.tools.url);
        file["supervisors"] = json!([]);
        *file.pointer_mut(place).unwrap() = value;
        assert_says(&refusal(&desk, json!({"supervisors": [file]})).await, words);
    }
    assert_eq!(desk.tools.count(), 0);
}

async fn an_export_applies_unchanged_to_another_server(desk: Desk) {
    desk.add_billing(json!({"limits": {"max_cost": 1.5}}), json!({"pattern": "ITERATIVE"})).await;
    let export = async |api: &Api| text(&api.graphql("{ exportFleet }").await["exportFleet"]);
    let (file, other) = (export(&desk).await, TestServer::from_engine(Engine::Sqlite).await);
    assert_eq!(desk.apply(&file).await["changed"], false);
    other.apply(&file).await;
    assert_eq!(export(&other).await, file);
    assert!(!export(&desk.issue(json!({"role": "VIEWER"})).await).await.contains(&desk.tools.url));

    let listed = desk.graphql("{ runSetups { nodes { delegates settings { pattern } } } hostedAgents { nodes { hosting { tools } } } }").await;
    assert_eq!(each(&listed["runSetups"]["nodes"], "delegates"), json!([["order", "billing"], ["cashier"]]));
    assert_eq!(listed["hostedAgents"]["nodes"][0], json!({"hosting": {"tools": ["refund"]}}));
}

async fn with_no_model_it_says_how_to_set_one(app: TestServer) {
    let id = app.apply_root(&desk_file(&app.url)).await;
    app.post("runs", json!({"supervisor_id": id, "request": "go"}))
        .await
        .refuses(409, "No model is set up. Add one under Runs, Models");
    assert_eq!(app.graphql("{ defaultModel }").await, json!({"defaultModel": null}));

    app.apply_root(&json!({"name": "desk", "runs": {"pattern": "SEQUENTIAL"}})).await;
    let run = app.post("runs", json!({"supervisor_id": id, "request": "go"})).await.is(201);
    app.run_jobs().await;
    assert_ended(&app.run_now(&run).await, "NOT_SET_UP");
    assert_says(&app.run_now(&run).await["message"], "No model is set up");

    for name in ["first", "another"] {
        app.graphql(&format!(
            r#"mutation {{ saveModel(name: "{name}", settings: {{model: "m", baseUrl: "{}"}}) {{ id }} }}"#,
            app.url
        ))
        .await;
    }
    assert_eq!(app.graphql("{ defaultModel }").await["defaultModel"], "first");
}

async fn a_secret_goes_only_where_its_name_allows(engine: Engine) {
    let secrets = ["MODEL_A", "TOOL_A"].map(|name| (name.to_owned(), SIGNING_SECRET.to_owned()));
    let app = TestServer::configured(engine, |config| config.secrets.extend(secrets)).await;
    let root = app.supervisor("root", None).await;
    let model = |secret: &str| {
        format!(
            r#"mutation {{ saveModel(name: "m", settings: {{model: "m", apiKey: "{secret}"}}) {{ id }} }}"#
        )
    };
    let tool = |secret: &str| {
        format!(
            r#"mutation {{ saveTool(name: "t", supervisorId: "{root}", settings: {{url: "{}", secret: "{secret}"}}) {{ id }} }}"#,
            app.url
        )
    };
    for wrong in [model("TOOL_A"), model("SIGNING"), model("sk-pasted"), tool("MODEL_A"), tool("TOOL_UNSET")]
    {
        assert!(!app.graphql_error(&wrong, "VALIDATION_ERROR").await.to_string().contains("sk-pasted"));
    }
    app.graphql(&model("MODEL_A")).await;
    app.issue(json!({"role": "ADMIN", "supervisor_id": root}))
        .await
        .graphql_error(&tool("TOOL_A"), "FORBIDDEN")
        .await;
    app.graphql(&tool("TOOL_A")).await;
    let channel = json!({"name": "c", "channel_type": "WEBHOOK", "url": app.url, "secret": "tool_a"});
    app.post(&format!("supervisors/{root}/channels"), channel).await.refuses(400, "for a model or a tool");
}

async fn a_tool_serves_only_its_owners_subtree(desk: Desk) {
    let other = json!({"name": "other", "agents": [{"name": "stranger", "hosted": {"tools": ["refund"]}}]});
    assert_says(&refusal(&desk, json!({"supervisors": [other]})).await, "tools name `refund`");
    let admin =
        desk.issue(json!({"role": "ADMIN", "supervisor_id": desk.supervisor("other", None).await})).await;
    admin
        .graphql_error(
            &format!(
                r#"mutation {{ saveTool(name: "lookup", settings: {{url: "{}"}}) {{ id }} }}"#,
                desk.url
            ),
            "FORBIDDEN",
        )
        .await;
    assert_eq!(each(&admin.graphql("{ tools { kind } }").await["tools"], "kind"), json!(vec!["BUILT_IN"; 4]));
}

async fn what_is_removed_while_a_run_waits_is_not_used(desk: Desk) {
    desk.hold("refund").await;
    desk.model.will("desk", [delegates("refund", "x"), says("Done")]);
    desk.model.will("refund", [calls([("refund", json!({}))]), says("It is gone")]);
    let run = desk.run("go").await;
    desk.change(|file| file["agents"][1]["hosted"]["tools"] = json!([])).await;
    assert_eq!(steps(&desk.reply(&run, "approve", json!({})).await, "TOOL"), ["refund FAILED"]);
    assert_eq!(desk.tools.count(), 0);
}
