"""What a user has said, in a form that is the same for every framework."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Said:
    text: str | None
    """None if it is not text, or if the words may not be the user's."""
    id: str | None = None
    """The same wherever this message is met again, and never that of another with the same words."""


@dataclass(frozen=True)
class Turn:
    """The user's latest messages, with no reply between them."""

    messages: tuple[Said, ...]
    earlier: int = 0
    """How many of the user's messages the history has before these."""
    is_new: bool = True
    """Whether no reply follows them yet."""


TurnFinder = Callable[[], Turn | None]
