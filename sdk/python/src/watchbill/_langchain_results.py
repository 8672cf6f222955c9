"""Gets at what a LangChain tool returned, before the framework has made text of it."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import base
from langgraph.types import Command

from ._langchain_messages import messages_in

# By the call's id.
_returned: ContextVar[dict[str | None, Any] | None] = ContextVar("watchbill_returned", default=None)


def listen_to_tools() -> None:
    """A `ToolMessage` holds only the `str` of a dataclass or a model, and no hook comes earlier."""
    format_output = vars(base).get("_format_output")
    if format_output is None:
        return

    @functools.wraps(format_output)
    def listen(content: Any, artifact: Any, tool_call_id: str | None, *args: Any, **kwargs: Any) -> Any:
        output = format_output(content, artifact, tool_call_id, *args, **kwargs)
        returned = _returned.get()
        if returned is not None and output is not content:
            returned[tool_call_id] = content
        return output

    vars(base)["_format_output"] = listen


@contextlib.contextmanager
def listening() -> Iterator[None]:
    token = _returned.set({})
    try:
        yield
    finally:
        _returned.reset(token)


def result_of(call_id: str | None, output: object) -> Any:
    """Ask inside `listening`. A tool may also answer with a message of its own, or a command that holds one."""
    returned = _returned.get() or {}
    if call_id in returned:
        return returned[call_id]
    for each in output if isinstance(output, list) else [output]:
        for message in messages_in(each.update) if isinstance(each, Command) else [each]:
            if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
                return message.content
    return None
