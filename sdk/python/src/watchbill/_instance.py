"""An agent's life in one process, from its first heartbeat to its sign-off."""

import asyncio
import atexit
import concurrent.futures
import os
import socket
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from . import _background
from ._background import Jobs
from ._dialogue import Dialogue
from ._gate import Gate
from ._http import Connection, route
from ._names import usable_name
from ._outbox import Outbox
from ._stops import KnownStops
from ._values import without_none
from ._wrap import Wrap
from .commands import Executor, Handler, Steering
from .tasks import Queue

CLOSE_TIMEOUT = 3.0

_open: set["Instance"] = set()


@dataclass
class Setup:
    """What a forked child takes over from its parent."""

    name: str
    connection: Connection
    supervisor: str | None
    heartbeat_interval: float
    buffer_size: int
    takes_commands: bool
    wrap: Wrap | None
    """If there is one, it sends the heartbeats and the sign-off, and takes the commands."""
    handlers: dict[str, Handler] = field(default_factory=dict)


class Instance:
    def __init__(self, setup: Setup, report: Callable[..., None]) -> None:
        self.pid = os.getpid()
        own_name = usable_name(f"{socket.gethostname()}-{self.pid}-{uuid.uuid4().hex[:6]}")
        self.name = setup.wrap.instance if setup.wrap else own_name
        sender = without_none({"agent": setup.name, "instance": self.name, "supervisor": setup.supervisor})
        self.steering = Steering()
        self.outbox = Outbox(setup.connection, sender, setup.buffer_size)
        stops = KnownStops()
        self.gate = Gate(setup.connection, sender, report, self._deliver_events, stops, self.outbox.capture)
        self.dialogue = Dialogue(setup.name, report, self.outbox.capture)
        self.queue = Queue(
            setup.connection, setup.name, self.outbox.flush, lambda: self.gate.ask_model(None, None)
        )
        self._executor = Executor(setup.connection, sender, setup.handlers, self.steering, stops)
        self._setup = setup
        self._identity = (self.pid, setup.connection.url, setup.name)
        self._sending, self._listening = Jobs(), Jobs()
        self._closing: asyncio.Task[None] | None = None

        if not setup.wrap:
            self.outbox.put_heartbeat()
        _background.submit(self._start())
        _open.add(self)
        _close_with_multiprocessing_child()

    async def _start(self) -> None:
        self._sending.start(self.outbox.send_forever())
        if wrap := self._setup.wrap:
            if self._setup.takes_commands and wrap.steering_socket:
                self._listening.start(self._executor.serve_wrap(wrap.steering_socket))
            return
        self._listening.start(self.outbox.beat(self._setup.heartbeat_interval))
        if self._setup.takes_commands:
            self._listening.start(self._executor.serve(self.outbox.has_delivered))

    async def _deliver_events(self) -> None:
        """Also those of other `Agent` objects in this process that are the same agent."""
        for each in list(_open):
            if each._identity == self._identity:
                await each.outbox.deliver_all()

    async def set_outcome(self, conversation: str, outcome: str | None) -> None:
        # The server knows a conversation only by its events.
        await self._deliver_events()
        path = route("agents", self._setup.name, "conversations", conversation, "outcome")
        await self._setup.connection.request("PUT", path, {"outcome": outcome})

    async def close(self, ok: bool, timeout: float) -> None:
        self._closing = self._closing or asyncio.ensure_future(self._close(ok, timeout))
        await asyncio.shield(self._closing)

    async def _close(self, ok: bool, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._listening.cancel()
        # These come first, since each may have something left to report.
        await asyncio.gather(
            self.gate.close(timeout), self.queue.close(timeout / 2), self._executor.finish(timeout / 2)
        )
        if not self._setup.wrap:
            self.outbox.put({"kind": "sign_off", "ok": ok}, is_vital=True)
        await self.outbox.flush(max(deadline - time.monotonic(), timeout / 2))
        self._sending.cancel()
        self.outbox.close()
        await self._setup.connection.close()
        _open.discard(self)


@atexit.register
def _close_all() -> None:
    # The interpreter keeps the exception that ended the program, but in a shell any earlier one.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    ok = not isinstance(error, Exception)
    own = [each for each in list(_open) if each.pid == os.getpid()]
    concurrent.futures.wait(
        [_background.submit(each.close(ok, CLOSE_TIMEOUT)) for each in own], CLOSE_TIMEOUT * 2
    )


def _close_with_multiprocessing_child() -> None:
    """Such a child leaves without running `atexit`."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, _close_all, exitpriority=0)
