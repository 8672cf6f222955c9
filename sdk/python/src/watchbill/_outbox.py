"""Events on their way to the server: buffered, batched, and sent in order."""

import asyncio
import contextlib
import copy
import itertools
import threading
import time
import uuid
from collections import deque
from typing import Any, NamedTuple

from . import _background
from ._background import is_set_within, log, running_time
from ._content import Capture, has_content, is_read_by_rules, stand_in, with_json_content
from ._http import Connection, is_passing, pauses, route
from ._values import encode, without_none
from .errors import ApiError, Unreachable

_MAX_BUFFER_BYTES = 32 * 1024 * 1024
# Beyond a full buffer, for messages and calls without their content.
_SPARE_EVENTS = 10_000
_SPARE_BYTES = 8 * 1024 * 1024
_MAX_EVENT_BYTES = 1_000_000
_BATCH_EVENTS = 500
_BATCH_BYTES = 1_000_000
_LINGER = 0.05
# A batch that the server keeps failing on must not hold up the rest for ever.
_MAX_SERVER_FAULTS = 8
_COMPLAIN_EVERY = 60.0


class _Entry(NamedTuple):
    line: bytes
    bare: bytes
    """Without its message or result, if it has one."""


class Outbox:
    def __init__(self, connection: Connection, sender: dict[str, Any], capacity: int) -> None:
        self.dropped = 0
        self.capture = Capture()
        self.has_delivered = asyncio.Event()
        self._connection = connection
        self._sender = sender
        self._capacity = capacity
        self._loop = _background.loop()
        self._lock = threading.RLock()
        # An event leaves only once it has been accepted or given up on.
        self._queue: deque[_Entry] = deque()
        self._bytes = 0
        self._added = self._settled = 0
        self._is_closed = False
        self._failure: ApiError | Unreachable | None = None
        self._complained: dict[str, float] = {}
        self._has_events, self._hurry, self._progress = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def put(self, event: dict[str, Any], *, is_vital: bool = False) -> None:
        """From any thread. It does no I/O and does not raise."""
        try:
            event = {"id": uuid.uuid4().hex, **self._sender, **without_none(event)}
            entry = self._entry(event)
        except Exception as error:
            return self._drop(1, "unwritable", f"it could not be written: {error}")
        with self._lock:
            is_taken, loses_content = is_vital or self._has_room(entry.line), False
            if not is_taken and is_read_by_rules(event):
                is_taken = self._has_room(entry.bare, _SPARE_EVENTS, _SPARE_BYTES)
                entry, loses_content = _Entry(entry.bare, entry.bare), entry.line != entry.bare
            is_taken = is_taken and not self._is_closed
            is_first = not self._queue
            if is_taken:
                self._queue.append(entry)
                self._bytes += len(entry.line)
                self._added += 1
        if not is_taken:
            return self._drop(1, "full", "the agent is closed" if self._is_closed else "the buffer is full")
        if loses_content:
            self._complain("content", "The buffer is full, so messages and results go without their content.")
        if is_first:
            self._loop.call_soon_threadsafe(self._has_events.set)

    def _entry(self, event: dict[str, Any]) -> _Entry:
        if not has_content(event):
            line = _fit(event)
            return _Entry(line, line)
        bare = _fit(stand_in(event))
        if not self.capture.is_off:
            # Whatever is wrong with the content, the event is still reported.
            with contextlib.suppress(Exception):
                line = encode(with_json_content(event))
                if len(line) <= _MAX_EVENT_BYTES:
                    return _Entry(line, bare)
        return _Entry(bare, bare)

    def _has_room(self, line: bytes, spare_events: int = 0, spare_bytes: int = 0) -> bool:
        has_place = len(self._queue) < self._capacity + spare_events
        return has_place and self._bytes + len(line) <= _MAX_BUFFER_BYTES + spare_bytes

    async def beat(self, interval: float) -> None:
        """Heartbeats after the first. They do not pile up while the server is away."""
        last = 1
        while True:
            await asyncio.sleep(interval)
            if self._settled >= last:
                self.put_heartbeat()
                last = self._added

    def put_heartbeat(self) -> None:
        metrics = {"dropped_events": self.dropped} if self.dropped else None
        self.put({"kind": "heartbeat", "metrics": metrics}, is_vital=True)

    async def flush(self, timeout: float) -> bool:
        goal, deadline = self._added, time.monotonic() + timeout
        while self._settled < goal:
            if time.monotonic() >= deadline:
                return False
            self._hurry.set()
            await is_set_within(self._progress, deadline - time.monotonic())
        return True

    async def deliver_all(self) -> None:
        """Waits for every event so far, for as long as the server goes on taking them.

        Otherwise it raises, as a request would: for a failure after `retry_for`, or for silence.
        """
        goal, earlier_failure = self._added, self._failure
        while (settled := self._settled) < goal:
            since, backoff = running_time(), pauses()
            while self._settled == settled:
                waited, failure = running_time() - since, self._failure
                if failure and failure is not earlier_failure and waited >= self._connection.retry_for:
                    # A copy, since many checks may be waiting.
                    raise copy.copy(failure)
                if waited >= self._connection.timeout:
                    raise copy.copy(failure) or Unreachable(f"No answer from {self._connection.url}")
                # A server that is refusing requests is not asked any faster.
                if not isinstance(failure, ApiError):
                    self._hurry.set()
                await is_set_within(self._progress, min(next(backoff), self._connection.timeout - waited))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            unsent = len(self._queue)
        if unsent:
            self._drop(unsent, "closed", "the agent closed before the server took them")
            self._settle(unsent)

    async def send_forever(self) -> None:
        while True:
            while batch := self._next_batch():
                await self._deliver(batch)
                self._settle(len(batch))
            await self._has_events.wait()
            self._has_events.clear()
            await self._pause(_LINGER)

    async def _pause(self, seconds: float) -> None:
        await is_set_within(self._hurry, seconds)
        self._hurry.clear()

    def _next_batch(self) -> list[_Entry]:
        with self._lock:
            entries = list(itertools.islice(self._queue, _BATCH_EVENTS))
        sizes = itertools.accumulate(len(entry.line) for entry in entries)
        fitting = sum(size <= _BATCH_BYTES for size in sizes)
        return entries[: max(fitting, 1)]

    def _settle(self, count: int) -> None:
        with self._lock:
            for _ in range(min(count, len(self._queue))):
                self._bytes -= len(self._queue.popleft().line)
                self._settled += 1
        self._failure = None
        self._progress.set()
        self._progress = asyncio.Event()

    async def _deliver(self, batch: list[_Entry]) -> None:
        faults = 0
        for pause in pauses():
            # The server may have said that it keeps no content while these waited.
            lines = [entry.bare if self.capture.is_off else entry.line for entry in batch]
            body = b"[" + b",".join(lines) + b"]"
            try:
                answer = await self._connection.request("POST", route("events"), body, wait=10, retry_for=0)
            except Unreachable as error:
                self._failure = error
                self._complain("away", f"Events are being kept for later. {error}")
            except ApiError as error:
                self._failure = error if is_passing(error) else None
                faults += error.status == 500
                if error.status == 413 and len(batch) > 1:
                    await self._deliver(batch[: len(batch) // 2])
                    return await self._deliver(batch[len(batch) // 2 :])
                if not is_passing(error) or faults >= _MAX_SERVER_FAULTS:
                    # Their content may be all that is in the way.
                    if lines != [entry.bare for entry in batch]:
                        self._complain("content", f"Events go again without their content. {error}")
                        return await self._deliver([_Entry(entry.bare, entry.bare) for entry in batch])
                    return self._drop(len(batch), error.code, str(error))
            else:
                if "accepted" not in answer:
                    return self._drop(len(batch), "bad_answer", str(self._connection.strange_answer()))
                if answer.get("not_captured"):
                    self.capture.is_off = True
                if rejected := answer.get("rejected"):
                    self._drop(len(rejected), "rejected", rejected[0]["message"])
                return self.has_delivered.set()
            await self._pause(pause)

    def _drop(self, count: int, topic: str, why: str) -> None:
        with self._lock:
            self.dropped += count
        self._complain(topic, f"Dropped {count} event(s), {self.dropped} in all: {why}")

    def _complain(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if topic not in self._complained or now - self._complained[topic] >= _COMPLAIN_EVERY:
            self._complained[topic] = now
            log.warning("Watchbill agent %s: %s", self._sender["agent"], message)


def _fit(event: dict[str, Any]) -> bytes:
    """An event that is too large still counts, with a note in place of its bulk."""
    line = encode(event)
    for field in ("data", "text", "tool"):
        if len(line) <= _MAX_EVENT_BYTES:
            return line
        size = len(encode(event.get(field)))
        if size > _MAX_EVENT_BYTES // 4:
            note = f"[left out: {size} bytes]"
            event[field] = {**event[field], "args": note} if field == "tool" else note
            line = encode(event)
    if len(line) > _MAX_EVENT_BYTES:
        raise ValueError(f"it is over {_MAX_EVENT_BYTES} bytes")
    return line
