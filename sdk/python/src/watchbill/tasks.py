"""Claiming tasks, keeping their leases, and reporting on them."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from ._background import Jobs, block_on, is_set_within, log, wait_on
from ._http import Connection, is_passing, route
from .errors import ApiError, Stopped, Unreachable, WatchbillError, describe


class Task:
    """A claimed task. Its lease is renewed until it is completed or failed, or its agent is closed."""

    def __init__(self, connection: Connection, record: dict[str, Any]) -> None:
        self.id: str = record["id"]
        self.title: str = record["title"]
        self.description: str | None = record["description"]
        self.payload: dict[str, Any] = record["payload"] or {}
        self.acceptance: list[str] = (record.get("planning") or {}).get("acceptance", [])
        """What must be true once it is done, if it comes from a roadmap."""
        self.attempt: int = record["attempts"]
        self.lost = threading.Event()
        """Set once the task is known to be cancelled or given to another. Long work should look at it."""
        self._connection = connection
        self._lease_id: str = record["lease_id"]
        self._lease_seconds: float = record["lease_seconds"]
        self._is_over = asyncio.Event()

    def __repr__(self) -> str:
        return f"Task(id={self.id!r}, title={self.title!r})"

    def complete(self, result: object = None) -> None:
        block_on(self._end("complete", result=result))

    async def acomplete(self, result: object = None) -> None:
        await wait_on(self._end("complete", result=result))

    def fail(self, error: str, *, retry: bool = True) -> None:
        block_on(self._end("fail", error=error, retry=retry))

    async def afail(self, error: str, *, retry: bool = True) -> None:
        await wait_on(self._end("fail", error=error, retry=retry))

    async def _post(self, verb: str, **body: object) -> None:
        try:
            # For as long as the lease could last: giving up sooner would have the work done twice.
            await self._connection.request(
                "POST",
                route("tasks", self.id, verb),
                {"lease_id": self._lease_id, **body},
                retry_for=self._lease_seconds,
            )
        except (ApiError, Unreachable) as error:
            is_fault_of_body = isinstance(error, ApiError) and error.status in (400, 413)
            if not is_fault_of_body and not self._is_over.is_set():
                self.lost.set()
                self._is_over.set()
            raise

    async def _end(self, verb: str, **body: object) -> None:
        await self._post(verb, **body)
        self._is_over.set()
        self.lost.clear()  # A renewal may have crossed with the report.

    async def _keep_lease(self) -> None:
        # Often enough to learn soon of a cancellation, even under a long lease.
        while not await is_set_within(self._is_over, min(self._lease_seconds / 3, 10)):
            await self._post("renew")


class Queue:
    """One agent's side of the task queue."""

    def __init__(
        self,
        connection: Connection,
        agent: str,
        flush: Callable[[float], Awaitable[bool]],
        ask_model: Callable[[], Awaitable[None]],
    ) -> None:
        self._connection = connection
        self._agent = agent
        self._flush = flush
        self._ask_model = ask_model
        self._is_known = self._was_stopped = False
        self._leases, self._working = Jobs(), Jobs()
        self._is_closed = False

    async def claim(self) -> Task | None:
        if self._is_closed:
            raise WatchbillError("The agent has been closed.")
        # It is the first heartbeat that registers the agent.
        self._is_known = self._is_known or await self._flush(max(self._connection.retry_for, 1))
        # Not retried: after a lost answer, asking again would take a second task.
        path = route("agents", self._agent, "tasks", "claim")
        record = (await self._connection.request("POST", path, {}, retry_for=0))["task"]
        if record is None:
            return None
        task = Task(self._connection, record)
        self._leases.start(task._keep_lease())
        return task

    async def work(
        self,
        perform: Callable[[Task], Awaitable[Any]],
        concurrency: int,
        poll_interval: float,
        until_empty: bool,
    ) -> None:
        busy: set[asyncio.Task[None]] = set()
        while not self._is_closed:
            was_idle = not busy
            if len(busy) < concurrency:
                try:
                    # Shielded, so that a task which is being claimed as we stop is still done.
                    if job := await asyncio.shield(self._working.start(self._take(perform))):
                        busy.add(job)
                        continue
                    if until_empty and was_idle:
                        return
                except (ApiError, Unreachable) as error:
                    if until_empty or not is_passing(error):
                        raise
                except Stopped:
                    if until_empty and was_idle:
                        raise
            if busy:
                _, busy = await asyncio.wait(busy, timeout=poll_interval, return_when=asyncio.FIRST_COMPLETED)
            else:
                await asyncio.sleep(poll_interval)

    async def close(self, timeout: float) -> None:
        self._is_closed = True
        await self._working.finish(timeout)
        self._leases.cancel()

    async def _take(self, perform: Callable[[Task], Awaitable[Any]]) -> asyncio.Task[None] | None:
        async def attempt(task: Task) -> Any:
            try:
                return await perform(task)
            except Stopped as stopped:
                self._was_stopped |= stopped.agent == self._agent
                raise

        # Every task would meet the same stop, and the whole queue would use up its attempts.
        if self._was_stopped:
            await self._ask_model()
            self._was_stopped = False
        task = None if self._is_closed else await self.claim()
        return None if task is None else self._working.start(_see_through(task, attempt))


async def _see_through(task: Task, perform: Callable[[Task], Awaitable[Any]]) -> None:
    try:
        try:
            result = await perform(task)
        except Exception as error:
            log.exception("Task %s failed.", task.id)
            if not task._is_over.is_set():
                await task._end("fail", error=describe(error))
            return
        try:
            if task.lost.is_set() or not task._is_over.is_set():
                await task._end("complete", result=result)
        except ApiError as error:
            if task.lost.is_set():
                raise
            # The work has been done, so it must not be tried again.
            await task._end("fail", error=f"It was done, but its result was refused: {error}", retry=False)
    except (ApiError, Unreachable) as error:
        log.warning("Watchbill did not take the outcome of task %s: %s", task.id, error)
