import asyncio

import pydantic
import pydantic_ai
import pytest
from pydantic_ai import DeferredToolRequests, ExternalToolset, ToolDefinition, WebSearchTool
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.test import TestModel as CallsEveryTool

from frameworks import pydantic_model, run_pydantic_ai
from harness import PATIENCE, in_thread
from watchbill import UngatedTool
from watchbill.pydantic_ai import WatchbillCapability


class Refund(pydantic.BaseModel):
    order: int
    amount: float


def test_a_streamed_run_with_the_test_model_is_checked_and_counted(desk, agent, refund_tool, paid):
    assistant = pydantic_ai.Agent(
        CallsEveryTool(), tools=[refund_tool], capabilities=[WatchbillCapability(agent)]
    )

    async def main():
        async with assistant.run_stream("Go.") as stream:
            await stream.get_output()
        return stream.usage

    usage = asyncio.run(main())
    assert (len(paid), desk.outcomes()) == (1, [("ALLOW", True)])
    assert desk.tokens_used() == (usage.input_tokens, usage.output_tokens)


def test_an_edit_reaches_a_guarded_tool_that_takes_one_model(desk, agent, paid):
    @agent.guard
    async def refund(wanted: Refund) -> str:
        paid.append(wanted)
        return "Paid."

    running = in_thread(
        run_pydantic_ai, agent, [refund], [[("refund", {"order": 7, "amount": 900})], "Done."]
    )
    desk.approve(args={"order": 7, "amount": 450})
    running.result(PATIENCE)
    assert (paid, desk.outcomes()) == ([Refund(order=7, amount=450)], [("ALLOW", True)])


def test_a_failed_model_call_is_reported(desk, agent):
    with pytest.raises(RuntimeError):
        run_pydantic_ai(agent, [], [])
    assert [event["ok"] for event in desk.events("model_call")] == [False]


def test_native_and_external_tools_must_be_accepted_as_ungated(agent):
    def ask(**options):
        return pydantic_ai.Agent(
            pydantic_model(["Done."], []),
            output_type=[str, DeferredToolRequests],
            toolsets=[ExternalToolset([ToolDefinition(name="click")])],
            capabilities=[NativeTool(WebSearchTool()), WatchbillCapability(agent, **options)],
        ).run("Go.")

    with pytest.raises(UngatedTool, match="click, web_search"):
        asyncio.run(ask())
    assert asyncio.run(ask(ungated=["click", "web_search"])).output == "Done."


def test_an_output_function_must_be_guarded(desk, agent, refund_tool, paid):
    def ask(function):
        model = pydantic_model([[("final_result", {"order": 7, "amount": 20})]], [])
        return pydantic_ai.Agent(model, output_type=function, capabilities=[WatchbillCapability(agent)]).run(
            "Go."
        )

    with pytest.raises(UngatedTool, match="refund"):
        asyncio.run(ask(refund_tool))
    assert asyncio.run(ask(agent.guard(refund_tool))).output == "Paid 20."
    assert (paid, desk.outcomes()) == ([20], [("ALLOW", True)])
