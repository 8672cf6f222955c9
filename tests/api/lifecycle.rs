//! Renaming, retiring and deleting, with history kept.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_renamed_supervisor_stays_its_parents_delegate,
    a_deleted_supervisors_halt_is_lifted,
    a_record_keeps_the_tasks_of_deleted_roadmaps_apart,
    spans_under_a_former_name_register_nobody_and_spoil_no_export,
    a_team_or_supervisor_cannot_be_renamed_out_of_a_rule,
    a_policy_cannot_be_renamed_out_of_another_that_names_it,
    a_rollback_steps_over_a_rename,
    a_retired_agent_is_not_restarted_and_its_later_alerts_end_with_it,
    renames_in_a_file_follow_a_chain_and_spare_a_namesake,
    a_name_that_passes_to_another_agent_is_judged_as_that_agent,
    erasing_by_name_covers_the_agents_that_had_it,
    a_renamed_agent_keeps_its_history_budget_and_token,
    a_rename_cannot_slip_out_of_a_rule,
    a_retired_agent_is_denied_and_left_out_until_it_is_restored,
    a_supervisor_goes_with_its_retired_agents_and_their_history_stays,
    a_policy_is_renamed_and_deleted_with_its_history,
    a_file_renames_and_makes_no_copy,
    a_roadmap_is_renamed_by_its_file_and_retired_when_done,
);

fn check_as(agent: &str) -> Value {
    json!({"agent": agent, "tool": {"name": "t"}})
}

async fn rename(app: &Api, from: &str, to: &str) -> Reply {
    app.post(&format!("agents/{from}/rename"), json!({"name": to})).await
}

async fn a_renamed_agent_keeps_its_history_budget_and_token(app: TestServer) {
    let id = app.agent("worker", &app.supervisor("root", None).await).await;
    app.budget(("AGENT", &id), "CALLS", "DAY", 4.0).await;
    let own = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    for _ in 0..3 {
        own.check(&check_as("worker")).await;
    }
    assert_eq!(rename(&app, "worker", "billing").await.is(200)["id"], id);
    own.post("check", check_as("worker")).await.refuses(403, "only for the agent `billing`");
    app.post("check", check_as("worker")).await.refuses(409, "has been renamed");
    assert_eq!(own.check(&check_as("billing")).await["verdict"], "allow");
    assert_eq!(own.check(&check_as("billing")).await["cause"], "BUDGET");
    assert_eq!(app.backtest(&guard("all", "true", json!({"type": "deny"}))).await["matched"], 5);

    let app = app.restart().await;
    assert_eq!(
        (app.events("billing").await.len(), &app.get("agents/billing").await.is(200)["event_count"]),
        (5, &json!(5))
    );
    let calls = async || app.get("calls?agent=worker").await;
    assert_eq!(calls().await.is(200)["items"].as_array().unwrap().len(), 5);
    app.post("agents", json!({"name": "worker"})).await.is(201);
    assert_eq!(app.check(&check_as("worker")).await["verdict"], "allow");
    assert_eq!(calls().await.is(200)["items"].as_array().unwrap().len(), 1);
    rename(&app, "billing", "worker").await.refuses(400, "already exists");

    let delete = async || {
        app.post("agents/worker/retire", json!({})).await.is(200);
        app.delete("agents/worker").await.is(204);
    };
    delete().await;
    assert_eq!(calls().await.is(200)["items"].as_array().unwrap().len(), 1);
    app.post("agents", json!({"name": "worker"})).await.is(201);
    app.report(model_call(json!({"model": "m", "cost": 2.0}))).await;
    app.check(&check_as("worker")).await;
    assert_eq!(calls().await.is(200)["items"].as_array().unwrap().len(), 2);
    delete().await;
    app.post("agents", json!({"name": "worker"})).await.is(201);
    assert_eq!(calls().await.is(200)["items"].as_array().unwrap().len(), 2);
    assert_eq!(app.get("costs?by=model&agent=worker").await.is(200)["items"][0]["cost"], 2.0);
}

