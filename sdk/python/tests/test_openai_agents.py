import asyncio
import os
import sys

import agents
import pytest
from agents import AgentHooks, Runner, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call

from frameworks import openai_model, refund_of
from harness import PATIENCE, in_thread
from watchbill import UngatedTool
from watchbill.openai_agents import held_calls, prepare_resume, supervise

TILL = """
from mcp.server import MCPServer
server = MCPServer("till")

@server.tool()
def refund(order: int, amount: float) -> str:
    return f"Paid {amount:g}."

server.run("stdio")
"""


def assistant(name, script, **options):
    return agents.Agent(name, model=openai_model(script), **options)


def run(starting):
    return asyncio.run(Runner.run(starting, "Go."))


@pytest.mark.parametrize("way", ["agent", "handoff", "chosen late", "as a tool"])
def test_agents_that_it_passes_work_to_are_supervised(desk, agent, refund_tool, paid, way):
    clerk = assistant("clerk", [refund_of(9000), "No."], tools=[function_tool(refund_tool)])
    if way == "as a tool":
        front = assistant(
            "front", [[("ask", {"input": "Pay."})], "No."], tools=[clerk.as_tool("ask", "Asks.")]
        )
    else:
        front = assistant("front", [[("transfer_to_clerk", {})]])

    async def choose(context, arguments):
        return clerk

    late = agents.Handoff("transfer_to_clerk", "Transfers.", {}, choose, "clerk")
    front = supervise(front, agent)
    front.handoffs += {"agent": [clerk], "handoff": [handoff(clerk)], "chosen late": [late], "as a tool": []}[
        way
    ]
    assert run(front).final_output == "No."
    assert (paid, desk.outcomes()[-1]) == ([], ("POLICY", None))
    assert len(desk.events("model_call")) == (4 if way == "as a tool" else 3)


def test_a_clone_with_new_tools_and_hooks_is_supervised_when_streamed(desk, agent, refund_tool, paid):
    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            paid.append(result)

    first = supervise(supervise(assistant("clerk", [refund_of(20), "Done."]), agent), agent)
    clone = first.clone(tools=[function_tool(refund_tool)], hooks=Hooks())

    async def main():
        async for _ in Runner.run_streamed(clone, "Go.").stream_events():
            pass

    asyncio.run(main())
    assert (paid, desk.outcomes(), desk.tokens_used()) == ([20, "Paid 20."], [("ALLOW", True)], (22, 6))


def test_the_tools_of_a_local_mcp_server_are_checked(desk, agent):
    async def main():
        parameters = {"command": sys.executable, "args": ["-c", TILL], "env": dict(os.environ)}
        async with MCPServerStdio(parameters, client_session_timeout_seconds=PATIENCE) as till:
            clerk = assistant("clerk", [refund_of(9000), refund_of(900), "Done."], mcp_servers=[till])
            await Runner.run(supervise(clerk, agent), "Go.")
            return repr(clerk.model.calls[-1].input)

    running = in_thread(asyncio.run, main())
    desk.approve(args={"order": 7, "amount": 450})
    assert "Paid 450." in running.result(PATIENCE)
    assert desk.outcomes() == [("POLICY", None), ("ALLOW", True)]


def test_the_frameworks_own_approvals_still_apply(desk, agent, refund_tool, paid):
    async def is_large(context, args, call_id):
        return args["amount"] == 30

    def clerk(amount):
        tools = [function_tool(refund_tool, needs_approval=is_large)]
        return supervise(assistant("clerk", [refund_of(amount), "Done."], tools=tools), agent)

    assert run(clerk(20.0)).final_output == "Done."
    # Text that would be parsed into a number is not what `is_large` was shown.
    assert run(clerk("30")).interruptions
    careful = clerk(30.0)
    stopped = run(careful)
    state = stopped.to_state()
    state.approve(stopped.interruptions[0])
    assert asyncio.run(Runner.run(careful, state)).final_output == "Done."
    assert (paid, desk.outcomes()) == ([20, 30], [("ALLOW", True)] * 2)


