"""In each framework, a chain of agents that pass a task down to a clerk, and can suspend.

A task is a list of amounts, such as "900 800", and the clerk refunds them all in one turn. Each model
answers with its tools' results. All state is in one file, so any process can resume.
"""

import asyncio
import json
import os
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from watchbill import Agent


def turn(tool, task, results):
    """A text, or a list of calls as (tool, arguments)."""
    if results:
        return " ".join(results)
    if tool == "refund":
        return [(tool, {"order": 7, "amount": float(amount)}) for amount in task.split()]
    return [(tool, {"input": part}) for part in task.split(" and ")]


@dataclass
class Team:
    """`run` starts a task, or resumes without one. It gives the answer, or else the held calls by amount or task."""

    agent: Agent
    file: Path
    refund: object
    depth: int = 1
    suspend: object = True

    def run(self, task=None):
        outcome = self._run(task)
        if isinstance(outcome, str):
            return outcome
        return {held["args"].get("amount") or held["args"]["input"]: held["approval_id"] for held in outcome}

    def _run(self, task):
        return asyncio.run(self._arun(task))


# Each imports its framework when it runs, so that another process loads only one.


class LangChain(Team):
    thread = {"configurable": {"thread_id": "thread-1"}}  # noqa: RUF012

    def graph(self, saver):
        from langchain.agents import create_agent
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langchain_core.tools import StructuredTool, tool

        from watchbill.langchain import WatchbillMiddleware

        class Model(BaseChatModel):
            tool: str
            _llm_type = property(lambda _: "team")

            def bind_tools(self, tools, **options):
                return self

            def _generate(self, messages, *args, **kwargs):
                said = turn(self.tool, messages[0].text, [each.text for each in messages[2:]])
                if isinstance(said, str):
                    reply = AIMessage(said)
                else:
                    calls = [{"name": n, "args": a, "id": f"call_{at}"} for at, (n, a) in enumerate(said)]
                    reply = AIMessage("", tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=reply)])

        def member(tool, saver=None):
            middleware = [WatchbillMiddleware(self.agent, suspend=self.suspend)]
            return create_agent(Model(tool=tool.name), [tool], middleware=middleware, checkpointer=saver)

        def asking(other):
            def ask(input: str) -> str:
                return f"[{input}] {other.invoke({'messages': input})['messages'][-1].text}"

            async def aask(input: str) -> str:
                return f"[{input}] {(await other.ainvoke({'messages': input}))['messages'][-1].text}"

            return StructuredTool.from_function(ask, aask, description="Asks.")

        next_tool = tool(self.refund)
        for _ in range(self.depth):
            next_tool = asking(member(next_tool))
        return member(next_tool, saver)

    def _run(self, task):
        from langgraph.checkpoint.sqlite import SqliteSaver

        with SqliteSaver.from_conn_string(str(self.file)) as saver:
            return self._outcome(self.graph(saver).invoke(task and {"messages": task}, self.thread))

    def _outcome(self, result):
        return [each.value for each in result.get("__interrupt__", ())] or result["messages"][-1].text


class LangChainAsync(LangChain):
    _run = Team._run

    async def _arun(self, task):
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(str(self.file)) as saver:
            return self._outcome(await self.graph(saver).ainvoke(task and {"messages": task}, self.thread))


