//! The snippets, links and generated files of the docs.

use std::{fs, process::Command};

use regex::Regex;
use serde_json::{Value, json};
use watchbill::config::Config;
use watchbill_policy::{Limits, Policy};

use super::{fenced_blocks, pages};
use crate::support::*;

fn blocks_of(page: &str, language: &str) -> Vec<String> {
    fenced_blocks(page).filter(|(given, _)| *given == language).map(|(_, text)| text.to_owned()).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let all = Vec::from_iter(pages().iter().flat_map(|(_, page)| blocks_of(page, language)));
    assert!(!all.is_empty());
    all
}

/// `--help` comes last, so a flag or a command that does not exist is refused before it.
#[test]
fn every_command_of_the_docs_and_the_help_is_one_that_the_binary_takes() {
    let help = |path: &str| {
        String::from_utf8(watchbill().args(path.split_whitespace()).arg("--help").output().unwrap().stdout)
            .unwrap()
    };
    // The guides' commands are left out, because they are really run.
    let reference = pages().into_iter().filter(|(path, _)| !path.parent().unwrap().ends_with("guides"));
    let mut sources = Vec::from_iter(reference.flat_map(|(_, page)| blocks_of(&page, "sh")));
    for command in Regex::new(r"(?m)^  ([a-z-]+)  ")
        .unwrap()
        .captures_iter(&help(""))
        .filter(|found| &found[1] != "help")
    {
        let examples = help(&command[1])
            .split_once("Examples:")
            .unwrap_or_else(|| panic!("{} has no example", &command[1]))
            .1
            .to_owned();
        sources.push(examples);
    }
    let (line, ending) = (
        Regex::new(r"(?m)^(?:\w+=\S+ | *|target/release/)+watchbill ([a-z].*)$").unwrap(),
        Regex::new(r" (#|>|<|&|\||-- ).*").unwrap(),
    );
    let placeholders = [
        ("CURSOR:HASH", "0:"),
        (" ID", " 00000000-0000-0000-0000-000000000000"),
        ("TIME", "2026-03-02T09:00:00Z"),
        ("[-", "-"),
        ("] ", " "),
    ];
    let commands = Vec::from_iter(sources.iter().flat_map(|source| {
        line.captures_iter(source).map(|found| ending.replace(&found[1], "").into_owned())
    }));
    assert!(commands.len() > 50);
    for command in commands {
        let arguments =
            placeholders.iter().fold(command.clone() + " ", |command, (from, to)| command.replace(from, to));
        let output = Command::new("sh")
            .args(["-fc", &format!("exec \"$0\" {arguments} --help"), env!("CARGO_BIN_EXE_watchbill")])
            .output()
            .unwrap();
        assert!(output.status.success(), "watchbill {command}\n{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_queries_run_and_the_fleet_files_and_roadmaps_apply() {
    let desk: Desk = prepare(Engine::Sqlite).await;
    let root = desk.root_over("worker").await;
    desk.intervene("PAUSE", "worker").await;
    for query in blocks("graphql") {
        let message = Socket::run(&desk, &query).await.next().await;
        assert!(
            message["type"] == "next" && message["payload"]["errors"].is_null(),
            "{query} gave {message}"
        );
    }
    for file in blocks("yaml") {
        if file.starts_with("supervisors:") {
            assert_eq!(TestServer::from_engine(Engine::Sqlite).await.apply(&file).await["changed"], true);
        } else if file.starts_with("roadmaps:") {
            desk.import(&root, &file).await;
        }
    }
}

#[test]
fn the_policies_and_conditions_are_valid() {
    let mut count = 0;
    for source in blocks("yaml") {
        let document = match watchbill_policy::read_value(&source).unwrap() {
            whole if whole.get("policy_type").is_some() => whole,
            part if part.get("condition").is_some() || part.get("operator").is_some() => {
                let definition = json!({"condition": part.get("condition").unwrap_or(&part), "actions": [{"type": "deny"}]});
                json!({"name": "p", "policy_type": "GUARD", "variables": {"limit": 1}, "definition": definition})
            }
            _ => continue,
        };
        count += Policy::parse_all(&Value::to_string(&document), Limits::default())
            .unwrap_or_else(|faults| panic!("{source}\n{faults}"))
            .len();
    }
    assert!(count >= 4);
}

#[test]
fn the_config_files_are_valid_and_the_commented_one_has_the_defaults() {
    blocks("toml")
        .iter()
        .for_each(|file| drop(toml::from_str::<Config>(file).unwrap_or_else(|fault| panic!("{fault}"))));
    let commented = String::from_utf8(watchbill().arg("config").output().unwrap().stdout).unwrap();
    let uncommented = Regex::new("(?m)^# ").unwrap().replace_all(&commented, "");
    let [written, usual] = [toml::from_str(&uncommented).unwrap(), Config::default()].map(|it| {
        format!(
            "{:?}",
            (
                it.listen,
                it.approval_deadline,
                it.session_lifetime,
                it.alignment_interval,
                it.retention,
                it.limits
            )
        )
    });
    assert_eq!(written, usual);
    for limit in Regex::new(r"(\w+): ").unwrap().captures_iter(&format!("{:?}", Config::default().limits)) {
        assert_says(&commented, &format!("# {} = ", &limit[1]));
        assert_says(&include_str!("../../docs/configuration.md"), &format!("| `{}` |", &limit[1]));
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, punctuation) =
        (Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap(), Regex::new(r"[^\w -]").unwrap());
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{path:?} links to {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let is_it = |line: &str| {
                line.starts_with('#')
                    && punctuation.replace_all(line, "").trim().to_lowercase().replace(' ', "-")
                        == anchor.as_str()
            };
            assert!(
                fs::read_to_string(target).unwrap().lines().any(is_it),
                "{path:?} links to {}",
                &found[0]
            );
        }
    }
}

#[test]
fn bash_completes_a_command() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(watchbill app); COMP_CWORD=1; _watchbill watchbill app watchbill; echo "${COMPREPLY[*]}""#;
    let output = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_watchbill")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "apply approvals\n");
}

#[test]
fn the_schema_file_is_current() {
    let file = std::fs::read_to_string(crate::support::in_checkout("schema.graphql")).unwrap();
    assert!(
        file.trim_end() == watchbill::graphql::sdl().trim_end(),
        "schema.graphql is out of date: run `make schema`"
    );
}
