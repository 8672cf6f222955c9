//! Decides what a span stands for, and which agent it names. Instrumentations call many things agents that are not.

use watchbill_entity::span::Role;

use super::{
    RawSpan,
    attributes::{clean_name, text},
    spellings::*,
};

/// The span's name, without the operation that GenAI puts first or the kind that OpenLLMetry puts last.
fn name_from_span(span: &RawSpan, operation: &str, kind: &str) -> Option<String> {
    clean_name(span.name.strip_prefix(operation).or(span.name.strip_suffix(kind)).unwrap_or(&span.name))
}

fn has(span: &RawSpan, name: &str, value: &str) -> bool {
    span.attributes.get(name).is_some_and(|given| given == value)
}

/// Whether this is the span of a whole LangGraph graph, as OpenInference gives it.
fn is_graph(span: &RawSpan) -> bool {
    ["langgraph", "langchain_create_agent"].iter().any(|kind| has(span, "metadata/ls_integration", kind))
        && !span.attributes.contains_key("metadata/langgraph_node")
        && ["CHAIN", "AGENT"].iter().any(|kind| has(span, "openinference.span.kind", kind))
}

/// Whether a span that calls itself an agent is a chain, a step of one, or a run of several agents.
fn is_false_agent(span: &RawSpan) -> bool {
    is_openllmetry_chain(span)
        || span.scope == OPENINFERENCE_LANGCHAIN
        || span.attributes.contains_key("metadata/langgraph_node")
        || span.name.eq_ignore_ascii_case("Agent workflow")
}

/// OpenLLMetry names an agent after every outermost chain. A graph has a second span, which is the real one.
fn is_openllmetry_chain(span: &RawSpan) -> bool {
    has(span, "traceloop.span.kind", "workflow") && has(span, "gen_ai.operation.name", "invoke_agent")
}

pub(super) fn role(span: &RawSpan) -> Role {
    if NOT_CALLS.iter().any(|start| span.name.starts_with(start))
        || has(span, "gen_ai.tool.name", "(merged tools)")
    {
        return Role::Other;
    } else if is_graph(span) {
        return Role::Agent;
    }
    let tool = || text(&span.attributes, TOOL).or_else(|| name_from_span(span, "execute_tool", ".tool"));
    let known = |kind: String| match kind.to_lowercase().as_str() {
        kind if AGENT_KINDS.contains(&kind) && !is_false_agent(span) => Some(Role::Agent),
        // A tool with "agent" in its name is taken for an agent as well.
        "agent" if span.attributes.contains_key("tool.name") => tool().map(Role::Tool),
        kind if TOOL_KINDS.contains(&kind) => {
            Some(Role::Tool(tool().unwrap_or_else(|| "unnamed".to_owned())))
        }
        kind if MODEL_KINDS.contains(&kind) => Some(Role::Model),
        _ => None,
    };
    let given: Vec<String> = KIND.iter().filter_map(|kind| text(&span.attributes, &[kind])).collect();
    match text(&span.attributes, &["gen_ai.tool.name"]) {
        // The first versions of GenAI named no operation.
        Some(tool) if given.is_empty() => Role::Tool(tool),
        None if given.is_empty() && text(&span.attributes, MODEL).is_some() => Role::Model,
        _ => given.into_iter().find_map(known).unwrap_or(Role::Other),
    }
}

pub(super) fn agent(span: &RawSpan, role: &Role) -> Option<String> {
    let attributes = &span.attributes;
    let from_span = || {
        let may_be_agents_name = *role == Role::Agent
            && !attributes.contains_key("ai.operationId")
            && !SCOPES_THAT_NAME_AGENTS.iter().any(|scope| span.scope.starts_with(scope));
        let name = text(attributes, ENTITY).or_else(|| name_from_span(span, "invoke_agent", ".agent"));
        name.filter(|name| {
            may_be_agents_name && text(attributes, &["gen_ai.request.model"]).as_ref() != Some(name)
        })
    };
    // One instrumentation gives every span the id "agent".
    let id = || text(attributes, AGENT_ID).filter(|id| id != "agent");
    let name = text(attributes, AGENT).or_else(id).or_else(from_span)?;
    (!is_openllmetry_chain(span) && !DEFAULT_NAMES.contains(&name.as_str())).then_some(name)
}
