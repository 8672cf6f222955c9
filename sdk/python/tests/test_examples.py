from pathlib import Path

import pytest

from harness import ADMIN_TOKEN, Desk, Server, output_of, start_python

EXAMPLES = Path(__file__).parents[3] / "examples" / "python"


@pytest.fixture(scope="module")
def plain_server(tmp_path_factory):
    """It has no model."""
    server = Server(tmp_path_factory.mktemp("examples"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def billing(plain_server):
    return Desk(plain_server, "billing")


@pytest.mark.parametrize("name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"supervisor.py"}))
def test_an_agents_example_makes_one_checked_call(billing, name):
    before = billing.outcomes() if billing.record() else []
    output = output_of(
        start_python(EXAMPLES / name, WATCHBILL_URL=billing.server.url, WATCHBILL_TOKEN=billing.token)
    )
    assert "Refunded" in output
    assert billing.outcomes() == [*before, ("ALLOW", True)]


def test_the_langgraph_example_resumes_when_it_is_run_again(billing, tmp_path):
    def run():
        variables = {"WATCHBILL_URL": billing.server.url, "WATCHBILL_TOKEN": billing.token}
        return output_of(start_python(EXAMPLES / "with_langgraph.py", 900, tmp_path / "db", **variables))

    assert run() == f"Held for approval {billing.held()}\n"
    billing.approve(args={"order": 1234, "amount": 450})
    assert run() == "Refunded 450 for order 1234.\n"


def test_the_supervisors_example(plain_server):
    program = start_python(
        EXAMPLES / "supervisor.py", WATCHBILL_URL=plain_server.url, WATCHBILL_TOKEN=ADMIN_TOKEN
    )
    refunded, blocked = output_of(program).splitlines()
    assert refunded.startswith("COMPLETED: Refunded 20") and "4111" not in refunded
    assert blocked == "BLOCKED: I cannot give legal advice."
