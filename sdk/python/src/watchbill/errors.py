"""Everything that the SDK raises, apart from `TypeError` and `ValueError` for bad arguments."""

from collections.abc import Mapping, Sequence
from typing import Any


class WatchbillError(Exception):
    """The base of the SDK's errors."""


class Denied(WatchbillError):
    """The call was not made.

    `cause` is the gate's (`POLICY`, `REJECTED`, `HALTED`, ...) or the SDK's own: `UNREACHABLE`,
    `ERROR`, `TIMEOUT`, `BAD_EDIT`, `CHANGED` or `CLOSED`.
    """

    def __init__(
        self,
        tool: str,
        reason: str,
        cause: str,
        policies: Sequence[str] = (),
        approval_id: str | None = None,
    ) -> None:
        super().__init__(tool, reason, cause, policies, approval_id)
        self.tool = tool
        self.reason = reason
        self.cause = cause
        self.policies = tuple(policies)
        self.approval_id = approval_id

    def __str__(self) -> str:
        return f"Watchbill denied {self.tool}: {self.reason}"


class Stopped(WatchbillError):
    """The agent may not call a model now, so its run must end.

    `cause` is the gate's (`BUDGET`, `HALTED` or `AGENT_STATUS`) or the SDK's own: `UNREACHABLE`, `ERROR`
    or `CLOSED`. `status` is the agent's, such as `PAUSED`, if the server answered.
    """

    def __init__(self, agent: str, reason: str, cause: str, status: str | None = None) -> None:
        super().__init__(agent, reason, cause, status)
        self.agent = agent
        self.reason = reason
        self.cause = cause
        self.status = status

    def __str__(self) -> str:
        return f"Watchbill stopped {self.agent}: {self.reason}"


class ApiError(WatchbillError):
    """The server refused a request. `code` and `details` are those of its answer."""

    def __init__(
        self, status: int, code: str, message: str, details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(status, code, message, details)
        self.status = status
        self.code = code
        self.message = message
        self.details = dict(details or {})

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Unreachable(WatchbillError):
    """The server gave no answer, or it or a proxy said that it is unavailable."""

    may_have_arrived = True


class UngatedTool(WatchbillError):
    """An agent has a tool whose calls an adapter cannot stop."""


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text[:2000]}" if text else type(error).__name__
