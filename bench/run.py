"""Measures Watchbill and its peers side by side. With names, it runs only those parts."""

import sys

import alerts
import gate
import history
import runs
import subscribers

PARTS = {
    "sqlite": gate.against_opa,
    "postgres": gate.against_agent_control,
    "evaluation": gate.against_cedar,
    "alerts": alerts.against_alertmanager,
    "runs": runs.against_langgraph,
    "backtest": history.backtest,
    "subscribers": subscribers.against_one,
    "scale": history.scale,
    "tree": history.tree,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no part `{unknown.pop()}`. There are: {', '.join(PARTS)}.")
    print("| Work | Watchbill | Peer | Ratio |\n|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
