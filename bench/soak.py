"""Memory through half an hour of mixed load, with a window and a loop guard."""

import itertools
import json
import os
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.request import Request, urlopen

import workload
from harness import Server, agree, row, scratch, watchbill

MINUTES = int(os.environ.get("SOAK_MINUTES", "30"))
AGENTS = 100
CLIENTS = 4
CALLS_PER_SECOND = 200
CALLS_PER_CONVERSATION = 20


def work(server: Server, until: float) -> int:
    """Checks calls and reports their results, with heartbeats, alerts and reads among them."""
    connection, due = HTTPConnection("127.0.0.1", server.port), time.monotonic()

    def post(path: str, body: object) -> None:
        connection.request("POST", path, json.dumps(body), server.headers)
        answer = connection.getresponse()
        agree(f"the status of {answer.read()!r}", answer.status, 200)

    for count in itertools.count():
        if time.monotonic() > until:
            break
        if count % CALLS_PER_CONVERSATION == 0:
            own = {"agent": workload.agent_name(random.randrange(AGENTS)), "conversation": uuid.uuid4().hex}
            beat = {"kind": "heartbeat", "instance": "one", "metrics": {"memory_mb": 100}}
            alert = {"kind": "alert", "alert": {"name": f"slow-{random.randrange(5)}"}}
            post("/api/v1/events", [{**own, **beat}, {**own, **alert}])
        if count % 100 == 0:
            post("/graphql", {"query": "{ health { agents } agents { nodes { name eventCount } } }"})
        check, tool = uuid.uuid4().hex, {"name": "lookup", "args": {"amount": random.randrange(10**6)}}
        post("/api/v1/check", {**own, "id": check, "tool": tool})
        post("/api/v1/events", {**own, "kind": "tool_call", "check": check, "ok": True})
        # Lost time is not made up, since a burst would rightly fill the window.
        due = max(due + CLIENTS / CALLS_PER_SECOND, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))
    return count


def window_bytes(server: Server) -> int:
    with urlopen(Request(f"{server.url}/metrics", headers=server.headers)) as answer:
        return next(int(line.split()[1]) for line in answer if line.startswith(b"watchbill_window_bytes "))


def memory() -> None:
    guards = [workload.guard(0, workload.window("5m")), workload.guard(1, "tool.repeats > 3")]
    with scratch() as folder, watchbill(folder) as server, ThreadPoolExecutor(CLIENTS) as pool:
        server.apply(workload.fleet(guards, AGENTS))
        until, agents = time.monotonic() + MINUTES * 60, server.for_agents()
        clients = [pool.submit(work, agents, until) for _ in range(CLIENTS)]
        sizes, windows = [], []
        for _ in range(10):
            time.sleep(MINUTES * 6)
            # Without the program's own file, whose pages the kernel drops and reads again as it likes.
            sizes.append(f"{server.megabytes('RssAnon'):.0f}")
            windows.append(f"{window_bytes(server) / 1e6:.0f}")
        calls = sum(client.result() for client in clients)
    row(f"Memory at each tenth of {MINUTES} minutes, {calls:,} calls", f"{', '.join(sizes)} MB")
    row("Of that, windows and `tool.repeats`", f"{', '.join(windows)} MB")
