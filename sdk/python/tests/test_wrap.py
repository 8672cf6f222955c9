"""A program that uses the SDK, run by `watchbill wrap`."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from harness import PATIENCE, in_thread, output_of, until

# Like any program that outlives a stop, it tries again later.
WORKER = """
    import os, time, watchbill
    agent = watchbill.Agent(os.environ["AGENT"], heartbeat_interval=0.05)
    while True:
        try:
            agent.check_model("small")
            agent.model_call("small", input_tokens=1, output_tokens=1)
            with agent.check("look", {"pid": os.getpid()}):
                time.sleep(0.2)
        except (watchbill.Stopped, watchbill.Denied):
            time.sleep(0.2)
"""


@pytest.fixture
def wrap(desk, tmp_path):
    started = []

    def start(source):
        command = [os.environ["WATCHBILL_BINARY"], "wrap", "--name", desk.name, "--interval", "1s", "--"]
        variables = {"WATCHBILL_URL": desk.server.url, "WATCHBILL_TOKEN": desk.token, "AGENT": desk.name}
        started.append(
            subprocess.Popen(
                [*command, sys.executable, "-c", textwrap.dedent(source)],
                env={**os.environ, **variables, "HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait(PATIENCE)


def pids(desk):
    return {each["tool"]["args"]["pid"] for each in desk.checks()} if desk.record() else set()


def test_they_are_one_instance(desk, wrap):
    program = wrap("""
        import os, watchbill
        agent = watchbill.Agent(os.environ["AGENT"])
        agent.check_model("small")
        agent.event("message", text="Hello.")
        print(agent.guard(name="look")(lambda: "Seen.")())
    """)
    assert output_of(program) == "Seen.\n"
    assert len({each["instance"] for each in desk.events() if each["part"] != "CHECK"}) == 1
    assert (len(desk.events("message")), len(desk.events("sign_off"))) == (1, 1)
    assert desk.events()[-1]["kind"] == "sign_off"
    assert (desk.outcomes(), desk.record()["status"]) == ([("ALLOW", True)], "IDLE")


def test_stops_that_worked_are_reported_so(desk, wrap):
    def order(kind):
        status, [message] = desk.ended(desk.order(kind))
        assert status == "COMPLETED", message

    program = wrap(WORKER)
    until(lambda: pids(desk))
    desk.connected()
    for kind in ("AGENT_PAUSE", "AGENT_RESUME", "AGENT_QUARANTINE", "AGENT_RELEASE", "AGENT_RESTART"):
        order(kind)
    until(lambda: len(pids(desk)) == 2)
    order("AGENT_TERMINATE")
    output_of(program, 128 + signal.SIGTERM)
    assert (desk.record()["status"], len(desk.instances())) == ("TERMINATED", 0)


def test_a_program_that_ends_on_the_stop_is_terminated_all_the_same(desk, wrap):
    program = wrap("""
        import os, watchbill
        agent = watchbill.Agent(os.environ["AGENT"])
        agent.check("look", {"pid": os.getpid()})
        while True:
            agent.check_model("small")
    """)
    until(lambda: pids(desk))
    desk.connected()
    assert desk.ended(desk.order("AGENT_TERMINATE"))[0] == "COMPLETED"
    program.wait(PATIENCE)
    assert desk.record()["status"] == "TERMINATED"


def test_steering_reaches_the_program(desk, wrap):
    program = wrap("""
        import os, time, watchbill
        agent = watchbill.Agent(os.environ["AGENT"])
        while not (messages := agent.steering.take()):
            time.sleep(0.05)
        print(messages, flush=True)
        time.sleep(60)
    """)
    desk.connected()
    # A steer fails until the program listens.
    until(lambda: desk.ended(desk.order("AGENT_STEER", message="Slow down."))[0] == "COMPLETED")
    assert in_thread(program.stdout.readline).result(PATIENCE) == "['Slow down.']\n"


def test_time_spent_suspended_is_not_taken_for_an_outage(desk, proxy):
    proxy.faults["/api/v1/check"] = iter(["hang"])
    source = "import os, watchbill; watchbill.Agent(os.environ['AGENT'], retry_for=2).check('look')"
    program = desk.python(source, url=proxy.url)
    until(lambda: any(path.endswith("/check") for _, path, _ in proxy.seen))
    program.send_signal(signal.SIGSTOP)
    # Past the request's timeout. The process has no other clock than the real one.
    time.sleep(2.5)
    # Hang up, since a program that was stopped before it began to read would now wait out a whole timeout.
    proxy.closing.set()
    program.send_signal(signal.SIGCONT)
    output_of(program)
    assert desk.outcomes() == [("ALLOW", None)]
