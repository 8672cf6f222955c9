"""The conversation that this thread or task is in."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from ._names import checked_name
from ._turns import Turn

_MAX_LABELS = 64
_MAX_LABEL_CHARS = 255


@dataclass
class Scope:
    id: str
    labels: dict[str, str] = field(default_factory=dict)
    labelled_by: set[str] = field(default_factory=set)
    """The agents that have sent the labels with an event."""
    turn: Turn | None = None
    """The user's last message, if the program itself reported it."""


current: ContextVar[Scope | None] = ContextVar("watchbill_conversation", default=None)


def conversation_id() -> str | None:
    scope = current.get()
    return scope.id if scope else None


def scope_of(conversation: object) -> Scope | None:
    scope = current.get()
    return scope if scope and scope.id == conversation else None


@contextlib.contextmanager
def inside(conversation: str | None, labels: Mapping[str, str] | None = None) -> Iterator[None]:
    scope = scope_of(conversation)
    if conversation is not None and (scope is None or labels):
        outer = scope or Scope(conversation)
        scope = Scope(conversation, _checked_labels(outer.labels, labels or {}), turn=outer.turn)
    token = current.set(scope)
    try:
        yield
    finally:
        current.reset(token)


def _checked_labels(earlier: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, str]:
    """The server would refuse every check that carried a bad one."""
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must be a mapping, not {type(labels).__name__}")
    for name, value in labels.items():
        checked_name("A label's name", name)
        if not isinstance(value, str):
            raise TypeError(f"The label {name} must be a string, not {type(value).__name__}")
        if len(value) > _MAX_LABEL_CHARS:
            raise ValueError(f"The label {name} must be at most {_MAX_LABEL_CHARS} characters long")
    merged = {**earlier, **labels}
    if len(merged) > _MAX_LABELS:
        raise ValueError(f"A conversation may have at most {_MAX_LABELS} labels")
    return merged
