"""Asks the gate about a model call, or about a tool call, which it waits for while that is held."""

import asyncio
import contextlib
import json
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from ._background import Jobs, log
from ._content import Capture, wants_content
from ._http import LONG_POLL, Connection, route
from ._names import digest
from ._pause import Pause
from ._stops import KnownStops
from ._values import without_none
from .errors import ApiError, Denied, Stopped, Unreachable, WatchbillError
from .permit import HeldCall, Permit

# A held call is worth more patience, so that a restart of the server does not undo a person's work.
_HELD_PATIENCE = 12
_WITHDRAW_FOR = 600.0
_ALREADY_USED = "This call has been let through once already, and is not made again."


@dataclass
class Call:
    tool: str
    args: dict[str, Any]
    conversation: str | None
    timeout: float | None = None
    allow_if_unreachable: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    resumable: bool = False
    """Another process may ask under the same id, so a hold is left standing."""
    waits: bool = True
    """Or else a hold raises `Held`."""
    pause: Pause | None = None
    """Set if it was allowed earlier and has paused."""
    omitted: dict[str, Any] = field(default_factory=dict, repr=False)
    """Arguments that are not sent."""
    labels: dict[str, str] | None = None

    @property
    def fingerprint(self) -> str:
        # Sorted, since a database may give a saved call's keys back in another order.
        return digest(json.dumps([self.tool, self.args], sort_keys=True))


class Held(WatchbillError):
    def __init__(self, notice: HeldCall) -> None:
        super().__init__(notice["reason"])
        self.notice = notice


def _notice(call: Call, answer: dict[str, Any]) -> HeldCall:
    return {
        "approval_id": answer["approval_id"],
        "reason": answer["reason"],
        "policies": answer["policies"],
        "tool": call.tool,
        "args": {**call.args, **call.omitted},
    }


def checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not timeout >= 0:
        raise ValueError("timeout must be a number of seconds, from 0")
    return timeout


