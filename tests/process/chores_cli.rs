//! The commands that look after tokens, users, agents, policies, calls, costs and allowances.

use serde_json::{Value, json};

use super::command_line::CommandLine;
use crate::support::{
    Api, ServerProcess, assert_has, assert_says, call, each, guard, heartbeat, held_refunds, text,
};

/// A server with the agent `worker` under `shop`, where refunds of 100 are held and those over 5000 are denied.
async fn shop() -> (ServerProcess, CommandLine) {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("shop", None).await;
    server.agent("worker", &root).await;
    server.enforce(&root, held_refunds(json!({}))).await;
    let limit = guard("limit", "tool.name == 'refund' && tool.args.amount > 5000", json!({"type": "deny"}));
    server.enforce(&root, limit).await;
    let cli = CommandLine::of(&server);
    (server, cli)
}

fn listed(cli: &CommandLine, command: &str, field: &str) -> Value {
    each(&cli.json(command)["items"], field)
}

async fn status_of_report(api: &Api, agent: &str) -> u16 {
    api.post("events", heartbeat(agent)).await.status
}

#[tokio::test]
async fn a_token_is_created_rotated_and_revoked_by_its_name() {
    let (server, cli) = shop().await;
    let secret = |command: &str| server.with_token(cli.run(command).trim_end());
    let first = secret("tokens create pool --fleet --supervisor shop --expires 90d");
    assert_says(&cli.run("tokens"), "pool  a fleet  -      never      expires 2");
    assert_eq!(status_of_report(&first, "w1").await, 200);
    let second = secret("tokens rotate pool --overlap 1h");
    assert_eq!([status_of_report(&first, "w1").await, status_of_report(&second, "w1").await], [200, 200]);
    let token = cli.json("tokens list")["items"][0].take();
    assert!(
        token["last_used_at"].is_string() && token["older_secrets"][0]["last_used_at"].is_string(),
        "{token}"
    );
    let third = server.with_token(&text(&cli.json("tokens rotate pool --overlap 0s")["token"]));
    assert_eq!([status_of_report(&second, "w1").await, status_of_report(&third, "w1").await], [401, 200]);

    let twin = cli.json("tokens create pool --fleet --supervisor shop");
    let (old_id, new_id) = (text(&token["id"]), text(&twin["id"]));
    assert_says(&cli.refuses("tokens revoke pool", "more than one token is named `pool`"), &old_id);
    assert_eq!(cli.json(&format!("tokens pass-agents {old_id} {new_id}")), json!({"agents": ["w1"]}));
    assert_eq!(status_of_report(&server.with_token(&text(&twin["token"])), "w1").await, 200);
    assert_eq!(
        cli.run(&format!("tokens revoke {old_id}")),
        "Revoked the token `pool`. It no longer works.\n"
    );
    assert_eq!(status_of_report(&third, "w1").await, 401);
    assert_eq!(listed(&cli, "tokens", "id"), json!([new_id]));
    assert_eq!(listed(&cli, "tokens list --all", "id"), json!([new_id, old_id]));
    assert_eq!(cli.json("tokens rotate pool")["id"], new_id);

    cli.refuses("tokens rotate poll", "no token has the name or id `poll`");
    cli.refuses("tokens rotate pool --overlap soon", "such as 30m");
    cli.refuses("tokens create vague", "--role");
    cli.refuses("tokens create lost --fleet --supervisor shpo", "no supervisor is named `shpo`");
}

#[tokio::test]
async fn a_user_is_created_and_offboarded_and_their_agents_go_on() {
    let (server, cli) = shop().await;
    let made = cli.with_input(
        "users create leaver --role ADMIN --group finance --password-stdin",
        format!("{}\r\n", crate::support::PASSWORD),
    );
    assert_eq!(made.output, "Created the user `leaver`.\n");
    let password = cli.run("users create heir --role admin");
    server
        .anonymous()
        .post("session", json!({"username": "heir", "password": password.trim_end()}))
        .await
        .is(201);
    assert_eq!(cli.run("users set-slack-id heir U012AB3CD"), "The user `heir` is U012AB3CD in Slack.\n");
    assert_eq!(listed(&cli, "users", "slack_user_id"), json!(["U012AB3CD", null]));
    assert_eq!(cli.json("users set-slack-id heir none")["slack_user_id"], Value::Null);

    let leaver = server.sign_in("leaver").await;
    let script = leaver.issue(json!({"name": "script", "role": "OPERATOR"})).await;
    let agent = leaver.issue(json!({"name": "bot", "role": "AGENT", "agent": "worker"})).await;
    let said = cli.run("users offboard Leaver --hand-over-to heir");
    assert_says(&said, "Revoked 1 token: `script`.\nHanded over 1 agent token: `bot`.\n");
    assert_eq!([leaver.get("agents").await.status, script.get("agents").await.status], [401, 401]);
    assert_eq!(status_of_report(&agent, "worker").await, 200);
    assert_eq!(listed(&cli, "tokens", "owner"), json!(["heir"]));
    assert_says(&cli.run("users"), "leaver    admin  disabled  finance");
    cli.refuses("users offboard nobody", "no user has the name or id `nobody`");
}

