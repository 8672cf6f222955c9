"""Commands from the server: collected, performed once each, and reported."""

import asyncio
import contextlib
import contextvars
import functools
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._background import Jobs, call_handler, log
from ._http import LONG_POLL, Connection, is_passing, pauses, route
from ._stops import KnownStops
from ._wrap import take_steering
from .errors import ApiError, Unreachable, describe

CommandType = Literal[
    "AGENT_PAUSE",
    "AGENT_RESUME",
    "AGENT_QUARANTINE",
    "AGENT_RELEASE",
    "AGENT_RESTART",
    "AGENT_TERMINATE",
    "AGENT_STEER",
]

_LIFTED_BY = {"AGENT_PAUSE": "AGENT_RESUME", "AGENT_QUARANTINE": "AGENT_RELEASE"}
# A command may be waiting when the program starts, before it has got to its handlers.
_START_UP = 2.0
_REMEMBERED = 1000
_MAX_STEERING = 100
_REPORT_FOR = 20.0
_POLL_ARRIVES_IN = 0.1
_LOOK_FOR_LISTENER_EVERY = 0.1


@dataclass(frozen=True)
class Command:
    type: str
    reason: str
    details: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    """None for a hold that was placed or lifted while this process was away."""

    @classmethod
    def _read(cls, item: dict[str, Any]) -> "Command":
        return cls(item["intervention_type"], item["reason"], item["action_details"], item["id"])

    @property
    def message(self) -> str:
        """A steer's text."""
        return str(self.details.get("message") or self.reason)


class Steering:
    """Operators' messages, kept for the model's next call."""

    def __init__(self) -> None:
        self.is_wanted = False
        self._messages: deque[str] = deque()

    @property
    def _is_waiting(self) -> bool:
        return bool(self._messages)

    def listen(self) -> None:
        """Accepts steering from now on. Until then, a steer with no handler is reported as failed."""
        self.is_wanted = True

    def take(self) -> list[str]:
        """The messages that have come since the last take."""
        self.listen()
        taken = []
        try:
            while True:
                taken.append(self._messages.popleft())
        except IndexError:
            return taken

    def _keep(self, message: str) -> tuple[bool, str]:
        if len(self._messages) >= _MAX_STEERING:
            return False, f"{_MAX_STEERING} earlier messages are still waiting for a model call."
        self._messages.append(message)
        return True, "Kept for the model's next call."

    def _forget(self, message: str) -> None:
        with contextlib.suppress(ValueError):
            self._messages.remove(message)


@dataclass(frozen=True)
class Handler:
    function: Callable[[Command], Any]
    loop: asyncio.AbstractEventLoop | None


class Executor:
    def __init__(
        self,
        connection: Connection,
        sender: dict[str, Any],
        handlers: dict[str, Handler],
        steering: Steering,
        stops: KnownStops,
    ) -> None:
        self._connection = connection
        self._sender = sender
        self._handlers = handlers
        self._steering = steering
        self._stops = stops
        self._results: dict[str, tuple[bool, str]] = {}
        self._holds: set[str] = set()
        self._performing = Jobs()
        self._started = time.monotonic()
        self._polled = 0.0

    async def serve(self, registered: asyncio.Event) -> None:
        await registered.wait()
        wait, backoff, complaint = 0.0, pauses(5), None
        while True:
            try:
                delivery = await self._poll(wait)
            except (ApiError, Unreachable) as error:
                if not is_passing(error) and complaint != (complaint := str(error)):
                    log.warning("Watchbill agent %s gets no commands: %s", self._sender["agent"], error)
                wait = 0
                await asyncio.sleep(next(backoff))
                continue
            backoff = pauses(5)
            self._stops.note_status(delivery["agent_status"])
            # Shielded, so that a handler which ends the program still has its result reported.
            await asyncio.shield(self._performing.start(self._follow(delivery)))
            # The status is as old as the commands, so after any it is read again at once.
            wait = 0 if delivery["items"] else LONG_POLL

    async def serve_wrap(self, socket: str) -> None:
        # wrap steers its newest connection, so a process with no use for steering must not open one.
        while not (self._steering.is_wanted or "AGENT_STEER" in self._handlers):
            await asyncio.sleep(_LOOK_FOR_LISTENER_EVERY)
        await take_steering(
            socket,
            lambda item: self._perform(Command._read(item)),
            lambda item: self._steering._forget(Command._read(item).message),
        )

    async def finish(self, timeout: float) -> None:
        await self._performing.finish(timeout)
        # A poll that reached the server after the sign-off would bring this instance back to life.
        await asyncio.sleep(self._polled + _POLL_ARRIVES_IN - time.monotonic())

    async def _poll(self, wait: float) -> Any:
        self._polled = time.monotonic()
        path = route("agents", self._sender["agent"], "commands")
        query = {"instance": self._sender["instance"], "wait": wait}
        return await self._connection.request("GET", path, query=query, wait=wait, retry_for=0)

    async def _follow(self, delivery: dict[str, Any]) -> None:
        for item in delivery["items"]:
            id = item["id"]
            if id not in self._results:
                self._results[id] = await self._perform(Command._read(item))
                if len(self._results) > _REMEMBERED:
                    del self._results[next(iter(self._results))]
            await self._report(id, *self._results[id])
        if not delivery["items"]:
            await self._catch_up(delivery["agent_status"])

    async def _catch_up(self, status: str) -> None:
        wanted = {
            "PAUSED": {"AGENT_PAUSE"},
            # These two hide whether it is paused as well.
            "QUARANTINED": self._holds | {"AGENT_QUARANTINE"},
            "TERMINATED": self._holds,
        }.get(status, set())
        for kind in [*(wanted - self._holds), *(_LIFTED_BY[hold] for hold in self._holds - wanted)]:
            await self._perform(Command(kind, f"The agent is {status}."))

    async def _perform(self, command: Command) -> tuple[bool, str]:
        kind = command.type
        is_for_gate = kind in _LIFTED_BY or kind in _LIFTED_BY.values()
        self._holds = {
            hold for hold, lift in _LIFTED_BY.items() if hold in {*self._holds, kind} and lift != kind
        }

        def is_steering() -> bool:
            return kind == "AGENT_STEER" and self._steering.is_wanted

        while (
            kind not in self._handlers and not is_steering() and time.monotonic() < self._started + _START_UP
        ):
            await asyncio.sleep(0.02)

        said = None
        if handler := self._handlers.get(kind):
            try:
                call = functools.partial(handler.function, command)
                said = await call_handler(call, handler.loop, contextvars.Context())
            except Exception as error:
                log.exception("The handler for %s failed.", kind)
                return False, describe(error)
        if is_steering():
            return self._steering._keep(command.message)
        if handler:
            return True, said if isinstance(said, str) else "Its handler has run."
        if is_for_gate:
            return True, "It takes effect at the gate only: this process has no handler for it."
        return False, f"This process has no handler for {kind}."

    async def _report(self, id: str, ok: bool, message: str) -> None:
        try:
            result = {"ok": ok, "message": message}
            await self._connection.request(
                "POST", route("commands", id, "result"), result, retry_for=_REPORT_FOR
            )
        except (ApiError, Unreachable) as error:
            # If the server still wants it, it offers the command again.
            log.warning("Watchbill could not report on command %s: %s", id, error)
