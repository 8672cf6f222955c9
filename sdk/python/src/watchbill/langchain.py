"""Watchbill for LangChain's `create_agent`, and for graphs of your own in LangGraph."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.graph import END
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send, interrupt

from ._adapter import Adapter
from ._content import as_text
from ._gate import Call, Held
from ._langchain_messages import is_inside_a_tool, mark_as_the_tools, steering_message, turn_in
from ._langchain_results import listen_to_tools, listening, result_of
from ._langgraph_pauses import PauseStore
from ._names import digest
from ._usage import Tokens, tokens
from ._values import encode
from .agent import Agent
from .errors import Denied, Stopped
from .permit import Permit

ToolResult = ToolMessage | Command[Any]

listen_to_tools()


class GraphStopped(Stopped, GraphBubbleUp):
    """Retries, fallbacks and error handlers let a `GraphBubbleUp` through, and would swallow any other error."""


class WatchbillMiddleware(AgentMiddleware[Any, Any, Any]):
    """Checks model calls and tool calls, reports them, and hands steering to the model. List it last.

    Args:
        suspend: Interrupt the graph on a held call, instead of waiting: for all tools, or for those named.
        timeout: Seconds to wait for an approval. By default, until it expires.
        allow_if_unreachable: Tools that go ahead unchecked if the server cannot be reached.
            If there is any, so do model calls.
        ungated: Tools that the model's provider runs, and that you accept go unchecked.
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
        self._adapter = Adapter(agent, timeout, allow_if_unreachable, ungated, suspend)
        self._suspend = suspend

    # For graphs of your own

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` whose calls are checked. To suspend, it must be reached through `route_tools`."""
        kind = _OneCallNode if self._suspend else ToolNode
        return kind(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options
        )

    def model_node(self, model: Runnable[LanguageModelInput, Any]) -> Runnable[Any, dict[str, Any]]:
        """A node that asks, calls `model` with the state's `messages` and any steering, and reports the call."""
        self._adapter.refuse_ungated(_provider_tools(getattr(model, "kwargs", {}).get("tools") or ()))

        def call(state: Any, config: RunnableConfig) -> dict[str, Any]:
            steering = self._steering()
            self._ask_model(model, state)
            with self._reporting(model) as replies:
                replies.append(model.invoke([*state["messages"], *steering], config))
            self._report_reply(replies)
            return {"messages": [*steering, *replies]}

        async def acall(state: Any, config: RunnableConfig) -> dict[str, Any]:
            steering = await self._asteering()
            await self._aask_model(model, state)
            with self._reporting(model) as replies:
                replies.append(await model.ainvoke([*state["messages"], *steering], config))
            self._report_reply(replies)
            return {"messages": [*steering, *replies]}

        return RunnableLambda(call, acall, name="model")

    # Model calls

    def before_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        steering = self._steering()
        return {"messages": steering} if steering else None

    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        steering = await self._asteering()
        return {"messages": steering} if steering else None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        self._adapter.refuse_ungated(_provider_tools(request.tools))
        self._ask_model(request.model, request.state)
        with self._reporting(request.model) as replies:
            response = handler(request)
            replies.extend(response.result)
        self._report_reply(replies, response.structured_response)
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        self._adapter.refuse_ungated(_provider_tools(request.tools))
        await self._aask_model(request.model, request.state)
        with self._reporting(request.model) as replies:
            response = await handler(request)
            replies.extend(response.result)
        self._report_reply(replies, response.structured_response)
        return response

    def _ask_model(self, model: object, state: Any) -> None:
        with _ending_the_graph(), self._hearing(state):
            self._adapter.ask_model(_model_name(model), _thread_id())

    async def _aask_model(self, model: object, state: Any) -> None:
        with _ending_the_graph(), self._hearing(state):
            await self._adapter.aask_model(_model_name(model), _thread_id())

    def _hearing(self, state: Any) -> contextlib.AbstractContextManager[None]:
        return self._adapter.hearing(turn_in(state), _thread_id(), is_nested=is_inside_a_tool())

    def _report_reply(self, messages: Sequence[object], structured: object = None) -> None:
        for reply in messages:
            if isinstance(reply, AIMessage):
                self._adapter.report_reply(str(reply.text), _thread_id(), is_final=not reply.tool_calls)
                # A structured answer may come as a call, and then it is not in the text.
                if reply.tool_calls and structured is not None:
                    self._adapter.report_reply(as_text(structured), _thread_id(), is_final=True)

    def _steering(self) -> list[BaseMessage]:
        with _ending_the_graph():
            return [steering_message(text) for text in self._adapter.steering(_thread_id())]

    async def _asteering(self) -> list[BaseMessage]:
        with _ending_the_graph():
            return [steering_message(text) for text in await self._adapter.asteering(_thread_id())]

    @contextlib.contextmanager
    def _reporting(self, model: object) -> Iterator[list[BaseMessage]]:
        began = time.perf_counter()

        def report(messages: Sequence[object], failure: str | None = None) -> None:
            reply = next((each for each in messages if isinstance(each, AIMessage)), None)
            self._adapter.report_model_call(
                began, _model_name(model, reply), _thread_id(), tokens=_tokens(reply), failure=failure
            )

        replies: list[BaseMessage] = []
        try:
            yield replies
        except Exception as error:
            # An answer that does not fit the response format raises, and is paid for all the same.
            report([getattr(error, "ai_message", None)], type(error).__name__)
            raise
        report(replies)

    # Tool calls

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        pauses = PauseStore(request)
        call = self._call(request, pauses)
        call.pause = pauses.read(call)
        try:
            with _ending_the_graph():
                permit = self._adapter.ask(call)
            try:
                with self._using(request, call, permit, pauses):
                    return _noted(request, permit, handler(_edited(request, permit)))
            except Exception:
                pauses.write(permit._pause)
                raise
        except Held as held:
            _suspend(held)
        except Denied as denied:
            return _refusal(request, denied)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        pauses = PauseStore(request)
        call = self._call(request, pauses)
        call.pause = await pauses.aread(call)
        try:
            with _ending_the_graph():
                permit = await self._adapter.aask(call)
            try:
                with self._using(request, call, permit, pauses):
                    return _noted(request, permit, await handler(_edited(request, permit)))
            except Exception:
                await pauses.awrite(permit._pause)
                raise
        except Held as held:
            _suspend(held)
        except Denied as denied:
            return _refusal(request, denied)

    def _call(self, request: ToolCallRequest, pauses: PauseStore) -> Call:
        asked = request.tool_call
        call = self._adapter.call(asked["name"], asked["args"], _thread_id())
        if self._adapter.suspends(call.tool):
            place = request.runtime.execution_info
            if place is None or not pauses.is_available:
                raise ValueError("To suspend, the graph needs a checkpointer and a `thread_id`.")
            # A node keeps its task's id when it is run again on resume, and no other step has that id.
            call.id = digest(
                encode([place.thread_id, place.task_id, asked["id"], call.tool, call.args]).decode()
            )
            call.resumable, call.waits = True, False
        return call

    @contextlib.contextmanager
    def _using(
        self, request: ToolCallRequest, call: Call, permit: Permit, pauses: PauseStore
    ) -> Iterator[None]:
        state = None if is_inside_a_tool() else request.state
        with _ending_the_graph(), self._adapter.using(permit, lambda: turn_in(state)), listening():
            try:
                yield
            except (Stopped, GraphBubbleUp) as error:
                is_interrupt = isinstance(error, GraphInterrupt)
                # A sub-agent resumes from its own checkpoint. Any other tool is checked again, if it can be.
                if pauses.is_available and (
                    (is_interrupt and call.resumable)
                    or (isinstance(error, GraphInterrupt | Stopped) and pauses.has_run_a_graph())
                ):
                    permit._put_off(call.fingerprint)
                elif not isinstance(error, Stopped):
                    # An interrupt or a jump is how the tool steers the graph, and no failure.
                    permit.ok = None
                    permit.report()
                raise


def route_tools(state: Any, node: str = "tools") -> list[Send] | str:
    """As LangGraph's `tools_condition`, but each call is a step of its own, with its own checkpoint."""
    calls = getattr(state["messages"][-1], "tool_calls", ())
    return [Send(node, [call]) for call in calls] or END


class _OneCallNode(ToolNode):
    """Resuming runs a whole step again, so a call that shared one with a held call would be repeated."""

    def _parse_input(self, input: Any) -> Any:
        calls, form = super()._parse_input(input)
        # Also for a turn with one call, so that the mistake shows in the first run.
        if form != "tool_calls" or len(calls) > 1:
            raise ValueError(
                "To suspend, each tool call needs a step of its own. "
                "Use watchbill.langchain.route_tools in place of tools_condition."
            )
        return calls, form


def _thread_id() -> object:
    try:
        return get_config().get("configurable", {}).get("thread_id")
    except RuntimeError:
        return None


@contextlib.contextmanager
def _ending_the_graph() -> Iterator[None]:
    try:
        yield
    except Stopped as stopped:
        raise GraphStopped(*stopped.args) from stopped.__cause__


def _model_name(model: object, reply: AIMessage | None = None) -> str | None:
    """The model that answered, or else the one that was asked. Integrations differ in what they call it."""
    keys = ("model_name", "model", "model_id")
    told = reply.response_metadata if reply else {}
    names = (*map(told.get, keys), *(getattr(model, key, None) for key in keys))
    return next((name for name in names if name and isinstance(name, str)), None)


def _tokens(reply: AIMessage | None) -> Tokens:
    if reply is None or not (usage := reply.usage_metadata):
        return {}
    inputs, outputs = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    return tokens(
        usage["input_tokens"],
        usage["output_tokens"],
        cached=_count(inputs, "cache_read"),
        # Anthropic's integration gives cache writes by their lifetime instead, when it knows that.
        written=_count(inputs, "cache_creation")
        or _count(inputs, ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")),
        reasoning=_count(outputs, "reasoning"),
    )


def _count(details: Mapping[str, Any], endings: str | tuple[str, ...]) -> int:
    # OpenAI's integration puts the service tier first, as in `flex_cache_read`.
    return sum(count or 0 for key, count in details.items() if key.endswith(endings))


def _provider_tools(tools: Sequence[object]) -> Iterator[str]:
    """A dictionary that is no function's schema is a tool that the provider runs."""
    for tool in tools:
        if isinstance(tool, dict):
            is_named = any(key in tool for key in ("name", "function", "function_declarations", "toolSpec"))
            if not (is_named and tool.get("type") in (None, "function", "custom")):
                yield str(tool.get("name") or tool.get("type") or next(iter(tool), "{}"))


def _edited(request: ToolCallRequest, permit: Permit) -> ToolCallRequest:
    return (
        request.override(tool_call={**request.tool_call, "args": permit._all_args})
        if permit.edited
        else request
    )


def _noted(request: ToolCallRequest, permit: Permit, result: ToolResult) -> ToolResult:
    permit.ok = not (isinstance(result, ToolMessage) and result.status == "error")
    permit.result = result_of(request.tool_call["id"], result)
    mark_as_the_tools(result)
    return result


def _refusal(request: ToolCallRequest, denied: Denied) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(denied), name=call["name"], tool_call_id=call["id"], status="error")


def _suspend(held: Held) -> NoReturn:
    # `interrupt` returns once for each earlier resume. Only the gate decides, so their values are passed over.
    while True:
        interrupt(held.notice)
