//! `watchbill policy test`: runs the cases in NAME.test.yaml against the policies in NAME.yaml.

use std::{
    collections::BTreeSet,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::json;
use watchbill_policy::{Case, Policy};

use crate::cli::{files, printable};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const TEST_SUFFIX: &str = ".test";

#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files, test files, or folders to search for test files
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Print the counts and failures as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Failure {
    file: String,
    line: usize,
    name: String,
    message: String,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut found = BTreeSet::new();
    for path in &arguments.paths {
        if path.is_dir() {
            search(path, &mut found)?;
        } else if is_test_file(path) {
            found.insert(path.clone());
        } else {
            found.insert(sibling(path, &format!("{}{TEST_SUFFIX}", stem(path)))?);
        }
    }
    let mut passed = 0;
    let mut failures = Vec::new();
    for file in &found {
        let policies = files::policies(&sibling(file, stem(file).trim_end_matches(TEST_SUFFIX))?)?;
        for case in cases(file)? {
            match policy_under_test(&case, &policies).and_then(|policy| case.run(policy)) {
                Ok(()) => passed += 1,
                Err(message) => {
                    failures.push(Failure {
                        file: file.display().to_string(),
                        line: case.line,
                        name: case.name,
                        message,
                    });
                }
            }
        }
    }
    // A run that tested nothing must not look like one that passed.
    ensure!(
        passed + failures.len() > 0,
        "no examples were found; keep them in NAME.test.yaml beside NAME.yaml"
    );

    let mut out = std::io::stdout();
    if arguments.json {
        writeln!(out, "{}", json!({"passed": passed, "failed": failures.len(), "failures": failures}))?;
    } else {
        for Failure { file, line, name, message } in &failures {
            writeln!(out, "{file}:{line}: {}: {}", printable(name), printable(message))?;
        }
        writeln!(out, "{passed} passed, {} failed", failures.len())?;
    }
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn cases(file: &Path) -> anyhow::Result<Vec<Case>> {
    files::read(file, |text| Case::parse_all(text).map_err(|faults| faults.0))
}

pub fn is_test_file(path: &Path) -> bool {
    let known = path
        .extension()
        .is_some_and(|given| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)));
    known && stem(path).ends_with(TEST_SUFFIX)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn sibling(path: &Path, stem: &str) -> anyhow::Result<PathBuf> {
    let mut candidates =
        EXTENSIONS.iter().map(|extension| path.with_file_name(format!("{stem}.{extension}")));
    candidates
        .find(|each| each.exists())
        .with_context(|| format!("{}: there is no {stem}.yaml beside it", path.display()))
}

fn search(folder: &Path, found: &mut BTreeSet<PathBuf>) -> anyhow::Result<()> {
    for entry in std::fs::read_dir(folder).with_context(|| format!("{}: cannot be read", folder.display()))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        if entry.file_type()?.is_dir() {
            search(&entry.path(), found)?;
        } else if is_test_file(&entry.path()) {
            found.insert(entry.path());
        }
    }
    Ok(())
}

fn policy_under_test<'a>(case: &Case, policies: &'a [Policy]) -> Result<&'a Policy, String> {
    match (&case.policy, policies) {
        (None, [only]) => Ok(only),
        (None, _) => Err("the file holds several policies, so name one with `policy`".to_owned()),
        (Some(name), _) => {
            policies.iter().find(|each| each.name == *name).ok_or(format!("no policy is named `{name}`"))
        }
    }
}
