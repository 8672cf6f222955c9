"""Puts the model calls of the OpenAI Agents SDK behind the gate, and reports them."""

import functools
import inspect
import time
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

from agents import AgentsException, Model, ModelResponse
from agents.run_internal import run_loop

from ._adapter import Adapter
from ._openai_messages import coming_turn, report_reply
from ._usage import Tokens, tokens
from .errors import Stopped

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# Where the framework's models get the provider's own answer, whose `model` they leave out of theirs.
_FETCHES = ("_fetch_response", "_fetch_chat_response", "_fetch_responses_response")

_answered_by: ContextVar[list[str] | None] = ContextVar("watchbill_answered_by", default=None)


class RunStopped(Stopped, AgentsException):
    """The runner turns any other error that leaves a tool into a `UserError`."""


class _GatedModel:
    """Stands in for a model during one turn. The runner calls it once for each attempt."""

    def __init__(self, model: Model, adapter: Adapter) -> None:
        self._model, self._adapter = model, adapter
        name = getattr(model, "model", None)
        self._name = name if isinstance(name, str) else None
        _listen_to(type(model))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # The runner treats OpenAI's own models differently, and tells them by `isinstance`.
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def _ask(self) -> None:
        turn, is_nested = coming_turn()
        with self._adapter.hearing(turn, is_nested=is_nested):
            await self._adapter.aask_model(self._name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        await self._ask()
        began, names = time.perf_counter(), list[str]()
        token = _answered_by.set(names)
        try:
            response = await self._model.get_response(*args, **kwargs)
        except Exception as error:
            self._report_failure(began, names[-1] if names else self._name, error)
            raise
        finally:
            _answered_by.reset(token)
        name = names[-1] if names else self._name
        self._adapter.report_model_call(began, name, tokens=_tokens(response.usage))
        report_reply(self._adapter, response.output)
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        await self._ask()
        began, is_reported = time.perf_counter(), False
        events = self._model.stream_response(*args, **kwargs)
        try:
            async for event in events:
                if not is_reported and getattr(event, "type", None) in _LAST_EVENTS:
                    is_reported = True
                    self._report_end(began, event)
                yield event
        except Exception as error:
            if not is_reported:
                self._report_failure(began, self._name, error)
            raise
        finally:
            if close := getattr(events, "aclose", None):
                await close()

    def _report_end(self, began: float, event: Any) -> None:
        self._adapter.report_model_call(
            began,
            getattr(event.response, "model", None) or self._name,
            tokens=_tokens(getattr(event.response, "usage", None)),
            failure=None if event.type == "response.completed" else event.type,
        )
        if event.type == "response.completed":
            report_reply(self._adapter, event.response.output or ())

    def _report_failure(self, began: float, name: str | None, error: Exception) -> None:
        # An answer that was cut off raises, and is paid for all the same.
        billed = _tokens(getattr(error, "_terminal_usage", None))
        self._adapter.report_model_call(began, name, tokens=billed, failure=type(error).__name__)


def _listen_to(kind: type) -> None:
    """Has this kind of model say who answered. It is done on the class, since runs share a model."""
    for base in kind.__mro__:
        for name in _FETCHES:
            fetch = vars(base).get(name)
            if inspect.iscoroutinefunction(fetch) and not hasattr(fetch, "_watchbill"):
                setattr(base, name, _listening(fetch))


def _listening(fetch: Any) -> Any:
    @functools.wraps(fetch)
    async def listen(*args: Any, **kwargs: Any) -> Any:
        answer = await fetch(*args, **kwargs)
        names, name = _answered_by.get(), getattr(answer, "model", None)
        if names is not None and name and isinstance(name, str):
            names.append(name)
        return answer

    vars(listen)["_watchbill"] = True
    return listen


def _tokens(usage: Any) -> Tokens:
    """From the framework's `Usage` or the Responses API's, whose fields are the same."""
    if usage is None:
        return {}
    return tokens(
        usage.input_tokens,
        usage.output_tokens,
        cached=getattr(usage.input_tokens_details, "cached_tokens", None),
        written=getattr(usage.input_tokens_details, "cache_write_tokens", None),
        reasoning=getattr(usage.output_tokens_details, "reasoning_tokens", None),
    )


def gate_supervised_models() -> None:
    """Wraps the runner's choice of a model, for supervised assistants only.

    The framework's hooks would not do: they are told neither the model that a `RunConfig` or the
    provider chose, nor of retries and failures.
    """
    choose = vars(run_loop)["get_model"]

    def get_model(agent: Any, run_config: Any) -> Any:
        model, adapter = choose(agent, run_config), getattr(agent, "_watchbill", None)
        return model if adapter is None else _GatedModel(model, adapter)

    vars(run_loop)["get_model"] = get_model

    # In newer releases, the runner leaves a callback for a model, which knows it as its own by identity.
    if defer := vars(run_loop).get("defer_model_dispatch"):
        vars(run_loop)["defer_model_dispatch"] = lambda model, callback: defer(
            model._model if isinstance(model, _GatedModel) else model, callback
        )