#[tokio::test]
async fn agents_policies_and_supervisors_are_renamed_retired_and_deleted() {
    let (server, cli) = shop().await;
    assert_eq!(cli.run("policy rename limit ceiling"), "Renamed the policy `limit` to `ceiling`.\n");
    assert_says(&server.refund("1", 9000).await["policies"], "ceiling");
    cli.run("policy retire ceiling");
    let held = server.refund("2", 9000).await;
    assert_eq!(held["verdict"], "pending");
    assert_says(&cli.run("policy list"), "retired");
    cli.run("policy restore ceiling");
    assert_eq!(server.refund("3", 9000).await["verdict"], "deny");
    assert_has(&cli.json("policy delete ceiling"), json!({"name": "ceiling", "deleted": true}));
    assert_eq!(listed(&cli, "policy list", "name"), json!(["large-refund"]));

    cli.refuses("agents retire worker", "waits for approval");
    server.decide(&held, "reject", json!({})).await.is(200);
    assert_says(&cli.run("agents retire worker"), "Retired the agent `worker`.");
    assert_eq!(server.refund("4", 1).await["verdict"], "deny");
    assert_eq!(cli.run("agents"), "There are no agents.\n");
    let id = text(&listed(&cli, "agents --retired --supervisor shop", "id")[0]);
    cli.run(&format!("agents restore {id}"));
    assert_eq!(server.refund("5", 1).await["verdict"], "allow");
    assert_has(
        &cli.json("agents rename worker clerk"),
        json!({"id": id, "name": "clerk", "renamed_from": "worker"}),
    );
    cli.refuses("agents retire worker", "worker");

    cli.run("supervisors rename shop store");
    cli.refuses("supervisors delete store", "agent");
    assert_says(&cli.run("agents delete clerk"), "Deleted the agent `clerk`.");
    cli.run("supervisors retire store");
    assert_eq!(listed(&cli, "supervisors", "status"), json!(["TERMINATED"]));
    assert_says(&cli.run("supervisors delete store"), "Deleted the supervisor `store`.");
    assert_eq!(cli.run("supervisors list"), "There are no supervisors.\n");
}

#[tokio::test]
async fn a_roadmap_is_renamed_retired_restored_and_deleted() {
    let (_server, cli) = shop().await;
    assert_eq!(cli.with_input("roadmap import -", "roadmaps: [{name: Sails, tasks: []}]").code, 0);
    assert_eq!(cli.run("roadmap rename Sails Rigging"), "Renamed the roadmap `Sails` to `Rigging`.\n");
    cli.run("roadmap retire Rigging");
    assert_eq!(listed(&cli, "roadmap", "name"), json!([]));
    cli.run("roadmap restore Rigging");
    assert_eq!(listed(&cli, "roadmap", "name"), json!(["Rigging"]));
    assert_eq!(cli.json("roadmap delete Rigging")["deleted"], true);
    cli.refuses("roadmap restore Rigging", "no roadmap has the name or id `Rigging`");
}

