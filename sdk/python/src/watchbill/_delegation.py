"""Whether this thread or task works for another agent, whose words are not the user's."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from ._turns import TurnFinder


@dataclass(frozen=True)
class Delegation:
    callers: frozenset[tuple[str, str | None]] = frozenset()
    """The agents whose tool calls are under way, each with its conversation."""
    find_turn: TurnFinder | None = None
    """Gives the real user's words, if an adapter runs the outermost call."""


current: ContextVar[Delegation | None] = ContextVar("watchbill_delegation", default=None)


@contextlib.contextmanager
def calling(agent: str, conversation: str | None, find_turn: TurnFinder | None = None) -> Iterator[None]:
    """Around a tool, which may run a sub-agent."""
    outer = current.get() or Delegation(find_turn=find_turn)
    token = current.set(Delegation(outer.callers | {(agent, conversation)}, outer.find_turn))
    try:
        yield
    finally:
        current.reset(token)
