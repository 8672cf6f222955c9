use serde_json::json;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_operator_starts_a_run_edits_its_plan_and_watches_it_finish() {
    let (server, model, tools) =
        (ServerProcess::on_sqlite().await, Model::start().await, Receiver::start().await);
    server.add_model(&model.receiver.url, json!({})).await;
    let mut file = desk_file(&tools.url);
    file["runs"] =
        json!({"pattern": "ITERATIVE", "plan_approval": true, "quality": {"rubric": [{"name": "all"}]}});
    let desk = server.apply_root(&file).await;
    server.enforce(&desk, run_policy("ask", "AGENT_APPROVAL", json!({"agents": ["refund"]}))).await;
    let (slow, release) = Script::body(json!("<img src=x onerror=alert(1)>")).held();
    tools.will([slow]);
    model.will("plan", [says_json(json!({"approach": "Directly", "agents": [{"agent": "order", "input": "Find it"}, {"agent": "refund", "input": "Pay 89"}]}))]);
    model.will("desk", [delegates("refund", "Pay 89"), says("<b>Paid</b>")]);
    model.will("refund", [calls([("refund", json!({"order": 1}))]), says("Paid")]);
    model.will("score", [says_json(json!({"score": 7.5}))]);
    model.will("review", [says_json(json!({"scores": {"all": 9}, "tags": ["money"]}))]);

    let browser = Browser::signed_in(&server, "OPERATOR", "/runs").await;
    browser.press("New run").await;
    browser.find("//option[.='desk']").await;
    browser.fill("Request", "Refund my order").await;
    browser.press("Start").await;
    browser.sees("I am waiting for a person to review the plan.").await;
    browser.press("Review").await;
    browser.sees("Directly").await;
    browser.press("Edit the plan").await;
    browser.click("(//button[.='Remove'])[1]").await;
    browser.fill("Input", "Pay 40").await;
    browser.press("Approve as edited").await;
    browser.sees("Its approver changed the plan").await;

    browser.press("See the run").await;
    browser.sees("to approve the use of refund").await;
    browser.press("Review").await;
    browser.sees("Pay 40").await;
    browser.press("Approve").await;
    browser.sees("Approved by").await;
    browser.press("See the run").await;
    browser.sees("I am using the refund tool.").await;
    browser.click("//summary[contains(., 'Tool')]").await;
    release.notify_one();
    for words in [
        "<b>Paid</b>",
        "<img src=x onerror=alert(1)>",
        "Score 7.5",
        "9.0 of 10",
        "ask: require approval",
        "money",
    ] {
        browser.sees(words).await;
    }
    assert_says(&model.last("refund")["messages"][1], "Pay 40");

    model.will("plan", [says("never").held().0]);
    browser.press("Continue").await;
    browser.fill("Request", "And the other one").await;
    browser.press("Start").await;
    browser.press("Cancel the run").await;
    browser.sees("is not undone").await;
    browser.click("//dialog//button[@type='submit']").await;
    browser.sees("cancelled it").await;
    browser.close().await;
}

#[tokio::test]
async fn an_admin_sets_up_a_model_a_tool_an_agent_and_a_supervisor() {
    let (server, model) = (ServerProcess::on_sqlite().await, Model::start().await);
    let desk = server.supervisor("desk", None).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/runs").await;
    browser.sees("No model is set up.").await;
    browser.visit("/runs?section=models").await;
    browser.press("Add a model").await;
    for (label, value) in [
        ("Name", "local"),
        ("The provider’s name for it", "m"),
        ("Address", &model.receiver.url),
        ("Context in tokens", "4096"),
    ] {
        browser.fill(label, value).await;
    }
    browser.press("Save").await;
    browser.press("Check").await;
    browser.sees("local failed the check: HTTP 400").await;
    browser.press("Dismiss").await;

    browser.visit("/runs?section=tools").await;
    browser.press("Add a tool").await;
    for (label, value) in [("Name", "lookup"), ("Address", &*model.receiver.url), ("Parameters", "{nope")] {
        browser.fill(label, value).await;
    }
    browser.press("Save").await;
    browser.sees("Parameters must be JSON").await;
    browser.fill("Parameters", r#"{"required": ["order"]}"#).await;
    browser.press("Save").await;
    browser.no_longer_sees("A JSON Schema").await;

    browser.visit("/runs?section=agents").await;
    browser.press("Add an agent").await;
    browser.fill("Name", "order").await;
    browser.choose("Supervisor", &desk).await;
    browser.fill("Tools", "lookpu").await;
    browser.press("Save").await;
    browser.sees("which is no tool").await;
    browser.fill("Tools", "lookup\ncurrent_time").await;
    browser.press("Save").await;
    browser.no_longer_sees("System prompt").await;
    browser.press("Set one up").await;
    browser.choose("Supervisor", &desk).await;
    browser.choose("Pattern", "ITERATIVE").await;
    browser.fill("Least score of the answer", "8.5").await;
    browser.fill("Rubric", "rhyme: It rhymes: always").await;
    browser.press("Save").await;
    browser.no_longer_sees("System prompt").await;

    let export = async || text(&server.graphql("{ exportFleet }").await["exportFleet"]);
    let saved = export().await;
    for words in ["answer_threshold: 8.5", "It rhymes: always", "current_time", "max_steps: 100"] {
        assert_says(&saved, words);
    }
    browser.click("(//button[.='Edit'])[1]").await;
    browser.press("Save").await;
    browser.no_longer_sees("System prompt").await;
    assert_eq!(export().await, saved);
    browser.close().await;
}
