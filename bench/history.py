"""Pages, sweeps, backtests and memory, over large fleets with long histories."""

import json
import os
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import workload
from harness import BUILT, Server, agree, figures, row, scratch, watchbill

SPAN_MICROS = 20 * 3600 * 10**6
QUIET_SECONDS = 40
SLOW_SYNC_SECONDS = 0.03
AGENT = workload.agent_name(7)
WINDOW = {
    "type": "window",
    "aggregate": "sum",
    "field": "tool.args.amount",
    "within": "1h",
    "operator": ">",
    "value": 8_000,
}
SIZES = [(1_000, 1_000_000), (1_000, 10_000_000), (10_000, 1_000_000), (10_000, 10_000_000)]
PAGES = {
    "overview": "{ health { agents troubledAgents openAlerts pendingApprovals } agents(first: 50) { nodes { name status eventCount } }"
    " approvals(filter: {status: [PENDING]}) { nodes { id } } alertGroups { nodes { id } } interventions { nodes { id } } }",
    "agent": '{ agent(name: "AGENT") { status metrics } events(agent: "AGENT", first: 100) { nodes { body } }'
    ' chart: events(agent: "AGENT", kinds: [HEARTBEAT, METRIC, TICK], amongLatest: 3000, first: 120) { nodes { body } } }',
    "policy": '{ evaluations(policyId: "POLICY", first: 15) { nodes { body } }'
    ' evaluationCounts(policyId: "POLICY", filter: {amongLatest: 50000}) { judged matched } }',
}


