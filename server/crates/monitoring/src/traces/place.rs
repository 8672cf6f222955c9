//! Decides which agent each span of a trace belongs to, and which tokens it adds. Does no I/O.
//!
//! A span's tokens count only as far as they exceed those of its descendants. If the span arrived first and was
//! counted in full, later descendants claim their share of that count, and add only what is left over.

use std::{cmp::Reverse, collections::HashMap};

use watchbill_entity::span::{self, Outline, Placement, Role};

/// Deeper than any real trace. The limit also stops a cycle of parent ids.
const MAX_DEPTH: usize = 256;
/// How many agent spans are tried as the ancestor of a span whose parent has not arrived.
const MAX_GUESSES: usize = 64;

/// Whether the span can become an event, as opposed to only linking other spans.
pub fn can_become_event(outline: &Outline) -> bool {
    outline.role != Role::Other || has_tokens(outline)
}

fn has_tokens(outline: &Outline) -> bool {
    outline.tokens != [None; 2]
}

struct Trace<'a> {
    spans: &'a mut [span::Model],
    parents: Vec<Option<usize>>,
    /// The indexes of the agent spans that report token totals.
    totals: Vec<usize>,
}

impl Trace<'_> {
    fn outline(&self, place: usize) -> &Outline {
        &self.spans[place].outline
    }

    /// The span, followed by those of its ancestors that have arrived.
    fn self_and_ancestors(&self, place: usize) -> impl Iterator<Item = usize> {
        let up = move |span: &usize| self.parents[*span].filter(|parent| *parent != place);
        std::iter::successors(Some(place), up).take(MAX_DEPTH)
    }

    fn has_missing_ancestor(&self, place: usize) -> bool {
        self.self_and_ancestors(place).last().is_some_and(|top| self.outline(top).parent_id.is_some())
    }

    fn named_agent(&self, place: usize) -> Option<&String> {
        self.self_and_ancestors(place).find_map(|span| self.outline(span).agent.as_ref())
    }

    /// The span's ancestors. If a parent is missing, an agent span that encloses this one in time is assumed to be
    /// an ancestor.
    fn ancestors(&self, place: usize) -> Vec<usize> {
        let mut ancestors: Vec<usize> = self.self_and_ancestors(place).skip(1).collect();
        if self.has_missing_ancestor(place)
            && self.self_and_ancestors(place).all(|span| self.outline(span).role != Role::Agent)
        {
            let own = self.outline(place);
            let agent = self.named_agent(place);
            ancestors.extend(self.totals.iter().filter(|total| {
                let outer = self.outline(**total);
                outer.started_at <= own.started_at
                    && own.ended_at <= outer.ended_at
                    && agent.is_none_or(|agent| self.named_agent(**total) == Some(agent))
                    && self.self_and_ancestors(**total).all(|span| span != place)
            }));
        }
        ancestors
    }

    /// The parent, if it is a second instrumentation's span for the same call.
    fn wrapper(&self, place: usize) -> Option<usize> {
        let role = &self.outline(place).role;
        let is_call = matches!(role, Role::Model | Role::Tool(_));
        self.parents[place]
            .filter(|parent| is_call && *parent != place && self.outline(*parent).role == *role)
    }

    /// Returns the span's `own` tokens, less those already counted through an ancestor, and marks that share as
    /// claimed.
    fn claim(&mut self, place: usize, own: span::Tokens) -> span::Tokens {
        let mut left = own;
        for ancestor in self.ancestors(place) {
            for (left, unclaimed) in left.iter_mut().zip(&mut self.spans[ancestor].outline.unclaimed) {
                let share = left.unwrap_or(0).min(*unclaimed);
                if share > 0 {
                    *unclaimed -= share;
                    *left = left.map(|left| left - share).filter(|left| *left > 0);
                }
            }
        }
        self.spans[place].outline.unclaimed = own.map(Option::unwrap_or_default);
        left
    }
}

/// Places every span that need not wait. A span waits while a missing ancestor might still name its agent, unless
/// `has_waited` is true for it.
pub fn place(
    spans: &mut [span::Model],
    bound_agent: Option<&str>,
    has_waited: impl Fn(&span::Model) -> bool,
) {
    let by_id: HashMap<&str, usize> =
        spans.iter().enumerate().map(|(place, span)| (&*span.span_id, place)).collect();
    let parents = spans.iter().map(|span| by_id.get(span.outline.parent_id.as_deref()?).copied()).collect();
    let count = spans.len();
    let is_total = |outline: &Outline| outline.role == Role::Agent && has_tokens(outline);
    let totals = (0..count).filter(|place| is_total(&spans[*place].outline)).take(MAX_GUESSES).collect();
    let mut trace = Trace { spans, parents, totals };

    let must_wait = |place: usize| {
        let is_nameless = trace.outline(place).placement.is_none()
            && bound_agent.is_none()
            && trace.named_agent(place).is_none();
        is_nameless && trace.has_missing_ancestor(place) && !has_waited(&trace.spans[place])
    };
    let mut deepest_first: Vec<usize> =
        (0..count).filter(|place| can_become_event(trace.outline(*place)) && !must_wait(*place)).collect();
    deepest_first.sort_by_cached_key(|place| Reverse(trace.ancestors(*place).len()));
    let (mut net, mut is_wrapper): (Vec<_>, _) =
        (trace.spans.iter().map(|span| span.outline.tokens).collect(), vec![false; count]);
    for &place in &deepest_first {
        let below: span::Tokens = net[place];
        for ancestor in trace.ancestors(place) {
            for (total, below) in net[ancestor].iter_mut().zip(below).filter(|(_, below)| *below > Some(0)) {
                *total = total.map(|total| total.saturating_sub(below.unwrap_or(0))).filter(|left| *left > 0);
            }
        }
        trace.wrapper(place).into_iter().for_each(|wrapper| is_wrapper[wrapper] = true);
    }

    for place in deepest_first {
        let own = trace.outline(place);
        if own.placement.is_some() {
            continue;
        }
        let agent =
            trace.named_agent(place).map(String::as_str).or(bound_agent).unwrap_or(&own.service).to_owned();
        let conversation =
            trace.self_and_ancestors(place).find_map(|span| trace.outline(span).conversation.clone());
        let was_told =
            |wrapper| trace.outline(wrapper).placement.as_ref().is_some_and(|placed| placed.is_event);
        let is_new =
            own.role != Role::Other && !is_wrapper[place] && !trace.wrapper(place).is_some_and(was_told);
        let counted = trace.claim(place, net[place]);
        let is_event = is_new || counted != [None; 2];
        trace.spans[place].outline.placement = Some(Placement { agent, conversation, counted, is_event });
    }
}
