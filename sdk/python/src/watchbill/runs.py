"""A run: one request to a supervisor, followed to its end."""

import math
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from ._background import block_on, wait_on
from ._http import LONG_POLL, Connection, route
from ._values import without_none

RunStatus = Literal["RUNNING", "WAITING", "COMPLETED", "BLOCKED", "FAILED", "CANCELLED"]

# A run outlives a restart of the server, so following it should too.
_FOLLOWING_PATIENCE = 12


class RunContext(TypedDict, total=False):
    """What a request comes with."""

    history: Sequence[Mapping[str, str]]
    selected_text: str
    documents: Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Update:
    """A change in a run. `action` is `started`, `step`, `waiting`, `resumed` or `ended`."""

    cursor: str
    action: str
    status: RunStatus
    notice: str
    answer: str | None
    approval_id: str | None
    """The approval that a step has begun to wait for."""
    record: dict[str, Any] = field(repr=False)

    @classmethod
    def _read(cls, record: dict[str, Any]) -> "Update":
        step = record["step"] or {}
        approval_id = step["approval_id"] if step.get("status") == "WAITING" else None
        said = (record[key] for key in ("cursor", "action", "status", "notice", "answer"))
        cursor, action, status, notice, answer = said
        return cls(cursor, action, status, notice, answer, approval_id, record)


class Run:
    """A run as it was last read. `refresh`, `wait`, `cancel` and the end of `updates` read it again."""

    def __init__(self, connection: Connection, record: dict[str, Any]) -> None:
        self._connection = connection
        self._take(record)

    def _take(self, record: dict[str, Any]) -> "Run":
        self.record = record
        """All that `GET /api/v1/runs/ID` gives, such as `steps`, `enactments` and `warnings`."""
        self.id: str = record["id"]
        self.status: RunStatus = record["status"]
        self.answer: str | None = record["answer"]
        self.reason: str | None = record["reason"]
        self.message: str | None = record["message"]
        return self

    def __repr__(self) -> str:
        return (
            f"Run(id={self.id!r}, status={self.status!r}, reason={self.reason!r}, message={self.message!r})"
        )

    @property
    def has_ended(self) -> bool:
        return self.status not in ("RUNNING", "WAITING")

    def refresh(self) -> "Run":
        return block_on(self._refresh())

    async def arefresh(self) -> "Run":
        return await wait_on(self._refresh())

    def wait(self, timeout: float | None = None) -> "Run":
        """Waits for the end, however it ends. After `TimeoutError` the run goes on."""
        return block_on(self._wait(timeout))

    async def await_end(self, timeout: float | None = None) -> "Run":
        return await wait_on(self._wait(timeout))

    def updates(self, after: str | None = None) -> Iterator[Update]:
        """Each change, from the start or after a cursor, up to the end."""
        follower = _Follower(self, after)
        while not follower.is_done:
            yield from block_on(follower.next(LONG_POLL))

    async def aupdates(self, after: str | None = None) -> AsyncIterator[Update]:
        follower = _Follower(self, after)
        while not follower.is_done:
            for update in await wait_on(follower.next(LONG_POLL)):
                yield update

    def cancel(self) -> "Run":
        return block_on(self._cancel())

    async def acancel(self) -> "Run":
        return await wait_on(self._cancel())

    def follow_up(
        self, request: str, *, context: RunContext | None = None, data: Mapping[str, Any] | None = None
    ) -> "Run":
        """Starts the next run of this conversation, for the same user. This one must have ended."""
        return block_on(self._follow_up(request, context, data))

    async def afollow_up(
        self, request: str, *, context: RunContext | None = None, data: Mapping[str, Any] | None = None
    ) -> "Run":
        return await wait_on(self._follow_up(request, context, data))

    async def _refresh(self) -> "Run":
        return self._take(await self._connection.request("GET", route("runs", self.id)))

    async def _cancel(self) -> "Run":
        return self._take(await self._connection.request("POST", route("runs", self.id, "cancel"), {}))

    async def _wait(self, timeout: float | None) -> "Run":
        follower, deadline = (
            _Follower(self, None),
            time.monotonic() + (math.inf if timeout is None else timeout),
        )
        while not self.has_ended:
            await follower.next(min(max(deadline - time.monotonic(), 0), LONG_POLL))
            if not follower.is_done and time.monotonic() >= deadline:
                raise TimeoutError(f"Run {self.id} has not ended within {timeout} s.")
        return self

    async def _follow_up(
        self, request: str, context: RunContext | None, data: Mapping[str, Any] | None
    ) -> "Run":
        user = self.record["user"]
        return await start(
            self._connection, request=request, continues=self.id, user=user, context=context, data=data
        )


class _Follower:
    def __init__(self, run: Run, cursor: str | None) -> None:
        self.is_done = False
        self._run, self._cursor = run, cursor

    async def next(self, wait: float) -> list[Update]:
        run, connection = self._run, self._run._connection
        had_ended = run.has_ended
        page = await connection.request(
            "GET",
            route("runs", run.id, "updates"),
            query=without_none({"after": self._cursor, "wait": wait}),
            wait=wait,
            retry_for=connection.retry_for * _FOLLOWING_PATIENCE,
        )
        updates = [Update._read(item) for item in page["items"]]
        if updates:
            self._cursor = updates[-1].cursor
        self.is_done = had_ended or any(update.action == "ended" for update in updates)
        # With no updates, the cursor may already be past the end.
        if not had_ended and (self.is_done or not updates):
            await run._refresh()
        return updates


async def start(connection: Connection, **fields: object) -> Run:
    # With a key of our own, a retry cannot start a second run.
    body = {"idempotency_key": uuid.uuid4().hex, **without_none(fields)}
    return Run(connection, await connection.request("POST", route("runs"), body))
