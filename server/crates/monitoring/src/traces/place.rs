//! Decides which agent each span belongs to, and which tokens it adds. Does no I/O.
//!
//! A span's tokens count only as far as they exceed those of its descendants. If the span arrived first and was
//! counted in full, later descendants claim their share of that count, and add only what is left over.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    time::Duration,
};

use watchbill_entity::{
    Timestamp,
    span::{self, Outline, Placement, Role},
};

use super::{rows::has_messages, same_call};

/// How long a span waits for the parent that may name its agent. Short enough that its event is not too old to act
/// on.
pub const WAIT_FOR_PARENT: Duration = Duration::from_secs(300);
/// How long a model call that stands alone waits for a framework's span of the same call. Exporters send every 5 s.
pub const WAIT_FOR_FRAMEWORK: Duration = Duration::from_secs(10);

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

struct Traces<'a> {
    spans: &'a mut [span::Model],
    parents: Vec<Option<usize>>,
    /// By trace, the indexes of the agent spans that report token totals.
    totals: HashMap<String, Vec<usize>>,
}

impl Traces<'_> {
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
            let top = ancestors.last().unwrap_or(&place);
            let totals = self.totals.get(&self.spans[*top].trace_id);
            ancestors.extend(totals.into_iter().flatten().filter(|total| {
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

    /// The outermost span of the same call.
    fn outermost(&self, place: usize) -> usize {
        std::iter::successors(Some(place), |span| self.wrapper(*span)).take(MAX_DEPTH).last().unwrap_or(place)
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

/// By trace, the conversation that its spans name, if they name only one.
fn sole_conversations(spans: &[span::Model]) -> HashMap<String, Option<String>> {
    let mut named = HashMap::new();
    for span in spans.iter().filter(|span| span.outline.conversation.is_some()) {
        let own = &span.outline.conversation;
        let sole: &mut Option<String> = named.entry(span.trace_id.clone()).or_insert_with(|| own.clone());
        sole.take_if(|name| Some(&*name) != own.as_ref());
    }
    named
}

/// Places every span that need not wait. A span waits for a while if one that is still to come might name its agent.
pub fn place(spans: &mut [span::Model], bound_agent: Option<&str>, now: Timestamp) {
    let parents = same_call::parents(spans);
    let count = spans.len();
    let mut has_children = vec![false; count];
    parents.iter().flatten().for_each(|parent| has_children[*parent] = true);
    let mut totals: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, span) in spans
        .iter()
        .enumerate()
        .filter(|(_, span)| span.outline.role == Role::Agent && has_tokens(&span.outline))
    {
        let of_trace = totals.entry(span.trace_id.clone()).or_default();
        of_trace.extend((of_trace.len() < MAX_GUESSES).then_some(place));
    }
    let sole_conversations = sole_conversations(spans);
    let mut trace = Traces { spans, parents, totals };

    let must_wait = |place: usize| {
        let own = trace.outline(place);
        let is_nameless =
            own.placement.is_none() && bound_agent.is_none() && trace.named_agent(place).is_none();
        let stands_alone = own.response.is_some() && trace.parents[place].is_none() && !has_children[place];
        let waited = now.since(trace.spans[place].received_at);
        is_nameless
            && (trace.has_missing_ancestor(place) && waited < WAIT_FOR_PARENT
                || stands_alone && waited < WAIT_FOR_FRAMEWORK)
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

    let gives_messages =
        |place: &usize| trace.outline(*place).placement.as_ref().is_some_and(|it| it.gives_messages);
    let mut calls_with_messages: HashSet<usize> =
        (0..count).filter(gives_messages).map(|place| trace.outermost(place)).collect();
    for place in deepest_first {
        let own = trace.outline(place);
        if own.placement.is_some() {
            continue;
        }
        let agent =
            bound_agent.or(trace.named_agent(place).map(String::as_str)).unwrap_or(&own.service).to_owned();
        let conversation =
            trace.self_and_ancestors(place).find_map(|span| trace.outline(span).conversation.clone());
        let top = trace.self_and_ancestors(place).last().unwrap_or(place);
        let trace_id = &trace.spans[top].trace_id;
        // The ancestor that names it is still open, so a span beside this one is the best guide.
        let beside =
            || sole_conversations.get(trace_id).filter(|_| trace.has_missing_ancestor(place))?.clone();
        let conversation = conversation.or_else(beside).or_else(|| Some(trace_id.clone()));
        let gives_messages =
            has_messages(&trace.spans[place]) && calls_with_messages.insert(trace.outermost(place));
        let was_told =
            |wrapper| trace.outline(wrapper).placement.as_ref().is_some_and(|placed| placed.is_event);
        let is_new = own.role != Role::Other
            && (has_children[place] || !own.needs_children)
            && !is_wrapper[place]
            && !trace.wrapper(place).is_some_and(was_told);
        let counted = trace.claim(place, net[place]);
        let is_event = is_new || counted != [None; 2];
        trace.spans[place].outline.placement =
            Some(Placement { agent, conversation, counted, is_event, gives_messages });
    }
}
