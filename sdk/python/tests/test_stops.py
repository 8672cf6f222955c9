"""A spent budget, a halt or a held agent ends a run before its next model call."""

import asyncio
import itertools
import pickle

import agents
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

import endless
from frameworks import chat_model, openai_model
from harness import until
from watchbill import Denied, Stopped
from watchbill.langchain import WatchbillMiddleware
from watchbill.openai_agents import supervise

each_way = pytest.mark.parametrize("run", endless.WAYS)
each_framework = pytest.mark.parametrize("run", endless.FRAMEWORKS)


def look() -> str:
    """Looks."""
    return "Seen."


def stop_of(function, *args, **options):
    with pytest.raises(Stopped) as stop:
        function(*args, **options)
    return stop.value


@each_way
def test_a_spent_budget_ends_the_run(desk, agent, endless_model, run):
    # With no price set, a call costs 0.00375 at the list price, and 0.0045 if the cache is overlooked.
    desk.budget("MONEY", 0.008)
    assert stop_of(run, agent, endless_model, look).cause == "BUDGET"
    assert len(endless_model.requests) == 3
    assert [
        ({key: each["usage"].get(key) for key in endless.USAGE}, each["ok"])
        for each in desk.events("model_call")
    ] == [(endless.USAGE, True)] * 3


@each_framework
@pytest.mark.parametrize(
    ("order", "cause", "status"),
    [
        (None, "HALTED", "RUNNING"),
        ("AGENT_PAUSE", "AGENT_STATUS", "PAUSED"),
        ("AGENT_QUARANTINE", "AGENT_STATUS", "QUARANTINED"),
        ("AGENT_TERMINATE", "AGENT_STATUS", "TERMINATED"),
    ],
)
def test_a_stop_during_a_run_ends_it(desk, agent, endless_model, run, order, cause, status):
    def look() -> str:
        """Looks."""
        desk.connected()
        desk.ended(desk.order(order)) if order else desk.halt()
        return "Seen."

    stop = stop_of(run, agent, endless_model, look)
    assert (stop.agent, stop.cause, stop.status) == (desk.name, cause, status)
    assert len(endless_model.requests) == 1
    assert pickle.loads(pickle.dumps(stop)).reason == stop.reason


@each_way
def test_a_stop_inside_a_tool_ends_the_run(desk, agent, endless_model, run):
    def look() -> str:
        """Asks a model of its own."""
        halt = desk.halt()
        try:
            agent.check_model("small")
        finally:
            desk.lift(halt)

    assert stop_of(run, agent, endless_model, look).cause == "HALTED"
    assert (len(endless_model.requests), desk.outcomes()) == (1, [("ALLOW", False)])


def test_a_stopped_agent_that_is_used_as_a_tool_ends_the_run(desk, agent):
    desk.budget("TOKENS", 20)
    clerk = agents.Agent(
        "clerk", model=openai_model([[("look", {})], "Seen."]), tools=[agents.function_tool(look)]
    )
    front = agents.Agent(
        "front",
        model=openai_model([[("ask", {"input": "Look."})]]),
        tools=[clerk.as_tool("ask", "Asks.")],
        tool_use_behavior="stop_on_first_tool",
    )
    assert stop_of(asyncio.run, agents.Runner.run(supervise(front, agent), "Go.")).cause == "BUDGET"
    assert len(clerk.model.calls) == 1


def test_a_stopped_graph_goes_on_from_its_checkpoint(desk, agent):
    model, thread = chat_model(["Done."]), {"configurable": {"thread_id": "thread-1"}}
    graph = create_agent(model, [], middleware=[WatchbillMiddleware(agent)], checkpointer=InMemorySaver())
    halt = desk.halt()
    assert stop_of(graph.invoke, {"messages": "Go."}, thread).cause == "HALTED"
    desk.lift(halt)
    assert [each.text for each in graph.invoke(None, thread)["messages"]] == ["Go.", "Done."]


