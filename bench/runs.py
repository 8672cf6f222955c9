"""The five-call refund run, beside langgraph-supervisor."""

import sys

from harness import (
    ADMIN_TOKEN,
    BUILT,
    CACHE,
    HERE,
    Server,
    agree,
    figures,
    free_port,
    row,
    scratch,
    watchbill,
)


def set_up(server: Server, far_end: str) -> str:
    save = (
        'mutation($settings: ModelSettingsInput!) { saveModel(name: "instant", settings: $settings) { id } }'
    )
    server.graphql(save, settings={"model": "instant", "baseUrl": far_end})
    parameters = {
        "type": "object",
        "properties": {"order": {"type": "integer"}, "amount": {"type": "number"}},
    }
    tools = {
        name: {"url": f"{far_end}/{name}", "parameters": parameters} for name in ("get_order", "refund_order")
    }
    return server.apply(
        {
            "name": "desk",
            "runs": {},
            "tools": tools,
            "agents": [{"name": "refund", "hosted": {"tools": list(tools)}}],
        }
    )


def against_langgraph() -> None:
    for at_once, runs in ((1, 50), (32, 256)):
        with scratch() as folder:
            with watchbill(folder, sync_ms=0) as server:
                port = free_port()
                desk = set_up(server, f"http://127.0.0.1:{port}")
                syncs = server.syncs()
                ours = figures(
                    BUILT / "watchbill-bench", "runs", server.url, ADMIN_TOKEN, desk, port, at_once, runs
                )
                syncs = server.syncs() - syncs
                ours["answers"] = [server.call("GET", f"/api/v1/runs/{run}")["answer"] for run in ours["ids"]]
            peer = [sys.executable, "-Wignore", HERE / "langgraph_peer.py", folder / "checkpoints.db"]
            theirs = figures(
                *peer, at_once, runs, env={"PYTHONPATH": str(CACHE / "langgraph"), "PYTHONWARNINGS": "ignore"}
            )
        for what in ("answers", "model_calls", "tool_calls"):
            agree(what, ours[what], theirs[what])
        if at_once == 1:
            our, their = ours["p50_ms"], theirs["p50_ms"]
            row(
                "A lone refund run",
                f"{our:.0f} ms, {syncs / runs:.0f} syncs",
                f"LangGraph {their:.0f} ms",
                f"{their / our:.1f}×",
            )
        else:
            our, their = ours["per_second"], theirs["per_second"]
            row(
                f"Refund runs, {at_once} at once",
                f"{our:.0f}/s",
                f"LangGraph {their:.0f}/s",
                f"{our / their:.1f}×",
            )
