import asyncio

import pytest

from harness import PATIENCE, in_thread, until
from watchbill import ApiError


def add(desk, title, **fields):
    return desk.server.api("POST", "/tasks", title=title, supervisor_id=desk.id, **fields)["id"]


def read(desk, id):
    return desk.server.api("GET", f"/tasks/{id}")


def test_a_claimed_task_keeps_its_lease_until_it_is_completed(desk, agent):
    assert agent.claim() is None
    id = add(desk, "Count", payload={"to": 3}, lease_seconds=10)
    task = agent.claim()
    assert (task.id, task.title, task.payload, task.attempt) == (id, "Count", {"to": 3}, 1)
    first_end = read(desk, id)["leased_until"]
    until(lambda: read(desk, id)["leased_until"] > first_end)
    task.complete({"counted": 3})
    assert (read(desk, id)["status"], read(desk, id)["result"]) == ("COMPLETED", {"counted": 3})


def test_a_cancelled_task_is_lost(desk, agent):
    id = add(desk, "Count")
    task = agent.claim()
    desk.ended(desk.order("TASK_CANCEL", id))
    with pytest.raises(ApiError) as refusal:
        task.complete()
    assert refusal.value.status == 409 and task.lost.is_set()


def test_a_worker_reports_each_outcome(desk, agent):
    def handle(task):
        agent.event("message", text=task.title)
        if task.title == "own":
            task.fail("Not mine.", retry=False)
        return {"good": lambda: 42, "bad": lambda: 1 / 0, "huge": lambda: "x" * 100_000, "own": lambda: 0}[
            task.title
        ]()

    ids = {title: add(desk, title) for title in ("good", "bad", "huge", "own")}
    agent.work(handle, until_empty=True)
    good, bad, huge, own = (read(desk, id) for id in ids.values())
    assert (good["status"], good["result"]) == ("COMPLETED", 42)
    assert (bad["status"], bad["error"]) == ("QUEUED", "ZeroDivisionError: division by zero")
    assert huge["status"] == "FAILED" and "result was refused" in huge["error"]
    assert (own["status"], own["error"]) == ("FAILED", "Not mine.")
    assert {each["text"]: each["conversation"] for each in desk.events("message")} == ids


def test_an_async_worker_does_tasks_side_by_side_on_the_callers_loop(desk):
    desk.server.api("POST", "/agents", name=desk.name, supervisor_id=desk.id, capacity=2)
    ids = [add(desk, "Meet"), add(desk, "Meet")]

    async def main():
        both = asyncio.Barrier(2)

        async def meet(task):
            return await asyncio.wait_for(both.wait(), PATIENCE)

        async with desk.agent() as agent:
            await agent.awork(meet, concurrency=2, until_empty=True)

    asyncio.run(main())
    assert sorted(read(desk, id)["result"] for id in ids) == [0, 1]


def test_a_worker_waits_for_tasks_until_its_agent_is_closed(desk, agent):
    working = in_thread(agent.work, lambda task: "done", poll_interval=0.02)
    id = add(desk, "Later")
    until(lambda: read(desk, id)["status"] == "COMPLETED")
    agent.close()
    assert working.result(PATIENCE) is None


def test_a_worker_with_a_wrong_token_says_so(desk):
    with pytest.raises(ApiError, match="unauthenticated"):
        desk.agent(token="wrong").work(print)
