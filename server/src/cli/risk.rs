//! `watchbill risk`: learns from chat logs with outcomes, and scores others.

use std::{collections::VecDeque, io::Write, path::PathBuf};

use serde::Serialize;
use serde_json::json;
use watchbill_risk::{Accuracy, Examples, MAX_OUTCOMES, Moment};

use super::{chat_logs, printable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Learn from one file's outcomes, and say how likely each conversation of another is to have failed.
    Score(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The chat logs to learn from. Those without an outcome are passed over
    #[arg(long, value_name = "FILE")]
    train: PathBuf,
    /// The chat logs to score. They need no outcomes, and any that they have do not affect the scores
    file: PathBuf,
    /// Also score each call, from only what was known when it was made
    #[arg(long, requires = "json")]
    each_call: bool,
    /// Give scores even with too few outcomes, or an accuracy that is no better than chance
    #[arg(long)]
    force: bool,
    /// Print JSON, with the conversations in the file's order
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Scored {
    id: String,
    agent: String,
    /// `None` while the model is silent.
    risk: Option<f64>,
    reasons: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Vec<f64>>,
}

pub fn run(Command::Score(arguments): Command) -> anyhow::Result<()> {
    let mut latest = VecDeque::new();
    let mut bad_lines = chat_logs::read(&arguments.train, |log| {
        latest.extend(log.outcome.map(|outcome| (log.steps, outcome)));
        latest.drain(..latest.len().saturating_sub(MAX_OUTCOMES));
    })?;
    let train = |moment| {
        let mut examples = Examples::new(moment);
        latest.iter().for_each(|(steps, outcome)| examples.add(steps, *outcome));
        examples.train()
    };
    let (model, accuracy) = train(Moment::End)?;
    let silence = accuracy.reason_for_silence();
    let is_scoring = silence.is_none() || arguments.force;
    let call_model = (is_scoring && arguments.each_call).then(|| train(Moment::BeforeCall)).transpose()?;

    let mut scored = Vec::new();
    bad_lines += chat_logs::read(&arguments.file, |log| {
        let (risk, reasons) =
            is_scoring.then(|| model.score(&log.steps)).map(|score| (score.risk, score.reasons)).unzip();
        let calls = call_model.as_ref().map(|(model, _)| model.score_calls(&log.steps));
        scored.push(Scored {
            id: log.id,
            agent: log.agent,
            risk,
            reasons: reasons.unwrap_or_default(),
            calls,
        });
    })?;
    if let Some(reason) = &silence {
        let effect = if is_scoring { "These scores cannot be trusted" } else { "There are no scores" };
        writeln!(std::io::stderr(), "{effect}, because {reason}.")?;
    }
    let said = if arguments.json {
        json!({"conversations": scored, "model": accuracy}).to_string()
    } else {
        format_queue(scored, &accuracy)
    };
    writeln!(std::io::stdout(), "{said}")?;
    chat_logs::require_all_read(bad_lines)
}

/// The riskiest first.
fn format_queue(scored: Vec<Scored>, Accuracy { failed, succeeded, held_out_auroc }: &Accuracy) -> String {
    let figure =
        held_out_auroc.map(|auroc| format!(" Its held-out AUROC is {auroc:.2}, where 0.50 is chance."));
    let heading = format!(
        "The model has learned from {failed} failed and {succeeded} successful conversations.{}",
        figure.unwrap_or_default()
    );
    let mut queue = Vec::from_iter(scored.into_iter().filter_map(|each| Some((each.risk?, each))));
    queue.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let lines = queue.iter().map(|(risk, Scored { id, agent, reasons, .. })| {
        printable(&format!("{risk:.2}  {id}  {agent}  {}", reasons.join("; ")))
    });
    Vec::from_iter([heading].into_iter().chain(lines)).join("\n")
}
