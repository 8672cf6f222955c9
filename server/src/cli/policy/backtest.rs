//! `watchbill policy backtest`: replays files of events or chat logs, or the server's events, against draft policies.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_client::{Client, ClientError};
use watchbill_entity::Timestamp;
use watchbill_monitoring::replay::MAX_SAMPLES;
use watchbill_policy::{
    Event, Limits,
    backtest::{Backtest, Recorder, Report},
};

use super::{
    find::{self, FoundPolicy},
    report,
};
use crate::cli::{chat_logs, files, input, json_file, lookup, time, with_client};

const SERVER_TIMEOUT: Duration = Duration::from_secs(3600);
/// The server's limit on backtests is at least one a second, so one pause is enough unless others share the token.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(1);
const RATE_LIMIT_RETRIES: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files, fleet files, folders of them, or - for standard input. Each policy gets a report
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Events as JSON Lines or a JSON array. Without it, the server at WATCHBILL_URL replays what it has stored
    #[arg(long, value_name = "PATH", group = "recording")]
    events: Vec<PathBuf>,
    /// Chat logs as JSON Lines, a conversation a line, in OpenAI's form or Anthropic's
    #[arg(long, value_name = "PATH", group = "recording", conflicts_with_all = ["from", "to"])]
    conversations: Vec<PathBuf>,
    /// The versions in force, to compare with. A server uses its own
    #[arg(long, value_name = "PATH", requires = "recording")]
    against: Vec<PathBuf>,
    /// The earliest event to judge: a day, an RFC 3339 time, or how long ago, as in 7d
    #[arg(long, value_name = "TIME", value_parser = time::past)]
    from: Option<Timestamp>,
    /// The latest event to judge. A day means its start in UTC
    #[arg(long, value_name = "TIME", value_parser = time::past)]
    to: Option<Timestamp>,
    /// Only the agents under this supervisor
    #[arg(long, value_name = "NAME", conflicts_with = "recording")]
    supervisor: Option<String>,
    /// How many matches to list: a number, or `all`. A server gives at most 10,000 for each policy
    #[arg(long, value_name = "COUNT", value_parser = count_or_all)]
    matches: Option<u64>,
    /// Print each report as one line of JSON
    #[arg(long)]
    json: bool,
}

fn count_or_all(text: &str) -> Result<u64, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        Ok(u64::MAX)
    } else {
        text.parse().map_err(|_| "expected a number, or all")
    }
}

#[derive(Serialize)]
struct PolicyReport<'a> {
    #[serde(flatten)]
    report: &'a Report,
    policy: &'a str,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let is_reversed = arguments.from.zip(arguments.to).is_some_and(|(from, to)| from > to);
    ensure!(!is_reversed, "--from must be before --to");
    // A shell's `*` after --events gives it only the first file.
    if let Some(path) = arguments.paths.iter().find(|path| input::stem(path, &["jsonl", "ndjson"]).is_some())
    {
        bail!(
            "{} is a recording, not a policy; put --events or --conversations before each, or name their folder",
            input::name(path)
        );
    }
    let drafts = drafts(&arguments.paths)?;
    let mut bad_lines = 0;
    let reports = if arguments.events.is_empty() && arguments.conversations.is_empty() {
        on_server(&arguments, &drafts)?
    } else {
        let mut backtests = backtests(&arguments, &drafts)?;
        replay_events(&arguments, &mut backtests)?;
        for file in input::expand(&arguments.conversations, input::RECORDINGS)? {
            bad_lines +=
                chat_logs::read(&file, |log| backtests.iter_mut().for_each(|it| it.judge_log(&log)))?;
        }
        backtests.iter().map(Backtest::report).collect()
    };
    let (mut out, mut notes) = (std::io::stdout(), Vec::new());
    for (draft, report) in drafts.iter().zip(&reports) {
        let policy = draft.policy.name.as_str();
        if arguments.json {
            writeln!(out, "{}", serde_json::to_string(&PolicyReport { report, policy })?)?;
            continue;
        }
        writeln!(out, "{}", report::format(policy, report, arguments.matches))?;
        if !notes.contains(&&report.note) {
            notes.push(&report.note);
        }
    }
    notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
    chat_logs::require_all_read(bad_lines)
}

fn policies_in(paths: &[PathBuf]) -> anyhow::Result<Vec<FoundPolicy>> {
    Ok(files::gather(files::read_all(paths)?.iter().map(find::policies))?.into_iter().flatten().collect())
}

/// The policies to backtest. One that cannot be backtested is left out with a warning, unless it is the only one.
fn drafts(paths: &[PathBuf]) -> anyhow::Result<Vec<FoundPolicy>> {
    let found = policies_in(paths)?;
    let (is_alone, mut drafts) = (found.len() == 1, Vec::new());
    for draft in found {
        match draft.policy.check_can_backtest() {
            Ok(()) => drafts.push(draft),
            Err(cause) if is_alone => bail!(cause),
            Err(cause) => writeln!(std::io::stderr(), "warning: {} is left out: {cause}", draft.policy.name)?,
        }
    }
    ensure!(!drafts.is_empty(), "the files hold no policy that can be backtested");
    Ok(drafts)
}

