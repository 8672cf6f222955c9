"""Watchbill for the OpenAI Agents SDK."""

from collections.abc import Collection
from typing import Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary

import agents
from agents import AgentHooks, FunctionTool, Handoff, ModelResponse, RunContextWrapper, Tool
from agents.tool import ProgrammaticToolCallingTool, ToolSearchTool

from ._adapter import Adapter
from ._openai_messages import listen_to_model_input, note_handoff
from ._openai_models import RunStopped, gate_supervised_models
from ._openai_state import held_calls, hold_undecided_calls, prepare_resume
from ._openai_tools import GatedTool, interrupt_on_held_calls
from .agent import Agent

__all__ = ["RunStopped", "held_calls", "prepare_resume", "supervise"]

Assistant = TypeVar("Assistant", bound=agents.Agent[Any])

# These only find or call function tools, and those calls are checked.
_HARMLESS = (ToolSearchTool, ProgrammaticToolCallingTool)

# By the run's context, which handoffs share.
_steering: WeakKeyDictionary[RunContextWrapper[Any], list[str]] = WeakKeyDictionary()

gate_supervised_models()
interrupt_on_held_calls()
listen_to_model_input()


def supervise(
    assistant: Assistant,
    agent: Agent,
    *,
    suspend: bool | Collection[str] = False,
    timeout: float | None = None,
    allow_if_unreachable: Collection[str] = (),
    ungated: Collection[str] = (),
) -> Assistant:
    """Checks an assistant's model calls and tool calls, reports them, and hands it steering.

    It changes `assistant` in place and returns it. Its clones, handoffs and agents used as tools are
    supervised too, as `agent` unless they already are as another.

    Args:
        suspend: Interrupt the run on a held call, instead of waiting: for all tools, or for those named.
        timeout: Seconds to wait for an approval. By default, until it expires.
        allow_if_unreachable: Tools that go ahead unchecked if the server cannot be reached.
            If there is any, so do model calls.
        ungated: Tools other than function tools, such as `web_search`, that you accept go unchecked.
    """
    if not isinstance(assistant, agents.Agent):
        raise TypeError(f"supervise takes an agents.Agent first, not {assistant!r}")
    _enlist(assistant, Adapter(agent, timeout, allow_if_unreachable, ungated, suspend))
    return assistant


class _Supervised(agents.Agent[Any]):
    """Mixed into an assistant's class. Each turn asks it for its tools, so later and MCP tools are caught too."""

    _watchbill: ClassVar[Adapter]
    _unsupervised: ClassVar[type]

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)
        _tend(self, tools)
        hold_undecided_calls(run_context)
        return [
            GatedTool(tool, self._watchbill).offered if isinstance(tool, FunctionTool) else tool
            for tool in tools
        ]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        prompt = await super().get_system_prompt(run_context)
        messages = _steering.setdefault(run_context, [])
        messages += await self._watchbill.asteering()
        return "\n\n".join(filter(None, [prompt, *messages])) if messages else prompt


def _enlist(assistant: agents.Agent[Any], adapter: Adapter) -> None:
    adapter.refuse_ungated(_ungatable(assistant.tools))
    base = getattr(assistant, "_unsupervised", type(assistant))
    assistant.__class__ = type(
        base.__name__, (_Supervised, base), {"_watchbill": adapter, "_unsupervised": base}
    )
    _tend(assistant, assistant.tools)


def _tend(assistant: Any, tools: list[Tool]) -> None:
    """Covers whatever the assistant has been given since it was last looked at."""
    assistant._watchbill.refuse_ungated(_ungatable(tools))
    if not isinstance(assistant.hooks, _Hooks):
        assistant.hooks = _Hooks(assistant.hooks)
    targets = [_target(each) if isinstance(each, Handoff) else each for each in assistant.handoffs]
    for other in (*targets, *(getattr(tool, "_agent_instance", None) for tool in tools)):
        _recruit(other, assistant._watchbill)


def _recruit(other: object, adapter: Adapter) -> None:
    if isinstance(other, agents.Agent) and not isinstance(other, _Supervised):
        _enlist(other, adapter)


def _target(handoff: Handoff[Any, Any]) -> object:
    reference = getattr(handoff, "_agent_ref", None)
    return reference and reference()


def _ungatable(tools: list[Tool]) -> list[str]:
    return [tool.name for tool in tools if not isinstance(tool, (FunctionTool, *_HARMLESS))]


class _Hooks(AgentHooks[Any]):
    """Supervises the target of a handoff, and passes everything on to the assistant's own hooks."""

    def __init__(self, own: AgentHooks[Any] | None) -> None:
        self._own = own or AgentHooks()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Any, response: ModelResponse) -> None:
        await self._own.on_llm_end(context, agent, response)

    async def on_handoff(self, context: RunContextWrapper[Any], agent: Any, source: Any) -> None:
        note_handoff(context)
        # A handoff may choose its target as it is made.
        if isinstance(source, _Supervised):
            _recruit(agent, source._watchbill)
        await self._own.on_handoff(context, agent=agent, source=source)

    async def on_start(self, context: Any, agent: Any) -> None:
        await self._own.on_start(context, agent)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await self._own.on_end(context, agent, output)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Any, tool: Tool) -> None:
        await self._own.on_tool_start(context, agent, tool)

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Any, tool: Tool, result: object
    ) -> None:
        await self._own.on_tool_end(context, agent, tool, result)
