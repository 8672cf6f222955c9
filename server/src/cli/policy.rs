use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{anyhow, ensure};
use serde_json::Value;
use watchbill_policy::{Diagnostic, Evaluation, Limits, Policy};

use crate::encoding::read_text_file;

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
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout();
    match command {
        Command::Check { files } => {
            let mut code = ExitCode::SUCCESS;
            for file in &files {
                match read(file, |text| Policy::parse_all(text, Limits::default()).map_err(|faults| faults.0))
                {
                    Ok(policies) => policies.iter().try_for_each(|policy| {
                        writeln!(out, "{}: {} is valid", file.display(), policy.name)
                    })?,
                    Err(report) => {
                        writeln!(std::io::stderr(), "{report:#}")?;
                        code = ExitCode::FAILURE;
                    }
                }
            }
            Ok(code)
        }
        Command::Eval { file, context, json } => {
            let policy =
                read(&file, |text| Policy::parse(text, Limits::default()).map_err(|faults| faults.0))?;
            let given: Value =
                read(&context, |text| watchbill_policy::read_value(text).map_err(|fault| vec![fault]))?;
            ensure!(
                given.is_object(),
                "{}: a context is a mapping, with keys such as `agent` and `event`",
                context.display()
            );
            let evaluation = policy.evaluate(&given);
            writeln!(
                out,
                "{}",
                if json { serde_json::to_string(&evaluation)? } else { in_words(&evaluation) }
            )?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn read<T>(path: &Path, parse: impl Fn(&str) -> Result<T, Vec<Diagnostic>>) -> anyhow::Result<T> {
    let text = read_text_file(path)?;
    parse(&text).map_err(|faults| {
        anyhow!(faults.iter().map(|fault| render(path, &text, fault)).collect::<Vec<_>>().join("\n"))
    })
}

/// `file:line:column: cause`, which editors can follow, then the line itself.
fn render(path: &Path, text: &str, fault: &Diagnostic) -> String {
    const SHOWN_BEFORE: usize = 80;
    let Diagnostic { line, column, message, suggestion } = fault;
    let mut report = format!("{}:{line}:{column}: {message}", path.display());
    if let Some(source) = text.lines().nth(line.saturating_sub(1)) {
        let skipped = column.saturating_sub(SHOWN_BEFORE);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = source.chars().skip(skipped).take(2 * SHOWN_BEFORE).map(visible).collect();
        report += &format!("\n  | {shown}\n  | {:>width$}", '^', width = column - skipped);
    }
    report + &suggestion.as_ref().map(|suggestion| format!("\n  help: {suggestion}")).unwrap_or_default()
}

fn in_words(evaluation: &Evaluation) -> String {
    let because = evaluation.trace.evidence().into_iter().map(|line| format!("\n  because {line}"));
    let actions =
        evaluation.actions.iter().map(|action| format!("\n  would {}: {}", action.name(), action.reason));
    [evaluation.result.to_string()].into_iter().chain(because).chain(actions).collect()
}