def test_a_hosted_tool_must_be_accepted_as_ungated(agent):
    with pytest.raises(UngatedTool, match="web_search"):
        supervise(assistant("clerk", [], tools=[WebSearchTool()]), agent)
    later = supervise(assistant("clerk", []), agent)
    later.tools.append(WebSearchTool())
    with pytest.raises(UngatedTool, match="web_search"):
        run(later)
    accepted = supervise(
        assistant("clerk", ["Done."], tools=[WebSearchTool()]), agent, ungated=["web_search"]
    )
    assert run(accepted).final_output == "Done."


def front_of(clerk, agent, **options):
    script, tools = [[("ask", {"input": "Pay."})], "Done."], [clerk.as_tool("ask", "Asks.")]
    return supervise(assistant("front", script, tools=tools), agent, **options)


def resume(starting, state):
    async def main():
        undecided = await prepare_resume(state)
        return undecided, await Runner.run(starting, state)

    return asyncio.run(main())


def test_a_sub_agents_own_approval_does_not_count_the_outer_call_twice(desk, agent, refund_tool, paid):
    tools = [function_tool(refund_tool, needs_approval=True)]
    front = front_of(assistant("clerk", [refund_of(20), "Done."], tools=tools), agent)
    state = run(front).to_state()
    state.approve(state.get_interruptions()[0])
    assert asyncio.run(Runner.run(front, state)).final_output == "Done."
    assert (paid, desk.outcomes(), desk.alerts()) == ([20], [("ALLOW", True)] * 2, [])


def test_a_state_in_memory_resumes_one_held_call_at_a_time(desk, agent, refund_tool, paid):
    clerk = assistant("clerk", [refund_of(900) + refund_of(800), "Done."], tools=[function_tool(refund_tool)])
    front = front_of(clerk, agent, suspend=True)
    state = run(front).to_state()
    undecided, result = resume(front, state)
    assert (len(undecided), len(result.interruptions)) == (2, 2)
    desk.approve()
    undecided, result = resume(front, result.to_state())
    assert (len(paid), held_calls(result.to_state())) == (1, undecided)
    desk.approve()
    assert resume(front, result.to_state())[1].final_output == "Done."
    assert (sorted(paid), desk.outcomes()) == ([800, 900], [("ALLOW", True)] * 3)


def test_a_held_call_is_not_fetched_while_its_sub_agent_waits_for_the_program(desk, agent, refund_tool, paid):
    tools = [function_tool(refund_tool), function_tool(refund_tool, name_override="tip", needs_approval=True)]
    script = [[*refund_of(900), ("tip", {"order": 7, "amount": 5})], "Done."]
    front = front_of(assistant("clerk", script, tools=tools), agent, suspend=True)
    state = run(front).to_state()
    desk.approve()
    undecided, result = resume(front, state)
    assert (len(undecided), paid, desk.outcomes()[-1]) == (1, [], ("PENDING", None))
    state = result.to_state()
    state.approve(next(each for each in state.get_interruptions() if each.name == "tip"))
    assert (resume(front, state)[1].final_output, sorted(paid)) == ("Done.", [5, 900])


def test_the_programs_answer_to_a_held_call_can_reject_it_but_not_approve_it(desk, agent, refund_tool, paid):
    def suspended():
        clerk = assistant("clerk", [refund_of(900), "Done."], tools=[function_tool(refund_tool)])
        return clerk, run(supervise(clerk, agent, suspend=True, timeout=0)).to_state()

    clerk, state = suspended()
    state.approve(state.get_interruptions()[0])
    asyncio.run(Runner.run(clerk, state))
    assert "Nobody approved it" in repr(clerk.model.calls[-1].input)

    clerk, state = suspended()
    state.reject(state.get_interruptions()[0])
    desk.approve()
    assert (resume(clerk, state)[1].final_output, paid) == ("Done.", [])


def test_a_call_with_no_arguments_at_all_does_not_suspend(desk, agent):
    @function_tool
    def look() -> str:
        return "Seen."

    model = ScriptedModel([[function_call("look", "", call_id="empty")], [assistant_message("Done.")]])
    clerk = supervise(agents.Agent("clerk", model=model, tools=[look]), agent, suspend=True)
    assert (run(clerk).final_output, desk.outcomes()) == ("Done.", [("ALLOW", True)])
