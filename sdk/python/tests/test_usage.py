"""Tokens are reported as the server counts them, for the model that answered."""

import asyncio

import agents
import openai
import pydantic
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputValidationError
from langchain_core.messages import AIMessage
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

import endless
from frameworks import ChatModel, chat_model
from stand_ins import DatedModel
from watchbill.langchain import WatchbillMiddleware
from watchbill.openai_agents import supervise
from watchbill.pydantic_ai import WatchbillCapability

COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


@pytest.fixture
def dated_model():
    model = DatedModel()
    yield model
    model.close()


def reported(desk):
    usages = [each.get("usage", {}) for each in desk.events("model_call")]
    return [(each.get("model"), *(each.get(key, 0) for key in COUNTS)) for each in usages]


def test_a_program_reports_the_parts(desk, agent):
    agent.model_call("m", **dict(zip(COUNTS, (100, 60, 30, 20, 5), strict=True)))
    assert (reported(desk), desk.tokens_used()) == ([("m", 100, 60, 30, 20, 5)], (100, 20))


@pytest.mark.parametrize(
    ("totals", "inputs", "outputs"),
    [
        ((100, 20), {"cache_read": 60, "cache_creation": 30}, {"reasoning": 15}),
        ((100, 20), {"flex_cache_read": 60, "flex_cache_creation": 30, "flex": 40}, {"flex_reasoning": 15}),
        (
            (100, 20),
            {
                "cache_read": 60,
                "cache_creation": 0,
                "ephemeral_5m_input_tokens": 20,
                "ephemeral_1h_input_tokens": 10,
            },
            {"reasoning": 15},
        ),
        ((10, 5), {"cache_read": 60, "cache_creation": 30}, {"reasoning": 15}),
    ],
    ids=["standard", "by service tier", "by lifetime", "beside the totals"],
)
def test_langchains_details_are_converted(desk, agent, totals, inputs, outputs):
    usage = {"input_tokens": totals[0], "output_tokens": totals[1], "total_tokens": sum(totals)}
    usage |= {"input_token_details": inputs, "output_token_details": outputs}
    model = ChatModel(responses=[AIMessage("Done.", usage_metadata=usage, response_metadata={"model": "m"})])
    create_agent(model, [], middleware=[WatchbillMiddleware(agent)]).invoke({"messages": "Go."})
    assert reported(desk) == [("m", 100, 60, 30, 20, 15)]


def test_a_langchain_answer_that_does_not_fit_its_format_is_counted(desk, agent):
    class Verdict(pydantic.BaseModel):
        score: int

    middleware = [WatchbillMiddleware(agent)]
    graph = create_agent(
        chat_model(["No."]), [], response_format=ProviderStrategy(Verdict), middleware=middleware
    )
    with pytest.raises(StructuredOutputValidationError):
        graph.invoke({"messages": "Go."})
    assert (desk.tokens_used(), desk.events("model_call")[0]["ok"]) == ((11, 3), False)


def test_the_openai_agents_sdks_cache_writes_are_counted(desk, agent):
    usage = agents.Usage(input_tokens=100, output_tokens=20)
    usage.input_tokens_details.cached_tokens, usage.input_tokens_details.cache_write_tokens = 60, 30
    model = ScriptedModel([ModelStep(output=[assistant_message("Done.")], usage=usage)])
    asyncio.run(agents.Runner.run(supervise(agents.Agent("clerk", model=model), agent), "Go."))
    assert reported(desk) == [(None, 100, 60, 30, 20, 0)]


@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("own", "runs", "asked"),
    [(None, None, "gpt-4o-mini"), ("gpt-4.1", None, "gpt-4.1"), ("gpt-4.1", "gpt-4o", "gpt-4o")],
    ids=["default", "the assistant's", "the run's"],
)
def test_the_openai_agents_sdk_reports_the_model_that_answered(
    desk, agent, dated_model, monkeypatch, own, runs, asked, api, is_streamed
):
    monkeypatch.setenv("OPENAI_DEFAULT_MODEL", "gpt-4o-mini")
    client = openai.AsyncOpenAI(base_url=dated_model.url, api_key="none", max_retries=0)
    provider = agents.OpenAIProvider(openai_client=client, use_responses=api == "responses")
    config = agents.RunConfig(model=runs, model_provider=provider)
    assistant = supervise(agents.Agent("clerk", model=own), agent)

    async def main():
        if is_streamed:
            await endless.drain(
                agents.Runner.run_streamed(assistant, "Go.", run_config=config).stream_events()
            )
        else:
            await agents.Runner.run(assistant, "Go.", run_config=config)

    asyncio.run(main())
    assert reported(desk) == [(f"{asked}-2030-01-01", 11, 0, 0, 3, 0)]


def test_an_answer_that_is_cut_off_in_the_openai_agents_sdk_is_counted(desk, agent, endless_model):
    config, endless_model.finish_reason = endless_model.for_openai_agents(), "length"
    with pytest.raises(agents.ModelBehaviorError):
        asyncio.run(agents.Runner.run(supervise(agents.Agent("clerk"), agent), "Go.", run_config=config))
    assert reported(desk) == [(endless.NAME, 1000, 600, 0, 200, 50)]
    assert desk.events("model_call")[0]["ok"] is False


def test_an_assistant_that_is_not_supervised_is_left_alone(desk, agent, endless_model):
    desk.halt()
    supervise(agents.Agent("other"), agent)
    with pytest.raises(agents.ModelBehaviorError, match="look"):
        asyncio.run(
            agents.Runner.run(agents.Agent("clerk"), "Go.", run_config=endless_model.for_openai_agents())
        )
    assert (len(endless_model.requests), reported(desk)) == (1, [])
    assert endless.NAME in endless_model.requests[0]


@pytest.mark.parametrize("by", ["model", "capability"])
def test_an_answer_that_pydantic_ai_turns_down_is_counted_once(desk, agent, by):
    def model(name):
        usage = {"input_tokens": 100, "cache_read_tokens": 60, "cache_write_tokens": 30, "output_tokens": 20}
        return FunctionModel(
            lambda *_: ModelResponse(
                [TextPart(name)], usage=RequestUsage(**usage, output_reasoning_tokens=5)
            ),
            model_name=name,
        )

    def is_poor(response: ModelResponse) -> bool:
        return response.text == "first"

    first, capabilities = model("first"), [WatchbillCapability(agent)]
    if by == "model":
        first = FallbackModel(first, model("second"), fallback_on=is_poor)
    else:
        capabilities.append(ModelFallback(model("second"), fallback_on=is_poor))
    assert asyncio.run(pydantic_ai.Agent(first, capabilities=capabilities).run("Go.")).output == "second"
    assert reported(desk) == [(name, 100, 60, 30, 20, 5) for name in ("first", "second")]
