//! How each instrumentation spells what Watchbill reads. In each list, the first name that a span has is used.
//!
//! `event/attribute` is an attribute of one of the span's events, and `attribute/key` a key in an attribute's JSON.

/// Set on a resource or a span, this overrides every other source of the agent's name.
pub const OWN_AGENT: &[&str] = &["watchbill.agent"];
pub const AGENT: &[&str] = &[
    "gen_ai.agent.name",      // OpenTelemetry, OpenLLMetry, ADK, Strands, Pydantic AI
    "agent.name",             // OpenInference
    "metadata/lc_agent_name", // OpenInference's LangChain
    "traceloop.association.properties.lc_agent_name", // OpenLLMetry's LangChain
    "ai.telemetry.functionId", // Vercel 6
];
pub const AGENT_ID: &[&str] = &["gen_ai.agent.id"];
pub const ENTITY: &[&str] = &["traceloop.entity.name"];
pub const CONVERSATION: &[&str] = &[
    "gen_ai.conversation.id",
    "session.id",
    "traceloop.association.properties.conversation_id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
    "ai.telemetry.metadata.sessionId",
];

/// The attributes that say what kind of span it is.
pub const KIND: &[&str] = &[
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "llm.request.type",
    "ai.operationId",
];
/// Their values, in lower case.
pub const AGENT_KINDS: &[&str] =
    &["invoke_agent", "agent", "ai.generatetext", "ai.streamtext", "ai.generateobject", "ai.streamobject"];
pub const TOOL_KINDS: &[&str] = &["execute_tool", "tool", "ai.toolcall"];
pub const MODEL_KINDS: &[&str] = &[
    "chat",
    "generate_content",
    "text_completion",
    "completion",
    "embeddings",
    "embedding",
    "llm",
    "ai.generatetext.dogenerate",
    "ai.streamtext.dostream",
    "ai.generateobject.dogenerate",
    "ai.streamobject.dostream",
    "ai.embed.doembed",
    "ai.embedmany.doembed",
];

/// What frameworks call an agent, a graph or a run that has been given no name.
pub const DEFAULT_NAMES: &[&str] = &["LangGraph", "OpenAI Agent", "Agent workflow", "Agent Workflow"];
/// The scopes that name an agent in an attribute if it has a name, so that a span's own name is never one.
pub const SCOPES_THAT_NAME_AGENTS: &[&str] = &[
    "openinference.instrumentation.openai_agents",
    "opentelemetry.instrumentation.",
    "com.anthropic.",
    "gen_ai",
    "pydantic-ai",
];
/// It takes any step with "agent" in its name for an agent.
pub const OPENINFERENCE_LANGCHAIN: &str = "openinference.instrumentation.langchain";
/// So does this one, and nothing on the span tells them apart.
pub const OPENTELEMETRY_LANGCHAIN: &str = "opentelemetry.instrumentation.genai.langchain";
/// Its agent spans hold the agent's totals since it was created, and not those of the turn.
pub const STRANDS: &str = "strands";
/// How the names start of spans that look like calls, and are none.
pub const NOT_CALLS: &[&str] = &[
    "execute_tool (merged)", // ADK, around parallel calls that have spans of their own
    "handoff to ",           // OpenInference's OpenAI Agents
    "anthropic.messages.count_tokens",
    "anthropic.sessions.",
];

pub const TOOL: &[&str] = &["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"];
/// ADK sets it to `{}` when it is told to leave content out.
pub const ADK_ARGUMENTS: &str = "gcp.vertex.agent.tool_call_args";
pub const ARGUMENTS: &[&str] = &[
    "gen_ai.tool.call.arguments",
    "tool_arguments", // Pydantic AI, earlier
    ADK_ARGUMENTS,
    "ai.toolCall.args",            // Vercel 6
    "gen_ai.tool.args",            // OpenLIT
    "gen_ai.tool.input",           // OpenLIT
    "gen_ai.tool.message/content", // Strands
    "input.value",                 // OpenInference
    "traceloop.entity.input",      // OpenLLMetry
];
/// As with the arguments, `{}` is for content that was left out.
pub const ADK_RESULT: &str = "gcp.vertex.agent.tool_response";
pub const RESULT: &[&str] = &[
    "gen_ai.tool.call.result",
    "tool_response",
    ADK_RESULT,
    "ai.toolCall.result",
    "anthropic.tool_result.content",
    "gen_ai.tool.output",
    "gen_ai.choice/message",
    "output.value",
    "traceloop.entity.output",
];
pub const INPUT_MESSAGES: &[&str] = &[
    "gen_ai.input.messages",
    "gen_ai.client.inference.operation.details/gen_ai.input.messages", // Strands
    "ai.prompt.messages",                                              // Vercel 6
    "gcp.vertex.agent.llm_request",                                    // ADK, earlier
];
pub const OUTPUT_MESSAGES: &[&str] = &[
    "gen_ai.output.messages",
    "gen_ai.client.inference.operation.details/gen_ai.output.messages",
    "gcp.vertex.agent.llm_response",
];
/// Vercel 6.
pub const OUTPUT_TEXT: &str = "ai.response.text";
/// Earlier Strands gives each message as an event. This is the last one's content, if that is the user's.
pub const LAST_USER_MESSAGE: &str = "gen_ai.user.message/content";
/// What stands for content that was left out.
pub const HIDDEN: &[&str] = &["__REDACTED__", "N/A", "[REDACTED]"];

pub const RESPONSE_ID: &[&str] = &["gen_ai.response.id", "ai.response.id", "output.value/id"];
/// The model that answered comes before the one that was asked for.
pub const MODEL: &[&str] = &[
    "gen_ai.response.model",
    "llm.model_name",
    "gen_ai.request.model",
    "embedding.model_name",
    "ai.model.id",
];
pub const INPUT_TOKENS: &[&str] = &[
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",               // OpenInference
    "gen_ai.aggregated_usage.input_tokens", // Pydantic AI's runs
    "ai.usage.inputTokens",                 // Vercel 6
    "ai.usage.promptTokens",
    "ai.usage.tokens",
];
pub const OUTPUT_TOKENS: &[&str] = &[
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "gen_ai.aggregated_usage.output_tokens",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
];
pub const CACHED_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.prompt_tokens_details.cached_tokens",
    "llm.token_count.prompt_details.cache_read",
    "llm.token_count.prompt_details.cache_input",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
];
pub const CACHE_WRITE_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.prompt_tokens_details.cache_creation_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
];
pub const REASONING_TOKENS: &[&str] = &[
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.completion_tokens_details.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "llm.usage.reasoning_tokens",
    "ai.usage.outputTokenDetails.reasoningTokens",
    "ai.usage.reasoningTokens",
];
/// In US dollars.
pub const COST: &[&str] = &[
    "gen_ai.usage.cost",      // OpenLIT
    "operation.cost",         // Pydantic AI
    "llm.cost.total",         // OpenInference
    "output.value/cost",      // OpenInference, behind OpenRouter
    "gen_ai.cost.total_cost", // LiteLLM
    "litellm.cost.total",
];
