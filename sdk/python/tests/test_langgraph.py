import asyncio

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from frameworks import chat_model, own_graph, refund_of
from harness import PATIENCE, in_thread, output_of
from watchbill import Stopped, UngatedTool
from watchbill.langchain import WatchbillMiddleware, route_tools

THREAD = {"configurable": {"thread_id": "thread-1"}}

IN_ANOTHER_PROCESS = '''
    import os, sys
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command
    from watchbill import Agent
    from watchbill.langchain import WatchbillMiddleware

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    def refund(order: int, amount: float) -> str:
        """Pays money back."""
        print("paid", amount)
        return "Paid."

    with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
        middleware = [WatchbillMiddleware(Agent(os.environ["AGENT"]), suspend=True)]
        graph = create_agent(Model(responses=[AIMessage("Done.")]), [refund], middleware=middleware, checkpointer=saver)
        print(graph.invoke(Command(resume=True), {"configurable": {"thread_id": "thread-1"}})["messages"][-1].text)
'''


def suspending(agent, tool, script, saver=None):
    middleware = [WatchbillMiddleware(agent, suspend=True)]
    return create_agent(
        chat_model(script), [tool], middleware=middleware, checkpointer=saver or InMemorySaver()
    )


def test_a_held_call_suspends_and_resumes_in_another_process(desk, agent, refund_tool, paid, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as saver:
        [stop] = suspending(agent, refund_tool, [refund_of(900)], saver).invoke({"messages": "Go."}, THREAD)[
            "__interrupt__"
        ]
    agent.close()
    assert (stop.value["approval_id"], stop.value["tool"], paid) == (desk.held(), "refund", [])
    desk.approve(args={"order": 7, "amount": 450})
    assert output_of(desk.python(IN_ANOTHER_PROCESS, tmp_path / "graph.db")) == "paid 450.0\nDone.\n"
    assert (len(desk.approvals()), desk.outcomes(), desk.alerts()) == (1, [("ALLOW", True)], [])
    assert desk.checks()[0]["conversation"] == "thread-1"


def test_resuming_approves_nothing_and_a_reused_call_id_is_a_new_call(desk, agent, refund_tool, paid):
    graph = suspending(agent, refund_tool, [refund_of(900), refund_of(900), "Done."])
    first = graph.invoke({"messages": "Go."}, THREAD)["__interrupt__"][0].value
    for resume in (Command(resume=True), Command(resume="approve"), None):
        assert graph.invoke(resume, THREAD)["__interrupt__"][0].value["approval_id"] == first["approval_id"]
    assert paid == []

    desk.approve()
    second = asyncio.run(graph.ainvoke(None, THREAD))["__interrupt__"][0].value
    assert paid == [900] and second["approval_id"] != first["approval_id"]
    desk.reject(comment="Once is enough.")
    refusal = graph.invoke(Command(resume=True), THREAD)["messages"][-2]
    assert refusal.status == "error" and "Once is enough." in refusal.text
    assert paid == [900]


def test_of_two_that_resume_at_once_one_runs_the_tool(desk, agent, paid):
    def refund(order: int, amount: float) -> str:
        """Pays money back."""
        paid.append(amount)
        if len(paid) == 1:
            # The gate still answers allow here, since it has no result yet.
            rival = suspending(desk.agent(), refund, ["Done."], saver)
            told.append(in_thread(rival.invoke, None, THREAD).result(PATIENCE)["messages"][-2].text)
        return "Paid."

    saver, told = InMemorySaver(), []
    graph = suspending(agent, refund, [refund_of(900), "Done."], saver)
    graph.invoke({"messages": "Go."}, THREAD)
    desk.approve()
    graph.invoke(None, THREAD)
    assert paid == [900] and "once already" in told[0]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("kind", ["create_agent", "ToolNode"])
def test_a_held_calls_neighbours_run_once(desk, agent, refund_tool, paid, kind, is_async):
    def look() -> str:
        """Looks."""
        paid.append(0)
        return "Seen."

    middleware, tools = WatchbillMiddleware(agent, suspend=["refund"]), [refund_tool, look]
    model = chat_model([[*refund_of(900), *refund_of(20), ("look", {}), *refund_of(800)], "Done."])
    if kind == "ToolNode":
        graph = own_graph(middleware, model, tools, InMemorySaver(), route_tools)
    else:
        graph = create_agent(model, tools, middleware=[middleware], checkpointer=InMemorySaver())

    def invoke(input):
        return asyncio.run(graph.ainvoke(input, THREAD)) if is_async else graph.invoke(input, THREAD)

    def held(result):
        return {each.value["args"]["amount"]: each.value["approval_id"] for each in result["__interrupt__"]}

    approvals = held(invoke({"messages": "Go."}))
    assert (sorted(approvals), sorted(paid)) == ([800, 900], [0, 20])
    desk.server.api("PUT", f"/approvals/{approvals[800]}/approve")
    assert held(invoke(None)) == {900: approvals[900]}
    desk.approve()
    results = [message.text for message in invoke(None)["messages"][2:]]
    assert results == ["Paid 900.", "Paid 20.", "Seen.", "Paid 800.", "Done."]
    assert (sorted(paid), desk.outcomes()) == ([0, 20, 800, 900], [("ALLOW", True)] * 4)


def test_a_suspended_call_never_goes_ahead_unchecked(desk, agent, nowhere, refund_tool, paid):
    saver, away = InMemorySaver(), desk.agent(url=nowhere, retry_for=0)
    suspending(agent, refund_tool, [refund_of(900)], saver).invoke({"messages": "Go."}, THREAD)
    lenient = away.guard(allow_if_unreachable=True)(refund_tool)
    with pytest.raises(Stopped, match="could not be checked"):
        suspending(away, lenient, ["Done."], saver).invoke(None, THREAD)
    assert paid == []


def test_suspending_needs_a_thread(agent, refund_tool, paid):
    graph = create_agent(
        chat_model([refund_of(20)]), [refund_tool], middleware=[WatchbillMiddleware(agent, suspend=True)]
    )
    with pytest.raises(ValueError, match="checkpointer"):
        graph.invoke({"messages": "Go."})
    assert paid == []


def test_suspending_needs_a_step_for_each_call(agent, refund_tool, paid):
    middleware = WatchbillMiddleware(agent, suspend=True)
    graph = own_graph(middleware, chat_model([refund_of(20)]), [refund_tool], InMemorySaver())
    with pytest.raises(ValueError, match="route_tools"):
        graph.invoke({"messages": "Go."}, THREAD)
    assert paid == []


def test_a_providers_own_tool_must_be_accepted_as_ungated(agent):
    def ask(**options):
        middleware = [WatchbillMiddleware(agent, **options)]
        return create_agent(chat_model(["Done."]), [{"type": "web_search"}], middleware=middleware).invoke(
            {"messages": "Go."}
        )

    with pytest.raises(UngatedTool, match="web_search"):
        ask()
    assert ask(ungated=["web_search"])["messages"][-1].text == "Done."


def asking(clerk):
    def ask() -> str:
        """Asks the clerk."""
        return clerk.invoke({"messages": "Go."})["messages"][-2].text

    return ask


@pytest.mark.parametrize(
    ("suspend", "checks"), [(True, [("ALLOW", True)]), (False, [("ALLOW", None), ("ALLOW", True)])]
)
def test_a_tool_that_interrupts_for_itself_gets_its_answer(desk, agent, paid, suspend, checks):
    def refund(order: int, amount: float) -> str:
        """Pays money back."""
        paid.append(interrupt("To which account?"))
        return "Paid."

    middleware = [WatchbillMiddleware(agent, suspend=suspend)]
    model = chat_model([refund_of(20), "Done."])
    graph = create_agent(model, [refund], middleware=middleware, checkpointer=InMemorySaver())
    graph.invoke({"messages": "Go."}, THREAD)
    graph.invoke(Command(resume="NO93"), THREAD)
    assert (paid, desk.outcomes()) == (["NO93"], checks)


def test_a_guarded_sub_agent_in_a_graph_of_your_own_resumes_on_a_command(desk, agent, refund_tool, paid):
    middleware = WatchbillMiddleware(agent, suspend=True)
    clerk = own_graph(middleware, chat_model([refund_of(900), "Done."]), [refund_tool], route=route_tools)
    model, tools = chat_model([[("ask", {})], "Done."]), [agent.guard(asking(clerk))]
    graph = own_graph(middleware, model, tools, InMemorySaver(), route_tools)
    graph.invoke({"messages": "Go."}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["__interrupt__"][0].value["approval_id"] == desk.held()
    [suspended] = graph.get_state(THREAD, subgraphs=True).tasks
    assert suspended.interrupts[0].value["tool"] == "refund"
    before = graph.get_state(THREAD).config
    desk.approve()
    assert graph.invoke(Command(resume=True), THREAD)["messages"][-2].text == "Paid 900."
    assert (paid, desk.outcomes(), desk.alerts()) == ([900], [("ALLOW", True)] * 2, [])

    graph.invoke(None, before)
    assert paid == [900]


def test_a_sub_agent_that_was_stopped_resumes_once_the_stop_is_over(desk, agent):
    def look() -> str:
        """Looks."""
        halts.append(desk.halt())
        return "Seen."

    halts, middleware = [], [WatchbillMiddleware(agent, suspend=True)]
    clerk = create_agent(chat_model([[("look", {})], "Done."]), [look], middleware=middleware)
    graph = suspending(agent, asking(clerk), [[("ask", {})], "Done."])
    with pytest.raises(Stopped):
        graph.invoke({"messages": "Go."}, THREAD)
    desk.lift(halts[0])
    assert graph.invoke(None, THREAD)["messages"][-2].text == "Seen."
    assert (len(halts), desk.outcomes()) == (1, [("ALLOW", True)] * 2)
