//! `watchbill policy`: checks, evaluates, tests and backtests policy files.

mod backtest;

mod test;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::ensure;
use serde_json::Value;
use watchbill_policy::{Diagnostic, Evaluation};

use super::{files, printable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check policy files. Exits with 1 if any has a fault, giving its file, line and cause.
    Check {
        /// YAML or JSON. A YAML file may hold several policies, separated by ---
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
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
    /// Say what a policy would have done, over a file of events or chat logs, or the events that a server has stored.
    Backtest(backtest::Arguments),
    /// Run the examples kept beside policies: NAME.test.yaml for NAME.yaml. Exits with 1 if any fails.
    Test(test::Arguments),
    /// Print the JSON Schema of policy documents, for editors.
    Schema,
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check { files } => {
            let mut code = ExitCode::SUCCESS;
            for report in files.iter().filter_map(|file| check(file).err()) {
                writeln!(std::io::stderr(), "{report:#}")?;
                code = ExitCode::FAILURE;
            }
            return Ok(code);
        }
        Command::Eval { file, context, json } => eval(&file, &context, json)?,
        Command::Backtest(arguments) => backtest::run(arguments)?,
        Command::Test(arguments) => return test::run(arguments),
        Command::Schema => std::io::stdout().write_all(watchbill_policy::JSON_SCHEMA.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn check(file: &Path) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    let path = file.display();
    if test::is_test_file(file) {
        return Ok(writeln!(out, "{path}: {} examples are valid", test::cases(file)?.len())?);
    }
    for policy in files::policies(file)? {
        for Diagnostic { line, column, message, suggestion } in policy.warnings() {
            let help = suggestion.map(|suggestion| format!("\n  help: {suggestion}")).unwrap_or_default();
            writeln!(std::io::stderr(), "{path}:{line}:{column}: warning: {message}{help}")?;
        }
        writeln!(out, "{path}: {} is valid", policy.name)?;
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
        context.display()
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
