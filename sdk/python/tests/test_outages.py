import itertools
import json
import threading

import pytest

from harness import PATIENCE, Desk, in_thread, until
from watchbill import Denied


def refusal(status):
    return status, json.dumps({"error": "refused", "message": "No."}).encode()


def guarded(agent, paid, **options):
    return agent.guard(name="refund", **options)(lambda amount: paid.append(amount))


def test_with_no_server_a_call_is_denied(desk, nowhere, paid):
    with pytest.raises(Denied, match=nowhere) as denial:
        guarded(desk.agent(url=nowhere, retry_for=0.1), paid)(20)
    assert (denial.value.cause, paid) == ("UNREACHABLE", [])


def test_a_hung_server_denies_calls_and_blocks_no_telemetry(desk, proxy, paid):
    proxy.faults["/"] = itertools.repeat("hang")
    agent = desk.agent(url=proxy.url, retry_for=0, buffer_size=10)
    for step in range(50):
        agent.metrics(step=step)
    # The first heartbeat has one of the places.
    assert agent.dropped_events == 41
    assert not agent.flush(0.01)
    with pytest.raises(Denied) as denial:
        guarded(agent, paid)(20)
    assert (denial.value.cause, paid) == ("UNREACHABLE", [])


def test_a_tool_that_may_go_ahead_does_and_is_reported_as_unchecked(desk, proxy, paid):
    proxy.faults["/check"] = itertools.repeat((503, b""))
    guarded(desk.agent(url=proxy.url, retry_for=0.1), paid, allow_if_unreachable=True)(20)
    assert paid == [20]
    [call] = desk.events("tool_call")
    assert (call["tool"]["args"], call["data"], call["part"]) == ({"amount": 20}, {"unchecked": True}, None)
    assert desk.alerts() == []


@pytest.mark.parametrize(
    "answer",
    [*map(refusal, (400, 403, 404, 429, 500)), (302, b""), (200, b"<html>"), (200, b'{"verdict": "allow"}')],
)
def test_a_refusal_or_a_strange_answer_lets_nothing_through(desk, proxy, paid, answer):
    proxy.faults["/check"] = itertools.repeat(answer)
    with pytest.raises(Denied) as denial:
        guarded(desk.agent(url=proxy.url, retry_for=0.05), paid, allow_if_unreachable=True)(20)
    assert (denial.value.cause, paid) == ("ERROR", [])


def test_a_wrong_token_lets_nothing_through_and_is_logged(desk, paid, caplog):
    agent = desk.agent(token="wrong")
    with pytest.raises(Denied, match="unauthenticated"):
        guarded(agent, paid, allow_if_unreachable=True)(20)
    assert agent.flush()
    assert (paid, agent.dropped_events) == ([], 1)
    assert "unauthenticated" in caplog.text


def test_a_held_call_is_not_let_through_by_an_outage_and_is_withdrawn_after_it(desk, proxy, paid):
    proxy.faults["/check"] = itertools.chain([None], itertools.repeat((503, b"")))
    with pytest.raises(Denied) as denial:
        guarded(desk.agent(url=proxy.url, retry_for=0.02), paid, allow_if_unreachable=True)(900)
    assert (denial.value.cause, denial.value.approval_id, paid) == ("UNREACHABLE", desk.held(), [])
    proxy.faults.clear()
    until(lambda: desk.outcomes() == [("WITHDRAWN", None)])


def test_lost_answers_are_retried_and_nothing_counts_twice(desk, proxy, paid):
    proxy.faults = {
        "/check": iter(["lose", refusal(429)]),
        "/events": iter(["lose", (502, b""), None, "lose"]),
    }
    agent = desk.agent(url=proxy.url)
    guarded(agent, paid)(20)
    agent.model_call("m", input_tokens=7, output_tokens=3)
    assert (paid, desk.outcomes(), desk.tokens_used()) == ([20], [("ALLOW", True)], (7, 3))
    assert (desk.alerts(), agent.dropped_events) == ([], 0)


def test_a_held_call_and_buffered_events_outlast_a_restart(own_server, paid):
    desk = Desk(own_server)
    with desk.agent() as agent:
        call = in_thread(guarded(agent, paid), 900)
        desk.held()
        own_server.stop()
        agent.metrics(queue=3)
        own_server.start()
        desk.approve()
        call.result(PATIENCE)
        assert (paid, len(desk.approvals())) == ([900], 1)
        assert [event["metrics"] for event in desk.events("metric")] == [{"queue": 3}]


def test_a_batch_too_large_for_a_proxy_is_split(desk, proxy):
    def faults():
        # The events gather behind the first heartbeat.
        is_sending.set()
        are_queued.wait(PATIENCE)
        yield None
        yield refusal(413)

    is_sending, are_queued = threading.Event(), threading.Event()
    proxy.faults["/events"] = faults()
    agent = desk.agent(url=proxy.url, heartbeat_interval=3600)
    assert is_sending.wait(PATIENCE)
    for step in range(4):
        agent.metrics(step=step)
    are_queued.set()
    assert [event["metrics"]["step"] for event in desk.events("metric")] == list(range(4))
    assert [len(json.loads(body)) for _, path, body in proxy.seen if path.endswith("/events")] == [1, 4, 2, 2]