async fn a_name_that_passes_to_another_agent_is_judged_as_that_agent(app: TestServer) {
    let (lax, strict) = (app.supervisor("lax", None).await, app.supervisor("strict", None).await);
    app.enforce(&strict, guard("none", "true", json!({"type": "deny"}))).await;
    app.agent("blue", &lax).await;
    app.agent("green", &strict).await;
    assert_eq!(app.check(&check_as("blue")).await["verdict"], "allow");
    rename(&app, "blue", "blue-old").await.is(200);
    rename(&app, "green", "blue").await.is(200);
    assert_eq!(app.check(&check_as("blue")).await["verdict"], "deny");
    assert_eq!((app.events("blue").await.len(), app.events("blue-old").await.len()), (1, 1));
}

async fn erasing_by_name_covers_the_agents_that_had_it(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let pay = async || app.check_in("c", "pay", json!({"card": "private"})).await;
    pay().await;
    app.post("agents/worker/retire", json!({})).await.is(200);
    app.delete("agents/worker").await.is(204);
    app.agent("worker", &root).await;
    pay().await;
    rename(&app, "worker", "billing").await.is(200);
    let erase = r#"mutation { eraseConversation(conversation: "c", agent: "worker") { events } }"#;
    assert_eq!(app.graphql(erase).await["eraseConversation"]["events"], 2);
    assert!(!app.get("calls").await.is(200).to_string().contains("private"));
}

async fn spans_under_a_former_name_register_nobody_and_spoil_no_export(app: TestServer) {
    let root = app.root_with("shop", json!({})).await;
    app.export(&[span(1, 2, 1, chat(100))]).await;
    rename(&app, "shop", "store").await.is(200);
    app.pass(300).await;
    assert_eq!(app.totals("store").await, [1, 100]);

    let mixed = [span(2, 1, 0, agent_run("shop")), span(3, 1, 0, agent_run("other")), span(3, 2, 1, chat(7))];
    assert_says(&app.try_export(&mixed).await.is(200)["partialSuccess"]["errorMessage"], "has been renamed");
    assert_eq!(app.totals("other").await[1], 7);
    app.get("agents/shop").await.is(404);

    app.agent("shop", &root).await;
    app.export(&[span(4, 2, 1, chat(100))]).await;
    app.delete("agents/shop").await.is(204);
    app.pass(300).await;
    app.get("agents/shop").await.is(404);
}

async fn a_team_or_supervisor_cannot_be_renamed_out_of_a_rule(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["worker"]).await;
    let rule = |condition: &str| guard("by-name", condition, json!({"type": "deny"}));
    app.enforce(&root, rule("supervisor.name == 'root' && team.name == 'crew'")).await;
    let renames = [("updateSupervisor", &root), ("updateTeam", &team)].map(|(update, id)| {
        format!(r#"mutation {{ {update}(id: "{id}", input: {{name: "new"}}) {{ id }} }}"#)
    });
    for rename in &renames {
        assert_says(&app.graphql_error(rename, "CONFLICT").await["message"], "the policy `by-name` names");
    }
    let in_a_file = r#"mutation { applyFleet(source: "renames: {supervisors: {root: new}}") { changed } }"#;
    app.graphql_error(in_a_file, "CONFLICT").await;

    app.create("policies", rule("supervisor.name in ['root', 'new'] && team.name in ['crew', 'new']")).await;
    for rename in &renames {
        app.graphql(rename).await;
    }
    assert_eq!(app.check(&check_as("worker")).await["verdict"], "deny");
}

async fn a_policy_cannot_be_renamed_out_of_another_that_names_it(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let id = text(&app.post_raw("policies", RULE).await.is(201)["id"]);
    let watcher = |alert: &str, target: &str| {
        let actions = json!([{"type": "disable_policy", "target": target}]);
        let definition = json!({"condition": format!("alert.name == '{alert}'"), "actions": actions});
        json!({"name": "watcher", "policy_type": "INTERVENTION", "definition": definition})
    };
    app.enforce(&root, watcher("old", &id)).await;
    let rename = async || app.post(&format!("policies/{id}/rename"), json!({"name": "new"})).await;
    rename().await.refuses(409, "the policy `watcher` names `old`");
    app.create("policies", watcher("other", "old")).await;
    rename().await.refuses(409, "the policy `watcher` names `old`");
    let in_a_file = r#"mutation { applyFleet(source: "renames: {policies: {old: new}}") { changed } }"#;
    app.graphql_error(in_a_file, "CONFLICT").await;

    app.create("policies", watcher("other", &id)).await;
    assert_eq!(rename().await.is(200)["name"], "new");
}