#[tokio::test]
async fn an_auditor_searches_and_exports_calls_and_changes_nothing() {
    let (server, admin) = shop().await;
    for number in 0..230 {
        server.refund(&number.to_string(), 6000 + number).await;
    }
    server.refund("held", 100).await;
    server.check(&call("other", "search\u{202e}", json!({"for": "\u{1b}[2J"}))).await;
    let cli = CommandLine::of(&server.with_token(admin.run("tokens create audit --role auditor").trim_end()));

    let denied = cli.json_lines("calls --verdict DENY --policy limit --supervisor shop --from 1h --jsonl");
    assert_eq!(each(&each(&denied, "args"), "amount"), json!(Vec::from_iter(6000..6230)));
    let csv = cli.run("calls --verdict deny --agent worker --tool refund --csv");
    assert_eq!(csv::Reader::from_reader(csv.as_bytes()).records().count(), 230);
    assert_eq!(listed(&cli, "calls --held", "verdict"), json!(["pending"]));
    assert_eq!(listed(&cli, "calls --limit 120", "at").as_array().unwrap().len(), 120);
    let latest = cli.with_input("calls --limit 1", "");
    assert_says(&latest.output, r#"worker  search\u{202e}  allow    {"for":"\u001b[2J"}"#);
    assert_says(&latest.errors, "There are more.");
    assert_eq!(cli.run("calls --to 2020-01-01"), "There are no such calls.\n");
    cli.refuses("calls --from 01/02/2026", "expected a day (2026-03-02)");
    assert_says(&cli.run("audit export --from 1h"), "large-refund");
    cli.refuses("agents retire worker", "the server refused");
}

#[tokio::test]
async fn costs_are_grouped_and_budgets_show_who_has_spent_most() {
    let (server, cli) = shop().await;
    let budgets = json!([{"measure": "MONEY", "period": "MONTH", "limit": 10, "each": "AGENT"}, {"measure": "TOKENS", "period": "MONTH", "limit": 1000}]);
    server.apply(&json!({"supervisors": [{"name": "shop", "budgets": budgets}]}).to_string()).await;
    let spend = |customer: &str, model: &str, cost: f64| {
        json!({"agent": "worker", "kind": "model_call", "conversation": customer, "labels": {"customer": customer},
            "usage": {"model": model, "input_tokens": 90, "output_tokens": 10, "cost": cost}})
    };
    server
        .report(json!([
            spend("acme", "big", 8.0),
            spend("acme", "small", 0.015),
            spend("globex", "big", 1.0)
        ]))
        .await;

    assert_eq!(
        Vec::from_iter(cli.run("costs --by label:customer,model --from 7d").lines().take(5)),
        [
            "CUSTOMER  MODEL  COST (USD)  TOKENS",
            "acme      big    8.00        100",
            "globex    big    1.00        100",
            "acme      small  0.015       100",
            "Total            9.015       300",
        ]
    );
    assert_eq!(cli.json("costs --label customer=acme --supervisor shop")["total"]["cost"], 8.015);
    assert_says(&cli.run("costs --by model --model small --csv"), r#""small","0.015","USD""#);
    assert_says(&cli.run("costs --from 2020-01-01 --to 2020-02-01"), "Nothing was spent from 2020-01-01");
    cli.refuses("costs --by customer", "label:KEY");

    let shown = cli.run("budgets list");
    assert_says(&shown, "each agent under shop  10.00 USD per month    9.015 USD by worker  warning");
    assert_says(&shown, "supervisor shop        1000 tokens per month  300 tokens           within");
    assert_eq!(listed(&cli, "budgets --supervisor shop", "limit"), json!([10.0, 1000.0]));
}

#[tokio::test]
async fn an_approval_allows_similar_calls_until_it_is_ended() {
    let (server, cli) = shop().await;
    let refund = async |order: u32, amount: u32| {
        let mut check = call(&order.to_string(), "refund", json!({"order": order, "amount": amount}));
        check["conversation"] = "job".into();
        server.check(&check).await
    };
    let id = text(&refund(1, 400).await["approval_id"]);
    cli.refuses(&format!("approvals approve {id} --at-most amount"), "--allow-similar");
    cli.refuses(&format!("approvals approve {id} --allow-similar --at-most price"), "`price`");
    let said = cli.run(&format!(
        "approvals approve {id} --allow-similar --for 30m --max-calls 5 --any-value order --at-most amount"
    ));
    for words in
        ["For 30 minutes", "up to 5 more calls", "amount may be from 0 to 400", "order may be anything"]
    {
        assert_says(&said, words);
    }
    assert_eq!(
        each(&json!([refund(2, 300).await, refund(3, 401).await]), "verdict"),
        json!(["allow", "pending"])
    );
    assert_eq!(listed(&cli, "approvals allowances", "allowance")[0]["uses"], 1);
    assert_says(&cli.run(&format!("approvals end-allowance {id}")), "The allowance has ended.");
    assert_eq!(refund(4, 300).await["verdict"], "pending");
    assert_eq!(cli.run("approvals allowances"), "There are no allowances.\n");
}

#[test]
fn wait_gives_up_on_a_server_that_is_not_there() {
    let absent = Api::new(&format!("http://127.0.0.1:{}", crate::support::free_port())).with_token("unused");
    CommandLine::of(&absent).refuses("wait --timeout 200ms", "gave up after 200ms: cannot reach the server");
}
