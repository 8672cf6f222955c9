"""What one agent, reader or connection can do to a bystander."""

import asyncio
import json
import resource
import socket
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import workload
from bystander import beside
from harness import Server, agree, scratch, watchbill
from history import fill

DAY_MICROS = 24 * 3600 * 10**6
AGENT = workload.agent_name(0)
EVENTS = "/api/v1/events"


def calls(count: int, minutes_ago: int = 0) -> list[workload.Json]:
    at = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
    tool = {"name": "tool_0", "args": {"amount": 1}}
    return [{"agent": AGENT, "kind": "tool_call", "at": at, "tool": tool} for _ in range(count)]


def assign_window(server: Server, within: str, mode: str) -> None:
    root = server.graphql('{ supervisorNamed(name: "bench") { id } }')["supervisorNamed"]["id"]
    policy = server.post("/api/v1/policies", workload.guard(100, workload.window(within)))["id"]
    server.post(f"/api/v1/supervisors/{root}/policies", {"policy_id": policy, "mode": mode})


def build_windows(server: Server, agents: int) -> str:
    """Has every agent check each second until all have their windows. Gives their slowest check."""
    slowest = 0.0
    while True:
        for name in map(workload.agent_name, range(agents)):
            started = time.perf_counter()
            answer = server.post(
                "/api/v1/check", {"agent": name, "tool": {"name": "t", "args": {"amount": 1}}}
            )
            slowest = max(slowest, time.perf_counter() - started)
            agree("a check during a build", answer["verdict"], "allow")
        server.call("GET", "/readyz")
        if not server.graphql("{ windowBuilds { agents } }")["windowBuilds"]:
            return f"the fleet's own slowest {slowest * 1e3:.0f} ms; {server.megabytes():.0f} MB"
        time.sleep(1)


def a_day_in_shadow() -> None:
    with scratch() as folder:
        fill(folder, 100, 8_640_000, DAY_MICROS)
        with (
            watchbill(folder) as server,
            beside(server, "A 24-hour window in shadow over 8.6 million events") as notes,
        ):
            assign_window(server, "24h", "SHADOW")
            notes.append(build_windows(server, 100))
        with watchbill(folder) as server:
            with beside(server, "The same after a restart") as notes:
                notes.append(build_windows(server, 100))
            policy = server.call("GET", "/api/v1/policies")["items"][0]["id"]
            counts = (
                f'{{ evaluationCounts(policyId: "{policy}", filter: {{amongLatest: 1000000}}) {{ judged }} }}'
            )
            with beside(server, "Eight viewers count a million evaluations"), ThreadPoolExecutor(8) as pool:
                agree("counts", all(pool.map(server.graphql, [counts] * 8)), True)


def one_long_history() -> None:
    with scratch() as folder:
        fill(folder, 1, 500_000, DAY_MICROS // 24)
        with (
            watchbill(folder) as server,
            beside(server, "An enforced window over one agent's 500,000 events") as notes,
        ):
            assign_window(server, "1h", "ENFORCE")
            notes.append(build_windows(server, 1))
        with watchbill(folder) as server:
            with beside(server, "The same after a restart") as notes:
                notes.append(build_windows(server, 1))
            with beside(server, "It sends an event dated 11 minutes ago"):
                server.post(EVENTS, calls(1, 11))
            with beside(server, "It uploads 1,000 events dated 5 minutes ago"):
                server.post(EVENTS, calls(1_000, 5))


def spans_of(reported: list[workload.Json]) -> workload.Json:
    def span(call: workload.Json) -> workload.Json:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.agent.name": call["agent"],
            "gen_ai.tool.name": call["tool"]["name"],
            "gen_ai.tool.call.arguments": json.dumps(call["tool"]["args"]),
        }
        now = str(time.time_ns())
        return {
            "traceId": uuid.uuid4().hex,
            "spanId": uuid.uuid4().hex[:16],
            "name": "execute_tool",
            "startTimeUnixNano": now,
            "endTimeUnixNano": now,
            "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
        }

    return {"resourceSpans": [{"scopeSpans": [{"spans": [span(call) for call in reported]}]}]}


