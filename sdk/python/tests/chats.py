"""In each framework, a chat of several turns in the conversation "chat", behind one interface.

A script's step is a text, an exception that the model raises, or a list of texts and calls as (tool, arguments).
"""

import asyncio
import json
import uuid

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from frameworks import own_graph
from watchbill.langchain import WatchbillMiddleware
from watchbill.openai_agents import supervise
from watchbill.pydantic_ai import WatchbillCapability

CHAT = "chat"


class Chat:
    """`say` adds a turn to the history, and `ask` runs without one, as for a sub-agent. `agent` may be None."""

    def __init__(self, agent, tools, script, **options):
        self.agent, self.script = agent, iter(script)
        self.build(tools, **options)

    def step(self):
        step = next(self.script)
        if isinstance(step, Exception):
            raise step
        parts = [step] if isinstance(step, str) else step
        calls = [(*part, uuid.uuid4().hex) for part in parts if not isinstance(part, str)]
        return "".join(part for part in parts if isinstance(part, str)), calls


class LangChain(Chat):
    thread = {"configurable": {"thread_id": CHAT}}  # noqa: RUF012

    def model(chat):
        class Model(BaseChatModel):
            _llm_type = property(lambda _: "chat")

            def bind_tools(self, tools, **options):
                return self

            def _generate(self, *args, **kwargs):
                text, calls = chat.step()
                calls = [{"name": name, "args": args, "id": id} for name, args, id in calls]
                return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

        return Model()

    def build(self, tools, **options):
        self.graph, self.forgetful = (
            self.compile(list(map(tool, tools)), saver, **options) for saver in (InMemorySaver(), False)
        )

    def compile(self, tools, saver, **options):
        middleware = [WatchbillMiddleware(self.agent)] if self.agent else []
        return create_agent(self.model(), tools, middleware=middleware, checkpointer=saver, **options)

    def say(self, text):
        self.graph.invoke({"messages": [("user", text)]}, self.thread)

    def ask(self, text):
        return self.forgetful.invoke({"messages": [("user", text)]})["messages"][-1].text


class LangChainAsync(LangChain):
    def say(self, text):
        asyncio.run(self.graph.ainvoke({"messages": text}, self.thread))


class LangGraph(LangChain):
    def compile(self, tools, saver):
        return own_graph(WatchbillMiddleware(self.agent), self.model(), tools, saver)


class OpenAIAgents(Chat):
    def build(self, tools, name="clerk", **options):
        def respond(call):
            text, calls = self.step()
            calls = [function_call(name, args, call_id=id) for name, args, id in calls]
            return [assistant_message(text), *calls] if text else calls

        model = ScriptedModel([ModelStep.respond(respond) for _ in range(20)])
        tools = [
            each if isinstance(each, agents.FunctionTool) else agents.function_tool(each) for each in tools
        ]
        self.assistant, self.history = agents.Agent(name, model=model, tools=tools, **options), []
        if self.agent:
            supervise(self.assistant, self.agent)

    def say(self, text):
        with self.agent.conversation(CHAT):
            self.history = asyncio.run(self.run([*self.history, {"role": "user", "content": text}]))

    async def run(self, input):
        return (await agents.Runner.run(self.assistant, input)).to_input_list()

    def ask(self, text):
        return asyncio.run(agents.Runner.run(self.assistant, text)).final_output


class OpenAIAgentsStreamedWithSession(OpenAIAgents):
    session = None

    async def run(self, input):
        self.session = self.session or agents.SQLiteSession(CHAT)
        async for _ in agents.Runner.run_streamed(
            self.assistant, input, session=self.session
        ).stream_events():
            pass
        return []


class PydanticAI(Chat):
    def build(self, tools, **options):
        def answer(messages, info):
            text, calls = self.step()
            return ModelResponse(
                [*([TextPart(text)] if text else []), *(ToolCallPart(*call) for call in calls)]
            )

        async def stream(messages, info):
            text, calls = self.step()
            if text:
                yield text
            for place, (name, args, id) in enumerate(calls):
                yield {place: DeltaToolCall(name, json.dumps(args), tool_call_id=id)}

        capabilities = [WatchbillCapability(self.agent)] if self.agent else []
        model = FunctionModel(answer, stream_function=stream)
        self.assistant = pydantic_ai.Agent(model, tools=tools, capabilities=capabilities, **options)
        self.history = []

    def say(self, text, **options):
        running = self.assistant.run(text, message_history=self.history, conversation_id=CHAT, **options)
        self.history = asyncio.run(running).all_messages()

    def ask(self, text):
        return asyncio.run(self.assistant.run(text)).output


class PydanticAIStreamed(PydanticAI):
    def say(self, text):
        async def read(ctx, events):
            async for _ in events:
                pass

        super().say(text, event_stream_handler=read)


FRAMEWORKS = [LangChain, OpenAIAgents, PydanticAI]
WAYS = [*FRAMEWORKS, LangChainAsync, LangGraph, OpenAIAgentsStreamedWithSession, PydanticAIStreamed]
