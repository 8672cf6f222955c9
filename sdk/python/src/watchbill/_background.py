"""The event loop on which all of the SDK's I/O runs.

Each operation is written once, as a coroutine for this loop. The sync API blocks on it and the async
API awaits it, so heartbeats, leases and withdrawals go on whatever the caller's own loop is doing.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
import logging
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

from .errors import WatchbillError, describe

T = TypeVar("T")

log = logging.getLogger("watchbill")

IO_THREAD = "watchbill-io"
_HANDLER_THREAD = "watchbill-handlers"
_TICK = 0.5

# Held across a fork, so that a child finds it free.
start_lock = threading.RLock()
_loops: dict[str, asyncio.AbstractEventLoop] = {}
# A forked child must not finalise these: that would shut down sockets which its parent still uses.
_inherited: list[object] = []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # An epoll set would be shared with forked children.
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())
        self._ran, self._read_at = 0.0, time.monotonic()
        self._tick()

    def running_time(self) -> float:
        # A longer gap between two ticks is time for which the process was suspended.
        now = time.monotonic()
        self._ran += min(now - self._read_at, 2 * _TICK)
        self._read_at = now
        return self._ran

    def _tick(self) -> None:
        self.running_time()
        self.call_later(_TICK, self._tick, context=contextvars.Context())

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        try:
            return await super().getaddrinfo(host, port, **options)
        except RuntimeError:
            # Thread pools take no work once the interpreter is exiting, which is when we sign off.
            return socket.getaddrinfo(host, port, **options)


def loop(name: str = IO_THREAD) -> asyncio.AbstractEventLoop:
    if name not in _loops:
        with start_lock:
            if name not in _loops:
                new = _Loop() if name == IO_THREAD else asyncio.new_event_loop()
                threading.Thread(target=new.run_forever, name=name, daemon=True).start()
                _loops[name] = new
    return _loops[name]


def running_time() -> float:
    """A clock for the I/O loop that stands still while the process is suspended, as by a pause under `wrap`.

    By any other, a request that was under way would find that the server had been away all that time.
    """
    return cast(_Loop, loop()).running_time()


def submit(
    work: Coroutine[Any, Any, T], on: asyncio.AbstractEventLoop | None = None
) -> concurrent.futures.Future[T]:
    # In an empty context, or long-lived work would keep its first caller's conversation and trace.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, on or loop())


def block_on(work: Coroutine[Any, Any, T]) -> T:
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()  # On Ctrl-C.


async def wait_on(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(submit(work))


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    # `wait_for` can swallow a cancellation before Python 3.12.
    waiting = asyncio.ensure_future(event.wait())
    try:
        await asyncio.wait([waiting], timeout=max(seconds, 0))
    finally:
        waiting.cancel()
    return event.is_set()


class Jobs:
    """Tasks on the I/O loop that outlive whoever started them."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error is not None and not isinstance(error, WatchbillError):
            log.error("Background work failed.", exc_info=error)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def finish(self, seconds: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)


async def call_handler(
    handler: Callable[[], Any], home: asyncio.AbstractEventLoop | None, context: contextvars.Context
) -> Any:
    """Runs a user's function off the I/O loop: in a thread, and then on `home` if it is a coroutine."""
    called: concurrent.futures.Future[Any] = concurrent.futures.Future()
    called.set_running_or_notify_cancel()

    def call() -> None:
        try:
            called.set_result(context.run(handler))
        except BaseException as error:
            called.set_exception(_harmless(error))

    threading.Thread(target=call, name="watchbill-handler", daemon=True).start()
    outcome = await asyncio.wrap_future(called)
    if not inspect.isawaitable(outcome):
        return outcome

    async def finish() -> Any:
        try:
            return await outcome
        except BaseException as error:
            raise _harmless(error) from error.__cause__

    home = home if home is not None and home.is_running() else loop(_HANDLER_THREAD)
    return await asyncio.wrap_future(context.run(asyncio.run_coroutine_threadsafe, finish(), home))


def _harmless(error: BaseException) -> Exception:
    """An exit or a cancellation would end the I/O loop's own work, and a future takes no StopIteration."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(f"The handler was cut short by {describe(error)}")


def _before_fork() -> None:
    """Parks the I/O thread, so that the child inherits no lock that it holds, such as an import's."""
    start_lock.acquire()
    if IO_THREAD in _loops:
        parked = threading.Event()

        def park() -> None:
            parked.set()
            with start_lock:
                pass

        _loops[IO_THREAD].call_soon_threadsafe(park)
        parked.wait(2)


def _in_child() -> None:
    _inherited.extend(_loops.values())
    _loops.clear()
    start_lock.release()


def keep_from_parent(thing: object) -> None:
    _inherited.append(thing)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=start_lock.release, after_in_child=_in_child)