class Gate:
    """`deliver_events` is awaited before each question, so that none overtakes an event that it depends on."""

    def __init__(
        self,
        connection: Connection,
        sender: dict[str, Any],
        report: Callable[..., None],
        deliver_events: Callable[[], Awaitable[None]],
        stops: KnownStops,
        capture: Capture,
    ) -> None:
        self._connection = connection
        self._sender = sender
        self._report = report
        self._deliver_events = deliver_events
        self._stops = stops
        self._capture = capture
        self._asking, self._tidying = Jobs(), Jobs()
        self._is_closed = False

    async def ask(self, call: Call) -> Permit:
        try:
            if not self._is_closed:
                asking = self._carry_on(call, call.pause) if call.pause else self._ask(call)
                return await self._asking.start(asking)
        except asyncio.CancelledError:
            if not self._is_closed:
                raise
        raise Denied(call.tool, "The agent has been closed.", "CLOSED")

    async def peek(self, call: Call) -> HeldCall | None:
        """Whether the call is held. Any other answer is left for `ask` to fetch again."""
        if self._is_closed:
            raise Denied(call.tool, "The agent has been closed.", "CLOSED")
        await self._deliver_events()
        answer = await self._post(call, 0, self._connection.retry_for)
        return _notice(call, answer) if answer["verdict"] == "pending" else None

    async def ask_model(
        self, model: str | None, conversation: str | None, allow_if_unreachable: bool = False
    ) -> None:
        await self._ask_model(model, conversation, allow_if_unreachable)

    async def _ask_model(
        self, model: str | None, conversation: str | None, allow_if_unreachable: bool
    ) -> dict[str, Any]:
        """The answer, which is empty if the call goes ahead without one."""
        agent = self._sender["agent"]
        if self._is_closed:
            raise Stopped(agent, "The agent has been closed.", "CLOSED")
        body = without_none({**self._sender, "model": model, "conversation": conversation})
        try:
            await self._deliver_events()
            answer: dict[str, Any] = await self._connection.request("POST", route("model-check"), body)
            if answer.get("verdict") not in ("allow", "deny") or "status" not in answer:
                raise self._connection.strange_answer()
        except (ApiError, Unreachable) as error:
            is_away = isinstance(error, Unreachable)
            if is_away and allow_if_unreachable and not self._stops.covers(None):
                log.warning("Watchbill is letting a model call go ahead unchecked. %s", error)
                return {}
            reason = f"The model call could not be checked. {error}"
            raise Stopped(agent, reason, "UNREACHABLE" if is_away else "ERROR") from error
        self._stops.note_answer(None, answer)
        self._capture.note_answer(answer)
        if answer["verdict"] == "deny":
            raise Stopped(agent, answer["reason"], answer["cause"], answer["status"])
        return answer

    async def close(self, timeout: float) -> None:
        """Withdraws the calls that are still held."""
        self._is_closed = True
        self._asking.cancel()
        await self._asking.finish(timeout / 2)
        await self._tidying.finish(timeout / 2)
        self._tidying.cancel()

    async def _ask(self, call: Call) -> Permit:
        first: asyncio.Task[dict[str, Any]] | None = None
        answer: dict[str, Any] | None = None
        try:
            await self._deliver_events()
            # The first question does not wait, so that we know of a hold before the server can go away.
            first = self._tidying.start(self._post(call, 0, self._connection.retry_for))
            answer = await asyncio.shield(first)
            if answer["verdict"] == "pending":
                if not call.waits:
                    raise Held(_notice(call, answer))
                answer = await self._sit_out(call, answer)
            return await self._conclude(call, answer)
        except asyncio.CancelledError:
            if first and not call.resumable:
                self._tidying.start(self._withdraw(call, after=first))
            raise
        except (ApiError, Unreachable) as error:
            is_away = isinstance(error, Unreachable)
            # In another process, a resumable call may be known to be held.
            may_be_held = answer is not None or call.resumable
            if may_be_held or (first and isinstance(error, Unreachable) and error.may_have_arrived):
                self._tidying.start(self._withdraw(call))
            if (
                is_away
                and call.allow_if_unreachable
                and not may_be_held
                and not self._stops.covers(call.tool)
            ):
                log.warning("Watchbill is letting %s go ahead unchecked. %s", call.tool, error)
                return Permit(call.tool, call.args, None, call.conversation, self._report)
            reason = f"The call could not be checked. {error}"
            approval_id = answer.get("approval_id") if answer else None
            raise Denied(call.tool, reason, "UNREACHABLE" if is_away else "ERROR", (), approval_id) from error

    async def _carry_on(self, call: Call, pause: Pause) -> Permit:
        """Raises `Stopped` before it uses the pause up, so that the run can be resumed once the stop is over."""
        goes_ahead = call.allow_if_unreachable and not call.resumable
        answer = await self._ask_model(None, pause.conversation, goes_ahead)
        try:
            if not await self._is_first_to_use(pause.ticket):
                raise Denied(call.tool, _ALREADY_USED, "ALREADY_USED", approval_id=pause.approval_id)
        except (ApiError, Unreachable) as error:
            is_away = isinstance(error, Unreachable)
            if not (is_away and goes_ahead):
                reason = f"{call.tool} could not be resumed. {error}"
                raise Stopped(self._sender["agent"], reason, "UNREACHABLE" if is_away else "ERROR") from error
        return Permit(
            call.tool,
            call.args if pause.edit is None else pause.edit,
            pause.check_id,
            pause.conversation,
            self._report,
            pause.edit is not None,
            pause.approval_id,
            _is_result_wanted=wants_content(answer),
            _omitted=call.omitted,
            _seconds_before=pause.seconds_run,
        )

    async def _post(self, call: Call, wait: float, retry_for: float) -> dict[str, Any]:
        body = {
            "agent": self._sender["agent"],
            "supervisor": self._sender.get("supervisor"),
            "id": call.id,
            "conversation": call.conversation,
            "tool": {"name": call.tool, "args": call.args},
            "wait": wait,
            **({"labels": call.labels} if call.labels else {}),
        }
        answer: dict[str, Any] = await self._connection.request(
            "POST", route("check"), body, wait=wait, retry_for=retry_for
        )
        if answer.get("id") != call.id or answer.get("verdict") not in ("allow", "deny", "pending"):
            raise self._connection.strange_answer()
        self._stops.note_answer(call.tool, answer)
        self._capture.note_answer(answer)
        return answer

    async def _sit_out(self, call: Call, answer: dict[str, Any]) -> dict[str, Any]:
        log.warning(
            "Watchbill is holding %s for approval %s: %s", call.tool, answer["approval_id"], answer["reason"]
        )
        deadline = time.monotonic() + (math.inf if call.timeout is None else call.timeout)
        while answer["verdict"] == "pending":
            left = deadline - time.monotonic()
            if left <= 0:
                withdrawal = self._tidying.start(self._withdraw(call))
                await asyncio.wait([withdrawal], timeout=max(self._connection.retry_for, 1))
                reason = f"Nobody approved it within {call.timeout:g} s."
                raise Denied(call.tool, reason, "TIMEOUT", answer["policies"], answer["approval_id"])
            patience = min(left, self._connection.retry_for * _HELD_PATIENCE)
            answer = await self._post(call, min(left, LONG_POLL), patience)
        return answer

    async def _conclude(self, call: Call, answer: dict[str, Any]) -> Permit:
        approval_id, cause = answer["approval_id"], answer["cause"]
        if answer["verdict"] == "deny":
            reason = _ALREADY_USED if cause == "ALREADY_USED" else answer["reason"]
            raise Denied(call.tool, reason, cause, answer["policies"], approval_id)
        if call.resumable and not await self._is_first_to_use(call.id):
            raise Denied(call.tool, _ALREADY_USED, "ALREADY_USED", answer["policies"], approval_id)
        args = answer["args"] if answer["edited"] else call.args
        return Permit(
            call.tool,
            args,
            call.id,
            call.conversation,
            self._report,
            answer["edited"],
            approval_id,
            _is_result_wanted=wants_content(answer),
            _omitted=call.omitted,
        )

    async def _is_first_to_use(self, id: str) -> bool:
        """The gate repeats an allow for a minute, to any process. An event's id is accepted only once."""
        claim = {**self._sender, "kind": "heartbeat", "id": f"using-{id}"}
        answer = await self._connection.request("POST", route("events"), claim)
        return bool(answer["accepted"])

    async def _withdraw(self, call: Call, after: asyncio.Task[Any] | None = None) -> None:
        if after is not None:
            # Or the withdrawal could overtake the check.
            await asyncio.wait([after])
        with contextlib.suppress(Unreachable):
            try:
                query = {"agent": self._sender["agent"]}
                await self._connection.request(
                    "DELETE", route("check", call.id), query=query, retry_for=_WITHDRAW_FOR
                )
            except ApiError as error:
                if error.status != 404 and error.status != 409:
                    log.warning("Watchbill could not withdraw a call of %s: %s", call.tool, error)