fn on_server(arguments: &Arguments, drafts: &[FoundPolicy]) -> anyhow::Result<Vec<Report>> {
    let Arguments { from, to, supervisor, matches, .. } = arguments;
    Client::from_environment()
        .context("no --events or --conversations were given, so this needs a server")?;
    with_client(async |client| {
        let supervisor_id = lookup::optional_supervisor(&client, supervisor.as_deref()).await?;
        let mut input = json!({"from": from, "to": to, "supervisor_id": supervisor_id});
        if let Some(count) = *matches {
            input["samples"] = count.min(MAX_SAMPLES.into()).into();
        }
        let mut reports = Vec::new();
        for FoundPolicy { policy, source, .. } in drafts {
            input["source"] = source.as_str().into();
            let report =
                ask_server(&client, &input).await.with_context(|| format!("backtesting {}", policy.name))?;
            if matches.is_some_and(|count| count.min(report.matched) > MAX_SAMPLES.into()) {
                let advice = "list the rest with a later --from";
                writeln!(
                    std::io::stderr(),
                    "warning: the server lists {MAX_SAMPLES} matches of {} at most; {advice}",
                    policy.name
                )?;
            }
            reports.push(report);
        }
        Ok(reports)
    })
}

/// A folder of policies soon meets the server's limit on backtests a second, so this waits and asks again.
async fn ask_server(client: &Client, input: &Value) -> Result<Report, ClientError> {
    let mut retries = 0..RATE_LIMIT_RETRIES;
    loop {
        let request = client.request(Method::POST, &["api", "v1", "backtests"]).timeout(SERVER_TIMEOUT);
        match watchbill_client::send(request.json(input)).await {
            Err(ClientError::Unreachable(cause))
                if cause.contains("backtests_per_second") && retries.next().is_some() =>
            {
                tokio::time::sleep(RATE_LIMIT_PAUSE).await
            }
            answer => return answer,
        }
    }
}

/// A backtest for each draft, in the same order.
fn backtests(
    Arguments { against, matches, .. }: &Arguments,
    drafts: &[FoundPolicy],
) -> anyhow::Result<Vec<Backtest>> {
    let in_force = if against.is_empty() { Vec::new() } else { policies_in(against)? };
    // One draft is compared with one earlier version whatever their names.
    let is_pair = drafts.len() == 1 && in_force.len() == 1;
    let mut backtests = Vec::new();
    for FoundPolicy { policy: draft, .. } in drafts {
        let earlier = in_force.iter().map(|it| &it.policy).find(|it| is_pair || it.name == draft.name);
        if earlier.is_none() && !against.is_empty() {
            writeln!(
                std::io::stderr(),
                "warning: --against has no policy named {}, so that is not compared",
                draft.name
            )?;
        }
        ensure!(
            earlier.is_none_or(|earlier| earlier.is_guard() == draft.is_guard()),
            "{}: a guard can be compared only with a guard",
            draft.name
        );
        let mut backtest = Backtest::new(draft.clone(), earlier.cloned());
        if let Some(count) = matches {
            backtest.keep_samples(*count);
        }
        backtests.push(backtest);
    }
    Ok(backtests)
}

/// The time of a file's first event. A pipe has none, since it can be read only once.
fn start_of(file: &Path) -> Option<Timestamp> {
    let mut first = None;
    if file.is_file() {
        // Only an error ends the reading early.
        drop(json_file::read(file, |value, _| {
            first = Event::from_json(value?, Limits::default().name_chars).ok().and_then(|event| event.at);
            bail!("the first event is enough")
        }));
    }
    first.map(Timestamp::from)
}

/// Windows and repeats depend on the order of events, and names such as day-9 and day-10 do not sort by time.
fn in_order_of_time(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let starts: Option<Vec<_>> =
        files.iter().map(|file| (files.len() > 1).then(|| start_of(file))?).collect();
    let Some(starts) = starts else { return files };
    let mut dated = Vec::from_iter(starts.into_iter().zip(files));
    dated.sort_by_key(|(start, _)| *start);
    dated.into_iter().map(|(_, file)| file).collect()
}

fn replay_events(
    Arguments { events, from, to, .. }: &Arguments,
    backtests: &mut [Backtest],
) -> anyhow::Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let mut recorder = Recorder::default();
    let prices = watchbill_supervision::budgets::PriceBook::built_in();
    for file in in_order_of_time(input::expand(events, input::RECORDINGS)?) {
        let mut is_empty = true;
        json_file::read(&file, |value, line| {
            is_empty = false;
            let event = Event::from_json(value?, Limits::default().name_chars);
            let mut event = event.map_err(|fault| anyhow!("{}:{line}: {fault}", input::name(&file)))?;
            if let Some(usage) = &mut event.usage {
                prices.price(usage);
            }
            let Some(record) = recorder.record(event) else { return Ok(()) };
            let at = Timestamp::from(record.at());
            let in_range = from.is_none_or(|from| at >= from) && to.is_none_or(|to| at <= to);
            for backtest in &mut *backtests {
                if in_range { backtest.judge(&record) } else { backtest.warm_up(&record) }
            }
            Ok(())
        })?;
        if is_empty {
            writeln!(std::io::stderr(), "warning: {} holds no event", input::name(&file))?;
        }
    }
    Ok(())
}
