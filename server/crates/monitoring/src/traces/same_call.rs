//! Finds the spans that two instrumentations have made for one model call, where neither is the other's parent. They
//! may be siblings, or in different traces. Does no I/O.

use std::{collections::HashMap, time::Duration};

use watchbill_entity::span::{self, Outline, Role};

/// Two spans of one call end within this many seconds of each other.
const SLOT_SECONDS: i64 = 5;
/// Instrumentations read the clock in different ways.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// Bounds the work for a burst of calls that are all alike.
const MAX_COMPARED: usize = 64;

/// The call's key, then those of the time slots before and after it. The slot comes first, so that the index grows
/// at its end.
pub fn keys(outline: &Outline) -> Option<[String; 3]> {
    let [input, output] = outline.tokens;
    let tokens = output.or(input).filter(|_| outline.role == Role::Model)?;
    let slot = outline.ended_at.as_micros() / 1_000_000 / SLOT_SECONDS;
    Some([0, -1, 1].map(|step| format!("{}:{tokens}", slot + step)))
}

fn encloses_same_call(outer: &Outline, inner: &Outline) -> bool {
    let is_same = match (&outer.response, &inner.response) {
        (Some(own), Some(other)) => own == other,
        _ => outer.scope != inner.scope && outer.tokens == inner.tokens,
    };
    is_same
        && outer.started_at <= inner.started_at + CLOCK_SLACK
        && inner.ended_at <= outer.ended_at + CLOCK_SLACK
}

/// For each span, the index of its parent among `spans`. The inner span of a call is given the outer one as its parent,
/// so that it counts once, and for the agent that only a framework's span may know.
pub fn parents(spans: &[span::Model]) -> Vec<Option<usize>> {
    let by_id: HashMap<_, _> =
        spans.iter().enumerate().map(|(place, span)| ((&span.trace_id, &span.span_id), place)).collect();
    let parent_of =
        |span: &span::Model| by_id.get(&(&span.trace_id, span.outline.parent_id.as_ref()?)).copied();
    let mut parents: Vec<_> = spans.iter().map(parent_of).collect();
    let is_call = |place: usize| spans[place].outline.role == Role::Model;
    let mut has_inner = vec![false; spans.len()];
    (0..spans.len())
        .filter(|place| is_call(*place))
        .filter_map(|place| parents[place])
        .for_each(|outer| has_inner[outer] = true);

    let mut shortest_first: Vec<usize> =
        (0..spans.len()).filter(|place| spans[*place].call_key.is_some()).collect();
    shortest_first
        .sort_by_key(|place| spans[*place].outline.ended_at.since(spans[*place].outline.started_at));
    let mut without_outer: HashMap<&str, Vec<usize>> = HashMap::new();
    for outer in shortest_first {
        let own = &spans[outer];
        for key in keys(&own.outline).into_iter().flatten() {
            let Some(inners) = without_outer.get_mut(&*key).filter(|_| !has_inner[outer]) else { continue };
            let mut nearest = inners.iter().enumerate().rev().take(MAX_COMPARED);
            if let Some((found, _)) =
                nearest.find(|(_, inner)| encloses_same_call(&own.outline, &spans[**inner].outline))
            {
                parents[inners.remove(found)] = Some(outer);
                has_inner[outer] = true;
            }
        }
        if let Some(key) = own.call_key.as_deref().filter(|_| !parents[outer].is_some_and(is_call)) {
            without_outer.entry(key).or_default().push(outer);
        }
    }
    parents
}
