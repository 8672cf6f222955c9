"""From JSON arguments back to the caller's own objects."""

import dataclasses
import enum
import uuid
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any

from ._values import COLLECTIONS, MOMENTS, Opaque, fields_of, is_model, items_of, json_keys, same, to_json


def restore(original: Any, edited: Any) -> Any:
    """`edited`, in the type of `original`. Whatever was not edited is the original object itself.

    Raises if the edit does not fit, since a guess could move the wrong amount.
    """
    shown = to_json(original)
    if _is_untouched(shown, edited):
        return original
    if original is None or edited is None:
        return edited
    if isinstance(edited, dict) and (fields := fields_of(original)) is not None:
        keys = json_keys(fields)
        members = {
            keys.get(name, name): restore(fields[keys[name]], value) if name in keys else value
            for name, value in edited.items()
        }
        return _rebuild(original, members)
    if isinstance(edited, list) and isinstance(shown, list):
        return type(original)(_restore_items(items_of(original), edited))
    if isinstance(shown, Opaque):
        raise TypeError(f"a {type(original).__name__} cannot be edited")
    return _scalar(original, edited)


def _is_untouched(shown: Any, edited: Any) -> bool:
    # The server stores a NUL as U+FFFD, and an edit is made from what it stored.
    return same(shown, edited) or (isinstance(shown, str) and shown.replace("\0", "\ufffd") == edited)


def _restore_items(originals: list[Any], edited: list[Any]) -> list[Any]:
    """Items may have been dropped or moved, so each is first looked for among all the originals."""
    if not originals:
        return edited
    unused = {place: to_json(item) for place, item in enumerate(originals)}
    items = []
    for place, value in enumerate(edited):
        kept = next((at for at, shown in unused.items() if _is_untouched(shown, value)), None)
        if kept is None:
            items.append(restore(originals[min(place, len(originals) - 1)], value))
        else:
            items.append(originals[kept])
            del unused[kept]
    return items


def _rebuild(original: Any, members: dict[Any, Any]) -> Any:
    if isinstance(original, Mapping):
        return members
    if is_model(original):
        if unknown := members.keys() - dict(original).keys():
            raise TypeError(f"a {type(original).__name__} has no {', '.join(sorted(unknown))}")
        return type(original).model_validate(members, by_name=True)
    if dataclasses.is_dataclass(original):
        for field in dataclasses.fields(original):
            own = getattr(original, field.name)
            if not field.init and members.pop(field.name, own) is not own:
                raise TypeError(f"{field.name} cannot be edited")
    return type(original)(**members)


def _scalar(original: Any, value: Any) -> Any:
    kind = type(original)
    if isinstance(original, enum.Enum):
        return kind(value)
    if isinstance(original, bool) or isinstance(value, bool):
        if kind is type(value):
            return value
    elif isinstance(original, Decimal | Fraction) and isinstance(value, int | float):
        return kind(str(value))
    elif isinstance(original, int | float) and isinstance(value, int | float):
        return kind(value) if kind(value) == value else value
    elif isinstance(value, str):
        if isinstance(original, str):
            return value
        if isinstance(original, MOMENTS):
            return kind.fromisoformat(value.replace("Z", "+00:00"))
        if isinstance(original, uuid.UUID | PurePath):
            return kind(value)
        # Other bytes were shown with escapes, which cannot be told from text.
        if isinstance(original, bytes | bytearray) and to_json(original).encode() == original:
            return kind(value.encode())
    raise TypeError(f"{value!r} cannot stand for a {kind.__name__}")


def agrees(written: Any, parsed: Any) -> bool:
    """Whether `parsed` is what a framework would make of the JSON that a model wrote."""
    if same(written, to_json(parsed)):
        return True
    if isinstance(written, dict):
        fields = fields_of(parsed)
        return fields is not None and all(
            key in fields and agrees(written[key], fields[key]) for key in written
        )
    if isinstance(written, list):
        if isinstance(parsed, set | frozenset):
            return all(any(agrees(each, item) for each in written) for item in parsed)
        return (
            isinstance(parsed, COLLECTIONS)
            and len(parsed) == len(written)
            and all(map(agrees, written, parsed))
        )
    try:
        if isinstance(written, str) and isinstance(parsed, int | float | Decimal):
            return Decimal(written) == Decimal(str(parsed))
        return bool(_scalar(parsed, written) == parsed)
    except (TypeError, ValueError, ArithmeticError):
        return False
