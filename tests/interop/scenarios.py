"""Each recording's program, packages, instrumentors and script."""

from dataclasses import dataclass, field

# A script has one entry for each reply of the model: the tools that it calls.
ANSWER = []
FIRST, SECOND, THIRD = (
    ("refund", {"order": order, "amount": amount})
    for order, amount in [("A-1", 20), ("A-2", 35), ("A-3", 900)]
)
IN_TURN = ([FIRST], [SECOND], [THIRD], ANSWER)
AT_ONCE = ([FIRST, SECOND, THIRD], ANSWER)
ONE_THEN_TWO = ([FIRST], [SECOND, THIRD], ANSWER)
HANDOFF = ([FIRST], [("transfer_to_billing", {})], [SECOND], [THIRD], ANSWER)
FIVE_TURNS = (ANSWER, [FIRST], ANSWER, [SECOND], ANSWER, [THIRD], ANSWER, ANSWER)
LOOKUPS = ([("lookup", {"__arg1": query}) for query in ["order A-1", "the blue kettle", "order A-3"]], ANSWER)

OPENINFERENCE_ANTHROPIC = "openinference.instrumentation.anthropic:AnthropicInstrumentor"
OPENINFERENCE_LANGCHAIN = "openinference.instrumentation.langchain:LangChainInstrumentor"
OPENINFERENCE_OPENAI = "openinference.instrumentation.openai:OpenAIInstrumentor"
OPENINFERENCE_AGENTS = "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor"
OPENLLMETRY_ANTHROPIC = "opentelemetry.instrumentation.anthropic:AnthropicInstrumentor"
OPENLLMETRY_LANGCHAIN = "opentelemetry.instrumentation.langchain:LangchainInstrumentor"
OPENLLMETRY_OPENAI = "opentelemetry.instrumentation.openai:OpenAIInstrumentor"
OPENLLMETRY_AGENTS = "opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor"
OTEL_ANTHROPIC = "opentelemetry.instrumentation.genai.anthropic:AnthropicInstrumentor"
OTEL_LANGCHAIN = "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor"
OTEL_OPENAI = "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor"
OTEL_AGENTS = "opentelemetry.instrumentation.genai.openai_agents:OpenAIAgentsInstrumentor"
OTEL_GOOGLE = "opentelemetry.instrumentation.google_genai:GoogleGenAiSdkInstrumentor"
OTEL_OPENAI_V2 = "opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor"
OTEL_AGENTS_V2 = "opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor"

LATEST = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}
ANTHROPIC_CONTENT = {"ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content"}
ADK_LEGACY = {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}
ADK_NO_CONTENT = {"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false"}
GPT, CLAUDE = "openai:gpt-5", "anthropic:claude-opus-4-5"


@dataclass
class Scenario:
    # One of those in scripts/interop.
    group: str
    program: str
    instrumentors: list[str] = field(default_factory=list)
    # What happened, but is on no span.
    not_exported: str = ""
    script: tuple = IN_TURN
    env: dict[str, str] = field(default_factory=dict)
    # The most spans in one export. With few, children arrive before their parents.
    batch: int = 3