def large_requests() -> None:
    def alerts(agent: str, parts: Iterable[workload.Json]) -> list[workload.Json]:
        return [{"agent": agent, "kind": "alert", "alert": part} for part in parts]

    many = range(10_000)
    uploads = {
        "10,000 alerts with distinct labels": alerts(
            "a", ({"name": "a", "labels": {"n": str(n)}} for n in many)
        ),
        "10,000 alerts with distinct names": alerts("b", ({"name": f"a{n}"} for n in many)),
        "10,000 events, each of a new agent": [{"agent": f"new-{n}", "kind": "task"} for n in many],
    }
    with scratch() as folder, watchbill(folder) as server:
        reported = [{**call, "tool": {"name": "t", "args": {"n": n}}} for n, call in enumerate(calls(5_000))]
        server.post(EVENTS, reported)
        for what, some in (
            ("512 spans of 5,000 reported calls", reported[:512]),
            ("The other 4,488", reported[512:]),
        ):
            with beside(server, what):
                server.post("/v1/traces", spans_of(some))
        agree("calls, each counted once", server.call("GET", f"/api/v1/agents/{AGENT}")["event_count"], 5_000)
        for what, events in uploads.items():
            with beside(server, what):
                agree("accepted events", server.post(EVENTS, events)["accepted"], len(events))
        for count in (20_000, 1_000_000):
            query = (
                "{"
                + " ".join(
                    f"a{n}:health{{agents}}" if count < 10**6 else f"a{n}:health" for n in range(count)
                )
                + "}"
            )
            with beside(server, f"A query with {count:,} aliases"):
                agree("whether it is refused", "errors" in server.post("/graphql", {"query": query}), True)


async def hold_open(
    server: Server, requests: list[tuple[str, str, object]], seconds: float
) -> tuple[float, float]:
    """Sends each request on a connection of its own, again whenever it is answered.

    Gives the share of a core and the syncs a second that the server takes once all of them wait.
    """
    headers = "".join(f"{name}: {value}\r\n" for name, value in server.headers.items())

    async def one(method: str, path: str, body: object) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        text = json.dumps(body) if body else ""
        try:
            while True:
                writer.write(
                    f"{method} {path} HTTP/1.1\r\nHost: h\r\n{headers}Content-Length: {len(text)}\r\n\r\n{text}".encode()
                )
                agree("a wait's status", (await reader.read(65536))[9:12], b"200")
        finally:
            writer.close()

    waiting = [asyncio.create_task(one(*request)) for request in requests]
    await asyncio.sleep(5)
    cpu, syncs = server.cpu_seconds(), server.syncs()
    await asyncio.sleep(seconds)
    used = (server.cpu_seconds() - cpu) / seconds, (server.syncs() - syncs) / seconds
    agree("how many waits failed", sum(not task.cancel() for task in waiting), 0)
    return used


def waiting_clients() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8_192), most_files))
    held = {"name": "held", "policy_type": "GUARD"}
    definition = {"condition": "tool.name == 'refund'", "actions": [{"type": "require_approval"}]}
    names = [workload.agent_name(number) for number in range(workload.AGENTS)]
    polls: list[tuple[str, str, object]] = [
        ("GET", f"/api/v1/agents/{name}/commands?wait=30", None) for name in names
    ]
    checks: list[tuple[str, str, object]] = [
        ("POST", "/api/v1/check", {"agent": name, "tool": {"name": "refund"}, "wait": 300})
        for name in names[:500]
    ]
    with scratch() as folder, watchbill(folder, sync_ms=5) as server:
        server.apply(workload.fleet([{**held, "definition": definition}]))
        agents = server.for_agents()
        for what, requests, seconds in (
            ("1,000 agents connect at once, with 5 ms syncs", polls, 30),
            ("500 calls are held at once", checks, 10),
        ):
            with beside(server, what) as notes:
                asyncio.run(hold_open(agents, requests, 1))
            cpu, syncs = asyncio.run(hold_open(agents, requests, seconds))
            print(f"| While they wait | {cpu:.1%} of a core, {syncs:.1f} syncs a second | | |", flush=True)
        with beside(server, "2,000 connections never finish their headers") as notes, ExitStack() as stack:
            slow = [
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
                for _ in range(2_000)
            ]
            for connection in slow:
                connection.sendall(b"GET / HTTP/1.1\r\n")
            for connection in slow:
                with suppress(ConnectionResetError):
                    agree("what a slow client gets", connection.recv(1), b"")
            notes.append("all were closed")


def many_instances() -> None:
    with scratch() as folder, watchbill(folder) as server:
        for first in range(0, 100_000, 10_000):
            ended = [
                {"agent": AGENT, "kind": "sign_off", "instance": f"pod-{first + n}"} for n in range(10_000)
            ]
            server.post(EVENTS, ended)
        beat = server.load(EVENTS, [{"agent": AGENT, "kind": "heartbeat", "instance": "pod"}], 1, 2)
        print(f"| A heartbeat after 100,000 instances | p50 {beat.p50_ms:.1f} ms | | |", flush=True)


def all_of_them() -> None:
    for part in (large_requests, one_long_history, waiting_clients, many_instances):
        part()
