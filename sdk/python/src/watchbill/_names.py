"""The server's rule for names, applied early so that a mistake is raised where it was made."""

import hashlib
import re
import uuid

_MAX_CHARS = 255
_UNUSABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _fault(name: str) -> str | None:
    if not name.strip() or len(name) > _MAX_CHARS:
        return f"must be 1 to {_MAX_CHARS} characters long"
    if _UNUSABLE.search(name):
        return "must not contain control characters or lone surrogates"
    if name != name.strip():
        return "must not start or end with a space"
    return "must not be `.` or `..`" if name in (".", "..") else None


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a string, not {type(name).__name__}")
    if fault := _fault(name):
        raise ValueError(f"{what} {fault}: {name[:80]!r}")
    return name


def usable_name(name: str) -> str:
    """For an id that a framework chose: itself if the server takes it, and otherwise its digest."""
    return digest(name) if _fault(name) else name


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:40]


def is_id(text: str) -> bool:
    try:
        uuid.UUID(text)
    except ValueError:
        return False
    return True


def not_one_string(what: str, value: object) -> None:
    """A string is a sequence too, of letters, and a list of those would quietly match nothing."""
    if isinstance(value, str):
        raise TypeError(f"{what} must be a list, such as [{value!r}]")
