"""Messages, results, labels and outcomes, without a framework."""

import asyncio
import itertools
import json
import threading
from dataclasses import dataclass
from decimal import Decimal

import pydantic
import pytest

from harness import PATIENCE, Cut, in_thread
from watchbill import ApiError, Denied

NO_YES = "tool.name == 'pay' && conversation.last_user_message != 'Yes.'"
NOT_FOUND = (
    "tool.name == 'pay' && !conversation.calls.exists(c, c.name == 'look' && c.result.total == tool.args.sum)"
)


@dataclass
class Order:
    total: Decimal


class Customer(pydantic.BaseModel):
    orders: list[Order]
    password: str = pydantic.Field("hunter2", exclude=True)


class Receipt:
    def __str__(self):
        return "Receipt 7"


class Hostile:
    def __repr__(self):
        raise RuntimeError


@pytest.fixture(autouse=True)
def content_is_kept(desk):
    desk.capture()


def look(agent, result):
    return agent.guard(name="look")(lambda: result)()


def sent(proxy):
    return b"".join(body for _, _, body in proxy.seen).decode()


def test_two_turns_are_judged_and_recorded(desk, agent):
    desk.rule(NO_YES, "deny", "Ask first.")
    desk.rule(NOT_FOUND, "deny", "Wrong sum.")
    pay = agent.guard(name="pay")(lambda sum: "Paid.")
    with agent.conversation("chat"):
        agent.user_message("Pay my order.")
        look(agent, Order(Decimal(20)))
        with pytest.raises(Denied, match="Ask first"):
            pay(20)
        agent.assistant_message("Shall I?")
        agent.user_message("Yes.")
        with pytest.raises(Denied, match="Wrong sum"):
            pay(21)
        assert pay(20) == "Paid."
        agent.assistant_message("Done.")
    assert desk.timeline("chat") == [
        ("USER", "Pay my order."),
        ("CALL", "look", "ALLOW"),
        ("RESULT", "look", {"total": 20}),
        ("CALL", "pay", "DENY"),
        ("ASSISTANT", "Shall I?"),
        ("USER", "Yes."),
        ("CALL", "pay", "DENY"),
        ("CALL", "pay", "ALLOW"),
        ("RESULT", "pay", "Paid."),
        ("ASSISTANT", "Done."),
    ]


def test_a_check_sees_the_results_of_parallel_calls_and_permits(desk, agent):
    desk.rule(NOT_FOUND, "deny")

    @agent.guard(name="look")
    async def alook(total):
        return {"total": total}

    async def job(total):
        await alook(total)
        with await agent.acheck("pay", {"sum": total}) as permit:
            permit.result = f"Paid {total}."

    async def main():
        with agent.conversation("chat"):
            await asyncio.gather(*map(job, range(10)))
            await agent.aset_outcome("SUCCEEDED")

    asyncio.run(main())
    receipts = [each[2] for each in desk.timeline("chat") if each[:2] == ("RESULT", "pay")]
    assert sorted(receipts) == [f"Paid {total}." for total in range(10)]
    assert desk.conversation("chat")["outcome"] == "SUCCEEDED"


def test_every_result_is_reported_as_well_as_it_can_be(desk, agent):
    cycle, unread = [], iter([1])
    cycle.append(cycle)
    forms = [
        (Customer(orders=[Order(Decimal("1.5"))]), {"orders": [{"total": 1.5}]}),
        ('{"total": 3}', {"total": 3}),
        (Receipt(), "Receipt 7"),
        (None, None),
        (["x" * 1000] * 3000, Cut()),
        (cycle, Cut()),
        ({"inside": Hostile()}, Cut()),
        (unread, Cut()),
    ]
    with agent.conversation("chat"):
        for result in [*(result for result, _ in forms), "é" * 3_000_000]:
            assert look(agent, result) is result
    *results, long = [each[2] for each in desk.timeline("chat") if each[0] == "RESULT"]
    assert results == [expected for _, expected in forms]
    assert long.beginning.startswith("ééé")
    assert (desk.outcomes(), agent.dropped_events, list(unread)) == ([("ALLOW", True)] * 9, 0, [1])


@pytest.mark.parametrize("message", [None, "Yes." * 1_000_000, {"not": "text"}], ids=["none", "long", "dict"])
def test_a_message_that_is_not_sent_whole_still_replaces_the_last(desk, agent, message):
    desk.rule(NO_YES, "deny")
    with agent.conversation("chat"):
        agent.user_message("Yes.")
        agent.check("pay")
        agent.user_message(message)
        with pytest.raises(Denied):
            agent.check("pay", timeout=0)
    assert (len(desk.said("chat")), agent.dropped_events) == (2, 0)


@pytest.mark.parametrize("answer", ["check", "model check", "receipt"])
def test_with_capture_off_no_content_leaves_once_the_server_has_answered(desk, proxy, answer):
    class Watched:
        def __repr__(self):
            read.append(self)
            return "secret"

    desk.capture("calls")
    agent, read = desk.agent(url=proxy.url), []
    with agent.conversation("chat"):
        if answer == "receipt":
            agent.user_message("Hello.")
            assert agent.flush()
        else:
            agent.check("greet") if answer == "check" else agent.check_model()
        agent.user_message("A secret.")
        agent.assistant_message("A secret.")
        agent.event("tool_call", tool={"name": "own"}, result=Watched())
        look(agent, Watched())
    assert desk.outcomes()[-1] == ("ALLOW", True)
    assert '"role":"assistant"' in sent(proxy) and "secret" not in sent(proxy)
    assert (read, agent.dropped_events) == ([], 0)


