"""What `watchbill wrap` hands to the program that it runs: its instance, and steering."""

import asyncio
import contextlib
import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ._background import log
from ._http import pauses
from ._values import encode

_MAX_LINE_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Wrap:
    instance: str
    steering_socket: str | None


def wrap_of(agent: str) -> Wrap | None:
    """The wrap that runs this process as `agent`, if there is one."""
    instance, wrapped = os.environ.get("WATCHBILL_INSTANCE"), os.environ.get("WATCHBILL_AGENT")
    if os.environ.get("WATCHBILL_WRAPPED") != "1" or not instance:
        return None
    if wrapped != agent:
        log.warning(
            "Watchbill agent %s needs a token of its own, since wrap runs this as %s.", agent, wrapped
        )
        return None
    return Wrap(instance, os.environ.get("WATCHBILL_STEERING") or None)


async def take_steering(
    path: str,
    perform: Callable[[dict[str, Any]], Awaitable[tuple[bool, str]]],
    undo: Callable[[dict[str, Any]], None],
) -> None:
    """Answers each of wrap's lines with one. `undo` is for a steer that wrap has given up on as failed."""
    backoff = pauses()
    while True:
        with contextlib.suppress(OSError, ValueError):
            reader, writer = await asyncio.open_unix_connection(path, limit=_MAX_LINE_BYTES)
            with contextlib.closing(writer):
                while line := await reader.readline():
                    backoff, item = pauses(), json.loads(line)
                    ok, message = await perform(item)
                    try:
                        writer.write(encode({"ok": ok, "message": message}) + b"\n")
                        await writer.drain()
                    except OSError:
                        undo(item)
                        raise
        await asyncio.sleep(next(backoff))
