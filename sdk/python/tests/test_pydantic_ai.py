import asyncio

import pydantic
import pydantic_ai
import pytest
from pydantic_ai import (
    ApprovalRequired,
    DeferredToolRequests,
    ExternalToolset,
    RunContext,
    Tool,
    ToolApproved,
    ToolDefinition,
    UserError,
    WebSearchTool,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.test import TestModel as CallsEveryTool

from frameworks import pydantic_model, refund_of, run_pydantic_ai
from harness import PATIENCE, in_thread
from watchbill import UngatedTool
from watchbill.pydantic_ai import WatchbillCapability, delegate, held_calls, prepare_resume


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


def suspending(agent, tool, script):
    return pydantic_ai.Agent(
        pydantic_model(script, []),
        tools=[tool],
        output_type=[str, DeferredToolRequests],
        capabilities=[WatchbillCapability(agent, suspend=True)],
    )


def resume(assistant, result, answer=None):
    """`answer` is the program's own, to the one call that is deferred."""
    results = prepare_resume(result.output)
    if answer:
        results.approvals[result.output.approvals[0].tool_call_id] = answer
    return asyncio.run(assistant.run(message_history=result.all_messages(), deferred_tool_results=results))


def test_resuming_a_held_call_does_not_answer_the_tools_own_request(desk, agent, paid):
    def refund(ctx: RunContext, order: int, amount: float) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "Always."})
        paid.append(amount)
        return "Paid."

    clerk = suspending(agent, refund, [refund_of(900), "Done."])
    result = asyncio.run(clerk.run("Go."))
    desk.approve(args={"order": 7, "amount": 450})
    result = resume(clerk, result)
    [metadata] = result.output.metadata.values()
    assert (paid, held_calls(result.output), metadata["why"]) == ([], [], "Always.")
    assert resume(clerk, result, True).output == "Done."
    assert (paid, desk.outcomes()) == ([450], [("ALLOW", True)])


def test_the_programs_own_edit_outlasts_a_hold(desk, agent, refund_tool, paid):
    clerk = suspending(agent, Tool(refund_tool, requires_approval=True), [refund_of(900), "Done."])
    result = resume(
        clerk, asyncio.run(clerk.run("Go.")), ToolApproved(override_args={"order": 7, "amount": 800})
    )
    desk.approve()
    assert (resume(clerk, result).output, paid, desk.outcomes()) == ("Done.", [800], [("ALLOW", True)])


def test_a_call_that_is_changed_after_its_approval_is_held_again(desk, agent, refund_tool, paid):
    clerk = suspending(agent, refund_tool, [refund_of(900), "Done."])
    result = asyncio.run(clerk.run("Go."))
    desk.approve()
    result = resume(clerk, result, ToolApproved(override_args={"order": 7, "amount": 4000}))
    assert ([each["args"]["amount"] for each in held_calls(result.output)], paid) == ([4000], [])


@pytest.mark.parametrize(
    ("requires_approval", "fault"), [(False, "delegate once"), (True, "deferred refund itself")]
)
def test_delegate_refuses_what_it_could_not_resume(agent, refund_tool, requires_approval, fault):
    clerk = suspending(
        agent, Tool(refund_tool, requires_approval=requires_approval), [refund_of(20), "Done."]
    )

    async def ask(ctx: RunContext) -> str:
        return await delegate(ctx, clerk, "Go.") + await delegate(ctx, clerk, "Again.")

    with pytest.raises(UserError, match=fault):
        asyncio.run(suspending(agent, ask, [[("ask", {})]]).run("Go."))
