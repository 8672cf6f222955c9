"""Checks that read their conversation, beside checks that do not, and an import of chat logs."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import workload
from harness import ADMIN_TOKEN, BUILT, Load, Server, agree, row, scratch, watchbill
from workload import Json

CHECK = "/api/v1/check"
PLAIN = "tool.name == 'refund' && tool.args.order < 0"
# The order that is refunded was looked up last, so that every call is read.
OVER_RESULTS = """tool.name == 'refund' && !conversation.calls.exists(c,
    c.name == 'get_order' && c.result.order == tool.args.order && c.result.paid >= tool.args.amount)"""
IMPORTED = 10_000


def order(number: int, lines: int = 10) -> Json:
    """About 60 bytes a line."""
    items = [
        {"sku": f"item-{number}-{line}", "name": "A thing for sale", "price": 10} for line in range(lines)
    ]
    return {"order": number, "paid": 100, "items": items}


def within(conversation: int, tool: str, **args: int) -> Json:
    agent = workload.agent_name(conversation)
    return {"agent": agent, "conversation": f"c-{conversation}", "tool": {"name": tool, "args": args}}


def fill(server: Server, condition: str, conversations: int, calls: int, lines: int = 10) -> list[Json]:
    """Gives a check for each conversation."""
    server.apply({**workload.fleet([workload.guard(0, condition)], conversations), "capture": "content"})
    for call in range(calls):
        done = {"kind": "tool_call", "ok": True, "result": order(call, lines)}
        server.post(
            "/api/v1/events", [within(n, "get_order", order=call) | done for n in range(conversations)]
        )
    agree(
        "a refund of no order", server.post(CHECK, within(0, "refund", order=-1, amount=1))["verdict"], "deny"
    )
    return [within(n, "refund", order=calls - 1, amount=1) for n in range(conversations)]


def median_ms(server: Server, checks: list[Json]) -> float:
    took = []
    for check in checks:
        began = time.perf_counter()
        answer = server.post(CHECK, check)
        took.append(time.perf_counter() - began)
        agree("a refund", answer["verdict"], "allow")
        server.post(
            "/api/v1/events",
            {"agent": check["agent"], "kind": "tool_call", "check": answer["id"], "ok": True},
        )
    return statistics.median(took) * 1e3


def lone(condition: str, calls: int) -> tuple[float, float]:
    """A conversation's next check, and its first one after a restart."""
    with scratch() as folder:
        with watchbill(folder) as server:
            checks = fill(server, condition, min(200, 16_000 // calls), calls)
            usual = statistics.median(median_ms(server, checks) for _ in range(5))
        with watchbill(folder) as server:
            return usual, median_ms(server, checks)


def busy(condition: str, lines: int) -> Load:
    """It is short, since each check lengthens its conversation."""
    with scratch() as folder, watchbill(folder) as server:
        checks = [check | {"id": "@id"} for check in fill(server, condition, 1_000, 50, lines)]
        agent = server.for_agents()
        agent.load(CHECK, checks, seconds=2)
        return agent.load(CHECK, checks, seconds=3)


def against_plain() -> None:
    plain, plain_first = lone(PLAIN, 50)
    for calls in (50, 200, 800):
        usual, first = lone(OVER_RESULTS, calls)
        row(
            f"A lone check that reads {calls} calls",
            f"{usual:.2f} ms",
            f"{plain:.2f} ms",
            f"{usual / plain:.1f}×",
        )
        row(
            "The first after a restart",
            f"{first:.2f} ms",
            f"{plain_first:.2f} ms",
            f"{first / plain_first:.1f}×",
        )
    under_load()


def under_load() -> None:
    # The longer results are more than the server's cache of conversations holds.
    for lines in (1, 10):
        ours, plain = busy(OVER_RESULTS, lines), busy(PLAIN, lines)
        work = f"Checks that read 50 results of {len(json.dumps(order(10, lines)))} bytes"
        row(work, str(ours), str(plain), f"{ours.per_second / plain.per_second:.2f}×")


def write_logs(path: Path) -> None:
    with path.open("w") as file:
        for number in range(IMPORTED):
            messages: list[Json] = [{"role": "user", "content": f"Please refund order {number}."}]
            for call in range(15):
                function = {"name": "get_order", "arguments": json.dumps({"order": number + call})}
                messages.append({"role": "assistant", "tool_calls": [{"id": "1", "function": function}]})
                messages.append(
                    {"role": "tool", "tool_call_id": "1", "content": json.dumps(order(number + call))}
                )
            outcome = "FAILED" if number % 3 else "SUCCEEDED"
            print(
                json.dumps({"id": f"c-{number}", "agent": "desk", "outcome": outcome, "messages": messages}),
                file=file,
            )


def an_import() -> None:
    with scratch() as folder, watchbill(folder) as server:
        write_logs(logs := folder / "logs.jsonl")
        env, began = {"WATCHBILL_URL": server.url, "WATCHBILL_TOKEN": ADMIN_TOKEN}, time.perf_counter()
        command = [str(BUILT / "watchbill"), "conversations", "import", "--json", str(logs)]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            usage = os.wait4(process.pid, 0)[2]
            took, said = time.perf_counter() - began, process.communicate()[0]
        agree("how many are imported", json.loads(said)["imported"], IMPORTED)
        while (server.graphql("{ riskModel { whole { failed } } }")["riskModel"]["whole"]["failed"]) == 0:
            time.sleep(1)
        memory = f"the command {usage.ru_maxrss * 1024 / 1e6:.0f} MB, the server {server.megabytes('VmHWM'):.0f} MB"
        row(
            f"Importing {IMPORTED:,} conversations, {logs.stat().st_size / 1e6:.0f} MB",
            f"{took:.0f} s; {memory}",
        )
