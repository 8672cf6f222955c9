"""Puts the function tools of the OpenAI Agents SDK behind the gate."""

import contextlib
import copy
import inspect
import json
from typing import Any, cast
from weakref import WeakKeyDictionary

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputText,
)
from agents.agent_tool_state import (
    drop_agent_tool_run_result,
    get_agent_tool_state_scope,
    peek_agent_tool_run_result,
)
from agents.run_internal import tool_execution
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from ._adapter import Adapter
from ._gate import Call
from ._openai_messages import noted_turn
from ._openai_models import RunStopped
from ._openai_state import Note, noted_call, read_note, write_note
from .errors import Denied, Stopped, WatchbillError
from .permit import Permit


class GatedTool:
    """Asks in a guardrail, where waiting does not count against the tool's timeout, and edits in the call."""

    def __init__(self, tool: FunctionTool, adapter: Adapter) -> None:
        self._tool, self._adapter = tool, adapter
        self._permits: WeakKeyDictionary[ToolContext[Any], Permit] = WeakKeyDictionary()
        # The framework turns a tool's exception into text, so this is the only place to see that it failed.
        self._inner = set_function_tool_failure_error_function(copy.copy(tool), self._on_failure)

        self.offered = copy.copy(tool)
        self.offered.on_invoke_tool = self._invoke
        # Last, so that nobody is asked about a call which another guardrail turns down.
        guardrail: ToolInputGuardrail[Any] = ToolInputGuardrail(self._guard, name="watchbill")
        self.offered.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), guardrail]
        if callable(tool.needs_approval):
            self.offered.needs_approval = self._needs_approval

    async def must_suspend(self, context: RunContextWrapper[Any], arguments: str, call_id: str) -> bool:
        if not self._adapter.suspends(self._tool.qualified_name):
            return False
        # The guardrail meets the same fault, and tells the model.
        with contextlib.suppress(WatchbillError):
            call = self._call(context, arguments, call_id)
            if call.pause is None:
                note: Note = {"call": call.fingerprint, "check_id": call.id}
                write_note(context, call_id, note)
                if held := await self._adapter.apeek(call):
                    write_note(context, call_id, {**note, "held": held})
                    return True
        return False

    def _call(self, context: RunContextWrapper[Any], arguments: str, call_id: str) -> Call:
        name = self._tool.qualified_name
        try:
            args = json.loads(arguments or "{}")
        except ValueError:
            args = None
        if not isinstance(args, dict):
            raise Denied(name, "Its arguments are not a JSON object.", "ERROR")
        return noted_call(self._adapter, name, args, read_note(context, call_id))

    async def _ask(self, context: ToolContext[Any], arguments: str) -> Permit:
        return await self._adapter.aask(self._call(context, arguments, context.tool_call_id))

    async def _guard(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        try:
            self._permits[data.context] = await self._ask(data.context, data.context.tool_arguments)
        except Denied as denied:
            return ToolGuardrailFunctionOutput.reject_content(str(denied))
        return ToolGuardrailFunctionOutput.allow()

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        try:
            # An agent used as a tool is resumed without its guardrails.
            permit = self._permits[context] = self._permits.get(context) or await self._ask(
                context, arguments
            )
            if permit.edited:
                context.tool_arguments = json.dumps(permit._all_args)
            with self._adapter.using(permit, lambda: noted_turn(context)):
                output = await self._inner.on_invoke_tool(
                    context, context.tool_arguments if permit.edited else arguments
                )
                if permit.ok and _has_suspended_sub_agent(context):
                    pause = permit._put_off(self._call(context, arguments, context.tool_call_id).fingerprint)
                    write_note(context, context.tool_call_id, {"pause": pause.dump()} if pause else {})
                elif permit.ok:
                    permit.result = _unwrapped(output)
                return output
        except Denied as denied:
            _drop_sub_agent(context)
            return str(denied)
        except Stopped as stopped:
            raise RunStopped(*stopped.args) from stopped
        finally:
            self._permits.pop(context, None)

    async def _on_failure(self, context: ToolContext[Any], error: Exception) -> str | None:
        if permit := self._permits.get(context):
            permit.ok = False
        if isinstance(error, Denied):
            return str(error)
        if isinstance(error, Stopped):
            # None has the framework raise it, as when an agent that is used as a tool is stopped.
            return None
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )

    async def _needs_approval(
        self, context: RunContextWrapper[Any], args: dict[str, Any], call_id: str
    ) -> bool:
        """The framework asks a person if parsing changes the arguments, but cannot tell through our wrapper."""
        prepare = getattr(self._tool.on_invoke_tool, "prepare_arguments", None)
        prepared = prepare and prepare(json.dumps(args), self._tool.name)
        if prepared and not prepared.unchanged:
            return True
        answer = cast(Any, self._tool.needs_approval)(context, args, call_id)
        return cast(bool, await answer if inspect.isawaitable(answer) else answer)


def _unwrapped(output: Any) -> Any:
    """The framework's two forms for a text, one of which is how an MCP tool answers."""
    if isinstance(output, dict) and output.keys() == {"type", "text"} and output["type"] == "text":
        return output["text"]
    return output.text if isinstance(output, ToolOutputText) else output


def _has_suspended_sub_agent(context: ToolContext[Any]) -> bool:
    scope = get_agent_tool_state_scope(context)
    run = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(run, "interruptions", None))


def _drop_sub_agent(context: ToolContext[Any]) -> None:
    """Or the runner would offer its interruptions again, and never tell the model of the denial."""
    if context.tool_call:
        drop_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))


def interrupt_on_held_calls() -> None:
    """Wraps the runner's decision whether a call needs approval, for gated tools only.

    A `needs_approval` function would not do: with one, the runner interrupts any call whose arguments are empty.
    """
    evaluate = vars(tool_execution)["evaluate_function_tool_approval"]

    async def evaluate_with_gate(
        tool: FunctionTool, context: RunContextWrapper[Any], arguments: str, call_id: str, **options: Any
    ) -> Any:
        decision = await evaluate(tool, context, arguments, call_id, **options)
        gated = getattr(tool.on_invoke_tool, "__self__", None)
        if (
            decision.outcome == "invoke"
            and isinstance(gated, GatedTool)
            and await gated.must_suspend(context, arguments, call_id)
        ):
            decision.outcome, decision.prepared = "require_approval", None
        return decision

    vars(tool_execution)["evaluate_function_tool_approval"] = evaluate_with_gate
