//! Renders a backtest report.

use leptos::prelude::*;

use super::{Callout, badge, explanation, fact, histogram::histogram, touched_outcomes};
use crate::{
    api::backtests::{BacktestDifferences, BacktestReport, BacktestSample},
    format::{count, event_summary, title},
    paths::agent_path,
};

const AGENTS_SHOWN: usize = 8;

pub fn report(report: BacktestReport) -> AnyView {
    let figure = |number: u64| view! { <strong>{count(number)}</strong> };
    let actions: Vec<_> = report
        .actions
        .iter()
        .map(|each| format!("{} × {}", count(each.count.0), title(&each.action)))
        .collect();
    let held_back = (report.suppressed.0 > 0).then(|| view! { <small>{format!("{} more held back by cooldowns or lateness", count(report.suppressed.0))}</small> });
    let agents = report.agents.iter().take(AGENTS_SHOWN).map(|each| {
        view! { <a class="chip" href=agent_path(&each.agent)>{format!("{} · {}", each.agent, count(each.matched.0))}</a> }
    });
    view! {
        <div class="report">
            <dl class="facts">
                {fact("Matched", (figure(report.matched.0), view! { <small>{format!("of {} judged", count(report.judged.0))}</small> }))}
                {fact("Unknown", figure(report.unknown.0))}
                {fact("Approvals to decide", figure(report.approvals.0))}
                {fact("Agents touched", figure(report.agents_touched.0))}
                {fact("Actions", (if actions.is_empty() { "None".to_owned() } else { actions.join(", ") }, held_back))}
            </dl>
            {warnings(&report).into_iter().map(|words| view! { <Callout tone="warn">{words}</Callout> }).collect_view()}
            {report.conversations.filter(|counts| counts.failed.0 + counts.succeeded.0 > 0 || !counts.touched.is_empty()).map(|counts| view! { <h3>"It would have touched"</h3> {touched_outcomes(counts)} })}
            {histogram(&report.histogram, report.bucket_seconds.0)}
            {(!report.agents.is_empty()).then(|| view! { <p class="agents">{agents.collect_view()}</p> })}
            {report.differences.map(differences)}
            {(!report.samples.is_empty()).then(|| view! { <h3>"Samples"</h3> {report.samples.into_iter().map(sample).collect_view()} })}
            <p class="footnote">
                {report.note}
                {(report.unchecked.0 > 0).then(|| format!(" {} of these calls were reported without a check. Live, a guard sees only checks.", count(report.unchecked.0)))}
            </p>
        </div>
    }
    .into_any()
}

fn warnings(report: &BacktestReport) -> Vec<String> {
    let absent = report.never_present.iter().map(|field| format!("No event had {field}. Is it spelt right?"));
    let masked = (report.masked.0 > 0).then(|| {
        format!("{} are unknown because it reads a value that is stored masked.", count(report.masked.0))
    });
    let empty = (report.events.0 == 0).then(|| "There are no stored events in this range.".to_owned());
    absent.chain(masked).chain(empty).collect()
}

fn differences(
    BacktestDifferences { total, newly_matched, no_longer_matched, samples }: BacktestDifferences,
) -> AnyView {
    let heading = match total.0 {
        0 => "No decision differs from the version in force".to_owned(),
        total => format!(
            "Differences from the version in force: {} ({} newly matched, {} no longer)",
            count(total),
            count(newly_matched.0),
            count(no_longer_matched.0)
        ),
    };
    view! { <h3>{heading}</h3> {samples.into_iter().map(sample).collect_view()} }.into_any()
}

fn sample(
    BacktestSample { number, in_chat_log, event, result, before, actions, trace }: BacktestSample,
) -> AnyView {
    view! {
        <details>
            <summary>
                <span>
                    <span class="name">{format!("{} #{}", event[if in_chat_log { "conversation" } else { "agent" }].as_str().unwrap_or_default(), number.0)}</span>
                    <small>{event_summary(&event)}</small>
                </span>
                <span class="results">{before.map(|before| (badge(&before), " → "))} {badge(&result)}</span>
            </summary>
            {explanation(&trace, &actions)}
        </details>
    }
    .into_any()
}
