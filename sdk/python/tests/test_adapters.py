"""What every adapter must do."""

import contextlib
import itertools
from datetime import datetime

import pytest

import frameworks
from frameworks import refund_of
from harness import PATIENCE, in_thread


@pytest.fixture(params=["langchain", "langgraph", "openai_agents", "pydantic_ai"])
def run(request):
    return getattr(frameworks, f"run_{request.param}")


@pytest.mark.parametrize(
    "run", ["langchain", "langchain_async", "langgraph", "openai_agents", "pydantic_ai"], indirect=True
)
def test_one_call_is_allowed_one_denied_and_one_held_then_approved(desk, agent, run, refund_tool, paid):
    running = in_thread(run, agent, [refund_tool], [refund_of(20), refund_of(9000), refund_of(900), "Done."])
    desk.held()
    assert paid == [20]
    desk.approve()
    seen = running.result(PATIENCE)

    assert paid == [20, 900]
    assert "Paid 20." in seen[1] and "That is far too much." in seen[2] and "Paid 900." in seen[3]
    assert desk.outcomes() == [("ALLOW", True), ("POLICY", None), ("ALLOW", True)]
    assert desk.checks()[0]["tool"] == {"name": "refund", "args": {"order": 7, "amount": 20}}
    assert [
        (each["usage"]["input_tokens"], each["usage"]["output_tokens"]) for each in desk.events("model_call")
    ] == [(11, 3)] * 4
    assert all(each["duration_ms"] >= 0 for each in desk.events("model_call"))
    assert (desk.tokens_used(), desk.alerts()) == ((44, 12), [])


def test_an_edit_is_applied_and_a_guarded_tool_is_checked_once(desk, agent, run, paid):
    @agent.guard
    def refund(order: int, amount: float, by: datetime, note: str = "") -> str:
        """Pays money back."""
        paid.append((order, amount, by.year))
        return "Paid."

    args = {"order": "7", "amount": 900, "by": "2030-01-01T00:00:00Z"}
    running = in_thread(run, agent, [refund], [[("refund", args)], "Done."])
    desk.approve(args={**args, "amount": 450})
    running.result(PATIENCE)
    assert paid == [(7, 450.0, 2030)]
    assert (desk.outcomes(), desk.alerts()) == ([("ALLOW", True)], [])


def test_an_edit_that_does_not_fit_runs_nothing(desk, agent, run, refund_tool, paid):
    running = in_thread(run, agent, [refund_tool], [refund_of(900), "Done."])
    desk.approve(args={"order": "seven", "amount": 450}, reshape=True)
    running.result(PATIENCE)
    assert (paid, desk.outcomes()) == ([], [("ALLOW", False)])


def test_a_tools_own_guarded_call_with_other_arguments_is_checked(desk, agent, run, refund_tool, paid):
    pay = agent.guard(refund_tool)

    def refund(order: int, amount: float) -> str:
        """Pays back in cents."""
        return pay(order, amount * 100)

    seen = run(agent, [refund], [refund_of(90), "Done."])
    assert "That is far too much." in seen[1]
    assert (paid, desk.outcomes()) == ([], [("ALLOW", False), ("POLICY", None)])


def test_what_a_guard_omits_is_not_sent_and_outlasts_an_edit(desk, agent, run, paid):
    @agent.guard(omit=["iban"])
    def refund(amount: float, iban: str) -> str:
        """Pays money back."""
        paid.append((amount, iban))
        return "Paid."

    running = in_thread(run, agent, [refund], [[("refund", {"amount": 900, "iban": "NO93"})], "Done."])
    desk.approve(args={"amount": 450})
    running.result(PATIENCE)
    assert (paid, desk.outcomes()) == ([(450, "NO93")], [("ALLOW", True)])
    assert "NO93" not in repr(desk.events())


def test_a_tool_that_raises_is_reported_as_failed(desk, agent, run):
    def refund(order: int, amount: float) -> str:
        """Pays money back."""
        raise ConnectionError

    # Some frameworks tell the model, and some raise.
    with contextlib.suppress(ConnectionError):
        run(agent, [refund], [refund_of(20), "Done."])
    assert desk.outcomes() == [("ALLOW", False)]


def test_steering_reaches_the_model_and_stays(desk, agent, run):
    def look() -> str:
        """Looks."""
        if not desk.checks()[1:]:
            desk.steer("Be careful.")
        return "Seen."

    with agent.conversation("job-1"):
        seen = run(agent, [look], [[("look", {})], [("look", {})], "Done."])
    assert [shown.count("Be careful.") for shown in seen] == [0, 1, 1]
    assert {each["conversation"] for each in desk.checks() + desk.events("model_call")} == {"job-1"}


def test_without_a_server_only_chosen_tools_go_ahead(desk, proxy, run, refund_tool, paid):
    proxy.faults["/check"] = itertools.repeat((503, b""))
    agent = desk.agent(url=proxy.url, retry_for=0)

    def look() -> str:
        """Looks."""
        return "Seen."

    @agent.guard(allow_if_unreachable=True)
    def listen() -> str:
        """Listens."""
        return "Heard."

    script = [[("look", {}), ("listen", {}), *refund_of(20)], "Done."]
    seen = run(agent, [look, listen, refund_tool], script, allow_if_unreachable=["look"])
    assert all(text in seen[1] for text in ("Seen.", "Heard.", "could not be checked"))
    assert (paid, sorted(each["tool"]["name"] for each in desk.events("tool_call"))) == (
        [],
        ["listen", "look"],
    )
