"""Puts the model calls of the OpenAI Agents SDK behind the gate, and reports them."""

import time
from collections.abc import AsyncIterator
from typing import Any

from agents import AgentsException, Model, ModelResponse
from agents.run_internal import run_loop

from ._adapter import Adapter
from ._usage import Tokens, tokens
from .errors import Stopped

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class RunStopped(Stopped, AgentsException):
    """The runner turns any other error that leaves a tool into a `UserError`."""


class _GatedModel:
    """Stands in for a model during one turn. The runner calls it once for each attempt."""

    def __init__(self, model: Model, adapter: Adapter) -> None:
        self._model, self._adapter = model, adapter
        name = getattr(model, "model", None)
        self._name = name if isinstance(name, str) else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        await self._adapter.aask_model(self._name)
        began = time.perf_counter()
        try:
            response = await self._model.get_response(*args, **kwargs)
        except Exception as error:
            self._report_failure(began, error)
            raise
        self._adapter.report_model_call(began, self._name, tokens=_tokens(response.usage))
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        await self._adapter.aask_model(self._name)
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
                self._report_failure(began, error)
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

    def _report_failure(self, began: float, error: Exception) -> None:
        # An answer that was cut off raises, and is paid for all the same.
        billed = _tokens(getattr(error, "_terminal_usage", None))
        self._adapter.report_model_call(began, self._name, tokens=billed, failure=type(error).__name__)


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
