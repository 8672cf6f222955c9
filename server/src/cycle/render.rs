//! A digest in words: one outline, written as Markdown, for a terminal, or for a channel.

use chrono::{DateTime, Utc};
use watchbill_entity::{Timestamp, task::TaskStatus};
use watchbill_policy::clip;

use super::digest::{Digest, Gate, RankedItem};
use crate::{
    encoding::printable,
    roadmaps::items::{Link, WorkItem},
};

const LISTED_FOR_CHANNELS: usize = 5;

/// A line, and what is said under it. All of it may be somebody else's text.
struct Entry {
    line: String,
    details: Vec<String>,
}

struct Part {
    title: &'static str,
    /// Each with its heading, which may be empty.
    groups: Vec<(&'static str, Vec<Entry>)>,
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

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

fn origin(digest: &Digest) -> String {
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

fn work(item: &WorkItem, details: impl IntoIterator<Item = String>) -> Entry {
    Entry {
        line: format!("{} ({}, {})", item.title, item.label, item.planning.effort),
        details: details.into_iter().collect(),
    }
}

fn gate(gate: &Gate) -> Entry {
    let escalated = gate.escalated_to.as_ref().map(|name| format!("Escalated to {name}."));
    let default = format!("Deadline {}. By default: {}", minute(gate.deadline), gate.default_outcome);
    Entry {
        line: format!("{}: {}", gate.gate, gate.subject),
        details: [default]
            .into_iter()
            .chain(escalated)
            .chain([format!("Approval {}", gate.approval_id)])
            .collect(),
    }
}

fn ranked(ranked: &RankedItem, details: impl IntoIterator<Item = String>) -> Entry {
    let entry = work(&ranked.item, details);
    Entry { line: format!("Rank {}: {}", ranked.rank, entry.line), ..entry }
}

fn with_reasons(item: &RankedItem) -> Entry {
    let reasons: Vec<String> = item.reasons.iter().map(|it| format!("{} +{}", it.text, it.points)).collect();
    ranked(item, [format!("{} points: {}", item.points, reasons.join(", "))])
}

fn with_provenance(item: &RankedItem) -> Entry {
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

fn in_review(item: &WorkItem) -> Entry {
    match item.status {
        TaskStatus::Completed => {
            work(item, item.planning.acceptance.iter().map(|outcome| format!("Completed. Check: {outcome}")))
        }
        _ => work(item, [format!("Failed. {}", item.error.as_deref().unwrap_or_default())]),
    }
}

fn ready(item: &WorkItem) -> Entry {
    let state = if item.status.is_unapproved() { "Awaits approval." } else { "Queued." };
    let unblocks = if item.unblocks.is_empty() {
        String::new()
    } else {
        format!(" Unblocks: {}", titles(&item.unblocks))
    };
    work(item, [format!("{state}{unblocks}")])
}

fn outline(digest: &Digest) -> [Part; 5] {
    let decide = &digest.needs_decision;
    let plain = |line: String| Entry { line, details: Vec::new() };
    let more = (decide.more_gates > 0).then(|| plain(format!("And {} more.", decide.more_gates)));
    let unasked = (digest.unasked > 0).then(|| {
        plain(format!("Not up for approval until a cycle asks: {}.", count(digest.unasked as usize, "task")))
    });
    let escalations = decide.escalations.iter().map(|it| Entry {
        line: format!("{}: {}", it.severity, it.summary),
        details: vec![it.escalation.clone()],
    });
    let blocked = |items: &[WorkItem]| {
        items.iter().map(|item| work(item, item.blockers.iter().map(|it| it.why.clone()))).collect()
    };
    let part = |title, groups| Part { title, groups };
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
                ("In flight", digest.in_flight.iter().map(|item| work(item, None)).collect()),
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

/// On one line, with nothing left that Markdown or HTML would read as markup.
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
        format!("{} <{}>", origin(digest), digest.link),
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

/// Lines for a terminal or an assistant.
pub fn lines(digest: &Digest) -> Vec<String> {
    let mut lines = vec![
        format!("{}: {}", digest.supervisor_name, headline(digest)),
        origin(digest),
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

/// The five parts as plain text, each with its first few entries.
pub fn short_parts(digest: &Digest) -> Vec<String> {
    let shorten = |part: Part| {
        let entries: Vec<(&str, &Entry)> = part
            .groups
            .iter()
            .flat_map(|(heading, entries)| entries.iter().map(move |entry| (*heading, entry)))
            .collect();
        let mut lines = vec![format!("{}{}", part.title, if entries.is_empty() { ": nothing." } else { "" })];
        for (heading, entry) in entries.iter().take(LISTED_FOR_CHANNELS) {
            let heading = if heading.is_empty() { String::new() } else { format!("{heading}. ") };
            let detail = entry.details.first().map(|detail| format!(". {detail}")).unwrap_or_default();
            lines.push(format!(
                "• {}",
                clip(&format!("{heading}{}{detail}", entry.line), 250).replace('\n', " ")
            ));
        }
        lines.extend(
            (entries.len() > LISTED_FOR_CHANNELS)
                .then(|| format!("And {} more.", entries.len() - LISTED_FOR_CHANNELS)),
        );
        lines.join("\n")
    };
    outline(digest).map(shorten).into()
}