def test_a_switch_to_content_leaves_what_was_not_sent_unknown(desk, agent):
    desk.capture("calls")
    with agent.conversation("chat"):
        with agent.check("look") as permit:
            assert agent.flush()
            desk.capture()
            permit.result = {"total": 20}
        agent.user_message("Stop.")
        desk.rule("tool.name == 'pay' && conversation.last_user_message == 'Stop.'", "deny")
        desk.rule("tool.name == 'send' && conversation.calls.exists(c, c.result != null)", "deny")
        for tool in ("pay", "send"):
            with pytest.raises(Denied):
                agent.check(tool, timeout=0)
        agent.user_message("Go on.")
        agent.check("pay")
    assert desk.timeline("chat")[1:3] == [("RESULT", "look", Cut()), ("USER", None)]


def test_a_full_buffer_loses_content_and_not_the_fact_of_it(desk, proxy):
    def held_up():
        is_sending.set()
        may_go.wait(PATIENCE)
        yield None

    desk.rule(NO_YES, "deny")
    agent = desk.agent(url=proxy.url, buffer_size=2, heartbeat_interval=3600)
    is_sending, may_go = threading.Event(), threading.Event()
    with agent.conversation("chat"):
        permit = agent.check("look")
        proxy.faults["/events"] = held_up()
        agent.user_message("Yes.")
        assert is_sending.wait(PATIENCE)
        agent.metrics(step=1)
        agent.metrics(step=2)
        with permit:
            permit.result = "Found."
        agent.user_message("No, wait.")
        may_go.set()
        with pytest.raises(Denied):
            agent.check("pay", timeout=0)
    assert desk.timeline("chat")[1:4] == [("USER", "Yes."), ("RESULT", "look", Cut()), ("USER", None)]
    assert agent.dropped_events == 1


def test_a_report_that_a_proxy_finds_too_large_goes_without_its_result(desk, proxy):
    agent = desk.agent(url=proxy.url, heartbeat_interval=3600)
    with agent.conversation("chat"), agent.check("look") as permit:
        proxy.faults["/events"] = iter([(413, json.dumps({"error": "large", "message": "No."}).encode())])
        permit.result = "Found."
    assert desk.timeline("chat") == [("CALL", "look", "ALLOW"), ("RESULT", "look", Cut())]


def test_an_unchecked_call_is_reported_without_its_result(desk, proxy):
    proxy.faults["/check"] = itertools.repeat((503, b""))
    agent = desk.agent(url=proxy.url, retry_for=0)
    agent.guard(name="look", allow_if_unreachable=True)(lambda: "A secret.")()
    [call] = desk.events("tool_call")
    assert call["cut"] and "secret" not in sent(proxy)


def test_an_edited_call_reports_what_the_function_returned(desk, agent, refund_tool):
    def work():
        with agent.conversation("chat"):
            agent.guard(refund_tool)(7, 900)

    running = in_thread(work)
    desk.approve(args={"order": 7, "amount": 450})
    running.result(PATIENCE)
    assert desk.timeline("chat")[-1] == ("RESULT", "refund", "Paid 450.")


@pytest.mark.parametrize("capture", ["calls", "content"])
def test_labels_go_with_checks_and_events_whatever_the_capture(desk, agent, capture):
    desk.capture(capture)
    desk.rule("has(conversation.labels.tier) && conversation.labels.tier == 'free'", "deny")
    with agent.conversation("one", labels={"customer": "ada"}):
        agent.check("pay")
        with agent.conversation("two"):
            agent.check("pay")
        with agent.conversation("one", labels={"tier": "free"}), pytest.raises(Denied):
            agent.check("pay")
    with agent.conversation("three", labels={"customer": "bob"}):
        agent.metrics(step=1)
        agent.user_message("Hello.")
    assert [desk.conversation(id)["labels"] for id in ("one", "two", "three")] == [
        {"customer": "ada", "tier": "free"},
        {},
        {"customer": "bob"},
    ]


@pytest.mark.parametrize(
    "labels", [{"a": 1}, {"": "x"}, {"a": "x" * 256}, {str(n): "x" for n in range(65)}, ["a"]]
)
def test_bad_labels_are_refused_where_they_are_given(agent, labels):
    with pytest.raises((TypeError, ValueError), match="label"), agent.conversation(labels=labels):
        pass


def test_an_outcome_follows_the_events_and_yields_to_a_person(desk, agent):
    with agent.conversation("order/1"):
        agent.user_message("Hello.")
        agent.set_outcome("FAILED")
    assert desk.conversation("order/1")["outcome"] == "FAILED"
    agent.set_outcome(None, conversation="order/1")
    assert desk.conversation("order/1")["outcome"] is None

    desk.server.api("PUT", f"/agents/{desk.name}/conversations/order%2F1/outcome", outcome="FAILED")
    for conversation, status in (("order/1", 409), ("unheard of", 404)):
        with pytest.raises(ApiError) as refusal:
            agent.set_outcome("SUCCEEDED", conversation=conversation)
        assert refusal.value.status == status
    with pytest.raises(ValueError, match="conversation="):
        agent.set_outcome("FAILED")
    with pytest.raises(ValueError, match="SUCCEEDED"):
        agent.set_outcome("fine", conversation="order/1")
