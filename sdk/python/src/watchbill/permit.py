"""Leave to make one call and the report of how it went, or the notice that it is held."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, TypedDict

from ._pause import Pause
from .errors import Denied, WatchbillError


class HeldCall(TypedDict):
    """A call that waits for a person, while its run is suspended."""

    approval_id: str
    reason: str
    policies: list[str]
    tool: str
    args: dict[str, Any]


@dataclass(eq=False)
class Permit:
    """Make the call inside `with permit:`, once, with `permit.args`."""

    tool: str
    args: dict[str, Any]
    """As JSON: those that were asked about, unless `edited`."""
    check_id: str | None
    """None if the server was unreachable, and the tool is one that goes ahead then."""
    conversation: str | None
    _report: Callable[..., None] = field(repr=False)
    edited: bool = False
    approval_id: str | None = None
    ok: bool | None = True
    """What will be reported. An exception makes it False, and so can you."""
    result: Any = field(default=None, repr=False)
    """Set it to what the tool returned. It is reported where the server keeps content."""
    _is_result_wanted: bool = field(default=False, repr=False)
    _omitted: dict[str, Any] = field(default_factory=dict, repr=False)
    _began: float | None = field(default=None, repr=False)
    _is_reported: bool = field(default=False, repr=False)
    _seconds_before: float = field(default=0, repr=False)
    _pause: Pause | None = field(default=None, repr=False)

    @property
    def _all_args(self) -> dict[str, Any]:
        """With those that an adapter kept from the server, which no edit can change."""
        return {**self.args, **self._omitted}

    def __enter__(self) -> "Permit":
        if self._began is not None or self._is_reported:
            raise WatchbillError(f"This permit for {self.tool} has been used. Check again.")
        self._began = time.perf_counter() - self._seconds_before
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self.report()
        else:
            self.ok = False
            self.report(error=kind.__name__)

    def _put_off(self, fingerprint: str) -> Pause | None:
        """Leaves the report to whoever carries the call on. An unchecked call has nothing to carry on under."""
        self.ok = None
        if self.check_id is None or self._began is None:
            self.report()
            return None
        self._is_reported = True
        edit, seconds = self.args if self.edited else None, time.perf_counter() - self._began
        self._pause = Pause(fingerprint, self.check_id, self.approval_id, self.conversation, edit, seconds)
        return self._pause

    def refuse(self, cause: str, reason: str) -> Denied:
        """Reports that the call was allowed and yet not made, and gives the error to raise."""
        self.ok = False
        self.report(not_made=cause)
        return Denied(self.tool, reason, cause, approval_id=self.approval_id)

    def report(self, **data: object) -> None:
        """Reports the result now. Only the first report counts."""
        if self._is_reported:
            return
        self._is_reported = True
        tool: dict[str, Any] = {"name": self.tool}
        if self.check_id is None:
            tool["args"], data["unchecked"] = self.args, True
        self._report(
            "tool_call",
            check=self.check_id,
            tool=tool,
            conversation=self.conversation,
            ok=self.ok,
            result=self.result if self._is_result_wanted else None,
            # If the server keeps content after all, a rule must not take this for a call that returned nothing.
            cut=True if self.result is not None and not self._is_result_wanted else None,
            duration_ms=None if self._began is None else round((time.perf_counter() - self._began) * 1000, 3),
            data=data or None,
        )
