"""Any Python value as JSON that the server takes, and that policies can read."""

import dataclasses
import datetime
import enum
import json
import math
import numbers
import re
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any

# The server takes 64 levels, those of the event included.
_MAX_DEPTH = 56
# Past this, the server cannot read an integer even as a float.
_MAX_INTEGER_BITS = 1000
_SURROGATE = re.compile("[\ud800-\udfff]")

COLLECTIONS = (list, tuple, set, frozenset, deque)
MOMENTS = (datetime.datetime, datetime.date, datetime.time)


class Opaque(str):
    """The description of a value that has no JSON form."""


class Placeholder(Opaque):
    """One that tells nothing of the value."""


def encode(value: object) -> bytes:
    return json.dumps(to_json(value), ensure_ascii=False, separators=(",", ":")).encode()


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def to_json(value: object, _within: tuple[int, ...] = (), prepare: Callable[[Any], Any] | None = None) -> Any:
    """Never raises, and consumes no iterator. `prepare` may replace a value, at any depth."""
    try:
        return _convert(prepare(value) if prepare else value, _within, prepare)
    except Exception:
        return Placeholder(f"<{type(value).__name__}>")


def _convert(value: object, within: tuple[int, ...], prepare: Callable[[Any], Any] | None) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, enum.Enum):
        return to_json(value.value, within, prepare)
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, numbers.Real | Decimal):
        return _number(value)
    if isinstance(value, MOMENTS):
        return value.isoformat()
    if isinstance(value, uuid.UUID | PurePath):
        return _text(str(value))
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if id(value) in within or len(within) >= _MAX_DEPTH:
        return Placeholder("<nested too deeply>")
    within = (*within, id(value))
    if (fields := fields_of(value)) is not None:
        return {name: to_json(fields[key], within, prepare) for name, key in json_keys(fields).items()}
    if isinstance(value, COLLECTIONS):
        return [to_json(item, within, prepare) for item in items_of(value)]
    # The default repr holds an address, which would make equal calls look different.
    has_repr = type(value).__repr__ is not object.__repr__
    return Opaque(_text(repr(value))) if has_repr else Placeholder(f"<{type(value).__name__}>")


def _text(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _number(value: Any) -> int | float | str:
    if isinstance(value, numbers.Integral):
        whole = int(value)
        return whole if whole.bit_length() <= _MAX_INTEGER_BITS else hex(whole)
    if not math.isfinite(value):
        # As text, a guard that compares it is unknown and holds the call. Null could pass `!=`.
        return str(value)
    return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)


def is_model(value: object) -> bool:
    return hasattr(type(value), "model_fields") and hasattr(type(value), "model_validate")


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The members of whatever becomes a JSON object."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return dict(value) if is_model(value) else None


def items_of(value: Any) -> list[Any]:
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)


def json_keys(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """Each key by its text. Keys that read the same, as 1 and "1" do, must not hide one another."""
    keys: dict[str, Any] = {}
    for key in fields:
        name = str(to_json(key))
        while name in keys or (name != key and name in fields):
            name += "'"
        keys[name] = key
    return keys


def same(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal, where 1 is 1.0 and is not true."""
    if isinstance(one, Opaque) and isinstance(other, Opaque):
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