class OpenAIAgents(Team):
    def assistant(self):
        import agents
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        from watchbill.openai_agents import supervise

        def model(tool):
            def respond(call):
                results = [
                    each["output"] for each in call.input if each.get("type") == "function_call_output"
                ]
                # A handoff's result names the next assistant.
                results = [each for each in results if '"assistant"' not in each]
                said = turn(tool, call.input[0]["content"], results)
                if isinstance(said, str):
                    return [assistant_message(said)]
                return [function_call(*each, call_id=uuid.uuid4().hex) for each in said]

            return ScriptedModel([ModelStep.respond(respond) for _ in range(8)])

        member = agents.Agent("clerk", model=model("refund"), tools=[agents.function_tool(self.refund)])
        for level in range(self.depth):
            member = agents.Agent(f"boss{level}", model=model("ask"), tools=[member.as_tool("ask", "Asks.")])
        return supervise(self._front(member), self.agent, suspend=self.suspend)

    def _front(self, member):
        return member

    async def _arun(self, task):
        from agents import RunState

        from watchbill.openai_agents import held_calls, prepare_resume

        assistant = self.assistant()
        if task is None:
            task = await RunState.from_string(assistant, self.file.read_text())
            await prepare_resume(task)
        result = await self._result(assistant, task)
        if not result.interruptions:
            return result.final_output
        state = result.to_state()
        self.file.write_text(state.to_string())
        return held_calls(state)

    async def _result(self, assistant, input):
        from agents import Runner

        return await Runner.run(assistant, input)


class OpenAIAgentsStreamedAfterHandoff(OpenAIAgents):
    def _front(self, member):
        import agents
        from agents.testing import ScriptedModel, function_call

        model = ScriptedModel([[function_call(f"transfer_to_{member.name}", {}, call_id="handoff")]])
        return agents.Agent("front", model=model, handoffs=[member])

    async def _result(self, assistant, input):
        from agents import Runner

        result = Runner.run_streamed(assistant, input)
        async for _ in result.stream_events():
            pass
        return result


class PydanticAI(Team):
    def assistant(self):
        import pydantic_ai
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
        from pydantic_ai.models.function import FunctionModel

        from watchbill.pydantic_ai import WatchbillCapability, delegate

        def member(tool):
            def answer(messages, info):
                parts = [part for message in messages for part in message.parts]
                results = [part.content for part in parts if isinstance(part, ToolReturnPart)]
                said = turn(tool.__name__, parts[0].content, results)
                if isinstance(said, str):
                    return ModelResponse([TextPart(said)])
                return ModelResponse([ToolCallPart(*each, f"call_{at}") for at, each in enumerate(said)])

            return pydantic_ai.Agent(
                FunctionModel(answer),
                tools=[tool],
                output_type=[str, pydantic_ai.DeferredToolRequests],
                capabilities=[WatchbillCapability(self.agent, suspend=self.suspend)],
            )

        def asking(other):
            async def ask(ctx: pydantic_ai.RunContext, input: str) -> str:
                return f"[{input}] {await delegate(ctx, other, input, usage=ctx.usage)}"

            return ask

        assistant = member(self.refund)
        for _ in range(self.depth):
            assistant = member(asking(assistant))
        return assistant

    async def _arun(self, task):
        from pydantic import TypeAdapter
        from pydantic_ai import DeferredToolRequests
        from pydantic_ai.messages import ModelMessage

        from watchbill.pydantic_ai import held_calls, prepare_resume

        saved, options = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests]), {}
        if task is None:
            messages, requests = saved.validate_json(self.file.read_bytes())
            options = {"message_history": messages, "deferred_tool_results": prepare_resume(requests)}
        result = await self.assistant().run(task, **options)
        if isinstance(result.output, str):
            return result.output
        self.file.write_bytes(saved.dump_json((result.all_messages(), result.output)))
        return held_calls(result.output)


FRAMEWORKS = [LangChain, OpenAIAgents, PydanticAI]
WAYS = [*FRAMEWORKS, LangChainAsync, OpenAIAgentsStreamedAfterHandoff]


def resume_here():
    """For a process of its own, whose arguments are the kind of team, its file and its depth."""
    paid = []

    def refund(order: int, amount: float) -> str:
        """Pays money back."""
        paid.append(amount)
        return f"Paid {amount:g}."

    kind, file, depth = sys.argv[1:]
    answer = globals()[kind](Agent(os.environ["AGENT"]), Path(file), refund, int(depth)).run()
    print(json.dumps([answer, paid]))
