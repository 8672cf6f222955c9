"""Keeps held and paused calls in a `RunState` of the OpenAI Agents SDK, so that any process can resume them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

from agents import RunContextWrapper, RunState, ToolApprovalItem
from agents.run_context import _ApprovalRecord

from ._adapter import Adapter
from ._gate import Call
from ._pause import Pause
from .permit import HeldCall

# No tool can have this name.
_KEY = "watchbill notes"


class Note(TypedDict, total=False):
    call: str
    check_id: str
    held: HeldCall
    pause: str
    is_undecided: bool
    """It is approved in the framework only so that its sub-agent resumes."""
    turn: str
    """The user's latest messages, in a note of their own."""


def _notes(context: RunContextWrapper[Any]) -> dict[str, str]:
    # A saved state has no room for a library's data, apart from the texts in its records of approvals.
    return context._approvals.setdefault(_KEY, _ApprovalRecord()).rejection_messages


def read_note(context: RunContextWrapper[Any], call_id: str) -> Note:
    note: Note = json.loads(_notes(context).get(call_id, "{}")) if _KEY in context._approvals else {}
    return note


def write_note(context: RunContextWrapper[Any], call_id: str, note: Note) -> None:
    if note:
        _notes(context)[call_id] = json.dumps(note)
    elif _KEY in context._approvals:
        _notes(context).pop(call_id, None)


def noted_call(adapter: Adapter, tool: str, args: dict[str, Any], note: Note) -> Call:
    """The call, under the check that it already has, if any."""
    call = adapter.call(tool, args)
    call.resumable = adapter.suspends(tool)
    call.pause = Pause.load(note.get("pause"), call.fingerprint)
    if note.get("call") == call.fingerprint:
        call.id, call.resumable = note["check_id"], True
    return call


@dataclass
class _Interruption:
    item: ToolApprovalItem
    context: RunContextWrapper[Any]
    """Of the run that made the call, which may be a sub-agent's."""
    call_id: str
    note: Note
    is_nested: bool
    decision: bool | None


def _interruptions(state: RunState[Any, Any]) -> Iterator[_Interruption]:
    for item in state.get_interruptions():
        owner, own_item = state, item
        while nested := owner._find_nested_approval_state(own_item):
            owner, own_item = nested
        if (context := owner._context) and (call_id := item.call_id):
            decision = context.get_approval_status(item.tool_name or "", call_id, existing_pending=own_item)
            note = read_note(context, call_id)
            yield _Interruption(item, context, call_id, note, owner is not state, decision)


def _is_held(interruption: _Interruption) -> bool:
    # The program's own rejection stands.
    return "held" in interruption.note and interruption.decision is not False


def held_calls(state: RunState[Any, Any]) -> list[HeldCall]:
    """The held calls that the run waits for, with those of its sub-agents. It does not ask the server."""
    return [each.note["held"] for each in _interruptions(state) if _is_held(each)]


async def prepare_resume(state: RunState[Any, Any]) -> list[HeldCall]:
    """Lets the next run of `state` go on with each held call that has been decided, and gives the others.

    Run the state straight away, since the gate keeps an approved call's answer for only a minute.
    """
    everything = list(_interruptions(state))
    holds = list(filter(_is_held, everything))
    # A sub-agent resumes only once all its interruptions are answered, and an allow fetched before would lapse.
    is_blocked = any(each.is_nested and each.decision is None and not _is_held(each) for each in everything)
    asked = [each for each in holds if not (is_blocked and each.is_nested)]
    for each in asked:
        adapter: Adapter | None = getattr(each.item.agent, "_watchbill", None)
        if adapter is None:
            raise ValueError(
                f"Supervise {each.item.agent.name} before resuming, or its held call goes unchecked."
            )
        # A stop would deny the held call for good, whereas raising leaves the run to be resumed later.
        await adapter.aask_model(None)
        args = json.loads(each.item.arguments or "{}")
        held = await adapter.apeek(noted_call(adapter, each.note["held"]["tool"], args, each.note))
        each.note.update({"held": held or each.note["held"], "is_undecided": held is not None})
    is_any_decided = any(not each.note["is_undecided"] for each in asked)
    for each in asked:
        write_note(each.context, each.call_id, each.note)
        if is_any_decided:
            # For a rejection too. This only takes the call to the gate, whose answer the model is told.
            state.approve(each.item)
    return [each.note["held"] for each in holds if each.note.get("is_undecided", True)]


def hold_undecided_calls(context: RunContextWrapper[Any]) -> None:
    """Takes back their approvals as their agent resumes, so that they interrupt it again."""
    if _KEY in context._approvals:
        for record in context._approvals.values():
            record.approved = [id for id in record.approved if not read_note(context, id).get("is_undecided")]
