import asyncio
import json
import sys

import pytest

from harness import output_of, until
from watchbill import Denied


def test_handlers_report_success_and_failure(desk, agent):
    @agent.on_command("AGENT_STEER")
    async def steer(command):
        await asyncio.sleep(0)
        return f"Heard: {command.message}"

    @agent.on_command("AGENT_RESTART")
    def restart(command):
        raise OSError("no disk")

    agent.on_command("AGENT_TERMINATE")(lambda command: sys.exit())
    desk.connected()
    assert desk.ended(desk.order("AGENT_RESTART")) == ("FAILED", ["OSError: no disk"])
    assert desk.ended(desk.order("AGENT_STEER", message="Slow down.")) == ("COMPLETED", ["Heard: Slow down."])
    # Last, since a terminated agent takes no further orders.
    assert desk.ended(desk.order("AGENT_TERMINATE"))[0] == "FAILED"


def test_an_async_handler_runs_on_the_loop_that_registered_it(desk, agent):
    async def main():
        loops = asyncio.Queue()

        @agent.on_command("AGENT_STEER")
        async def steer(command):
            await loops.put(asyncio.get_running_loop())

        await asyncio.to_thread(desk.steer, "Hello.")
        assert await loops.get() is asyncio.get_running_loop()

    asyncio.run(main())


def test_unhandled_commands_are_reported_as_they_are(desk, agent):
    desk.connected()
    for kind, details in (("AGENT_STEER", {"message": "Stop."}), ("AGENT_RESTART", {})):
        assert desk.ended(desk.order(kind, **details)) == (
            "FAILED",
            [f"This process has no handler for {kind}."],
        )
    status, [message] = desk.ended(desk.order("AGENT_PAUSE"))
    assert status == "COMPLETED" and "gate only" in message
    with pytest.raises(Denied) as denial:
        agent.check("look")
    assert denial.value.cause == "AGENT_STATUS"


def test_a_command_that_is_delivered_twice_is_performed_once(desk, proxy):
    def twice(path, body):
        delivery = json.loads(body)
        return (
            json.dumps({**delivery, "items": delivery["items"] * 2}).encode()
            if "/commands?" in path
            else body
        )

    proxy.rewrite, heard = twice, []
    desk.agent(url=proxy.url).on_command("AGENT_STEER")(heard.append)
    desk.steer("Once.")
    until(lambda: sum(path.endswith("/result") for _, path, _ in proxy.seen) == 2)
    assert [command.message for command in heard] == ["Once."]


def test_a_hold_placed_before_the_start_reaches_its_handler(desk):
    desk.server.api("POST", "/agents", name=desk.name, supervisor_id=desk.id)
    assert desk.ended(desk.order("AGENT_PAUSE"))[0] == "COMPLETED"
    heard = []
    desk.agent().on_command("AGENT_PAUSE", "AGENT_RESUME")(lambda command: heard.append(command.type))
    until(lambda: heard)
    assert desk.ended(desk.order("AGENT_RESUME"))[0] == "COMPLETED"
    assert heard == ["AGENT_PAUSE", "AGENT_RESUME"]


def test_a_handler_that_ends_the_program_is_still_reported(desk):
    program = desk.python("""
        import os, threading, watchbill
        agent, stop = watchbill.Agent(os.environ["AGENT"]), threading.Event()
        agent.on_command("AGENT_TERMINATE")(lambda command: stop.set())
        stop.wait(60)
    """)
    desk.connected()
    assert desk.ended(desk.order("AGENT_TERMINATE"))[0] == "COMPLETED"
    output_of(program)
    assert desk.record()["status"] == "TERMINATED"


def test_steering_is_taken_once(desk, agent):
    agent.steering.listen()
    desk.steer("First.")
    desk.steer("Second.")
    assert (agent.steering.take(), agent.steering.take()) == (["First.", "Second."], [])


def test_an_unknown_type_is_refused(agent):
    with pytest.raises(ValueError, match="AGENT_PAUSE"):
        agent.on_command("pause")
