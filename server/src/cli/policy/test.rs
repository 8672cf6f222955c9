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

use super::find::{self, FoundPolicy};
use crate::cli::{
    files::{self, TEST_SUFFIX, TextFile, is_test_file},
    input::{self, DOCUMENTS},
    printable,
};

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
            found.extend(
                input::expand(std::slice::from_ref(path), DOCUMENTS)?
                    .into_iter()
                    .filter(|it| is_test_file(it)),
            );
        } else if is_test_file(path) {
            found.insert(path.clone());
        } else {
            found.insert(sibling(path, &format!("{}{TEST_SUFFIX}", stem(path)))?);
        }
    }
    let mut passed = 0;
    let mut failures = Vec::new();
    for file in &found {
        let policies =
            find::policies(&TextFile::read(&sibling(file, stem(file).trim_end_matches(TEST_SUFFIX))?)?)?;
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

fn stem(path: &Path) -> String {
    let any = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    input::stem(path, DOCUMENTS).map_or_else(any, str::to_owned)
}

fn sibling(path: &Path, stem: &str) -> anyhow::Result<PathBuf> {
    let names =
        DOCUMENTS.iter().flat_map(|extension| ["", ".gz"].map(|gz| format!("{stem}.{extension}{gz}")));
    names
        .map(|name| path.with_file_name(name))
        .find(|each| each.exists())
        .with_context(|| format!("{}: there is no {stem}.yaml beside it", path.display()))
}

fn policy_under_test<'a>(case: &Case, found: &'a [FoundPolicy]) -> Result<&'a Policy, String> {
    let mut policies = found.iter().map(|each| &each.policy);
    match (&case.policy, found) {
        (None, [only]) => Ok(&only.policy),
        (None, []) => Err("the file holds no policy".to_owned()),
        (None, _) => Err("the file holds several policies, so name one with `policy`".to_owned()),
        (Some(name), _) => {
            policies.find(|each| each.name == *name).ok_or(format!("no policy is named `{name}`"))
        }
    }
}
