import asyncio
import json

import pytest

from harness import output_of, until
from watchbill import Agent


def test_making_an_agent_sends_a_heartbeat(desk, monkeypatch):
    monkeypatch.setenv("WATCHBILL_URL", desk.server.url + "/")
    monkeypatch.setenv("WATCHBILL_TOKEN", desk.token + "\n")
    with Agent(desk.name) as agent:
        until(lambda: desk.record().get("status") == "RUNNING")
        assert desk.token not in repr(agent)
    assert [event["kind"] for event in desk.events()] == ["heartbeat", "sign_off"]


def test_heartbeats_go_on_and_tell_what_was_dropped(desk):
    desk.agent(heartbeat_interval=0.02).event("metric", colour="no such field")
    until(lambda: desk.events("heartbeat")[-1].get("metrics") == {"dropped_events": 1})


def test_events_arrive_in_order_and_in_batches(desk, proxy):
    agent = desk.agent(url=proxy.url)
    for step in range(600):
        agent.metrics(step=step)
    assert [event["metrics"]["step"] for event in desk.events("metric")] == list(range(600))
    assert max(len(json.loads(body)) for _, path, body in proxy.seen if path.endswith("/events")) > 1


def test_no_value_makes_telemetry_raise_or_sinks_its_neighbours(desk, agent, caplog):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    cycle, deep, unread = [], [], iter([1])
    cycle.append(cycle)
    for _ in range(2000):
        deep = [deep]
    odd = {"nan": float("nan"), "bytes": b"\xff", "set": {2, 1}, 1: "int", "1": "text", "hostile": Hostile()}
    agent.event("message", text="a\ud800b\0", data=odd)
    agent.event("message", data=[cycle, deep, 10**5000, unread])
    agent.event("message", text="x" * 2_000_000)
    agent.metrics(load=float("inf"))
    agent.alert("disk", "It is full.", severity="ERROR", labels={"mount": "/"})

    first, second, third = desk.events("message")
    assert first["text"] == "a\ufffdb\ufffd"
    assert first["data"] == {
        "nan": "nan",
        "bytes": "\\xff",
        "set": [1, 2],
        "1'": "int",
        "1": "text",
        "hostile": "<Hostile>",
    }
    assert (second["data"][0], list(unread)) == (["<nested too deeply>"], [1])
    assert third["text"].startswith("[left out")
    assert [alert["severity"] for alert in desk.alerts()] == ["ERROR"]
    assert agent.dropped_events == 1
    assert "metrics.load" in caplog.text


def test_conversations_nest_and_stay_with_their_task(desk, agent):
    async def job(name):
        with agent.conversation(name), await agent.acheck("look", {"job": name}):
            agent.event("message", text=name)

    async def main():
        await asyncio.gather(job("one"), job("two"))
        assert await agent.aflush()

    with agent.conversation() as outer:
        asyncio.run(main())
        agent.event("message", text=outer)
    agent.event("message")
    assert {(each["tool"]["args"]["job"], each["conversation"]) for each in desk.checks()} == {
        ("one", "one"),
        ("two", "two"),
    }
    messages = desk.events("message")
    assert len(messages) == 4
    assert all(each.get("text") == each.get("conversation") for each in messages)


@pytest.mark.parametrize(("ending", "code", "status"), [("", 0, "IDLE"), ("1 / 0", 1, "FAILED")])
def test_exit_flushes_and_signs_off(desk, ending, code, status):
    source = f"import os, watchbill; watchbill.Agent(os.environ['AGENT']).metrics(step=1); {ending}"
    # By name, since looking one up is what an exiting interpreter makes hard.
    output_of(desk.python(source, url=f"http://localhost:{desk.server.port}"), code)
    assert [event["kind"] for event in desk.events()] == ["heartbeat", "metric", "sign_off"]
    assert desk.record()["status"] == status


def test_exit_with_no_server_says_what_was_lost(desk, nowhere):
    program = desk.python("import watchbill; watchbill.Agent('lonely').metrics(step=1)", url=nowhere)
    assert "Dropped 3 event(s)" in program.communicate(timeout=60)[1]
    assert program.returncode == 0


def test_forked_children_are_instances_of_their_own(desk):
    program = desk.python("""
        import multiprocessing, os, sys, watchbill
        agent = watchbill.Agent(os.environ["AGENT"])
        look = agent.guard(name="look")(lambda who: agent.event("message", text=who))
        agent.event("message", text="before")
        if os.fork() == 0:
            look("fork")
            sys.exit()
        assert os.wait()[1] == 0
        look("between")
        child = multiprocessing.get_context("fork").Process(target=look, args=["process"])
        child.start()
        child.join()
        look("after")
    """)
    output_of(program)
    messages = desk.events("message")
    instances = {each["text"]: each["instance"] for each in messages}
    assert sorted(each["text"] for each in messages) == ["after", "before", "between", "fork", "process"]
    assert instances["before"] == instances["after"]
    assert len({each["instance"] for each in desk.events("sign_off")}) == 3
    assert desk.outcomes() == [("ALLOW", True)] * 4


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": " x"}, "start or end with a space"),
        ({"name": "x\n1"}, "control characters"),
        ({"token": None}, "WATCHBILL_TOKEN"),
        ({"token": "a\r\nb"}, "characters that no token has"),
        ({"url": "127.0.0.1:7420"}, "http://"),
        ({"supervisor": "support"}, "supervisor's id"),
        ({"buffer_size": 0}, "above 0"),
    ],
)
def test_bad_settings_name_their_cause(nowhere, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        Agent(**{"name": "x", "token": "t", "url": nowhere, **options})
