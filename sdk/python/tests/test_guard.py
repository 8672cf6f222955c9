import asyncio
import dataclasses
import enum
import inspect
import signal
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from harness import PATIENCE, Desk, in_thread, output_of, until
from watchbill import Denied, WatchbillError


@pytest.fixture
def refund(agent, paid):
    @agent.guard
    def refund(order: int, amount: float = 20.0) -> str:
        """Pays back."""
        paid.append((order, amount))
        return "paid"

    return refund


def test_an_allowed_call_runs_and_its_result_names_the_check(desk, refund, paid):
    assert refund(7) == "paid"
    assert paid == [(7, 20.0)]
    assert [check["tool"] for check in desk.checks()] == [
        {"name": "refund", "args": {"order": 7, "amount": 20.0}}
    ]
    assert desk.outcomes() == [("ALLOW", True)]
    assert desk.alerts() == []
    assert (refund.__name__, refund.__doc__) == ("refund", "Pays back.")
    assert list(inspect.signature(refund).parameters) == ["order", "amount"]


def test_a_denied_call_raises_with_the_reason(desk, refund, paid):
    with pytest.raises(Denied, match="far too much") as denial:
        refund(7, 9000)
    assert (denial.value.tool, denial.value.cause, len(denial.value.policies)) == ("refund", "POLICY", 1)
    assert paid == []


def test_a_held_call_runs_once_after_approval(desk, refund, paid):
    call = in_thread(refund, 7, 900)
    desk.held()
    assert paid == []
    desk.approve()
    assert call.result(PATIENCE) == "paid"
    assert paid == [(7, 900)]
    assert desk.outcomes() == [("ALLOW", True)]


def test_a_rejection_brings_the_comment(desk, refund, paid):
    call = in_thread(refund, 7, 900)
    desk.reject(comment="Ask for a receipt.")
    with pytest.raises(Denied, match="Ask for a receipt") as denial:
        call.result(PATIENCE)
    assert (denial.value.cause, paid) == ("REJECTED", [])


def test_a_failure_is_raised_and_reported(desk, agent):
    @agent.guard(name="send mail")
    def send():
        raise KeyError("nobody")

    with pytest.raises(KeyError):
        send()
    assert desk.outcomes() == [("ALLOW", False)]
    assert desk.checks()[0]["tool"]["name"] == "send mail"


class Currency(enum.Enum):
    EUR, USD = "EUR", "USD"


@dataclasses.dataclass
class Line:
    item: str
    price: Decimal


class Address(pydantic.BaseModel):
    city: str
    since: date


def test_an_edit_keeps_types_and_whatever_it_did_not_touch(desk, agent):
    @agent.guard
    def refund(amount, /, currency, lines, address, handle, *notes, **extra):
        return amount, currency, lines, address, handle, notes, extra

    lines, handle = (Line("hat", Decimal("1.10")), Line("cap", Decimal("2.20"))), object()
    address = Address(city="Oslo", since=date(2020, 1, 2))
    call = in_thread(refund, Decimal("900.10"), Currency.EUR, lines, address, handle, "a\0b", big=2**62 + 1)
    desk.held()
    args = desk.checks()[0]["tool"]["args"]
    assert (args["amount"], args["handle"]) == (900.1, "<object>")
    edits = {"amount": 450.1, "currency": "USD", "lines": args["lines"][1:], "why": "new"}
    desk.approve(args={**args, **edits, "address": {"city": "Bergen", "since": "2020-01-02"}}, reshape=True)

    got = call.result(PATIENCE)
    assert got[:4] == (
        Decimal("450.1"),
        Currency.USD,
        lines[1:],
        Address(city="Bergen", since=date(2020, 1, 2)),
    )
    assert got[2][0] is lines[1] and got[4] is handle
    assert got[5:] == (("a\0b",), {"big": 2**62 + 1, "why": "new"})
    assert desk.outcomes() == [("ALLOW", True)]
    assert desk.alerts() == []


@pytest.mark.parametrize(
    "edit", [{"amount": 450}, {"order": 7, "amount": 450, "tip": 1}, {"order": "seven", "amount": 450}]
)
def test_an_edit_that_does_not_fit_stops_the_call(desk, refund, paid, edit):
    call = in_thread(refund, 7, 900)
    desk.approve(args=edit, reshape=True)
    with pytest.raises(Denied) as denial:
        call.result(PATIENCE)
    assert (denial.value.cause, paid) == ("BAD_EDIT", [])
    assert desk.outcomes() == [("ALLOW", False)]


