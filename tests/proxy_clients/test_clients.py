import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clients import CLIENTS, CODING_AGENTS, HUGE, LARGE, LIBRARIES, SMALL, ClaudeCode, Library, Outcome
from harness import until
from jobs import KEYS
from scripted import ANSWER, INPUT_TOKENS, OUTPUT_TOKENS, PREAMBLE

KEEP_ALIVE_SECONDS = 5
ENDS_OF_TURN = ("stop", "end_turn", "completed")
HELPERS = [client for client in LIBRARIES if client.mode == "helper"]


def each(clients):
    return pytest.mark.parametrize("client", clients, ids=str)


def assert_one_whole_turn(job, amount):
    until(lambda: ("ASSISTANT", ANSWER) in job.timeline())
    timeline = [entry for entry in job.timeline() if entry[0] != "RELEASE"]
    assert [entry[0] for entry in timeline] == ["USER", "ASSISTANT", "CALL", "RESULT", "ASSISTANT"], timeline
    asked, said, call, result, _ = timeline
    assert (asked[1], said[1], call[1], result[1]) == (job.prompt, PREAMBLE, job.client.tool, job.client.tool)
    assert f"Paid {amount}." in str(result[2])


@each(CLIENTS)
def test_an_allowed_call_runs_and_is_recorded(job):
    outcome = job.run(SMALL)
    assert outcome.paid == [SMALL]
    assert ANSWER in outcome.said
    assert_one_whole_turn(job, SMALL)
    until(lambda: job.desk.tokens_used() == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS))

    key, log = KEYS[job.client.protocol], (job.desk.server.folder / "log").read_text()
    header = ("x-api-key", key) if job.client.protocol == "anthropic" else ("authorization", f"Bearer {key}")
    assert len(job.requests) == 2
    for request in job.requests:
        assert header in request.headers.items()
        assert job.desk.token not in repr(request)
    assert key not in log and job.desk.token not in log


@each(CLIENTS)
def test_a_denied_call_becomes_text(job):
    outcome = job.run(HUGE)
    assert outcome.paid == []
    assert "Watchbill denied" in outcome.said and "That is far too much." in outcome.said
    assert job.client in CODING_AGENTS or outcome.ending in ENDS_OF_TURN
    assert len(job.requests) == 1
    assert ("CALL", job.client.tool, "DENY") in job.timeline()


@pytest.mark.parametrize("amount", [SMALL, HUGE], ids=["allowed", "denied"])
@each(LIBRARIES)
def test_the_users_next_message_continues_the_conversation(job, amount):
    job.start(amount, later_prompts=["Thank you."])
    assert job.finish().said.endswith(ANSWER)
    assert job.desk.said(job.conversation()["id"]) == [job.prompt, "Thank you."]


def test_held_calls_outlast_a_keep_alive_and_run_once_approved(new_job, subtests):
    """All the clients wait at once, to spend those seconds only once."""
    jobs = list(map(new_job, CLIENTS))
    for job in jobs:
        job.start(LARGE)
    for job in jobs:
        job.wait_until_held()
    time.sleep(KEEP_ALIVE_SECONDS + 0.5)
    for job in jobs:
        with subtests.test(str(job.client)):
            assert not job.running.done() and len(job.requests) == 1
            job.desk.approve()
            assert job.finish().paid == [LARGE]
            assert [approval["status"] for approval in job.desk.approvals()] == ["APPROVED"]
            assert_one_whole_turn(job, LARGE)


@each(CLIENTS)
def test_a_held_call_runs_as_it_was_edited(job):
    job.start(LARGE)
    job.wait_until_held()
    job.desk.approve(args=job.client.args(450))
    assert job.finish().paid == [450]
    assert_one_whole_turn(job, 450)


@each(HELPERS)
def test_a_rejected_call_becomes_text(job):
    job.start(LARGE)
    job.wait_until_held()
    job.desk.reject()
    outcome = job.finish()
    assert outcome.paid == []
    assert "Watchbill denied" in outcome.said and outcome.ending in ENDS_OF_TURN


@pytest.mark.parametrize("amounts", [(1, HUGE, 2), (HUGE, 1, 2, HUGE)], ids=["middle", "ends"])
@each(LIBRARIES)
def test_the_other_calls_of_a_reply_run_when_one_is_denied(job, amounts):
    outcome = job.run(*amounts)
    assert outcome.paid == [1, 2]
    assert "Watchbill denied" in outcome.said and ANSWER in outcome.said
    timeline = job.timeline()
    verdicts = [entry[2] for entry in timeline if entry[0] == "CALL"]
    assert verdicts == ["DENY" if amount == HUGE else "ALLOW" for amount in amounts]
    assert [entry[2] for entry in timeline if entry[0] == "RESULT"] == ["Paid 1.", "Paid 2."]


@each(CODING_AGENTS)
def test_a_coding_agent_runs_the_other_calls_of_a_reply(job):
    outcome = job.run(1, HUGE, 2)
    assert sorted(outcome.paid) == [1, 2]
    assert ANSWER in outcome.said


@pytest.mark.parametrize(
    ("client", "measure", "limit"),
    [(client, "TOKENS", 1) for client in LIBRARIES] + [(client, "MONEY", 0.000001) for client in HELPERS],
    ids=str,
)
def test_a_library_asks_once_when_the_budget_is_spent(job, measure, limit):
    job.desk.budget(measure, limit)
    job.start(SMALL)
    outcome = job.end()
    assert outcome.error.startswith("402 ") and "budget" in outcome.error.lower()
    assert (outcome.requests, job.requests) == (1, [])


def test_coding_agents_give_up_when_the_budget_is_spent(new_job, subtests):
    """Codex asks six times over seven seconds, whatever it is told, so they run at once."""
    jobs = list(map(new_job, CODING_AGENTS))
    for job in jobs:
        job.desk.budget("TOKENS", 1)
        job.start(SMALL)
    for job in jobs:
        with subtests.test(str(job.client)):
            error = job.end().error
            assert "402" in error and "budget" in error.lower()
            assert job.requests == []


@pytest.mark.parametrize("amount", [LARGE, 450], ids=["as-asked", "edited"])
def test_claude_code_with_both_hooks_and_the_proxy_needs_one_approval(new_job, server, amount):
    command = [os.environ["WATCHBILL_BINARY"], "claude-code"]
    job = new_job(ClaudeCode(subprocess.check_output(command, env={"WATCHBILL_URL": server.url}, text=True)))
    job.start(LARGE)
    job.wait_until_held()
    job.desk.approve(**({} if amount == LARGE else {"args": job.client.args(amount)}))
    until(lambda: job.running.done() or job.desk.approvals("PENDING"))
    assert [approval["status"] for approval in job.desk.approvals()] == ["APPROVED"]
    assert job.finish().paid == [amount]
    assert_one_whole_turn(job, amount)


class Example(Library):
    def args(self, amount):
        return {"order": 7, "amount": amount}

    def run(self, connection, prompt):
        ended = connection.run(
            [sys.executable, Path(__file__).parents[2] / "examples/connect/proxied_agent.py", prompt],
            OPENAI_BASE_URL=f"{connection.url}/v1",
            OPENAI_API_KEY=connection.token,
            PYTHONPATH=os.environ["PYTHONPATH"],
        )
        return Outcome(said=ended.stdout, error=ended.stderr if ended.returncode else None)


def test_the_example_needs_only_two_variables(new_job):
    said = new_job(Example("chat", "whole")).run(SMALL, HUGE).said
    assert f"Refunded {SMALL} for order 7." in said and f"Refunded {HUGE}" not in said
    assert "Watchbill denied" in said and ANSWER in said