async fn a_renamed_supervisor_stays_its_parents_delegate(app: TestServer) {
    let child = json!({"name": "support", "runs": {}, "agents": [{"name": "a", "hosted": {}}]});
    let shop = json!({"name": "shop", "runs": {"delegates": ["support"]}, "supervisors": [child]});
    app.apply(&json!({"supervisors": [shop, {"name": "help"}]}).to_string()).await;
    let store = json!({"name": "store", "supervisors": [{"name": "help"}]});
    let renames = json!({"supervisors": {"shop": "store", "support": "help"}});
    app.apply(&json!({"renames": renames, "supervisors": [store]}).to_string()).await;
    let export =
        watchbill_policy::read_value(&text(&app.graphql("{ exportFleet }").await["exportFleet"])).unwrap();
    let store = &export["supervisors"][1];
    assert_eq!([&store["runs"]["delegates"], &each(&store["supervisors"], "name")], [&json!(["help"]); 2]);
}

async fn a_deleted_supervisors_halt_is_lifted(app: TestServer) {
    let id = app.supervisor("root", None).await;
    app.create("halts", json!({"supervisor_id": id})).await;
    app.graphql(&format!(r#"mutation {{ deleteSupervisor(id: "{id}") }}"#)).await;
    assert_eq!(app.get("halts").await.is(200)["items"], json!([]));
}

async fn a_record_keeps_the_tasks_of_deleted_roadmaps_apart(app: TestServer) {
    let (root, other) = (app.supervisor("root", None).await, app.supervisor("other", None).await);
    for name in ["a", "b"] {
        app.import(&root, &format!("roadmaps: [{{name: {name}, tasks: [{{title: One}}]}}]")).await;
        let roadmap =
            app.graphql("{ roadmaps { nodes { id items { id } } } }").await["roadmaps"]["nodes"][0].take();
        let (id, task) = (&roadmap["id"], &roadmap["items"][0]["id"]);
        let rule =
            |ruling| format!("mutation {{ ruleOnTask(id: {task}, input: {{ruling: {ruling}}}) {{ id }} }}");
        app.graphql(&rule("REJECT")).await;
        app.graphql(&format!("mutation {{ retireRoadmap(id: {id}) {{ id }} }}")).await;
        assert_says(&app.graphql_error(&rule("REOPEN"), "CONFLICT").await["message"], "is retired");
        app.graphql(&format!("mutation {{ deleteRoadmap(id: {id}) }}")).await;
    }
    let record = app.get(&format!("supervisors/{root}/record")).await.is(200);
    for _ in 0..2 {
        app.post(&format!("supervisors/{other}/record"), record.clone()).await.is(200);
        let tasks = app.get(&format!("supervisors/{other}/record")).await.is(200);
        assert_eq!(tasks["ledger"].as_array().unwrap().len(), 2);
    }
}

async fn a_rollback_steps_over_a_rename(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let id = app.enforce(&root, guard("rule", "true", json!({"type": "deny"}))).await;
    app.create("policies", guard("rule", "false", json!({"type": "deny"}))).await;
    app.post(&format!("policies/{id}/rename"), json!({"name": "new"})).await.is(200);
    app.graphql(&format!(r#"mutation {{ rollBackPolicy(id: "{id}") {{ id }} }}"#)).await;
    assert_eq!(app.check(&check_as("worker")).await["policies"], json!(["new"]));
}

async fn a_rename_cannot_slip_out_of_a_rule(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let rule = |condition: &str| guard("by-name", condition, json!({"type": "require_approval"}));
    app.enforce(&root, rule("agent.name == 'worker'")).await;
    rename(&app, "worker", "other").await.refuses(409, "the policy `by-name` names `worker`");
    app.create("policies", rule("agent.name in ['worker', 'other']")).await;
    let held = app.check(&check_as("worker")).await;
    rename(&app, "worker", "other").await.refuses(409, "waits for approval");
    app.decide(&held, "reject", json!({})).await.is(200);
    let scoped = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    rename(&scoped, "worker", "other").await.refuses(403, "would lift");
    rename(&app, "worker", "other").await.is(200);
    assert_eq!(app.check(&check_as("other")).await["verdict"], "pending");
}

async fn a_retired_agent_is_not_restarted_and_its_later_alerts_end_with_it(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.post("agents/worker/retire", json!({})).await.is(200);
    app.run_jobs().await;
    app.try_intervention("RESTART", "worker").await.refuses(409, "is retired");
    app.report(alert("worker", "late", "critical")).await;
    assert_eq!(app.open_alerts(&root).await, json!(["late"]));
    app.delete("agents/worker").await.is(204);
    app.run_jobs().await;
    assert_eq!(app.open_alerts(&root).await, json!([]));
}

async fn a_retired_agent_is_denied_and_left_out_until_it_is_restored(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.team("crew", &root, &["worker"]).await;
    app.report(heartbeat("worker")).await;
    app.watch(120).await;
    assert_eq!(app.open_alerts(&root).await, json!(["missed_heartbeats"]));

    let retired = app.post("agents/worker/retire", json!({})).await.is(200);
    assert_eq!([&retired["status"], &retired["team_id"]], [&json!("TERMINATED"), &Value::Null]);
    app.watch(400).await;
    assert_eq!(app.open_alerts(&root).await, json!([]));
    assert_eq!(app.check(&check_as("worker")).await["reason"], "The agent is retired.");
    app.report(model_call(json!({"cost": 2}))).await;
    let seen = app.graphql("{ agents { totalCount } retired: agents(filter: {retired: true}) { totalCount } health { agents } costs { total { cost } } }").await;
    let expected = json!({"agents": {"totalCount": 0}, "retired": {"totalCount": 1}, "health": {"agents": 0}, "costs": {"total": {"cost": 2.0}}});
    assert_eq!(seen, expected);

    app.post("agents/worker/restore", json!({})).await.is(200);
    assert_eq!(app.check(&check_as("worker")).await["verdict"], "allow");
}

async fn a_supervisor_goes_with_its_retired_agents_and_their_history_stays(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let id = app.agent("worker", &root).await;
    let own = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    own.check(&check_as("worker")).await;
    app.delete(&format!("supervisors/{root}")).await.refuses(409, "retire them first");
    app.post("agents/worker/retire", json!({})).await.is(200);
    app.delete(&format!("supervisors/{root}")).await.is(204);
    own.post("check", check_as("worker")).await.refuses(401, "revoked");
    app.server.run_retention().await.unwrap();

    let kept = app
        .graphql(&format!(
            r#"{{ agent(id: "{id}") {{ name events {{ totalCount }} }} calls {{ nodes {{ agentName }} }} }}"#
        ))
        .await;
    let name = text(&kept["agent"]["name"]);
    assert!(name.starts_with("worker (deleted "), "{name}");
    assert_eq!(
        (&kept["agent"]["events"]["totalCount"], &kept["calls"]["nodes"]),
        (&json!(1), &json!([{"agentName": "worker"}]))
    );
    app.post("check", check_as(&name)).await.refuses(409, "has been deleted");

    assert_eq!(app.check(&check_as("worker")).await["verdict"], "allow");
    assert_ne!(app.get("agents/worker").await.is(200)["id"], id);
    app.delete("agents/worker").await.is(204);
    app.report(heartbeat("worker")).await;
    assert_eq!(app.events("worker").await.len(), 1);
}

const RULE: &str = "# Why.\nname: old  # here\npolicy_type: GUARD\ndefinition:\n  condition: 'true'\n  actions: [{type: deny}]\n";

async fn a_policy_is_renamed_and_deleted_with_its_history(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let id = text(&app.post_raw("policies", RULE).await.is(201)["id"]);
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": id})).await;
    app.check(&check_as("worker")).await;
    let renamed = app.post(&format!("policies/{id}/rename"), json!({"name": "new: one"})).await.is(200);
    assert_eq!(renamed["source"], RULE.replace("old", "\"new: one\""));
    assert_eq!(app.check(&check_as("worker")).await["policies"], json!(["new: one"]));
    let back = app.graphql(&format!(r#"mutation {{ rollBackPolicy(id: "{id}") {{ name source }} }}"#)).await;
    assert_eq!(back["rollBackPolicy"], json!({"name": "new: one", "source": renamed["source"]}));

    app.delete(&format!("policies/{id}")).await.is(204);
    assert_eq!(app.check(&check_as("worker")).await["verdict"], "allow");
    assert_eq!(app.get("policies").await.is(200)["items"], json!([]));
    for known_as in [id.as_str(), "old", "new:%20one"] {
        let calls = app.get(&format!("calls?policy={known_as}")).await.is(200);
        assert_eq!(each(&calls["items"], "policies"), json!([["new: one"], ["old"]]));
    }
    app.get("calls?policy=ol").await.refuses(404, "no policy");
    app.post(&format!("supervisors/{root}/policies"), json!({"policy_id": id})).await.refuses(409, "deleted");
    assert_ne!(
        app.post_raw("policies", renamed["source"].as_str().unwrap().to_owned()).await.is(201)["id"],
        id
    );
    let calls = app.get("calls?policy=new:%20one").await.is(200);
    assert_eq!(each(&calls["items"], "policies"), json!([["new: one"], ["old"]]));
}

async fn renames_in_a_file_follow_a_chain_and_spare_a_namesake(app: TestServer) {
    let file = |eu: &str, agents: [&str; 2], renames: Value| {
        let eu = json!({"name": "eu", "supervisors": [{"name": eu}], "agents": agents.map(|name| json!({"name": name}))});
        json!({"renames": renames, "supervisors": [eu, {"name": "us", "supervisors": [{"name": "help"}]}]})
            .to_string()
    };
    app.apply(&file("help", ["v1", "v2"], json!({}))).await;
    let id = async |agent: &str| app.get(&format!("agents/{agent}")).await.is(200)["id"].take();
    let before = [id("v1").await, id("v2").await];
    let renames = json!({"supervisors": {"help": "care"}, "agents": {"v1": "v2", "v2": "v3"}});
    let renamed = file("care", ["v2", "v3"], renames);
    app.apply(&renamed).await;
    assert_eq!(app.graphql("{ supervisors { totalCount } }").await["supervisors"]["totalCount"], 4);
    assert_eq!([id("v2").await, id("v3").await], before);
    assert_eq!(app.apply(&renamed).await["changed"], false);
}

async fn a_file_renames_and_makes_no_copy(app: TestServer) {
    let file = |names: [&str; 3], renames: Value| {
        let [root, agent, policy] = names;
        let rule = guard(policy, format!("agent.name == '{agent}'"), json!({"type": "deny"}));
        json!({"renames": renames, "policies": [rule], "supervisors": [{"name": root, "agents": [{"name": agent}], "assignments": [{"policy": policy}]}]}).to_string()
    };
    let ids = async || {
        app.graphql("{ supervisors { nodes { id } } agents { nodes { id } } policies { nodes { id } } }")
            .await
    };
    app.apply(&file(["s1", "a1", "p1"], json!({}))).await;
    let before = ids().await;
    let renamed = file(
        ["s2", "a2", "p2"],
        json!({"supervisors": {"s1": "s2"}, "agents": {"a1": "a2"}, "policies": {"p1": "p2"}}),
    );
    assert!(text(&app.apply(&renamed).await["diff"]).contains("# The agent `a1` is renamed `a2`."));
    assert_eq!((ids().await, &app.apply(&renamed).await["changed"]), (before, &json!(false)));
    assert_eq!(app.check(&check_as("a2")).await["policies"], json!(["p2"]));
}

async fn a_roadmap_is_renamed_by_its_file_and_retired_when_done(app: TestServer) {
    let root = app.root_over("worker").await;
    app.import(&root, "roadmaps: [{name: old, tasks: [{title: One}]}]").await;
    let report = app.import(&root, "roadmaps: [{name: new, renamed_from: old, tasks: []}]").await;
    assert_eq!(
        report,
        json!({"added": [], "changed": ["new (renamed from old)"], "unchanged": 0, "not_in_file": ["new/one"]})
    );
    let roadmaps = app.graphql("{ roadmaps { nodes { id name } } }").await["roadmaps"]["nodes"].take();
    assert_eq!(each(&roadmaps, "name"), json!(["new"]));

    let retire = format!("mutation {{ retireRoadmap(id: {}) {{ id }} }}", roadmaps[0]["id"]);
    app.graphql_error(&retire, "CONFLICT").await;
    app.cycle(&root).await;
    app.approve_all(&root).await;
    app.work_once("worker").await;
    app.graphql(&retire).await;
    let lists = app
        .graphql("{ roadmaps { totalCount } retired: roadmaps(retired: true) { nodes { items { title } } } }")
        .await;
    assert_eq!(
        lists,
        json!({"roadmaps": {"totalCount": 0}, "retired": {"nodes": [{"items": [{"title": "One"}]}]}})
    );
    app.try_import(&root, "roadmaps: [{name: new, tasks: [{title: Two}]}]")
        .await
        .refuses(409, "restore it first");
}
