//! `watchbill policy backtest`: replays a file of events or chat logs, or the server's events, against a draft policy.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use reqwest::Method;
use serde::Serialize;
use serde_json::json;
use watchbill_base::encoding::read_text_file;
use watchbill_entity::{SupervisorId, Timestamp};
use watchbill_policy::{
    Event, Limits,
    backtest::{Backtest, ConversationCounts, Recorder, Report},
    conversation::Outcome,
};

use crate::cli::{chat_logs, files, json_file, printable, with_client};

const SERVER_TIMEOUT: Duration = Duration::from_secs(3600);
const SAMPLES_SHOWN: usize = 3;
const CONVERSATIONS_SHOWN: usize = 5;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(clap::Args)]
pub struct Arguments {
    /// The policy. With --events or --conversations, a file of several gives a report for each
    file: PathBuf,
    /// JSON Lines, or a JSON array. Without it, the server at WATCHBILL_URL replays what it has stored
    #[arg(long, value_name = "FILE", group = "recording")]
    events: Option<PathBuf>,
    /// Chat logs as JSON Lines, a conversation a line, in OpenAI's form or Anthropic's
    #[arg(long, value_name = "FILE", group = "recording", conflicts_with_all = ["from", "to"])]
    conversations: Option<PathBuf>,
    /// The version in force, to compare with. A server uses its own
    #[arg(long, value_name = "FILE", requires = "recording")]
    against: Option<PathBuf>,
    /// The earliest `at` to judge, in RFC 3339
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// The latest `at` to judge
    #[arg(long, value_name = "TIME")]
    to: Option<Timestamp>,
    /// Only the agents under this supervisor
    #[arg(long, value_name = "ID", conflicts_with = "recording")]
    supervisor: Option<SupervisorId>,
    /// Print each report as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct PolicyReport {
    #[serde(flatten)]
    report: Report,
    policy: String,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut bad_lines = 0;
    let reports = match (&arguments.events, &arguments.conversations) {
        (Some(events), _) => reports_of(on_events(&arguments, events)?),
        (None, Some(logs)) => {
            let mut backtests = backtests(&arguments)?;
            bad_lines = chat_logs::read(logs, |log| {
                backtests.iter_mut().for_each(|(_, backtest)| backtest.judge_log(&log))
            })?;
            reports_of(backtests)
        }
        (None, None) => vec![on_server(&arguments)?],
    };
    for policy_report in reports {
        let said = if arguments.json {
            serde_json::to_string(&policy_report)?
        } else {
            format_report(&policy_report)
        };
        writeln!(std::io::stdout(), "{said}")?;
    }
    chat_logs::require_all_read(bad_lines)
}

fn on_server(Arguments { file, from, to, supervisor, .. }: &Arguments) -> anyhow::Result<PolicyReport> {
    let policy = files::policy(file)?.name;
    let input = json!({"source": read_text_file(file)?, "from": from, "to": to, "supervisor_id": supervisor});
    let report = with_client(async |client| {
        let request = client.request(Method::POST, &["api", "v1", "backtests"]).timeout(SERVER_TIMEOUT);
        Ok(watchbill_client::send(request.json(&input)).await?)
    });
    Ok(PolicyReport {
        report: report.context("no --events or --conversations were given, so this needs a server")?,
        policy,
    })
}

/// A backtest for each policy of the file, with the policy's name.
fn backtests(Arguments { file, against, .. }: &Arguments) -> anyhow::Result<Vec<(String, Backtest)>> {
    let in_force = against.as_deref().map(files::policies).transpose()?.unwrap_or_default();
    let mut backtests = Vec::new();
    for draft in files::policies(file)? {
        draft.check_can_backtest().map_err(anyhow::Error::msg)?;
        let earlier = in_force.iter().find(|each| in_force.len() == 1 || each.name == draft.name);
        if let Some(against) = against.as_ref().filter(|_| earlier.is_none()) {
            writeln!(
                std::io::stderr(),
                "warning: {} has no policy named {}, so that is not compared",
                against.display(),
                draft.name
            )?;
        }

        ensure!(
            earlier.is_none_or(|earlier| earlier.is_guard() == draft.is_guard()),
            "a guard can be compared only with a guard"
        );
        backtests.push((draft.name.clone(), Backtest::new(draft, earlier.cloned())));
    }

    Ok(backtests)
}

