"""A quiet agent that checks every 20 ms, from a process of its own."""

import json
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from multiprocessing.connection import Connection

from harness import Server, row

LIMIT_MS = 100
CHECK = json.dumps({"agent": "bystander", "tool": {"name": "lookup"}})


def keep_checking(server: Server, parent: Connection) -> None:
    connection, took = HTTPConnection("127.0.0.1", server.port), []
    while not parent.poll(0.02):
        started = time.perf_counter()
        connection.request("POST", "/api/v1/check", CHECK, server.headers)
        verdict = json.load(connection.getresponse()).get("verdict")
        took.append((time.perf_counter() - started) * 1e3 if verdict == "allow" else float("inf"))
        if len(took) == 1:
            parent.send([])
    parent.send(took[1:])


@contextmanager
def beside(server: Server, what: str) -> Iterator[list[str]]:
    """Prints the bystander's slowest check during the block, with the notes that the block adds."""
    server.apply({"name": "apart", "agents": [{"name": "bystander"}]})
    token = server.post("/api/v1/tokens", {"name": what[:60], "role": "AGENT", "agent": "bystander"})["token"]
    ours, theirs = multiprocessing.Pipe()
    own = Server(server.port, server.pid, server.folder, token)
    multiprocessing.Process(target=keep_checking, args=(own, theirs), daemon=True).start()
    ours.recv()
    notes: list[str] = []
    started = time.perf_counter()
    yield notes
    seconds = time.perf_counter() - started
    time.sleep(0.1)
    ours.send(None)
    slowest = max(ours.recv())
    verdict = f"{'under' if slowest < LIMIT_MS else 'OVER'} {LIMIT_MS} ms"
    row(what, f"slowest check {slowest:.0f} ms", "; ".join([f"it took {seconds:.1f} s", *notes]), verdict)
