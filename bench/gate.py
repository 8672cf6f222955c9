"""Checks over HTTP, beside OPA and Agent Control, and evaluation in process, beside Cedar."""

import json
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import workload
from harness import (
    BUILT,
    CACHE,
    SECONDS,
    Load,
    Server,
    agree,
    figures,
    free_port,
    postgres,
    row,
    scratch,
    serving,
    watchbill,
)

STORED_BEFORE = 100_000
COMPARED = workload.requests(1_000)
UNDER_LOAD = workload.requests(20_000)
CHECK = "/api/v1/check"

Answers = list[list[int]]


def numbers(names: list[str]) -> list[int]:
    return sorted(int(name.removeprefix("rule-")) for name in names)


def stored_events(server: Server) -> int:
    count, after = 0, ""
    while after is not None:
        page = server.call("GET", f"/api/v1/agents?first=500{after}")
        count += sum(agent["event_count"] for agent in page["items"])
        after = page["next"] and f"&after={page['next']}"
    return count


def load_ours(server: Server, policies: int, stored: int = STORED_BEFORE) -> tuple[Answers, Load, Load]:
    server.apply(workload.fleet(workload.as_trees(policies)))
    return load_fleet(server, stored)


def load_fleet(server: Server, stored: int) -> tuple[Answers, Load, Load]:
    """Gives the answers, the load at 64 connections, and the load at one."""
    agent = server.for_agents()
    for _ in range(stored // len(COMPARED)):
        agent.post(
            "/api/v1/events", [{**call, "kind": "tool_call", "id": uuid.uuid4().hex} for call in COMPARED]
        )
    answers = [numbers(agent.post(CHECK, call)["policies"]) for call in COMPARED]
    calls = [{**call, "id": "@id"} for call in UNDER_LOAD]
    warm_up = agent.load(CHECK, calls, seconds=2)
    many, lone = agent.load(CHECK, calls), agent.load(CHECK, calls, connections=1, seconds=3)
    answered = stored + len(COMPARED) + warm_up.requests + many.requests + lone.requests
    agree("whether every answered check is stored", stored_events(server) >= answered, True)
    return answers, many, lone


@cache
def on_sqlite(policies: int) -> tuple[Answers, Load, Load, float]:
    """With the bytes that the file takes for each event."""
    with scratch() as folder:
        with watchbill(folder) as server:
            measured, events = load_ours(server, policies), stored_events(server)
        return (*measured, (folder / "watchbill.db").stat().st_size / events)


def opa(policies: int) -> tuple[Answers, Load]:
    with scratch() as folder:
        port, path = free_port(), "/v1/data/gate/deny"
        (folder / "gate.rego").write_text(workload.as_rego(policies))
        quiet = ["--log-level=error", "--skip-version-check"]
        with serving(
            [CACHE / "opa/bin/opa", "run", "--server", f"--addr=127.0.0.1:{port}", *quiet, "gate.rego"],
            port,
            folder,
        ) as server:
            answers = [sorted(server.post(path, {"input": call})["result"]) for call in COMPARED]
            calls = [{"input": {**call, "id": "@id"}} for call in UNDER_LOAD]
            server.load(path, calls, seconds=2)
            return answers, server.load(path, calls)


def against_opa() -> None:
    for policies in (100, 1_000):
        (answers, ours, *_), (their_answers, theirs) = on_sqlite(policies), opa(policies)
        agree("checks", answers, their_answers)
        row(
            f"Checks on SQLite, {policies:,} policies",
            str(ours),
            f"OPA {theirs}",
            ratio_of(ours, theirs),
        )
    answers, _, lone, disk = on_sqlite(100)
    print(f"{sum(map(bool, answers)) / len(answers):.1%} are denied.", file=sys.stderr)
    row("A lone check on SQLite", f"p50 {lone.p50_ms:.2f} ms, p99 {lone.p99_ms:.2f} ms")
    row("Disk for an event on SQLite", f"{disk:,.0f} bytes")


def in_harder_conditions() -> None:
    answers, usual, *_ = on_sqlite(100)
    for condition, stored, sync_ms in (
        ("syncs of 5 ms", STORED_BEFORE, 5),
        ("ten times the events stored", 10 * STORED_BEFORE, None),
    ):
        with scratch() as folder, watchbill(folder, sync_ms=sync_ms) as server:
            same, ours, _ = load_ours(server, 100, stored)
        agree("checks", same, answers)
        row(f"Checks with {condition}", str(ours), f"without: {usual}", ratio_of(ours, usual))


def ratio_of(ours: Load, theirs: Load) -> str:
    return f"{ours.per_second / theirs.per_second:.2f}×"


def add_window_and_budget(server: Server, agents: int) -> None:
    """Neither is ever reached, so the answers stay the same."""
    window = workload.guard(100, workload.window("1h"))
    root = server.apply(workload.fleet([*workload.as_trees(100), window], agents))
    calls = {"target_type": "SUPERVISOR", "target_id": root, "measure": "CALLS", "period": "MONTH"}
    server.post("/api/v1/budgets", {**calls, "limit": 10**9})


def with_window_and_budget() -> None:
    answers, usual, *_ = on_sqlite(100)
    with scratch() as folder, watchbill(folder) as server:
        add_window_and_budget(server, workload.AGENTS)
        same, ours, _ = load_fleet(server, STORED_BEFORE)
    agree("checks", same, answers)
    row("Checks with a window and a root budget", str(ours), f"without: {usual}", ratio_of(ours, usual))


def on_two_nodes() -> None:
    calls = [
        {**call, "agent": workload.agent_name(n % 100), "id": "@id"} for n, call in enumerate(UNDER_LOAD)
    ]
    with (
        scratch() as folder,
        postgres() as database,
        watchbill(folder, database) as first,
        watchbill(folder, database) as second,
    ):
        add_window_and_budget(first, 100)
        one = first.for_agents()
        nodes = [one, Server(second.port, second.pid, folder, one.token)]
        for _ in range(9):
            one.post("/api/v1/events", [{**call, "kind": "tool_call", "id": None} for call in calls[:10_000]])

        def both(seconds: int) -> list[Load]:
            with ThreadPoolExecutor() as pool:
                return list(pool.map(lambda node: node.load(CHECK, calls, 32, seconds), nodes))

        loads = [one.load(CHECK, calls, seconds=3), alone := one.load(CHECK, calls), *both(3), *both(SECONDS)]
        answered = 90_000 + sum(load.requests for load in loads)
        agree("whether every answered check is stored", stored_events(first) >= answered, True)
    rate, p99 = sum(load.per_second for load in loads[-2:]), max(load.p99_ms for load in loads[-2:])
    two = Load(0, rate, 0, p99)
    row("The same on PostgreSQL, over two nodes", str(two), f"one node: {alone}", ratio_of(two, alone))


def agent_control(folder: Path, database: str) -> tuple[Answers, Load]:
    port, python, path = free_port(), CACHE / "python3.12/bin/python", "/api/v1/evaluation"
    env = {
        "PYTHONPATH": str(CACHE / "agent-control"),
        "AGENT_CONTROL_DB_URL": database.replace("postgresql:", "postgresql+psycopg:"),
        "AGENT_CONTROL_HOST": "127.0.0.1",
        "AGENT_CONTROL_PORT": str(port),
        "AGENT_CONTROL_OBSERVABILITY_ENABLED": "false",
        "AGENT_CONTROL_ACCESS_LOG": "false",
    }
    subprocess.run(
        [python, CACHE / "agent-control/bin/agent-control-migrate"], env=env, check=True, capture_output=True
    )
    with serving([python, CACHE / "agent-control/bin/agent-control-server"], port, folder, env=env) as server:
        policy = server.call("PUT", "/api/v1/policies", {"name": "bench"})["policy_id"]
        for control in workload.as_controls(100):
            made = server.call("PUT", "/api/v1/controls", control)["control_id"]
            server.post(f"/api/v1/policies/{policy}/controls/{made}")
        for name in map(workload.agent_name, range(workload.AGENTS)):
            server.post("/api/v1/agents/initAgent", {"agent": {"agent_name": name}, "steps": []})
            server.post(f"/api/v1/agents/{name}/policies/{policy}")
        matches = [server.post(path, workload.as_step(call))["matches"] or [] for call in COMPARED]
        answers = [numbers([match["control_name"] for match in matched]) for matched in matches]
        steps = map(workload.as_step, UNDER_LOAD)
        return answers, server.load(path, steps, seconds=2 * SECONDS, may_fail=True)


def against_agent_control() -> None:
    with scratch() as folder, postgres() as database, watchbill(folder, database) as server:
        answers, ours, lone = load_ours(server, 100)
    with scratch() as folder, postgres() as database:
        their_answers, theirs = agent_control(folder, database)
    # It stops at the first control that denies.
    agree("checks", [bool(each) for each in answers], [bool(each) for each in their_answers])
    of_sqlite = ours.per_second / on_sqlite(100)[1].per_second
    ratios = f"{ours.per_second / theirs.per_second:.0f}×; {of_sqlite:.2f}× SQLite"
    row("Checks on PostgreSQL, 100 policies", str(ours), f"Agent Control {theirs}", ratios)
    row("A lone check on PostgreSQL", f"p50 {lone.p50_ms:.2f} ms, p99 {lone.p99_ms:.2f} ms")


def against_cedar() -> None:
    with scratch() as folder:

        def given(policies: object) -> Path:
            (folder / "workload.json").write_text(json.dumps({"policies": policies, "requests": COMPARED}))
            return folder / "workload.json"

        theirs = figures(CACHE / "cedar/release/cedar-peer", given(workload.as_cedar(1_000)))
        for form, policies in (("trees", workload.as_trees(1_000)), ("CEL", workload.as_cel(1_000))):
            ours = figures(BUILT / "watchbill-bench", "evaluate", given(policies))
            agree("evaluations", ours["answers"], theirs["answers"])
            ratio = f"{theirs['micros'] / ours['micros']:.0f}×"
            row(
                f"In process, 1,000 policies as {form}",
                f"{ours['micros']:.1f} µs",
                f"Cedar {theirs['micros']:.0f} µs",
                ratio,
            )
