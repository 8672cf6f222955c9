//! `watchbill policy`: checks, evaluates, tests and backtests policy files, and looks after a server's policies.

mod backtest;
pub mod find;
mod report;
mod test;

use std::{
    collections::HashMap,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::ensure;
use serde_json::Value;
use watchbill_policy::Evaluation;

use super::{
    chores,
    files::{self, TextFile},
    input, printable,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check policies. Exits with 1 if any has a fault, giving its file, line and cause.
    Check {
        /// Policy files, their tests, fleet files, folders of them, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Say what a policy makes of one context.
    Eval {
        /// A file with one policy
        file: PathBuf,
        /// A JSON or YAML file, which is taken as given
        #[arg(long, value_name = "FILE")]
        context: PathBuf,
        /// Print the result, actions and trace as JSON
        #[arg(long)]
        json: bool,
    },
    /// Say what policies would have done, over files of events or chat logs, or the events that a server has stored.
    Backtest(backtest::Arguments),
    /// Run the examples kept beside policies: NAME.test.yaml for NAME.yaml. Exits with 1 if any fails.
    Test(test::Arguments),
    /// Print the JSON Schema of policy documents, for editors.
    Schema,
    #[command(flatten)]
    OnServer(chores::policies::Command),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check { paths } => {
            let mut code = ExitCode::SUCCESS;
            let (files, mut defined) = (input::expand(&paths, input::DOCUMENTS)?, HashMap::new());
            for report in files.iter().filter_map(|file| check(file, &mut defined).err()) {
                writeln!(std::io::stderr(), "{report:#}")?;
                code = ExitCode::FAILURE;
            }
            return Ok(code);
        }
        Command::Eval { file, context, json } => eval(&file, &context, json)?,
        Command::Backtest(arguments) => backtest::run(arguments)?,
        Command::Test(arguments) => return test::run(arguments),
        Command::OnServer(command) => chores::policies::run(command)?,
        Command::Schema => std::io::stdout().write_all(watchbill_policy::JSON_SCHEMA.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `defined` has the file of each policy that has been checked so far.
fn check(path: &Path, defined: &mut HashMap<String, String>) -> anyhow::Result<()> {
    let (mut out, name) = (std::io::stdout(), input::name(path));
    if files::is_test_file(path) {
        let count = test::cases(path)?.len();
        return Ok(writeln!(
            out,
            "{name}: {count} {} valid",
            if count == 1 { "example is" } else { "examples are" }
        )?);
    }
    let file = TextFile::read(path)?;
    let policies = find::policies(&file)?;
    let fleets = Vec::from_iter(file.documents()?.into_iter().filter(find::is_fleet));
    for fleet in &fleets {
        crate::manifest::check_shape(fleet)
            .map_err(|fault| anyhow::anyhow!("{name}: {}", printable(&fault.message)))?;
    }
    if !fleets.is_empty() {
        writeln!(out, "{name}: the fleet's description is well formed")?;
    } else if policies.is_empty() {
        writeln!(out, "{name}: holds no policy")?;
    }
    for found in policies {
        found.warnings.iter().try_for_each(|warning| writeln!(std::io::stderr(), "{warning}"))?;
        if let Some(other) = defined.insert(found.policy.name.clone(), name.clone()) {
            let clash = format!(
                "{other} also defines `{}`, so `apply` would refuse the two together",
                found.policy.name
            );
            writeln!(std::io::stderr(), "{name}: warning: {clash}")?;
        }
        writeln!(out, "{name}: {} is valid", found.policy.name)?;
    }
    Ok(())
}

fn eval(file: &Path, context: &Path, json: bool) -> anyhow::Result<()> {
    let policy = files::policy(file)?;
    let given: Value =
        files::read(context, |text| watchbill_policy::read_value(text).map_err(|fault| vec![fault]))?;
    ensure!(
        given.is_object(),
        "{}: a context is a mapping, with keys such as `agent` and `event`",
        input::name(context)
    );
    let evaluation = policy.evaluate(&given);
    let said = if json { serde_json::to_string(&evaluation)? } else { format_evaluation(&evaluation) };
    Ok(writeln!(std::io::stdout(), "{said}")?)
}

fn format_evaluation(evaluation: &Evaluation) -> String {
    let because =
        evaluation.trace.evidence().into_iter().map(|line| format!("\n  because {}", printable(&line)));
    let actions = evaluation
        .actions
        .iter()
        .map(|action| format!("\n  would {}: {}", action.name(), printable(&action.reason)));
    [evaluation.result.to_string()].into_iter().chain(because).chain(actions).collect()
}
