"""Messages and tools' results as they are sent, and what stands in for them when they are not."""

import inspect
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from ._values import Placeholder, encode, fields_of, is_model, to_json

# Twice what the server keeps, since JSON inside text is longer by its escapes and its indentation.
_MAX_BYTES = 512 * 1024
_CHARS_OF_CUT_TEXT = 16_000


class Capture:
    """What the server last said of the agent's `capture`."""

    def __init__(self) -> None:
        self.is_off = False

    def note_answer(self, answer: Mapping[str, Any]) -> None:
        self.is_off = not wants_content(answer)


def wants_content(answer: Mapping[str, Any]) -> bool:
    return answer.get("capture") == "content"


def is_read_by_rules(event: Mapping[str, Any]) -> bool:
    """Whether a rule over the conversation could be wrongly false without this event."""
    return "role" in event or event["kind"] == "tool_call"


def has_content(event: Mapping[str, Any]) -> bool:
    return _key(event) in event


def stand_in(event: Mapping[str, Any]) -> dict[str, Any]:
    """The event without its content, in a form that makes a rule over that content unknown."""
    bare = {key: value for key, value in event.items() if key != _key(event)}
    return bare if "role" in event else {**bare, "cut": True}


def with_json_content(event: Mapping[str, Any]) -> dict[str, Any]:
    """Never raises. Content that is too large, or has no JSON form and no text, is cut."""
    key, cut = _key(event), {**stand_in(event), "cut": True}
    if key == "text" and not isinstance(event[key], str):
        return cut
    # At the depth that it has in the event.
    content = to_json({key: event[key]}, prepare=_as_it_serialises)[key]
    if _has_placeholder(content):
        return cut
    is_text = isinstance(content, str)
    if (is_text and len(content) > _MAX_BYTES) or len(encode(content)) > _MAX_BYTES:
        return {**cut, key: content[:_CHARS_OF_CUT_TEXT]} if is_text else cut
    return {**event, key: content}


def as_text(answer: object) -> str | None:
    """An assistant's structured answer. None if it has no JSON form."""
    content = to_json(answer, prepare=_as_it_serialises)
    if _has_placeholder(content):
        return None
    return content if isinstance(content, str) else encode(content).decode()


def _key(event: Mapping[str, Any]) -> str:
    return "text" if "role" in event else "result"


def _as_it_serialises(value: Any) -> Any:
    if is_model(value) and not isinstance(value, type):
        # Unlike its attributes, this leaves out the fields that it excludes.
        return value.model_dump(warnings=False)
    if isinstance(value, Iterator | AsyncIterator) or inspect.isawaitable(value):
        raise TypeError("Reading it would use it up.")
    kind: Any = type(value)
    has_only_str = kind.__repr__ is object.__repr__ and kind.__str__ is not object.__str__
    return str(value) if has_only_str and fields_of(value) is None else value


def _has_placeholder(content: Any) -> bool:
    if isinstance(content, dict):
        return any(map(_has_placeholder, content.values()))
    if isinstance(content, list):
        return any(map(_has_placeholder, content))
    return isinstance(content, Placeholder)
