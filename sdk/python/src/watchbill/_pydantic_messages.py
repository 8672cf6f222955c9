"""Finds the user's words among Pydantic AI's messages, where tools and steering add user prompts too."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext, _run_context
from pydantic_ai.messages import ModelResponse, RetryPromptPart, TextContent, ToolReturnPart, UserPromptPart

from ._adapter import STEERING
from ._names import digest
from ._turns import Said, Turn

# A run that is given no prompt later takes one from its history, whoever wrote that.
given_prompt: ContextVar[object] = ContextVar("watchbill_given_prompt", default=None)


@dataclass
class _Prompt:
    said: Said | None
    """None for one that an earlier run has dealt with, and that may be a tool's."""
    replies_before: int


def is_inside_a_tool() -> bool:
    """Also for a tool that no capability of ours sees."""
    tools_run = vars(_run_context).get("_TOOL_FUNCTION_RUN_CONTEXT")
    return tools_run is not None and tools_run.get() is not None


def turn_in(ctx: RunContext[Any]) -> Turn | None:
    # A run that another's hook or output function starts has that run's user.
    ctx = next(iter(getattr(ctx, "_enclosing_runs", ())), ctx)
    prompts = list(_prompts(ctx))
    if not prompts or prompts[-1].said is None:
        return None
    place = prompts[-1].replies_before
    latest = tuple(each.said for each in prompts if each.replies_before == place and each.said)
    replies = sum(isinstance(message, ModelResponse) for message in ctx.messages)
    return Turn(latest, len(prompts) - len(latest), place == replies)


def _prompts(ctx: RunContext[Any]) -> Iterator[_Prompt]:
    replies, has_run_replied = 0, False
    for message in ctx.messages:
        if isinstance(message, ModelResponse):
            replies, has_run_replied = replies + 1, message.run_id == ctx.run_id
            continue
        has_results = any(isinstance(part, ToolReturnPart | RetryPromptPart) for part in message.parts)
        for part in message.parts:
            if not isinstance(part, UserPromptPart):
                continue
            text = _text(part)
            id = digest(f"{part.timestamp.timestamp()} {text}")
            if part.content == given_prompt.get() and not has_run_replied:
                yield _Prompt(Said(text, id), replies)
            elif text and text.startswith(STEERING):
                continue
            elif not has_results:
                # One that is enqueued during the run may be the user's, or the program's own.
                yield _Prompt(Said(None if has_run_replied else text, id), replies)
            elif part.content == ctx.prompt and not has_run_replied:
                yield _Prompt(Said(None, id), replies)
            elif message.run_id != ctx.run_id:
                yield _Prompt(None, replies)


def _text(part: UserPromptPart) -> str | None:
    items = [part.content] if isinstance(part.content, str) else part.content
    texts = [item.content if isinstance(item, TextContent) else item for item in items]
    return "\n".join(text for text in texts if isinstance(text, str)) or None