def fill(folder: Path, agents: int, events: int, span_micros: int = SPAN_MICROS) -> None:
    """Makes one real check for each agent, and copies those rows over the span that ends now."""
    with watchbill(folder) as server:
        server.apply(workload.fleet(workload.as_trees(100), agents))
        for number, call in enumerate(workload.requests(agents)):
            server.post("/api/v1/check", {**call, "agent": workload.agent_name(number)})
    start, step = int(time.time() * 1e6) - span_micros, span_micros // events
    at = f"{start} + (round * {agents} + seed.rowid) * {step}"
    with closing(sqlite3.connect(folder / "watchbill.db", isolation_level=None)) as db:
        (trigger,) = db.execute("SELECT sql FROM sqlite_master WHERE name = 'events_lose_keys'").fetchone()
        db.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000;
            DROP TRIGGER events_lose_keys; DELETE FROM event_numbers; DELETE FROM event_ids;
            CREATE TEMP TABLE seed AS SELECT * FROM events WHERE gate IS NOT NULL;
            DELETE FROM events;
            WITH RECURSIVE rounds (round) AS (SELECT 0 UNION ALL SELECT round + 1 FROM rounds LIMIT {events // agents})
            INSERT INTO events (agent_id, number, client_id, kind, at, received_at, body, facts, surroundings, judges, decision, gate)
            SELECT agent_id, round + 1, hex(randomblob(12)), kind, {at}, {at},
                replace(body, json_extract(body, '$.at'), strftime('%Y-%m-%dT%H:%M:%fZ', ({at}) / 1e6, 'unixepoch')),
                facts, surroundings, judges, decision, gate
            FROM rounds CROSS JOIN seed;
            INSERT INTO event_numbers SELECT agent_id, number, seq FROM events ORDER BY 1, 2;
            INSERT INTO event_ids SELECT agent_id, client_id, seq FROM events ORDER BY 1, 2;
            UPDATE event_tail SET indexed_through = (SELECT MAX(seq) FROM events);
            {trigger};
            UPDATE agents SET last_event_number = {events // agents};
            UPDATE policies SET created_at = {start};
        """)
    wait_for_quiet_disk(folder)


def wait_for_quiet_disk(folder: Path) -> None:
    """Otherwise the server's first syncs wait for gigabytes that it did not write.

    A virtual disk goes on working for some time after it has answered a large sync.
    """
    os.sync()
    began = quiet_since = time.monotonic()
    with (folder / "probe").open("wb", buffering=0) as probe:
        while (now := time.monotonic()) < min(quiet_since + QUIET_SECONDS, began + 10 * QUIET_SECONDS):
            probe.write(bytes(4096))
            os.fdatasync(probe.fileno())
            if time.monotonic() - now > SLOW_SYNC_SECONDS:
                print(f"With no server, a sync took {time.monotonic() - now:.3f} s.", file=sys.stderr)
                quiet_since = time.monotonic()
            time.sleep(0.02)


def median_ms(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) * 1e3

    return statistics.median(once() for _ in range(times))


def pages_and_sweep(server: Server) -> str:
    policy = server.call("GET", "/api/v1/policies")["items"][0]["id"]
    root = server.graphql('{ supervisorNamed(name: "bench") { id } }')["supervisorNamed"]["id"]
    queries = {page: query.replace("AGENT", AGENT).replace("POLICY", policy) for page, query in PAGES.items()}
    took = {f"{page} page": median_ms(partial(server.graphql, query), 15) for page, query in queries.items()}
    took["check"] = median_ms(partial(server.post, "/api/v1/check", workload.requests(1)[0]), 15)
    took["sweep"] = median_ms(partial(server.post, f"/api/v1/supervisors/{root}/evaluate"), 5)
    return ", ".join(f"{what} {ms:,.0f} ms" for what, ms in took.items())


def scale() -> None:
    for agents, events in SIZES:
        with scratch() as folder:
            fill(folder, agents, events)
            with watchbill(folder) as server:
                row(f"{agents:,} agents, {events:,} events", pages_and_sweep(server))


def backtest() -> None:
    with scratch() as folder:
        with watchbill(folder) as server:
            time.sleep(5)
            row("Memory, idle and empty", f"{server.megabytes():.0f} MB")
        fill(folder, *SIZES[0])
        floor = figures(BUILT / "watchbill-bench", "read", f"sqlite://{folder}/watchbill.db")
        with watchbill(folder) as server:
            time.sleep(15)
            row("Memory, idle with 1,000 agents", f"{server.megabytes():.0f} MB")
            started = time.perf_counter()
            report = server.post("/api/v1/backtests", {"source": json.dumps(workload.guard(0, WINDOW))})
            seconds, peak = time.perf_counter() - started, server.megabytes("VmHWM")
    agree("how many events were read", report["judged"], floor["events"])
    agree("whether the window matched some and not all", 0 < report["matched"] < report["judged"], True)
    ratio = f"{seconds / floor['seconds']:.1f}× the time"
    row(
        "Backtest of a window, 1,000,000 events",
        f"{seconds:.1f} s, {peak:.0f} MB",
        f"reading alone: {floor['seconds']:.1f} s",
        ratio,
    )


HEALTH = "{ status openTasks agents runningAgents troubledAgents openAlerts pendingApprovals interventionsInFlight }"
WIDE_PAGES = {
    "tree": f"{{ supervisors(first: 500) {{ nodes {{ id parentId name status subtreeHealth {HEALTH} }} }} }}",
    "agents by name": "{ agents(first: 25) { nodes { name status metrics } } }",
    "by anomaly": "{ agents(filter: {sort: ANOMALY, descending: true}, first: 25) { nodes { name status metrics } } }",
    "palette": '{ search(text: "agent-0999") { name } }',
}


def wide_fleet(server: Server) -> None:
    """10,000 agents under 500 supervisors, in three levels."""

    def supervisor(number: int) -> workload.Json:
        agents = [{"name": workload.agent_name(20 * number + place)} for place in range(20)]
        below = range(20 + 24 * (number - 1), 20 + 24 * number) if 0 < number < 20 else range(0)
        children = [*range(1, 20), *range(476, 500)] if number == 0 else below
        return {
            "name": f"unit-{number}",
            "agents": agents,
            "supervisors": [supervisor(child) for child in children],
        }

    server.apply(supervisor(0))
    calls = workload.requests(10_000)
    server.post(
        "/api/v1/events",
        [{**call, "agent": workload.agent_name(n), "kind": "tool_call"} for n, call in enumerate(calls)],
    )


def tree() -> None:
    with scratch() as folder, watchbill(folder) as server:
        wide_fleet(server)
        agree(
            "how many supervisors there are",
            len(server.graphql(WIDE_PAGES["tree"])["supervisors"]["nodes"]),
            500,
        )
        took = (
            f"{page} {median_ms(partial(server.graphql, query), 15):,.0f} ms"
            for page, query in WIDE_PAGES.items()
        )
        row("10,000 agents under 500 supervisors", ", ".join(took))
