//! Puts a backtest's report into words.

use std::time::Duration;

use serde_json::json;
use watchbill_policy::{
    Truth,
    backtest::{ConversationCounts, Report, Sample},
    conversation::Outcome,
};

use crate::cli::{printable, time};

const SAMPLES_SHOWN: usize = 3;
const CONVERSATIONS_SHOWN: usize = 5;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// With `matches`, it lists that many of them, and otherwise it gives a few examples.
pub fn format(policy: &str, report: &Report, matches: Option<u64>) -> String {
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
    let has_outcomes = report.conversations.as_ref().is_some_and(|it| it.failed + it.succeeded > 0);
    let unmarked = if has_outcomes { "no outcome" } else { "conversations" };
    for (label, outcome) in
        [("failed", Some(Outcome::Failed)), ("successful", Some(Outcome::Succeeded)), (unmarked, None)]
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
            unless_zero(peak, format!("{bars} from {}, {width} each", time::show(&json!(first.start)))),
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
    let describe = |sample: &Sample| {
        let conversation = sample.event.conversation.as_ref().filter(|_| sample.in_chat_log);
        let owner = conversation.unwrap_or(&sample.event.agent);
        // A condition may be written over several lines.
        let because = Vec::from_iter(sample.trace.evidence().join("; ").lines().map(str::trim)).join(" ");
        format!("event {} of {owner} is {}: {}", sample.number, sample.result, because)
    };
    if matches.is_none() {
        report.samples.iter().take(SAMPLES_SHOWN).for_each(|sample| line("for example", describe(sample)));
    } else {
        let listed = Vec::from_iter(report.samples.iter().filter(|sample| sample.result == Truth::True));
        for sample in &listed {
            let at = time::show(&json!(sample.event.at.filter(|_| !sample.in_chat_log)));
            line("match", format!("{at} {}", describe(sample)).trim_start().to_owned());
        }
        let left = matched.saturating_sub(listed.len() as u64);
        line(
            "not listed",
            if listed.is_empty() { String::new() } else { unless_zero(left, format!("{left} more")) },
        );
    }
    lines.join("\n")
}
