"""A held call suspends its run and those above it, and they resume without being checked again."""

import json

import pytest

import teams
from harness import output_of
from watchbill import Stopped

ALLOWED = ("ALLOW", True)


def each_of(kinds):
    return pytest.mark.parametrize("team", kinds, ids=lambda kind: kind.__name__, indirect=True)


@pytest.fixture(params=teams.WAYS, ids=lambda kind: kind.__name__)
def team(request, agent, tmp_path, refund_tool):
    return request.param(agent, tmp_path / "state", refund_tool)


def approve(desk, approval, **body):
    desk.server.api("PUT", f"/approvals/{approval}/approve", **body)


@pytest.mark.parametrize("depth", [0, 2])
def test_two_held_calls_resume_one_at_a_time(desk, team, paid, depth):
    team.depth = depth
    held = team.run("900 20 800")
    assert (sorted(held), paid) == ([800, 900], [20])
    assert (team.run(), paid) == (held, [20])

    approve(desk, held[800], args={"order": 7, "amount": 450})
    assert (team.run(), paid) == ({900: held[900]}, [20, 450])
    desk.reject(comment="Ask for a receipt.")
    answer = team.run()

    assert all(text in answer for text in ("Paid 20.", "Paid 450.", "Ask for a receipt."))
    assert (paid, len(desk.approvals()), desk.alerts()) == ([20, 450], 2, [])
    assert sorted(desk.outcomes()) == [ALLOWED] * (depth + 2) + [("REJECTED", None)]


@each_of(teams.FRAMEWORKS)
def test_two_sub_agents_suspend_side_by_side(desk, team, paid):
    held = team.run("900 and 800")
    approve(desk, held[900])
    assert (team.run(), paid) == ({800: held[800]}, [900])
    approve(desk, held[800])
    answer = team.run()
    assert "Paid 900." in answer and "Paid 800." in answer
    assert (paid, desk.outcomes(), desk.alerts()) == ([900, 800], [ALLOWED] * 4, [])


@pytest.mark.parametrize("suspend", [True, ["refund"]], ids=["all", "inner only"])
def test_a_finished_call_is_not_run_again_from_a_copy_of_the_state(desk, team, paid, suspend):
    team.suspend = suspend
    approve(desk, team.run("900")[900])
    copy = team.file.read_bytes()
    assert "Paid 900." in team.run()
    team.file.write_bytes(copy)
    assert "denied ask: This call has been let through once already" in team.run()
    assert (paid, desk.outcomes(), desk.alerts()) == ([900], [ALLOWED] * 2, [])


@each_of(teams.FRAMEWORKS)
def test_an_approval_covers_one_call_of_one_run(desk, team, paid):
    team.depth = 0
    approve(desk, team.run("900")[900])
    copy = team.file.read_bytes()
    assert team.run() == "Paid 900."
    team.file.write_bytes(copy)
    assert "once already" in team.run()
    team.file.unlink()
    assert (team.run("900"), paid) == ({900: desk.held()}, [900])


@each_of(teams.FRAMEWORKS)
def test_an_outer_call_that_was_held_and_edited_resumes_in_another_process(desk, agent, team, paid):
    desk.rule("tool.name == 'ask' && tool.args.input == '901'", "require_approval")
    team.depth = 2
    approve(desk, team.run("901")["901"], args={"input": "800"})
    approve(desk, team.run()[800], args={"order": 7, "amount": 450})
    agent.close()

    source = f"import sys; sys.path.append({teams.__file__.removesuffix('teams.py')!r})\n"
    process = desk.python(f"{source}import teams; teams.resume_here()", type(team).__name__, team.file, 2)
    answer, paid_there = json.loads(output_of(process))
    assert answer.endswith("Paid 450.") and "901" not in answer
    assert (paid, paid_there, len(desk.approvals())) == ([], [450], 2)
    assert (desk.outcomes(), desk.alerts()) == ([ALLOWED] * 3, [])


@each_of([*teams.FRAMEWORKS, teams.LangChainAsync])
def test_a_resume_during_a_halt_uses_nothing_up(desk, team, paid):
    approve(desk, team.run("900")[900])
    halt = desk.halt()
    with pytest.raises(Stopped, match="halt"):
        team.run()
    desk.lift(halt)
    assert "Paid 900." in team.run()
    assert (paid, desk.outcomes()) == ([900], [ALLOWED] * 2)


@each_of(teams.FRAMEWORKS)
def test_a_deny_rule_that_arrives_meanwhile_stops_an_approved_call(desk, team, paid):
    approve(desk, team.run("900")[900])
    desk.rule("tool.name == 'refund'", "deny", "The till is closed.")
    assert "The till is closed." in team.run()
    assert (paid, desk.outcomes()) == ([], [ALLOWED, ("POLICY", None)])