SCENARIOS = {
    "anthropic": Scenario("vendors", "anthropic_loop.py", not_exported="tool_calls args"),
    "anthropic_runner": Scenario("vendors", "anthropic_runner.py", env=ANTHROPIC_CONTENT),
    "anthropic_runner_no_content": Scenario("vendors", "anthropic_runner.py", not_exported="args"),
    "anthropic_openllmetry": Scenario(
        "vendors", "anthropic_loop.py", [OPENLLMETRY_ANTHROPIC], not_exported="tool_calls args", batch=1
    ),
    "anthropic_openinference": Scenario(
        "vendors", "anthropic_loop.py", [OPENINFERENCE_ANTHROPIC], not_exported="tool_calls args"
    ),
    "anthropic_otel": Scenario(
        "genai", "anthropic_loop.py", [OTEL_ANTHROPIC], not_exported="tool_calls args"
    ),
    "langchain_anthropic_openinference": Scenario(
        "vendors", f"langchain_agent.py {CLAUDE}", [OPENINFERENCE_LANGCHAIN]
    ),
    "langchain_anthropic_openllmetry": Scenario(
        "vendors", f"langchain_agent.py {CLAUDE}", [OPENLLMETRY_LANGCHAIN]
    ),
    "langchain_openai_openinference": Scenario(
        "vendors",
        f"langchain_agent.py {GPT}",
        [OPENINFERENCE_LANGCHAIN, OPENINFERENCE_OPENAI],
        not_exported="cost",
    ),
    "langchain_openai_openllmetry": Scenario(
        "vendors",
        f"langchain_agent.py {GPT}",
        [OPENLLMETRY_LANGCHAIN, OPENLLMETRY_OPENAI],
        not_exported="reasoning_tokens cost",
        batch=512,
    ),
    "langchain_unnamed_openllmetry": Scenario(
        "vendors",
        f"langchain_agent.py {GPT} unnamed",
        [OPENLLMETRY_LANGCHAIN],
        not_exported="reasoning_tokens cost",
    ),
    "langchain_unnamed_otel": Scenario(
        "genai", f"langchain_agent.py {GPT} unnamed", [OTEL_LANGCHAIN], not_exported="args cost"
    ),
    "langchain_otel": Scenario(
        "genai", f"langchain_agent.py {GPT}", [OTEL_LANGCHAIN], not_exported="cost", env=CONTENT
    ),
    "langgraph_openinference": Scenario(
        "vendors", "langgraph_graph.py", [OPENINFERENCE_LANGCHAIN], not_exported="cache_write_tokens cost"
    ),
    "langgraph_unnamed_openinference": Scenario(
        "vendors",
        "langgraph_graph.py unnamed",
        [OPENINFERENCE_LANGCHAIN],
        not_exported="cache_write_tokens cost",
        batch=512,
    ),
    "langgraph_openllmetry": Scenario(
        "vendors", "langgraph_graph.py", [OPENLLMETRY_LANGCHAIN], not_exported="reasoning_tokens cost"
    ),
    "langgraph_unnamed_openllmetry": Scenario(
        "vendors",
        "langgraph_graph.py unnamed",
        [OPENLLMETRY_LANGCHAIN],
        not_exported="reasoning_tokens cost",
        batch=512,
    ),
    "langgraph_unnamed_otel": Scenario(
        "genai", "langgraph_graph.py unnamed", [OTEL_LANGCHAIN], not_exported="cost", env=CONTENT
    ),
    "chains_openinference": Scenario(
        "vendors",
        "langchain_chains.py",
        [OPENINFERENCE_LANGCHAIN],
        not_exported="cache_write_tokens cost",
        script=AT_ONCE,
    ),
    "chains_openllmetry": Scenario(
        "vendors",
        "langchain_chains.py",
        [OPENLLMETRY_LANGCHAIN],
        not_exported="reasoning_tokens cost",
        script=AT_ONCE,
    ),
    "text_tool_openinference": Scenario(
        "vendors",
        "langchain_chains.py text",
        [OPENINFERENCE_LANGCHAIN],
        not_exported="cache_write_tokens cost",
        script=LOOKUPS,
        batch=512,
    ),
    "text_tool_openllmetry": Scenario(
        "vendors",
        "langchain_chains.py text",
        [OPENLLMETRY_LANGCHAIN],
        not_exported="reasoning_tokens cost",
        script=LOOKUPS,
        batch=512,
    ),
    "text_tool_otel": Scenario(
        "genai",
        "langchain_chains.py text",
        [OTEL_LANGCHAIN],
        not_exported="cost",
        script=LOOKUPS,
        env=CONTENT,
    ),
    "strands": Scenario(
        "strands", "strands_turns.py", not_exported="reasoning_tokens cost model", script=FIVE_TURNS
    ),
    "strands_latest": Scenario(
        "strands",
        "strands_turns.py",
        not_exported="reasoning_tokens cost model",
        script=FIVE_TURNS,
        env=LATEST,
    ),
    "agents_openinference": Scenario(
        "vendors", "openai_handoff.py", [OPENINFERENCE_AGENTS], not_exported="cost", script=HANDOFF
    ),
    "agents_openllmetry": Scenario(
        "vendors",
        "openai_handoff.py",
        [OPENLLMETRY_AGENTS],
        not_exported="cache_write_tokens cost",
        script=HANDOFF,
    ),
    "agents_openai_openinference": Scenario(
        "vendors",
        "openai_handoff.py",
        [OPENINFERENCE_AGENTS, OPENINFERENCE_OPENAI],
        not_exported="cost",
        script=HANDOFF,
    ),
    "agents_openai_openllmetry": Scenario(
        "vendors",
        "openai_handoff.py",
        [OPENLLMETRY_AGENTS, OPENLLMETRY_OPENAI],
        not_exported="cache_write_tokens cost",
        script=HANDOFF,
    ),
    "agents_otel": Scenario(
        "genai",
        "openai_handoff.py",
        [OTEL_AGENTS, OTEL_OPENAI],
        not_exported="cost",
        script=HANDOFF,
        env=CONTENT,
    ),
    "agents_otel_v2": Scenario(
        "v2",
        "openai_handoff.py",
        [OTEL_AGENTS_V2],
        not_exported="cached_input_tokens cache_write_tokens reasoning_tokens cost",
        script=HANDOFF,
    ),
    "openai_openinference": Scenario(
        "vendors", "openai_loop.py", [OPENINFERENCE_OPENAI], not_exported="tool_calls args cost"
    ),
    "openai_openllmetry": Scenario(
        "vendors",
        "openai_loop.py",
        [OPENLLMETRY_OPENAI],
        not_exported="tool_calls args cache_write_tokens cost",
    ),
    "openai_otel": Scenario("genai", "openai_loop.py", [OTEL_OPENAI], not_exported="tool_calls args cost"),
    "openai_otel_v2": Scenario(
        "v2",
        "openai_loop.py",
        [OTEL_OPENAI_V2],
        not_exported="tool_calls args cached_input_tokens cache_write_tokens reasoning_tokens cost",
    ),
    "vercel6": Scenario("ai6", "vercel.mjs support", not_exported="cost"),
    "vercel6_unnamed": Scenario("ai6", "vercel.mjs", not_exported="cost"),
    "vercel7": Scenario("ai7", "vercel.mjs support", not_exported="reasoning_tokens cost"),
    "vercel7_unnamed": Scenario("ai7", "vercel.mjs", not_exported="reasoning_tokens cost"),
    "adk": Scenario("adk", "adk_agent.py", not_exported="args", script=ONE_THEN_TWO),
    "adk_content": Scenario("adk", "adk_agent.py", script=ONE_THEN_TWO, env=CONTENT),
    "adk_legacy": Scenario("adk", "adk_agent.py", script=ONE_THEN_TWO, env=ADK_LEGACY),
    "adk_legacy_no_content": Scenario(
        "adk", "adk_agent.py", not_exported="args", script=ONE_THEN_TWO, env=ADK_LEGACY | ADK_NO_CONTENT
    ),
    "gemini_otel": Scenario(
        "genai", "gemini_functions.py", [OTEL_GOOGLE], not_exported="tool_calls args", env=CONTENT
    ),
    "pydantic_ai": Scenario("pydantic", "pydantic_agent.py"),
}
