//! Replays what real instrumentations have exported. Each recording holds what its scripted provider really served, and
//! `make interop` records them anew.

use std::{collections::BTreeSet, fs};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Method;
use serde_json::{Value, json};
use watchbill::clock::Clock;

use crate::support::*;

const TOKEN_KINDS: [&str; 5] =
    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_tokens", "reasoning_tokens"];

/// A call's agent and these fields of it, as one line.
fn line(agent: &Value, call: &Value, fields: &[&str]) -> String {
    let values = fields.iter().map(|field| if call[field] == 0 { &Value::Null } else { &call[field] });
    format!("{agent} {}", json!(Vec::from_iter(values)))
}

/// A server that has been sent the recording. With `bound`, the token is that one agent's.
async fn sent(engine: Engine, recording: &Value, bound: Option<&str>, capture: &str) -> TestServer {
    let app = TestServer::configured_at(engine, Clock::manual(Clock::System.now()), |_| {}).await;
    let root = app.create("supervisors", json!({"name": "root", "capture": capture})).await;
    let sender = json!({"role": "AGENT", "agent": bound, "fleet": bound.is_none(), "supervisor_id": root});
    let sender = app.issue(sender).await;
    for export in recording["exports"].as_array().unwrap() {
        let request =
            sender.request(Method::POST, "/v1/traces").header("content-type", text(&export["content_type"]));
        let body = BASE64_STANDARD.decode(text(&export["body"])).unwrap();
        Reply::to(request.header("content-encoding", "gzip").body(body)).await.is(200);
    }
    app.pass(10).await;
    app
}

/// How the server's events differ from the truth.
async fn faults(engine: Engine, recording: &Value, bound: Option<&str>) -> Vec<String> {
    let app = sent(engine, recording, bound, "calls").await;

    let truth = &recording["truth"];
    let is_exported = |field: &&str| !truth["not_exported"].as_array().unwrap().contains(&json!(field));
    let has_cost = truth["model_calls"][0]["cost"].is_number();
    let of_model = Vec::from_iter(
        TOKEN_KINDS.into_iter().chain(["model"]).chain(has_cost.then_some("cost")).filter(is_exported),
    );
    let of_tool = Vec::from_iter(["name", "args"].into_iter().filter(is_exported));
    let mut wanted = Vec::new();
    for (calls, fields) in [("model_calls", &of_model), ("tool_calls", &of_tool)]
        .into_iter()
        .filter(|(calls, _)| is_exported(calls))
    {
        let calls = truth[calls].as_array().unwrap().iter();
        wanted
            .extend(calls.map(|call| line(&bound.map_or(call["agent"].clone(), Value::from), call, fields)));
    }
    let mut found = Vec::new();
    let agents = each(&app.get("agents").await.is(200)["items"], "name");
    for agent in agents.as_array().unwrap() {
        for event in app.events(&text(agent)).await {
            found.extend(event.get("usage").map(|usage| line(agent, usage, &of_model)));
            found.extend(event.get("tool").map(|tool| line(agent, tool, &of_tool)));
        }
    }
    found.sort();
    wanted.sort();
    let names = |agents: &Value| BTreeSet::from_iter(agents.as_array().unwrap().iter().map(text));
    let real_agents = bound.map_or(truth["agents"].clone(), |name| json!([name]));
    let rejected = app.graphql("{ rejectedInputs { cause } }").await["rejectedInputs"].take();
    let faults = [
        (found != wanted).then(|| format!("calls {found:#?}, and not {wanted:#?}")),
        (names(&agents) != names(&real_agents)).then(|| format!("agents {agents}")),
        (rejected != json!([])).then(|| format!("rejected {rejected}")),
    ];
    faults.into_iter().flatten().collect()
}

async fn replay(engine: Engine, bound: Option<&str>, is_wanted: fn(&str) -> bool) {
    let mut all = Vec::new();
    let mut count = 0;
    for file in fs::read_dir(in_checkout("tests/interop/recordings")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if is_wanted(&name) {
            let recording = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
            all.extend(
                faults(engine, &recording, bound).await.into_iter().map(|fault| format!("{name}: {fault}")),
            );
            count += 1;
        }
    }
    assert!(count > 0 && all.is_empty(), "{}", all.join("\n"));
}

#[tokio::test]
async fn every_recording_gives_its_true_agents_and_calls() {
    replay(Engine::Sqlite, None, |_| true).await;
}

#[tokio::test]
async fn every_recording_gives_the_conversation_that_it_holds() {
    let mut files = Vec::from_iter(
        fs::read_dir(in_checkout("tests/interop/recordings")).unwrap().map(|file| file.unwrap().path()),
    );
    files.sort();
    let mut lines = Vec::new();
    for file in files {
        let app = sent(
            Engine::Sqlite,
            &serde_json::from_slice(&fs::read(&file).unwrap()).unwrap(),
            None,
            "content",
        )
        .await;
        let mut transcripts = Vec::new();
        for conversation in app.get("conversations").await.is(200)["items"].as_array().unwrap() {
            let agent = text(&conversation["agent"]);
            transcripts.push(format!(
                "  {agent}: {}",
                app.transcript(&agent, &text(&conversation["id"])).await.join(" | ")
            ));
        }
        transcripts.sort();
        lines.push(format!("{}\n{}", file.file_stem().unwrap().display(), transcripts.join("\n")));
    }
    insta::with_settings!(
        {snapshot_path => in_checkout("tests/snapshots"), prepend_module_to_snapshot => false, omit_expression => true},
        { insta::assert_snapshot!("conversations_in_traces", lines.join("\n")) }
    );
}

#[tokio::test]
async fn a_token_for_one_agent_owns_all_its_spans() {
    replay(Engine::Sqlite, Some("mine"), |name| {
        ["lang", "agents_openai"].iter().any(|start| name.starts_with(start))
    })
    .await;
}

#[tokio::test]
async fn calls_with_two_spans_count_once_on_postgresql() {
    replay(Engine::Postgres, None, |name| name.starts_with("langchain_anthropic")).await;
}
