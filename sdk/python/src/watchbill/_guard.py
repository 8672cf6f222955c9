"""The decorator that puts a function behind the gate."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ._delegation import calling
from ._edits import agrees, restore
from ._names import checked_name, not_one_string
from ._values import same, to_json
from .errors import describe
from .permit import Permit

if TYPE_CHECKING:
    from .agent import Agent

_Parameter = inspect.Parameter


@dataclass(frozen=True)
class ToolOptions:
    timeout: float | None = None
    allow_if_unreachable: bool = False


@dataclass
class _Loan:
    agent: "Agent"
    permit: Permit
    # Never released: whoever acquires it has used the loan.
    used: threading.Lock = field(default_factory=threading.Lock)


_loan: ContextVar[_Loan | None] = ContextVar("watchbill_loan", default=None)


@contextlib.contextmanager
def lending(agent: "Agent", permit: Permit) -> Iterator[None]:
    """Lets a guarded function use the permit that an adapter got for that very call."""
    loan = _Loan(agent, permit)
    token = _loan.set(loan)
    try:
        yield
    finally:
        loan.used.acquire(blocking=False)
        _loan.reset(token)


def _borrow(agent: "Agent", tool: str, values: dict[str, Any]) -> bool:
    loan = _loan.get()
    if loan is None or loan.agent is not agent or loan.permit.tool != tool:
        return False
    # A framework may gather all the arguments into one object.
    is_same_call = any(agrees(loan.permit.args, each) for each in (values, *values.values()))
    return is_same_call and loan.used.acquire(blocking=False)


class _Invocation:
    """One call's arguments, by name. Those of `**kwargs` stand beside the rest."""

    def __init__(
        self,
        signature: inspect.Signature,
        omit: Collection[str],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._parameters = signature.parameters.values()
        self._signature, self._given = signature, (args, kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        self.all = dict(bound.arguments)
        for parameter in self._parameters:
            if parameter.kind is _Parameter.VAR_KEYWORD:
                extra = self.all.pop(parameter.name)
                if clashes := extra.keys() & self.all.keys():
                    raise TypeError(f"two arguments are named {', '.join(sorted(clashes))}")
                self.all.update(extra)
        self._omit = omit
        self._shown = {name: value for name, value in self.all.items() if name not in omit}
        self.json: dict[str, Any] = to_json(self._shown)

    def under(self, permit: Permit) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if permit.approval_id is not None and not same(self.json, to_json(self._shown)):
            raise permit.refuse("CHANGED", "Its arguments were changed while it waited for approval.")
        if not permit.edited:
            return self._given
        try:
            return self._spread(restore(self._shown, permit.args))
        except Exception as error:
            reason = f"The approver's edit does not fit it. {describe(error)}"
            raise permit.refuse("BAD_EDIT", reason) from error

    def _spread(self, edited: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if hidden := edited.keys() & set(self._omit):
            raise TypeError(f"{', '.join(sorted(hidden))} cannot be edited")
        named = {**{name: self.all[name] for name in self._omit if name in self.all}, **edited}
        positional = []
        for parameter in self._parameters:
            # A default that took its place would be a value that nobody has judged.
            if parameter.name not in named and parameter.kind is not _Parameter.VAR_KEYWORD:
                raise TypeError(f"it leaves out {parameter.name}")
            if parameter.kind is _Parameter.VAR_POSITIONAL:
                positional.extend(named.pop(parameter.name))
            elif parameter.kind in (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD):
                positional.append(named.pop(parameter.name))
        self._signature.bind(*positional, **named)
        return tuple(positional), named


def guarded(
    agent: "Agent", function: Any, name: str | None, options: ToolOptions, omit: Collection[str]
) -> Callable[..., Any]:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(guarded(agent, function.__func__, name, options, omit))  # type: ignore[return-value]
    if not callable(function):
        raise TypeError(f"guard takes a function, not {function!r}. To name the tool, pass name=.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("A generator cannot be guarded. Use `with agent.check(...)` inside it.")
    tool = checked_name("The tool's name", name or getattr(function, "__name__", type(function).__name__))
    signature = inspect.signature(function)
    omit = _omitted(tool, signature, omit)
    agent._guards.setdefault(tool, set()).add(options)
    agent._omitted.setdefault(tool, set()).update(omit)
    settings: dict[str, Any] = vars(options)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        invocation = _Invocation(signature, omit, args, kwargs)
        if _borrow(agent, tool, invocation.all):
            return function(*args, **kwargs)
        with agent.check(tool, invocation.json, **settings) as permit:
            args, kwargs = invocation.under(permit)
            with calling(agent.name, permit.conversation):
                permit.result = function(*args, **kwargs)
            return permit.result

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        invocation = _Invocation(signature, omit, args, kwargs)
        if _borrow(agent, tool, invocation.all):
            return await function(*args, **kwargs)
        with await agent.acheck(tool, invocation.json, **settings) as permit:
            args, kwargs = invocation.under(permit)
            with calling(agent.name, permit.conversation):
                permit.result = await function(*args, **kwargs)
            return permit.result

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return acall if is_async else call


def _omitted(tool: str, signature: inspect.Signature, omit: Collection[str]) -> set[str]:
    not_one_string("omit", omit)
    parameters = signature.parameters
    takes_any = any(each.kind is _Parameter.VAR_KEYWORD for each in parameters.values())
    if not takes_any and (unknown := set(omit) - parameters.keys()):
        raise ValueError(f"omit names {', '.join(sorted(unknown))}, which {tool} does not take")
    return {*omit, *({"self", "cls"} & set(list(parameters)[:1]))}
