"""The agents of a `Supervisor`: those that the server runs, and Python functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ._names import checked_name, not_one_string
from .tasks import Task

_EXTRAS = ("context", "user")


@dataclass(frozen=True)
class HttpTool:
    """An HTTP endpoint or MCP server that the server calls for a hosted agent."""

    name: str
    url: str
    _: KW_ONLY
    description: str | None = None
    parameters: Mapping[str, Any] | None = None
    """A JSON Schema."""
    protocol: Literal["POST", "GET", "MCP"] = "POST"
    secret: str | None = None
    """The name of a secret on the server, and not its value."""
    read_only: bool | None = None
    timeout_seconds: int | None = None


@dataclass(frozen=True)
class HostedAgent:
    """An agent that the server runs. The supervisor's model chooses it by its description."""

    name: str
    description: str
    _: KW_ONLY
    prompt: str | None = None
    model: str | None = None
    tools: Sequence[str | HttpTool] = ()

    def __post_init__(self) -> None:
        checked_name("An agent's name", self.name)
        not_one_string("tools", self.tools)


class FunctionAgent:
    """A function, sync or async, that does an agent's work in this process.

    It is given the task's text, and `context` and `user` if it has parameters of those names. What it
    returns is the agent's answer. Its name and docstring are the agent's, unless others are given.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        concurrency: int = 4,
    ) -> None:
        if not callable(function):
            raise TypeError(f"An agent must be a function, FunctionAgent or HostedAgent, not {function!r}")
        name = name or getattr(function, "__name__", "<lambda>")
        if name == "<lambda>":
            raise ValueError(f"{function!r} has no name. Give it one: FunctionAgent(function, name=...)")
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        self.function = function
        self.name = checked_name("An agent's name", name)
        self.description = description or inspect.getdoc(function)
        self.concurrency = concurrency

        signature = inspect.signature(function)
        self._extras = [extra for extra in _EXTRAS if extra in list(signature.parameters)[1:]]
        try:
            signature.bind("", **dict.fromkeys(self._extras))
        except TypeError as error:
            raise TypeError(
                f"{name} must take the task's text, and may take context and user: {error}"
            ) from None

    def _perform(self, task: Task) -> Any:
        # One that an operator queued for the whole supervisor has no text from a model.
        text = task.payload.get("task") or task.description or task.title
        return self.function(text, **{extra: task.payload.get(extra) for extra in self._extras})


Delegate = HostedAgent | FunctionAgent | Callable[..., Any]


def as_agent(delegate: Delegate) -> HostedAgent | FunctionAgent:
    return delegate if isinstance(delegate, HostedAgent | FunctionAgent) else FunctionAgent(delegate)


def name_of(agent: str | Delegate) -> str:
    return agent if isinstance(agent, str) else as_agent(agent).name