@each_framework
def test_a_stopped_run_leaves_steering_for_the_next(desk, agent, endless_model, run):
    agent.steering.listen()
    desk.steer("Be careful.")
    halt = desk.halt()
    stop_of(run, agent, endless_model, look)
    desk.lift(halt)
    desk.budget("TOKENS", 1)
    stop_of(run, agent, endless_model, look)
    assert ["Be careful." in each for each in endless_model.requests] == [True]


@each_framework
def test_without_a_server_the_model_is_called_only_if_a_tool_may_be(desk, proxy, endless_model, run):
    desk.budget("TOKENS", 2000)
    agent = desk.agent(url=proxy.url, retry_for=0)
    proxy.faults["/model-check"] = itertools.repeat((503, b""), 3)
    assert stop_of(run, agent, endless_model, look).cause == "UNREACHABLE"
    assert endless_model.requests == []
    assert stop_of(run, agent, endless_model, look, allow_if_unreachable=["look"]).cause == "BUDGET"
    assert len(endless_model.requests) == 2


def test_a_program_asks_for_itself(desk, agent):
    desk.budget("TOKENS", 100)
    agent.check_model("small")
    agent.model_call("small", input_tokens=60, output_tokens=40)
    stop = stop_of(agent.check_model, "small")
    assert (stop.cause, str(stop)) == ("BUDGET", f"Watchbill stopped {desk.name}: {stop.reason}")
    assert stop_of(asyncio.run, agent.acheck_model()).cause == "BUDGET"
    with pytest.raises(TypeError, match="the model's name"):
        agent.check_model(object())
    agent.close()
    assert stop_of(agent.check_model).cause == "CLOSED"


@pytest.mark.parametrize("answer", [(404, b""), (200, b"<html>"), (200, b'{"verdict": "pending"}')])
def test_a_refusal_or_a_strange_answer_allows_no_model_call(desk, proxy, answer):
    proxy.faults["/model-check"] = itertools.repeat(answer)
    assert stop_of(desk.agent(url=proxy.url).check_model, allow_if_unreachable=True).cause == "ERROR"


def test_an_outage_lifts_no_stop_that_is_known(desk, proxy):
    def outage_denies():
        proxy.faults["check"] = itertools.repeat((503, b""))
        denied = []
        for ask in (agent.check_model, agent.check):
            try:
                ask("look", allow_if_unreachable=True)
            except (Stopped, Denied):
                denied.append(ask.__name__)
        proxy.faults.clear()
        return denied

    agent = desk.agent(url=proxy.url, retry_for=0)
    halt = desk.halt()
    stop_of(agent.check_model)
    with pytest.raises(Denied):
        agent.check("look")
    assert outage_denies() == ["check_model", "check"]

    desk.lift(halt)
    agent.check_model()
    agent.check("look")
    assert outage_denies() == []

    desk.connected()
    desk.ended(desk.order("AGENT_QUARANTINE"))
    assert outage_denies() == ["check_model", "check"]
    desk.ended(desk.order("AGENT_RELEASE"))
    until(lambda: outage_denies() == [])


def test_a_stopped_worker_leaves_the_rest_of_the_queue_alone(desk, agent):
    ids = [desk.server.api("POST", "/tasks", title=f"Job {n}", supervisor_id=desk.id)["id"] for n in range(3)]
    halts = []

    def handle(task):
        if not halts:
            halts.append(desk.halt())
        agent.check_model()

    def tasks(key):
        return sorted(desk.server.api("GET", f"/tasks/{id}")[key] for id in ids)

    assert stop_of(agent.work, handle, until_empty=True).cause == "HALTED"
    assert (tasks("attempts"), tasks("status")) == ([0, 0, 1], ["QUEUED"] * 3)
    desk.lift(halts[0])
    agent.work(handle, until_empty=True)
    assert tasks("status").count("COMPLETED") >= 2
