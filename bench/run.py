"""Measures Watchbill and its peers side by side. With names, it runs only those parts."""

import sys

import alerts
import conversations
import gate
import history
import proxy
import runs
import soak
import stalls
import subscribers

PARTS = {
    "sqlite": gate.against_opa,
    "postgres": gate.against_agent_control,
    "windowed": gate.with_window_and_budget,
    "nodes": gate.on_two_nodes,
    "harder": gate.in_harder_conditions,
    "conversations": conversations.against_plain,
    "import": conversations.an_import,
    "proxy": proxy.against_gateways,
    "evaluation": gate.against_cedar,
    "alerts": alerts.against_alertmanager,
    "runs": runs.against_langgraph,
    "backtest": history.backtest,
    "subscribers": subscribers.against_one,
    "scale": history.scale,
    "tree": history.tree,
    "stalls": stalls.all_of_them,
    "day": stalls.a_day_in_shadow,
}
# It runs only when it is named, since it takes half an hour.
LONG_PARTS = {"soak": soak.memory}

if __name__ == "__main__":
    known = PARTS | LONG_PARTS
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no part `{unknown.pop()}`. There are: {', '.join(known)}.")
    print("| Work | Watchbill | Peer | Ratio |\n|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or PARTS:
        known[name]()
