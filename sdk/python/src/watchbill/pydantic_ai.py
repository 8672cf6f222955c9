"""Watchbill for Pydantic AI."""

import dataclasses
import inspect
import time
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from datetime import datetime, timezone
from typing import Any

from pydantic import ValidationError
from pydantic_ai import (
    AgentRunResult,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    ToolDefinition,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    ModelFallback,
    WrapModelRequestHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.messages import (
    ModelRequest,
    ModelRequestAttempt,
    ModelResponse,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.usage import RequestUsage

from ._adapter import Adapter
from ._content import as_text
from ._gate import Call, Held
from ._pause import Pause
from ._pydantic_messages import given_prompt, is_inside_a_tool, turn_in
from ._pydantic_state import (
    KEY,
    Note,
    delegate,
    held_calls,
    keep_resumes_from_approving,
    note_in,
    prepare_resume,
    without_note,
)
from ._usage import Tokens, tokens
from ._values import encode
from .agent import Agent
from .errors import Denied
from .permit import Permit

__all__ = ["WatchbillCapability", "delegate", "held_calls", "prepare_resume"]

_began: ContextVar[float | None] = ContextVar("watchbill_model_call_began", default=None)
_began_at: ContextVar[datetime | None] = ContextVar("watchbill_model_call_began_at", default=None)

keep_resumes_from_approving()


class WatchbillCapability(AbstractCapability[Any]):
    """Checks model calls and tool calls, reports them, and hands steering to the model.

    Args:
        suspend: Defer a held call and end the run, instead of waiting: for all tools, or for those named.
        timeout: Seconds to wait for an approval. By default, until it expires.
        allow_if_unreachable: Tools that go ahead unchecked if the server cannot be reached.
            If there is any, so do model calls.
        ungated: Native tools, external tools and output functions that you accept go unchecked.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        suspend: bool | Collection[str] = False,
        timeout: float | None = None,
        allow_if_unreachable: Collection[str] = (),
        ungated: Collection[str] = (),
    ) -> None:
        super().__init__()
        self._adapter = Adapter(agent, timeout, allow_if_unreachable, ungated, suspend)

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Nearest to the tool, so that a capability which retries or skips calls does so before the check.
        # A fallback hides the answers that it turns down from those outside it, and they are paid for.
        return CapabilityOrdering(position="innermost", wrapped_by=[ModelFallback])

    async def before_run(self, ctx: RunContext[Any]) -> None:
        given_prompt.set(ctx.prompt)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        replies = [each for each in result.new_messages() if isinstance(each, ModelResponse)]
        # A structured answer may come as a call, and then it is not in the text.
        if replies and replies[-1].tool_calls and not isinstance(result.output, DeferredToolRequests):
            self._adapter.report_reply(as_text(result.output), ctx.conversation_id, is_final=True)
        return result

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        # Here, since `after_model_request` also sees the answers that a fallback turns down.
        response = await handler(request_context)
        self._adapter.report_reply(response.text or "", ctx.conversation_id, is_final=not response.tool_calls)
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        steering = [UserPromptPart(text) for text in await self._adapter.asteering(ctx.conversation_id)]
        if not steering:
            return request_context
        # In the run's history too, or the model would see it for one request only.
        message = ModelRequest(steering, run_id=ctx.run_id, conversation_id=ctx.conversation_id)
        messages = [*request_context.messages, message]
        ctx.messages.append(message)
        return dataclasses.replace(request_context, messages=messages)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        offered = request_context.model_request_parameters
        # A search among the agent's own tools does nothing but reveal them.
        native = [tool.kind for tool in offered.native_tools if tool.kind != "tool_search"]
        external = [tool.name for tool in offered.function_tools if tool.kind == "external"]
        self._adapter.refuse_ungated([*native, *external])
        with self._adapter.hearing(turn_in(ctx), ctx.conversation_id, is_nested=is_inside_a_tool()):
            await self._adapter.aask_model(request_context.model.model_name, ctx.conversation_id)
        _began.set(time.perf_counter())
        _began_at.set(datetime.now(timezone.utc))
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._report_inner_attempts(ctx, response.failed_attempts or ())
        model = response.model_name or request_context.model.model_name
        self._adapter.report_model_call(
            _began.get(), model, ctx.conversation_id, tokens=_tokens(response.usage)
        )
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if isinstance(error, FallbackExceptionGroup):
            self._report_inner_attempts(ctx, error.attempts)
        model = request_context.model.model_name
        self._adapter.report_model_call(
            _began.get(), model, ctx.conversation_id, tokens={}, failure=type(error).__name__
        )
        raise error

    def _report_inner_attempts(self, ctx: RunContext[Any], attempts: Iterable[ModelRequestAttempt]) -> None:
        """A `FallbackModel` pays for the answers that it turns down, and no hook sees them."""
        since = _began_at.get()
        for attempt in attempts:
            # The earlier ones passed through the hooks.
            if attempt.usage and since and attempt.timestamp >= since:
                billed = _tokens(attempt.usage)
                self._adapter.report_model_call(
                    None, attempt.model_name, ctx.conversation_id, tokens=billed, failure=attempt.outcome
                )

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        name = output_context.function_name or "output_function"
        if output_context.has_function and name not in self._adapter.agent._guards:
            self._adapter.refuse_ungated([name])
        return output

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        asked = self._adapter.call(call.tool_name, call.args_as_dict(), ctx.conversation_id)
        if self._adapter.suspends(asked.tool):
            asked.resumable, asked.waits = True, False
        earlier = note_in(ctx.tool_call_metadata)
        asked.pause = Pause.load(earlier.get("pause"), asked.fingerprint)
        if earlier.get("call") == asked.fingerprint and "check_id" in earlier:
            asked.id, asked.resumable = earlier["check_id"], True
        note: Note = {"call": asked.fingerprint}
        if ctx.tool_call_approved:
            own = without_note(ctx.tool_call_metadata)
            note["own_approval"] = {"args": call.args_as_dict(), "metadata": own}
        try:
            permit = await self._adapter.aask(asked)
            turn = None if is_inside_a_tool() else turn_in(ctx)
            with self._adapter.using(permit, lambda: turn):
                try:
                    output = await handler(await _validated(ctx, permit) if permit.edited else args)
                    permit.result = output.return_value if isinstance(output, ToolReturn) else output
                    return output
                except (ApprovalRequired, CallDeferred) as deferral:
                    _put_off(asked, permit, deferral, note)
                    raise
        except Held as held:
            raise ApprovalRequired({KEY: {**note, "check_id": asked.id, "held": [held.notice]}}) from None
        except Denied as denied:
            raise ToolFailed(str(denied)) from denied


def _put_off(call: Call, permit: Permit, deferral: ApprovalRequired | CallDeferred, note: Note) -> None:
    """The tool has put its work off, which is no failure."""
    sub_agents = note_in(deferral.metadata)
    if isinstance(deferral, ApprovalRequired) and (sub_agents or call.resumable):
        if pause := permit._put_off(call.fingerprint):
            note["pause"] = pause.dump()
        deferral.metadata = {**(deferral.metadata or {}), KEY: {**sub_agents, **note}}
    else:
        permit.ok = None
        permit.report()


def _tokens(usage: RequestUsage) -> Tokens:
    return tokens(
        usage.input_tokens,
        usage.output_tokens,
        cached=usage.cache_read_tokens,
        written=usage.cache_write_tokens,
        reasoning=usage.output_reasoning_tokens,
    )


async def _validated(ctx: RunContext[Any], permit: Permit) -> dict[str, Any]:
    """An edit is JSON, and the tool expects what its own validators make of that."""
    tool = (ctx.tool_manager.tools or {}).get(permit.tool) if ctx.tool_manager else None
    if tool is None:
        raise permit.refuse("BAD_EDIT", "The approver's edit cannot be applied to this tool.")
    try:
        args: dict[str, Any] = tool.args_validator.validate_json(
            encode(permit._all_args), context=ctx.validation_context
        )
        if tool.args_validator_func and inspect.isawaitable(
            checking := tool.args_validator_func(ctx, **args)
        ):
            await checking
    except (ValidationError, ModelRetry, ToolFailed) as error:
        raise permit.refuse("BAD_EDIT", f"The approver's edit does not fit it. {error}") from error
    return args
