//! Renders a digest as text. One outline is shared by the Markdown, terminal and channel formats.

use chrono::{DateTime, Utc};
use watchbill_base::encoding::printable;
use watchbill_entity::{Timestamp, task::TaskStatus};
use watchbill_policy::clip;

use super::digest::{Digest, Gate, RankedItem};
use crate::roadmaps::items::{Link, WorkItem};

const MAX_CHANNEL_ITEMS: usize = 5;

/// One item of the outline: a line, and the details listed under it. Any of it may be untrusted text, which each
/// format must escape.
struct OutlineItem {
    line: String,
    details: Vec<String>,
}

struct OutlineSection {
    title: &'static str,
    /// Groups of items, each with a heading that may be empty.
    groups: Vec<(&'static str, Vec<OutlineItem>)>,
}

/// Formats a number with its noun, as in "1 task" or "2 tasks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats a time in UTC, to the minute.
pub fn minute(time: Timestamp) -> String {
    format!(
        "{} UTC",
        DateTime::<Utc>::from(time).to_rfc3339().replace('T', " ").get(..16).unwrap_or_default()
    )
}

pub fn headline(digest: &Digest) -> String {
    format!(
        "{} to decide, {} ready, {} new, {} blocked, {} degraded",
        digest.needs_decision.count(),
        digest.ready_now.len(),
        digest.new_this_cycle.len(),
        digest.blocked.clears_itself.len() + digest.blocked.needs_person.len(),
        digest.degraded.len(),
    )
}

fn cycle_status_line(digest: &Digest) -> String {
    let cycle = match (&digest.cycle, digest.unchanged) {
        (None, _) => "No cycle has run yet.".to_owned(),
        (Some(cycle), true) => format!("Nothing has changed since the cycle of {}.", minute(cycle.at)),
        (Some(cycle), false) => format!("From the cycle of {}.", minute(cycle.at)),
    };
    if digest.dry_run { format!("A dry run: nothing was stored. {cycle}") } else { cycle }
}

fn titles(links: &[Link]) -> String {
    links.iter().map(|link| &*link.title).collect::<Vec<_>>().join("; ")
}

fn work_entry(item: &WorkItem, details: impl IntoIterator<Item = String>) -> OutlineItem {
    OutlineItem {
        line: format!("{} ({}, {})", item.title, item.label, item.planning.effort),
        details: details.into_iter().collect(),
    }
}

fn gate(gate: &Gate) -> OutlineItem {
    let escalated = gate.escalated_to.as_ref().map(|name| format!("Escalated to {name}."));
    let default = format!("Deadline {}. By default: {}", minute(gate.deadline), gate.default_outcome);
    OutlineItem {
        line: format!("{}: {}", gate.gate, gate.subject),
        details: [default]
            .into_iter()
            .chain(escalated)
            .chain([format!("Approval {}", gate.approval_id)])
            .collect(),
    }
}

fn ranked(ranked: &RankedItem, details: impl IntoIterator<Item = String>) -> OutlineItem {
    let entry = work_entry(&ranked.item, details);
    OutlineItem { line: format!("Rank {}: {}", ranked.rank, entry.line), ..entry }
}

fn with_reasons(item: &RankedItem) -> OutlineItem {
    let reasons: Vec<String> = item.reasons.iter().map(|it| format!("{} +{}", it.text, it.points)).collect();
    ranked(item, [format!("{} points: {}", item.points, reasons.join(", "))])
}

fn with_provenance(item: &RankedItem) -> OutlineItem {
    let planning = &item.item.planning;
    let from = planning
        .provenance
        .as_ref()
        .map(|it| format!("From {}, by {}: {}", it.source, it.generator, it.finding_ids.join(", ")));
    let returned = planning
        .standing
        .as_ref()
        .and_then(|it| Some(format!("Deferred by {} until {}.", it.by, minute(it.until?))));
    ranked(item, [planning.rationale.clone(), from, returned].into_iter().flatten())
}

fn in_review(item: &WorkItem) -> OutlineItem {
    match item.status {
        TaskStatus::Completed => work_entry(
            item,
            item.planning.acceptance.iter().map(|outcome| format!("Completed. Check: {outcome}")),
        ),
        _ => work_entry(item, [format!("Failed. {}", item.error.as_deref().unwrap_or_default())]),
    }
}

fn ready(item: &WorkItem) -> OutlineItem {
    let state = if item.status.is_unapproved() { "Awaits approval." } else { "Queued." };
    let unblocks = if item.unblocks.is_empty() {
        String::new()
    } else {
        format!(" Unblocks: {}", titles(&item.unblocks))
    };
    work_entry(item, [format!("{state}{unblocks}")])
}

fn outline(digest: &Digest) -> [OutlineSection; 5] {
    let decide = &digest.needs_decision;
    let plain = |line: String| OutlineItem { line, details: Vec::new() };
    let more = (decide.more_gates > 0).then(|| plain(format!("And {} more.", decide.more_gates)));
    let unasked = (digest.unasked > 0).then(|| {
        plain(format!("Not up for approval until a cycle asks: {}.", count(digest.unasked as usize, "task")))
    });
    let escalations = decide.escalations.iter().map(|it| OutlineItem {
        line: format!("{}: {}", it.severity, it.summary),
        details: vec![it.escalation.clone()],
    });
    let blocked = |items: &[WorkItem]| {
        items.iter().map(|item| work_entry(item, item.blockers.iter().map(|it| it.why.clone()))).collect()
    };
    let part = |title, groups| OutlineSection { title, groups };
    [
        part(
            "Needs a decision",
            vec![
                ("", decide.gates.iter().map(gate).chain(more).chain(unasked).collect()),
                ("The ranked set", digest.ranked.iter().filter(|it| it.is_open).map(with_reasons).collect()),
                ("Escalations", escalations.collect()),
                ("Awaiting review", decide.awaiting_review.iter().map(in_review).collect()),
            ],
        ),
        part(
            "Ready now",
            vec![
                ("", digest.ready_now.iter().map(ready).collect()),
                ("In flight", digest.in_flight.iter().map(|item| work_entry(item, None)).collect()),
            ],
        ),
        part("New this cycle", vec![("", digest.new_this_cycle.iter().map(with_provenance).collect())]),
        part(
            "Blocked",
            vec![
                ("Clears itself", blocked(&digest.blocked.clears_itself)),
                ("Needs a person", blocked(&digest.blocked.needs_person)),
            ],
        ),
        part(
            "Degraded",
            vec![(
                "",
                digest.degraded.iter().map(|it| plain(format!("{}: {}", it.name, it.cause))).collect(),
            )],
        ),
    ]
    .map(|mut part| {
        part.groups.retain(|(_, entries)| !entries.is_empty());
        part
    })
}

/// Collapses text to one line, and escapes whatever Markdown or HTML would read as markup.
fn as_markdown_text(text: &str) -> String {
    let line = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    let leading_digits = line.chars().take_while(char::is_ascii_digit).count();
    let mut escaped = String::new();
    for (place, (at, c)) in line.char_indices().enumerate() {
        let starts_a_list =
            (place == 0 && "+-=".contains(c)) || (place == leading_digits && place > 0 && ".)".contains(c));
        let starts_a_link = line[at..].starts_with("://") || (c == '.' && line[..at].ends_with("www"));
        if "\\`*_[]<>#|~&!@$".contains(c) || starts_a_list || starts_a_link {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

pub fn markdown(digest: &Digest) -> String {
    let mut blocks = vec![
        format!("# Digest for {}", as_markdown_text(&digest.supervisor_name)),
        format!("{} <{}>", cycle_status_line(digest), digest.link),
    ];
    for part in outline(digest) {
        blocks.push(format!("## {}", part.title));
        blocks.extend(part.groups.is_empty().then(|| "Nothing.".to_owned()));
        for (heading, entries) in part.groups {
            blocks.extend((!heading.is_empty()).then(|| format!("### {heading}")));
            let lines = entries.iter().flat_map(|entry| {
                let details = entry.details.iter().map(|detail| format!("  - {}", as_markdown_text(detail)));
                [format!("- {}", as_markdown_text(&entry.line))].into_iter().chain(details)
            });
            blocks.push(lines.collect::<Vec<_>>().join("\n"));
        }
    }
    blocks.join("\n\n") + "\n"
}

/// Renders the digest as plain lines, for a terminal or an assistant.
pub fn lines(digest: &Digest) -> Vec<String> {
    let mut lines = vec![
        format!("{}: {}", digest.supervisor_name, headline(digest)),
        cycle_status_line(digest),
        digest.link.clone(),
    ];
    for part in outline(digest) {
        lines.extend([String::new(), part.title.to_uppercase()]);
        lines.extend(part.groups.is_empty().then(|| "  Nothing.".to_owned()));
        for (heading, entries) in part.groups {
            let indent = if heading.is_empty() { "  " } else { "    " };
            lines.extend((!heading.is_empty()).then(|| format!("  {heading}")));
            for entry in entries {
                lines.push(format!("{indent}{}", entry.line));
                lines.extend(entry.details.iter().map(|detail| format!("{indent}  {detail}")));
            }
        }
    }
    lines.iter().map(|line| printable(line)).collect()
}

/// Renders each of the five sections as plain text with only its first few items, for a notification channel.
pub fn channel_summaries(digest: &Digest) -> Vec<String> {
    let shorten = |part: OutlineSection| {
        let entries: Vec<(&str, &OutlineItem)> = part
            .groups
            .iter()
            .flat_map(|(heading, entries)| entries.iter().map(move |entry| (*heading, entry)))
            .collect();
        let mut lines = vec![format!("{}{}", part.title, if entries.is_empty() { ": nothing." } else { "" })];
        for (heading, entry) in entries.iter().take(MAX_CHANNEL_ITEMS) {
            let heading = if heading.is_empty() { String::new() } else { format!("{heading}. ") };
            let detail = entry.details.first().map(|detail| format!(". {detail}")).unwrap_or_default();
            lines.push(format!(
                "• {}",
                clip(&format!("{heading}{}{detail}", entry.line), 250).replace('\n', " ")
            ));
        }
        lines.extend(
            (entries.len() > MAX_CHANNEL_ITEMS)
                .then(|| format!("And {} more.", entries.len() - MAX_CHANNEL_ITEMS)),
        );
        lines.join("\n")
    };
    outline(digest).map(shorten).into()
}