fn on_events(arguments: &Arguments, events: &Path) -> anyhow::Result<Vec<(String, Backtest)>> {
    let Arguments { from, to, .. } = arguments;
    let mut backtests = backtests(arguments)?;
    let mut recorder = Recorder::default();
    let prices = watchbill_supervision::budgets::PriceBook::built_in();
    json_file::read(events, |value, line| {
        let event = Event::from_json(value?, Limits::default().name_chars);
        let mut event = event.map_err(|fault| anyhow!("{}:{line}: {fault}", events.display()))?;
        if let Some(usage) = &mut event.usage {
            prices.price(usage);
        }
        let Some(record) = recorder.record(event) else { return Ok(()) };
        let at = Timestamp::from(record.at());
        let in_range = from.is_none_or(|from| at >= from) && to.is_none_or(|to| at <= to);
        for (_, backtest) in &mut backtests {
            if in_range { backtest.judge(&record) } else { backtest.warm_up(&record) }
        }
        Ok(())
    })?;
    Ok(backtests)
}

fn reports_of(backtests: Vec<(String, Backtest)>) -> Vec<PolicyReport> {
    backtests
        .into_iter()
        .map(|(policy, backtest)| PolicyReport { report: backtest.report(), policy })
        .collect()
}

fn format_report(PolicyReport { report, policy }: &PolicyReport) -> String {
    let Report { events, judged, matched, unknown, .. } = report;
    let mut lines = vec![format!(
        "{policy}: {matched} matched and {unknown} unknown, of {judged} judged among {events} events"
    )];
    let mut line = |label: &str, text: String| {
        lines.extend((!text.is_empty()).then(|| format!("  {label:<14}{}", printable(&text))))
    };
    let list = |items: Vec<String>| items.join(", ");
    let unless_zero = |count: u64, text: String| if count > 0 { text } else { String::new() };

    if let Some(ConversationCounts { failed, succeeded, failed_matched, succeeded_matched }) =
        report.conversations
    {
        let touched =
            format!("{failed_matched} of {failed} failed, and {succeeded_matched} of {succeeded} successful");
        line("conversations", unless_zero(failed + succeeded, touched));
    }
    for (label, outcome) in
        [("failed", Some(Outcome::Failed)), ("successful", Some(Outcome::Succeeded)), ("no outcome", None)]
    {
        let mut ids = report
            .touched_conversations
            .iter()
            .flatten()
            .filter(|each| each.outcome == outcome)
            .map(|each| each.id.clone());
        let shown = list(ids.by_ref().take(CONVERSATIONS_SHOWN).collect());
        line(label, shown + if ids.next().is_some() { " and more" } else { "" });
    }
    line("actions", list(report.actions.iter().map(|(action, count)| format!("{count} {action}")).collect()));
    line(
        "held back",
        unless_zero(
            report.suppressed,
            format!("{} by cooldowns, lateness or a missing target", report.suppressed),
        ),
    );
    line("approvals", unless_zero(report.approvals, report.approvals.to_string()));
    let most =
        list(report.agents.iter().take(5).map(|each| format!("{} ({})", each.agent, each.matched)).collect());
    line(
        "agents",
        unless_zero(report.agents_touched, format!("{}, most of all {most}", report.agents_touched)),
    );
    if let Some((first, peak)) =
        report.histogram.first().zip(report.histogram.iter().map(|bucket| bucket.matched).max())
    {
        let bar = |count: u64| if count == 0 { '·' } else { BARS[((count * 8 - 1) / peak) as usize] };
        let bars: String = report.histogram.iter().map(|bucket| bar(bucket.matched)).collect();
        let width = humantime::format_duration(Duration::from_secs(report.bucket_seconds));
        line(
            "over time",
            unless_zero(peak, format!("{bars} from {}, {width} each", Timestamp::from(first.start))),
        );
    }
    line("never present", list(report.never_present.clone()));
    line(
        "masked",
        unless_zero(report.masked, format!("{} of the unknown read a masked value", report.masked)),
    );
    if let Some(changed) = &report.differences {
        let more = changed.newly_matched;
        let fewer = changed.no_longer_matched;
        line("differences", format!("{}: {more} newly matched, {fewer} no longer matched", changed.total));
    }
    for sample in report.samples.iter().take(SAMPLES_SHOWN) {
        let conversation = sample.event.conversation.as_ref().filter(|_| sample.in_chat_log);
        let owner = conversation.unwrap_or(&sample.event.agent);
        let because = sample.trace.evidence().join("; ");
        line("for example", format!("event {} of {owner} is {}: {because}", sample.number, sample.result));
    }
    lines.push(report.note.clone());
    lines.join("\n")
}
