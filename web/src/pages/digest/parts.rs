//! The digest's sections for ready, new, blocked and deferred work, and for degraded sensors.

use leptos::prelude::*;

use crate::{
    api::{
        digest::{Degraded, Digest, RankedItem},
        roadmaps::WorkItem,
    },
    pages::roadmaps::work::{RulingControls, background, blockers, heading, latest_ruling, lines},
    ui::{Card, badge},
};

/// A list of the rows, or `None` if there are none.
pub fn rows(rows: impl Iterator<Item = AnyView>) -> Option<AnyView> {
    let rows: Vec<_> = rows.map(|row| view! { <li>{row}</li> }).collect();
    (!rows.is_empty()).then(|| view! { <ul class="rows works">{rows}</ul> }.into_any())
}

pub fn group(title: &'static str, members: impl Iterator<Item = AnyView>) -> Option<AnyView> {
    rows(members).map(|rows| view! { <h3 class="group">{title}</h3> {rows} }.into_any())
}

fn part(title: &'static str, groups: Vec<Option<AnyView>>, otherwise: &'static str) -> AnyView {
    let nothing = groups.iter().all(Option::is_none).then(|| view! { <p class="footnote">{otherwise}</p> });
    view! { <Card title>{groups} {nothing}</Card> }.into_any()
}

fn ready(item: &WorkItem) -> AnyView {
    let titles: Vec<&str> = item.unblocks.iter().map(|later| &*later.title).collect();
    let unblocks = lines((!titles.is_empty()).then(|| format!("Unblocks: {}", titles.join("; "))));
    (
        heading(item, unblocks),
        if item.status.is_unapproved() { badge(&"not approved") } else { badge(&item.status) },
    )
        .into_any()
}

fn new(ranked: &RankedItem) -> AnyView {
    view! { <span class="rank">{ranked.rank}</span> {heading(&ranked.item, background(&ranked.item.planning))} {badge(&ranked.item.status)} }.into_any()
}

fn degraded(Degraded { name, cause }: &Degraded) -> AnyView {
    view! { <div class="work"><span class="name">{name.clone()}</span>{lines([cause.clone()])}</div> {badge(&"degraded")} }.into_any()
}

pub fn others(digest: &Digest, rulings: RulingControls) -> AnyView {
    let in_flight = digest.in_flight.iter().map(|item| (heading(item, ()), badge(&item.stage)).into_any());
    // A task in the open ranked set already has its ruling buttons there, so they are left out here.
    let blocked = |item: &WorkItem| {
        let is_ranked = digest.approval_id.is_some()
            && digest.ranked.iter().any(|it| it.is_open && it.item.id == item.id);
        (heading(item, blockers(item)), (!is_ranked).then(|| rulings.buttons(item))).into_any()
    };
    let (nothing_new, all_well) = match digest.cycle {
        Some(_) => ("The sensors found nothing new.", "Every sensor ran."),
        None => ("No cycle has run yet.", "No sensor has run yet."),
    };
    let waits = vec![
        group("Clears itself", digest.blocked.clears_itself.iter().map(blocked)),
        group("Needs a person", digest.blocked.needs_person.iter().map(blocked)),
    ];
    (
        part(
            "Ready now",
            vec![rows(digest.ready_now.iter().map(ready)), group("In flight", in_flight)],
            "Nothing is ready.",
        ),
        part("New this cycle", vec![rows(digest.ranked.iter().filter(|it| it.is_new).map(new))], nothing_new),
        part("Blocked", waits, "Nothing is blocked."),
        part("Degraded", vec![rows(digest.degraded.iter().map(degraded))], all_well),
    )
        .into_any()
}

pub fn deferred(digest: &Digest, rulings: RulingControls) -> Option<AnyView> {
    rows(
        digest.deferred.iter().map(|item| {
            (heading(item, lines(latest_ruling(&item.planning))), rulings.buttons(item)).into_any()
        }),
    )
}
