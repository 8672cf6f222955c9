"""The stops that this process has been told of. They go on holding while the server is away."""

from collections.abc import Mapping
from typing import Any

_HELD_STATUSES = ("PAUSED", "QUARANTINED", "TERMINATED")


class KnownStops:
    """A `tool` of None stands for model calls."""

    def __init__(self) -> None:
        self._is_agent_held = False
        # A halt may be for one tool, and a budget may count only tool calls.
        self._stopped: set[str | None] = set()

    def note_status(self, status: str) -> None:
        self._is_agent_held = status in _HELD_STATUSES

    def note_answer(self, tool: str | None, answer: Mapping[str, Any]) -> None:
        if answer["verdict"] != "deny":
            self._is_agent_held = False
            self._stopped.discard(tool)
        elif answer.get("cause") == "AGENT_STATUS":
            self._is_agent_held = True
        elif answer.get("cause") in ("HALTED", "BUDGET"):
            self._stopped.add(tool)

    def covers(self, tool: str | None) -> bool:
        return self._is_agent_held or tool in self._stopped
