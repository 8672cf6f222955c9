"""Finds the user's and the assistant's words in a run of the OpenAI Agents SDK."""

import functools
import itertools
import json
import uuid
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from agents import RunContextWrapper
from agents.run_internal import run_loop
from agents.tool_context import ToolContext

from . import _delegation
from ._adapter import Adapter
from ._openai_state import read_note, write_note
from ._scope import conversation_id
from ._turns import Said, Turn

# In place of a call's id, for the note that keeps the user's turn through handoffs and in a saved state.
_TURN = "the user's turn"
_INSTRUCTING = ("system", "developer")

_handed_off: WeakSet[RunContextWrapper[Any]] = WeakSet()
# For the model call that comes next: its turn, and whether its run is an agent's that is used as a tool.
_coming: ContextVar[tuple[Turn | None, bool]] = ContextVar("watchbill_coming_turn", default=(None, False))


def note_handoff(context: RunContextWrapper[Any]) -> None:
    _handed_off.add(context)


def coming_turn() -> tuple[Turn | None, bool]:
    return _coming.get()


def noted_turn(context: RunContextWrapper[Any]) -> Turn | None:
    note = read_note(context, _TURN).get("turn")
    if note is None:
        return None
    earlier, messages = json.loads(note)
    return Turn(tuple(Said(*each) for each in messages), earlier, is_new=False)


def report_reply(adapter: Adapter, output: Sequence[Any]) -> None:
    kinds = [getattr(item, "type", None) for item in output]
    messages = [item for item, kind in zip(output, kinds, strict=True) if kind == "message"]
    parts = [part for message in messages for part in message.content]
    texts = [getattr(part, "text", None) or getattr(part, "refusal", None) for part in parts]
    adapter.report_reply("\n".join(filter(None, texts)), is_final="function_call" not in kinds)


def listen_to_model_input() -> None:
    """Wraps the runner's filtering of a model's input. Hooks would show what a filter adds as the user's."""
    filter_input = vars(run_loop)["maybe_filter_model_input"]

    @functools.wraps(filter_input)
    async def listen(**options: Any) -> Any:
        context, turn = options["context_wrapper"], None
        is_nested = isinstance(context, ToolContext)
        if hasattr(options["agent"], "_watchbill") and conversation_id():
            turn = _turn(context, options["input_items"], is_nested or bool(_delegation.current.get()))
        _coming.set((turn, is_nested))
        return await filter_input(**options)

    vars(run_loop)["maybe_filter_model_input"] = listen


def _turn(context: RunContextWrapper[Any], items: list[Any], is_delegated: bool) -> Turn | None:
    follows_handoff = context in _handed_off
    _handed_off.discard(context)
    items = _without_instructions(items)
    new = _last_messages(items)
    if is_delegated:
        # Its own input is not the user's, so all that matters is whether this agent has just begun.
        return Turn((), is_new=bool(new) or follows_handoff)
    if follows_handoff:
        # A handoff's filter can leave old messages at the end, or put words of its own there.
        new = _last_messages(items[len(_without_instructions(context.turn_input)) :])
    if not new and (noted := noted_turn(context)):
        return noted
    history = list(items)
    while history and not _is_users(history[-1]):
        history.pop()
    latest = new or _last_messages(history)
    if not latest:
        return None
    messages = [(_text(item["content"]), uuid.uuid4().hex) for item in latest]
    earlier = sum(map(_is_users, items)) - len(latest)
    write_note(context, _TURN, {"turn": json.dumps([earlier, messages])})
    return Turn(tuple(Said(*each) for each in messages), earlier, bool(new))


def _without_instructions(items: list[Any]) -> list[Any]:
    return [item for item in items if not (isinstance(item, dict) and item.get("role") in _INSTRUCTING)]


def _last_messages(items: list[Any]) -> list[Any]:
    """The user's, where nothing else follows them."""
    return list(itertools.takewhile(_is_users, reversed(items)))[::-1]


def _is_users(item: Any) -> bool:
    return isinstance(item, dict) and item.get("role") == "user" and "content" in item


def _text(content: Any) -> str | None:
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list | tuple) else ()
    texts = [part.get("text") for part in parts if isinstance(part, dict)]
    return "\n".join(text for text in texts if isinstance(text, str)) or None