def test_arguments_that_change_during_the_hold_stop_the_call(desk, agent, paid):
    refund, orders = agent.guard(name="refund")(lambda orders, amount: paid.append(orders)), [1]
    call = in_thread(refund, orders, 900)
    desk.held()
    orders.append(2)
    desk.approve()
    with pytest.raises(Denied) as denial:
        call.result(PATIENCE)
    assert (denial.value.cause, paid) == ("CHANGED", [])


def test_an_amount_that_is_no_number_is_held_and_comes_back_as_it_was(desk, refund, paid):
    amount = float("nan")
    call = in_thread(refund, 7, amount)
    desk.approve()
    call.result(PATIENCE)
    assert paid[0][1] is amount


def test_methods_leave_out_their_object_and_what_is_omitted(desk, agent):
    class Till:
        @agent.guard(omit=["database"])
        async def refund(self, amount, database):
            return self, amount, database

        @agent.guard
        @classmethod
        def count(cls, drawer):
            return cls, drawer

    till = Till()
    call = in_thread(asyncio.run, till.refund(900, "secret"))
    desk.approve(args={"amount": 450})
    assert call.result(PATIENCE) == (till, 450, "secret")
    assert Till.count(2) == (Till, 2)
    assert [check["tool"]["args"] for check in desk.checks()] == [{"amount": 900}, {"drawer": 2}]


def test_a_timeout_withdraws_the_call(desk, agent, paid):
    with pytest.raises(Denied) as denial:
        agent.guard(name="refund", timeout=0.05)(lambda amount: paid.append(amount))(900)
    assert (denial.value.cause, paid) == ("TIMEOUT", [])
    until(lambda: desk.outcomes() == [("WITHDRAWN", None)])
    assert desk.approvals("PENDING") == []


def test_a_held_async_call_leaves_the_loop_free_and_cancelling_withdraws_it(desk, agent, paid):
    @agent.guard
    async def refund(amount):
        paid.append(amount)

    async def main():
        held = asyncio.create_task(refund(900))
        await asyncio.to_thread(desk.held)
        await asyncio.gather(*(refund(amount) for amount in range(30)))
        held.cancel()
        with pytest.raises(asyncio.CancelledError):
            await held

    asyncio.run(main())
    until(lambda: desk.outcomes()[0] == ("WITHDRAWN", None))
    assert sorted(paid) == list(range(30))
    assert desk.outcomes()[1:] == [("ALLOW", True)] * 30


def test_ctrl_c_withdraws_the_call(desk):
    program = desk.python("""
        import os, signal, watchbill
        signal.signal(signal.SIGINT, signal.default_int_handler)
        watchbill.Agent(os.environ["AGENT"]).check("refund", {"amount": 900})
    """)
    desk.held()
    program.send_signal(signal.SIGINT)
    output_of(program, -signal.SIGINT)
    assert desk.outcomes() == [("WITHDRAWN", None)]
    assert desk.record()["status"] == "IDLE"


def test_closing_withdraws_held_calls_and_denies_later_ones(desk, agent, refund, paid):
    call = in_thread(refund, 7, 900)
    desk.held()
    agent.close()
    assert call.exception(PATIENCE).cause == "CLOSED"
    assert desk.outcomes() == [("WITHDRAWN", None)]
    with pytest.raises(Denied, match="closed"):
        refund(7)
    assert paid == []


def test_a_permit_is_good_for_one_call(desk, agent):
    with agent.check("look", {"at": 1}) as permit:
        assert permit.args == {"at": 1}
        permit.ok = False
    with pytest.raises(WatchbillError, match="has been used"), permit:
        pass
    assert desk.outcomes() == [("ALLOW", False)]


def test_a_name_stays_text_in_urls(server):
    desk = Desk(server, "a/b?c=d&e#f %2F ü")
    with desk.agent() as agent:
        with pytest.raises(Denied):
            agent.check("refund", {"amount": 900}, timeout=0)
        until(lambda: desk.outcomes() == [("WITHDRAWN", None)])
        assert agent.claim() is None
        desk.connected()


def test_what_cannot_be_guarded_is_refused_at_once(agent):
    def stream():
        yield

    with pytest.raises(TypeError, match="generator"):
        agent.guard(stream)
    with pytest.raises(TypeError, match="name="):
        agent.guard("refund")
    with pytest.raises(ValueError, match="pasword"):
        agent.guard(omit=["pasword"])(lambda password: None)
    with pytest.raises(TypeError, match="True or False"):
        agent.guard(allow_if_unreachable="no")
