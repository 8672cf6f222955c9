"""The agent: what a program uses to report to Watchbill, and to ask it."""

import asyncio
import contextlib
import contextvars
import functools
import os
import uuid
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from datetime import datetime, timezone
from types import TracebackType
from typing import Any, Literal, TypeVar, get_args, overload

from . import _background, _delegation, _scope
from ._background import block_on, call_handler, log, running_loop, wait_on
from ._gate import Call, checked_timeout
from ._guard import ToolOptions, guarded
from ._http import Connection
from ._instance import CLOSE_TIMEOUT, Instance, Setup
from ._names import checked_name, is_id, usable_name
from ._values import to_json, without_none
from ._wrap import wrap_of
from .commands import Command, CommandType, Handler, Steering
from .permit import Permit
from .tasks import Task

Function = TypeVar("Function", bound=Callable[..., Any])
CommandHandler = TypeVar("CommandHandler", bound=Callable[[Command], Any])
EventKind = Literal["metric", "tool_call", "model_call", "task", "alert", "message"]
Outcome = Literal["SUCCEEDED", "FAILED"]


class Agent:
    """One agent in this process. It sends heartbeats from now on, and signs off at exit.

    Under `watchbill wrap` with the same name, it is wrap's instance, and leaves to wrap those
    and every command but steering.

    Args:
        name: The agent's name. An unseen one is registered.
        url: The server. By default `WATCHBILL_URL`, or else http://127.0.0.1:7420.
        token: By default `WATCHBILL_TOKEN`.
        supervisor: The id of the supervisor to register an unseen agent under.
        heartbeat_interval: In seconds.
        buffer_size: How many events may wait for the server. Further ones are dropped and counted.
        retry_for: For how many seconds a check is retried while the server is unreachable.
        commands: Whether this process takes the agent's commands. Turn it off if a webhook does.
    """

    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        token: str | None = None,
        supervisor: str | None = None,
        heartbeat_interval: float = 10.0,
        buffer_size: int = 10_000,
        retry_for: float = 5.0,
        commands: bool = True,
    ) -> None:
        self.name = checked_name("The agent's name", name)
        if supervisor is not None and not is_id(str(supervisor)):
            raise ValueError(f"supervisor must be a supervisor's id, not {supervisor!r}")
        if not (heartbeat_interval > 0 and buffer_size > 0):
            raise ValueError("heartbeat_interval and buffer_size must be above 0")
        connection = Connection(url, token, retry_for)
        self._setup = Setup(
            name, connection, supervisor, heartbeat_interval, buffer_size, commands, wrap_of(name)
        )
        self._guards: dict[str, set[ToolOptions]] = {}
        self._omitted: dict[str, set[str]] = {}
        self._current = Instance(self._setup, self.event)

    def __repr__(self) -> str:
        return f"Agent({self.name!r}, url={self._setup.connection.url!r})"

    def __deepcopy__(self, memo: object) -> "Agent":
        # Frameworks copy their configuration, and the copy must speak through the same instance.
        return self

    @property
    def _instance(self) -> Instance:
        """A forked child becomes an instance of its own when it first uses the agent."""
        if self._current.pid != os.getpid():
            with _background.start_lock:
                parent = self._current
                if parent.pid != os.getpid():
                    _background.keep_from_parent(parent)
                    self._current = Instance(self._setup, self.event)
                    self._current.steering.is_wanted = parent.steering.is_wanted
        return self._current

    # The gate

    @overload
    def guard(self, function: Function, /) -> Function: ...

    @overload
    def guard(
        self,
        /,
        *,
        name: str | None = None,
        timeout: float | None = None,
        allow_if_unreachable: bool = False,
        omit: Collection[str] = (),
    ) -> Callable[[Function], Function]: ...

    def guard(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        timeout: float | None = None,
        allow_if_unreachable: bool = False,
        omit: Collection[str] = (),
    ) -> Callable[..., Any]:
        """Checks each call of a function, sync or async, and raises `Denied` instead of making it.

        Args:
            name: The tool's name in policies. By default the function's.
            timeout: Seconds to wait for an approval before withdrawing the call. By default, until it expires.
            allow_if_unreachable: Make the call unchecked if the server cannot be reached.
            omit: Parameters that are not sent, such as a database connection.
        """
        options = ToolOptions(checked_timeout(timeout), _checked_choice(allow_if_unreachable))
        decorate = functools.partial(guarded, self, name=name, options=options, omit=omit)
        return decorate if function is None else decorate(function)

    def check(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        allow_if_unreachable: bool = False,
    ) -> Permit:
        """Asks about one call, and waits while it is held. Raises `Denied`, or gives leave to make it."""
        return block_on(self._instance.gate.ask(self._call(tool, args, timeout, allow_if_unreachable)))

    async def acheck(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        allow_if_unreachable: bool = False,
    ) -> Permit:
        """As `check`. Cancelling it withdraws a held call."""
        return await wait_on(self._instance.gate.ask(self._call(tool, args, timeout, allow_if_unreachable)))

    def _call(
        self, tool: str, args: Mapping[str, Any] | None, timeout: float | None, allow_if_unreachable: bool
    ) -> Call:
        if args is not None and not isinstance(args, Mapping):
            raise TypeError(f"args must be a mapping, not {type(args).__name__}")
        choice = _checked_choice(allow_if_unreachable)
        call = Call(tool, to_json(args or {}), _scope.conversation_id(), checked_timeout(timeout), choice)
        if scope := _scope.current.get():
            call.labels = scope.labels
        return call

    def check_model(self, model: str | None = None, *, allow_if_unreachable: bool = False) -> None:
        """Asks before a model call. Raises `Stopped` on a spent budget, a halt, or a held agent.

        Report the call with `model_call` afterwards, or no budget counts it.
        """
        block_on(self._check_model(model, _scope.conversation_id(), allow_if_unreachable))

    async def acheck_model(self, model: str | None = None, *, allow_if_unreachable: bool = False) -> None:
        await wait_on(self._check_model(model, _scope.conversation_id(), allow_if_unreachable))

    def _check_model(
        self, model: str | None, conversation: str | None, allow_if_unreachable: bool
    ) -> Coroutine[Any, Any, None]:
        if model is not None and not isinstance(model, str):
            raise TypeError(f"model must be the model's name, not a {type(model).__name__}")
        choice = _checked_choice(allow_if_unreachable)
        return self._instance.gate.ask_model(usable_name(model) if model else None, conversation, choice)

    # Telemetry. None of it blocks or raises.

    def event(self, kind: EventKind, **fields: Any) -> None:
        """Reports an event, with any of the fields that `POST /api/v1/events` takes."""
        event = {
            "at": datetime.now(timezone.utc),
            "conversation": _scope.conversation_id(),
            **without_none(fields),
        }
        scope = _scope.scope_of(event["conversation"])
        # A metric is no part of a conversation. Checks carry the labels too, in case this event is lost.
        can_label = kind != "metric" and "labels" not in event
        if scope and scope.labels and can_label and self.name not in scope.labelled_by:
            event["labels"] = scope.labels
            scope.labelled_by.add(self.name)
        self._instance.outbox.put({**event, "kind": kind, "agent": self.name})

    def user_message(self, text: str | None) -> None:
        """Reports what the user said. None says that there was a message, whose words you do not send."""
        self._instance.dialogue.user_said(_scope.conversation_id(), text)

    def assistant_message(self, text: str | None) -> None:
        """Reports what the assistant said to the user. None is as for `user_message`."""
        self.event("message", role="assistant", text=text)

    def metrics(self, **values: float) -> None:
        self.event("metric", metrics=values)

    def model_call(
        self,
        model: str | None = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_input_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cost: float | None = None,
        **fields: Any,
    ) -> None:
        """Reports a model call that has just ended.

        `input_tokens` includes the tokens read from and written to the cache, and `output_tokens` those of reasoning.
        """
        usage = {
            "model": model,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_input_tokens": cached_input_tokens,
            "cache_write_tokens": cache_write_tokens,
            "reasoning_tokens": reasoning_tokens,
            "cost": cost,
        }
        self.event("model_call", **{"usage": without_none(usage) or None, **fields})

    def alert(
        self,
        name: str,
        summary: str | None = None,
        *,
        severity: Literal["INFO", "WARNING", "ERROR", "CRITICAL"] = "WARNING",
        labels: Mapping[str, str] | None = None,
        resolved: bool = False,
    ) -> None:
        alert = {
            "name": name,
            "summary": summary,
            "severity": severity,
            "labels": labels,
            "resolved": resolved,
        }
        self.event("alert", alert=without_none(alert))

    @contextlib.contextmanager
    def conversation(
        self, id: str | None = None, *, labels: Mapping[str, str] | None = None
    ) -> Iterator[str]:
        """Puts the checks and events inside it, in this thread or task, into one conversation.

        They give it the `labels`, such as its customer.
        """
        id = uuid.uuid4().hex if id is None else checked_name("A conversation's id", id)
        with _scope.inside(id, labels):
            yield id

    @property
    def dropped_events(self) -> int:
        """How many events found the buffer full, were refused, or were unsent at the close."""
        return self._instance.outbox.dropped

    def flush(self, timeout: float = 10.0) -> bool:
        """Waits until the server has answered for every event so far. False if the time ran out."""
        return block_on(self._instance.outbox.flush(timeout))

    async def aflush(self, timeout: float = 10.0) -> bool:
        return await wait_on(self._instance.outbox.flush(timeout))

    # Outcomes

    def set_outcome(self, outcome: Outcome | None, *, conversation: str | None = None) -> None:
        """Says how a conversation ended, by default the current one. None takes its outcome away.

        It waits for the events so far, and raises `ApiError` or `Unreachable` if the outcome was not set.
        """
        block_on(self._set_outcome(outcome, conversation))

    async def aset_outcome(self, outcome: Outcome | None, *, conversation: str | None = None) -> None:
        await wait_on(self._set_outcome(outcome, conversation))

    def _set_outcome(self, outcome: Outcome | None, conversation: str | None) -> Coroutine[Any, Any, None]:
        if outcome is not None and outcome not in get_args(Outcome):
            raise ValueError(f"outcome must be SUCCEEDED, FAILED or None, not {outcome!r}")
        conversation = _scope.conversation_id() if conversation is None else conversation
        if conversation is None:
            raise ValueError("Pass conversation=, or set the outcome inside `with agent.conversation(...)`.")
        return self._instance.set_outcome(checked_name("A conversation's id", conversation), outcome)

    # Commands

    def on_command(self, *types: CommandType) -> Callable[[CommandHandler], CommandHandler]:
        """Registers a handler, sync or async. Returning reports success, and raising reports failure."""
        known = get_args(CommandType)
        if not types or any(each not in known for each in types):
            raise ValueError(f"on_command takes one or more of {', '.join(known)}")
        if not self._setup.takes_commands:
            raise ValueError("This agent was made with commands=False, so no handler would be called.")
        if self._setup.wrap and (wraps := sorted(set(types) - {"AGENT_STEER"})):
            log.warning("Watchbill will call no handler for %s, which wrap performs.", ", ".join(wraps))

        def register(handler: CommandHandler) -> CommandHandler:
            self._setup.handlers.update(dict.fromkeys(types, Handler(handler, running_loop())))
            return handler

        return register

    @property
    def steering(self) -> Steering:
        return self._instance.steering

    # Tasks

    def claim(self) -> Task | None:
        """The next task that this agent can do, if there is one now."""
        return block_on(self._instance.queue.claim())

    async def aclaim(self) -> Task | None:
        return await wait_on(self._instance.queue.claim())

    def work(
        self,
        handler: Callable[[Task], Any],
        *,
        concurrency: int = 1,
        poll_interval: float = 1.0,
        until_empty: bool = False,
    ) -> None:
        """Does tasks until the agent is closed. What `handler` returns is the result; raising fails the task."""
        block_on(self._work(handler, None, concurrency, poll_interval, until_empty))

    async def awork(
        self,
        handler: Callable[[Task], Any],
        *,
        concurrency: int = 1,
        poll_interval: float = 1.0,
        until_empty: bool = False,
    ) -> None:
        """As `work`. An async handler runs on the caller's loop."""
        await wait_on(self._work(handler, running_loop(), concurrency, poll_interval, until_empty))

    def _work(
        self,
        handler: Callable[[Task], Any],
        home: asyncio.AbstractEventLoop | None,
        concurrency: int,
        poll_interval: float,
        until_empty: bool,
        is_delegated: bool = False,
    ) -> Coroutine[Any, Any, None]:
        if not callable(handler):
            raise TypeError(f"The handler must be a function, not {handler!r}")
        if not (concurrency >= 1 and poll_interval > 0):
            raise ValueError("concurrency and poll_interval must be above 0")

        async def perform(task: Task) -> Any:
            context = contextvars.Context()
            context.run(_scope.current.set, _scope.Scope(task.id))
            if is_delegated:
                context.run(_delegation.current.set, _delegation.Delegation())
            return await call_handler(functools.partial(handler, task), home, context)

        return self._instance.queue.work(perform, concurrency, poll_interval, until_empty)

    # The end

    def close(self, *, ok: bool = True, timeout: float = CLOSE_TIMEOUT) -> None:
        """Withdraws held calls, sends what is left and signs off. Guarded calls are denied from then on."""
        block_on(self._instance.close(ok, timeout))

    async def aclose(self, *, ok: bool = True, timeout: float = CLOSE_TIMEOUT) -> None:
        await wait_on(self._instance.close(ok, timeout))

    def __enter__(self) -> "Agent":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close(ok=not isinstance(error, Exception))

    async def __aenter__(self) -> "Agent":
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.aclose(ok=not isinstance(error, Exception))


def _checked_choice(allow_if_unreachable: object) -> bool:
    # "no" and "false" are true, and this is not a choice to make by accident.
    if not isinstance(allow_if_unreachable, bool):
        raise TypeError("allow_if_unreachable must be True or False")
    return allow_if_unreachable
