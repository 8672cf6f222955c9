"""Keeps held and paused calls in Pydantic AI's `DeferredToolRequests`, so that any process can resume them."""

import functools
from collections.abc import Sequence
from typing import Any, TypedDict, TypeVar

from pydantic import TypeAdapter
from pydantic_ai import (
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolApproved,
    UserError,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.messages import ModelMessagesTypeAdapter, ToolCallPart, UserContent
from pydantic_ai.tool_manager import ToolManager

from .permit import HeldCall

Output = TypeVar("Output")

KEY = "watchbill"
_HAS_DELEGATED = "_watchbill_has_delegated"
_REQUESTS = TypeAdapter(DeferredToolRequests)


class OwnApproval(TypedDict):
    """What the program answered when the framework itself asked about the call."""

    args: dict[str, Any]
    metadata: Any


class Note(TypedDict, total=False):
    """A deferred call's metadata under `KEY`."""

    held: list[HeldCall]
    call: str
    check_id: str
    own_approval: OwnApproval
    pause: str
    messages: str
    """A sub-agent's, as are the `requests`."""
    requests: str


def note_in(metadata: object) -> Note:
    note: Note = metadata.get(KEY, {}) if isinstance(metadata, dict) else {}
    return note


def without_note(metadata: Any) -> Any:
    if not note_in(metadata):
        return metadata
    return {key: value for key, value in metadata.items() if key != KEY} or None


def keep_resumes_from_approving() -> None:
    """The framework resumes only approved calls, so a tool or a hook would skip its own request for approval.

    A capability cannot correct that, since each gets a copy of the call's context.
    """
    validate = ToolManager.validate_tool_call

    @functools.wraps(validate)
    async def validate_as_before(self: ToolManager[Any], call: ToolCallPart, **options: Any) -> Any:
        note = note_in(options.get("metadata"))
        if "held" in note:
            own = note.get("own_approval")
            options["approved"] = own is not None and own["args"] == call.args_as_dict()
            options["metadata"] = {**((own and own["metadata"]) or {}), KEY: note}
        return await validate(self, call, **options)

    ToolManager.validate_tool_call = validate_as_before  # type: ignore[method-assign]


def held_calls(requests: DeferredToolRequests) -> list[HeldCall]:
    """The held calls that the run waits for, with those of its sub-agents. It does not ask the server."""
    return [held for metadata in requests.metadata.values() for held in note_in(metadata).get("held", ())]


def prepare_resume(requests: DeferredToolRequests) -> DeferredToolResults:
    """The `deferred_tool_results` that take each held call back to the gate. Add answers to your own requests."""
    notes = {id: note for id, metadata in requests.metadata.items() if (note := note_in(metadata))}
    approvals = {
        id: ToolApproved(override_args=note["own_approval"]["args"] if "own_approval" in note else None)
        for id, note in notes.items()
        if "held" in note
    }
    return requests.build_results(approvals=approvals, metadata={id: {KEY: notes[id]} for id in notes})


async def delegate(
    ctx: RunContext[Any],
    assistant: AbstractAgent[Any, Output | DeferredToolRequests],
    prompt: str | Sequence[UserContent] | None = None,
    **options: Any,
) -> Output:
    """Runs a sub-agent from a tool, and gives its output. If it suspends, so does the tool's own run.

    On resume the tool starts again, and this carries on where the sub-agent was. `options` go to its `run`.
    """
    if getattr(ctx, _HAS_DELEGATED, False):
        raise UserError("A tool can delegate once in a call, since a resume would repeat the earlier run.")
    note = note_in(ctx.tool_call_metadata)
    if "messages" in note:
        prompt = None
        options["message_history"] = ModelMessagesTypeAdapter.validate_json(note["messages"])
        options["deferred_tool_results"] = prepare_resume(_REQUESTS.validate_json(note["requests"]))
    setattr(ctx, _HAS_DELEGATED, True)
    result = await assistant.run(prompt, **options)
    requests: Output | DeferredToolRequests = result.output
    if not isinstance(requests, DeferredToolRequests):
        return requests
    if others := requests.remaining(prepare_resume(requests)):
        names = ", ".join(sorted({call.tool_name for call in (*others.calls, *others.approvals)}))
        raise UserError(f"The sub-agent deferred {names} itself, and delegate passes on only held calls.")
    suspended: Note = {
        "held": held_calls(requests),
        "messages": result.all_messages_json().decode(),
        "requests": _REQUESTS.dump_json(requests).decode(),
    }
    raise ApprovalRequired({KEY: suspended})
