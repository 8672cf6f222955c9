"""A check is judged after all that its agent reported before it."""

import asyncio
import itertools
import json

import pytest

from harness import PATIENCE, in_thread
from watchbill import Denied

NOTHING_SAID = {
    "type": "window",
    "aggregate": "count",
    "within": "1h",
    "per": "conversation",
    "where": "event.kind == 'message'",
    "operator": "==",
    "value": 0,
}


@pytest.fixture(autouse=True)
def no_payment_without_a_message(desk):
    desk.rule(
        {"type": "composite", "operator": "AND", "conditions": ["tool.name == 'pay'", NOTHING_SAID]}, "deny"
    )


def say_and_pay(agent, payer=None):
    with agent.conversation():
        agent.event("message", text="The customer agreed.")
        (payer or agent).check("pay")


def test_a_check_follows_the_event_before_it(desk, agent):
    with agent.conversation(), pytest.raises(Denied, match="By rule"):
        agent.check("pay")
    for _ in range(20):
        say_and_pay(agent)
    assert desk.outcomes()[1:] == [("ALLOW", None)] * 20


def test_it_does_from_threads_and_tasks(desk, agent):
    async def job():
        with agent.conversation():
            agent.event("message", text="The customer agreed.")
            await agent.acheck("pay")

    async def main():
        await asyncio.gather(*(job() for _ in range(20)))

    for running in [*(in_thread(say_and_pay, agent) for _ in range(20)), in_thread(asyncio.run, main())]:
        running.result(PATIENCE)
    assert desk.outcomes() == [("ALLOW", None)] * 40


def test_it_does_when_another_object_reported_for_the_agent(desk, agent):
    payer = desk.agent()
    for _ in range(5):
        say_and_pay(agent, payer)
    assert desk.outcomes() == [("ALLOW", None)] * 5


def test_it_does_behind_a_backlog_and_failed_deliveries(desk, proxy):
    proxy.faults["/events"] = iter(
        [(503, b""), None, "lose", (429, b'{"error": "slow", "message": "Wait."}')]
    )
    agent = desk.agent(url=proxy.url, retry_for=PATIENCE)
    for step in range(1200):
        agent.metrics(step=step)
    say_and_pay(agent)
    assert (desk.outcomes(), agent.dropped_events) == ([("ALLOW", None)], 0)


@pytest.mark.parametrize(("status", "cause"), [(503, "UNREACHABLE"), (429, "ERROR")])
def test_no_check_is_made_while_its_events_cannot_be_delivered(desk, proxy, status, cause):
    proxy.faults["/events"] = itertools.repeat(
        (status, json.dumps({"error": "no", "message": "No."}).encode())
    )
    with pytest.raises(Denied) as denial:
        say_and_pay(desk.agent(url=proxy.url, retry_for=0.1))
    assert denial.value.cause == cause
    assert not any("/check" in path for _, path, _ in proxy.seen)
