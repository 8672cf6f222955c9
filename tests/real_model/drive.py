"""Checks the model, then follows one run of the support desk. Usage: drive.py WATCHBILL REQUEST

scripts/real-model starts the servers, and sets WATCHBILL_URL and WATCHBILL_TOKEN.
"""

import json
import os
import subprocess
import sys
import time
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

Json = dict[str, Any]

CHECK = 'mutation { checkModel(name: "local") { ok message } }'
RUN = """query ($id: UUID!) { run(id: $id) {
    status reason message answer warnings inputTokens outputTokens workingMs
    steps { id kind agent name status input output error inputTokens outputTokens approvalId finishedAt }
} }"""


def graphql(query: str, **variables: str) -> Any:
    request = Request(
        f"{os.environ['WATCHBILL_URL']}/graphql",
        json.dumps({"query": query, "variables": variables}).encode(),
        {"Authorization": f"Bearer {os.environ['WATCHBILL_TOKEN']}", "Content-Type": "application/json"},
    )
    with build_opener(ProxyHandler({})).open(request) as response:
        reply = json.load(response)
    if reply.get("errors"):
        sys.exit(f"The server refused a query: {reply['errors']}")
    return reply["data"]


def print_step(step: Json) -> None:
    is_model = step["kind"] == "MODEL"
    tokens = f" ({step['inputTokens']} tokens in, {step['outputTokens']} out)" if is_model else ""
    print(f"{step['agent']}: {step['kind']} {step['name']} {step['status']}{tokens}")
    for part in ("input", "output", "error"):
        if step[part] is not None:
            print(f"    {part}: {json.dumps(step[part], ensure_ascii=False)}")


def is_refund(step: Json, status: str) -> bool:
    return (step["kind"], step["name"], step["status"]) == ("TOOL", "refund_order", status)


def follow(watchbill: str, run_id: str) -> Json:
    """Prints each step as it ends, and approves held refunds."""
    printed: set[str] = set()
    approved: set[str] = set()
    while True:
        run: Json = graphql(RUN, id=run_id)["run"]
        for step in sorted(run["steps"], key=lambda step: step["finishedAt"] or ""):
            if step["finishedAt"] and step["id"] not in printed:
                printed.add(step["id"])
                print_step(step)
            elif is_refund(step, "WAITING") and step["approvalId"] not in approved:
                approved.add(step["approvalId"])
                print_step(step)
                subprocess.run([watchbill, "approvals", "approve", step["approvalId"]], check=True)
        if run["status"] not in ("RUNNING", "WAITING"):
            return run
        time.sleep(1)


def main(watchbill: str, request: str) -> None:
    check = graphql(CHECK)["checkModel"]
    print(f"checkModel: {'ok' if check['ok'] else check['message']}")

    print(f"Request: {request}")
    start = [watchbill, "run", "-s", "support-desk", "--detach", request]
    run = follow(watchbill, subprocess.check_output(start, text=True).strip())
    print(
        f"{run['status']} after {run['workingMs'] / 1000:.0f} s, "
        f"{run['inputTokens']} tokens in and {run['outputTokens']} out"
    )
    for part in ("reason", "message", "warnings", "answer"):
        if run[part]:
            print(f"    {part}: {run[part]}")

    # A model may say that it refunded an order when it did not.
    if not any(is_refund(step, "SUCCEEDED") for step in run["steps"]):
        sys.exit("Failed: no refund was made.")
    if run["status"] != "COMPLETED":
        sys.exit("Failed: a refund was made, but the run did not complete.")
    print("Passed: a refund was made, and the run completed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
