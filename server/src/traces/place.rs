//! Decides whose each span of a trace is, and which tokens it adds. It reads and writes nothing.
//!
//! A span's tokens count only as far as they exceed those below it. Where it came first and was counted,
//! those below claim their share of that, and count only what is left over.

use std::{cmp::Reverse, collections::HashMap};

use watchbill_entity::span::{self, Outline, Placement, Role};

/// Deeper than any real trace. It also ends a cycle of parents.
const MAX_DEPTH: usize = 256;
/// How many agent spans are tried as the ancestor of a span whose parent has not come.
const MAX_GUESSES: usize = 64;

/// Whether anything is to come of it, apart from linking others.
pub fn matters(outline: &Outline) -> bool {
    outline.role != Role::Other || has_tokens(outline)
}

fn has_tokens(outline: &Outline) -> bool {
    outline.tokens != [None; 2]
}

struct Trace<'a> {
    spans: &'a mut [span::Model],
    parents: Vec<Option<usize>>,
    /// Agent spans with tokens.
    totals: Vec<usize>,
}

impl Trace<'_> {
    fn outline(&self, place: usize) -> &Outline {
        &self.spans[place].outline
    }

    /// The span, and those above it that have come.
    fn line(&self, place: usize) -> impl Iterator<Item = usize> {
        let up = move |span: &usize| self.parents[*span].filter(|parent| *parent != place);
        std::iter::successors(Some(place), up).take(MAX_DEPTH)
    }

    fn is_cut_off(&self, place: usize) -> bool {
        self.line(place).last().is_some_and(|top| self.outline(top).parent_id.is_some())
    }

    fn named_agent(&self, place: usize) -> Option<&String> {
        self.line(place).find_map(|span| self.outline(span).agent.as_ref())
    }

    /// Its ancestors. Where a link is missing, an agent span that lasts through it is taken for one.
    fn above(&self, place: usize) -> Vec<usize> {
        let mut above: Vec<usize> = self.line(place).skip(1).collect();
        if self.is_cut_off(place) && self.line(place).all(|span| self.outline(span).role != Role::Agent) {
            let (own, agent) = (self.outline(place), self.named_agent(place));
            above.extend(self.totals.iter().filter(|total| {
                let outer = self.outline(**total);
                outer.started_at <= own.started_at
                    && own.ended_at <= outer.ended_at
                    && agent.is_none_or(|agent| self.named_agent(**total) == Some(agent))
                    && self.line(**total).all(|span| span != place)
            }));
        }
        above
    }

    /// The parent, if it is a second instrumentation's span for the same call.
    fn wrapper(&self, place: usize) -> Option<usize> {
        let role = &self.outline(place).role;
        let is_call = matches!(role, Role::Model | Role::Tool(_));
        self.parents[place]
            .filter(|parent| is_call && *parent != place && self.outline(*parent).role == *role)
    }

    /// Gives the tokens that are the span's `own`, less what has been counted for them above.
    fn claim(&mut self, place: usize, own: span::Tokens) -> span::Tokens {
        let mut left = own;
        for ancestor in self.above(place) {
            for (left, unclaimed) in left.iter_mut().zip(&mut self.spans[ancestor].outline.unclaimed) {
                let share = left.unwrap_or(0).min(*unclaimed);
                if share > 0 {
                    (*unclaimed, *left) =
                        (*unclaimed - share, left.map(|left| left - share).filter(|left| *left > 0));
                }
            }
        }
        self.spans[place].outline.unclaimed = own.map(Option::unwrap_or_default);
        left
    }
}

/// Places every span that can be. One whose agent may yet be named waits, unless it `has_waited`.
pub fn place(
    spans: &mut [span::Model],
    bound_agent: Option<&str>,
    has_waited: impl Fn(&span::Model) -> bool,
) {
    let by_id: HashMap<&str, usize> =
        spans.iter().enumerate().map(|(place, span)| (&*span.span_id, place)).collect();
    let parents = spans.iter().map(|span| by_id.get(span.outline.parent_id.as_deref()?).copied()).collect();
    let (count, is_total) =
        (spans.len(), |outline: &Outline| outline.role == Role::Agent && has_tokens(outline));
    let totals = (0..count).filter(|place| is_total(&spans[*place].outline)).take(MAX_GUESSES).collect();
    let mut trace = Trace { spans, parents, totals };

    let must_wait = |place: usize| {
        let is_nameless = trace.outline(place).placement.is_none()
            && bound_agent.is_none()
            && trace.named_agent(place).is_none();
        is_nameless && trace.is_cut_off(place) && !has_waited(&trace.spans[place])
    };
    let mut deepest_first: Vec<usize> =
        (0..count).filter(|place| matters(trace.outline(*place)) && !must_wait(*place)).collect();
    deepest_first.sort_by_cached_key(|place| Reverse(trace.above(*place).len()));
    let (mut net, mut is_wrapper): (Vec<_>, _) =
        (trace.spans.iter().map(|span| span.outline.tokens).collect(), vec![false; count]);
    for &place in &deepest_first {
        let below: span::Tokens = net[place];
        for ancestor in trace.above(place) {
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
        let conversation = trace.line(place).find_map(|span| trace.outline(span).conversation.clone());
        let was_told =
            |wrapper| trace.outline(wrapper).placement.as_ref().is_some_and(|placed| placed.is_event);
        let is_new =
            own.role != Role::Other && !is_wrapper[place] && !trace.wrapper(place).is_some_and(was_told);
        let counted = trace.claim(place, net[place]);
        let is_event = is_new || counted != [None; 2];
        trace.spans[place].outline.placement = Some(Placement { agent, conversation, counted, is_event });
    }
}
