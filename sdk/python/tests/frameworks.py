"""Each framework with its own test model, behind one interface.

A script's turn is a text, or a list of calls as (tool, arguments). Each turn costs 11 and 3 tokens.
"""

import asyncio
import itertools

import agents
import pydantic
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from watchbill.langchain import WatchbillMiddleware
from watchbill.openai_agents import supervise
from watchbill.pydantic_ai import WatchbillCapability


def refund_of(amount):
    return [("refund", {"order": 7, "amount": amount})]


class ChatModel(FakeMessagesListChatModel):
    seen: list = pydantic.Field(default_factory=list)

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **kwargs):
        self.seen.append(messages)
        return super()._generate(messages, *args, **kwargs)


def chat_model(script):
    def message(turn):
        usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
        if isinstance(turn, str):
            return AIMessage(turn, usage_metadata=usage)
        # The same ids in every turn, as some providers give.
        calls = [
            {"name": name, "args": args, "id": f"call_{place}"} for place, (name, args) in enumerate(turn)
        ]
        return AIMessage("", tool_calls=calls, usage_metadata=usage)

    return ChatModel(responses=[message(turn) for turn in script])


def own_graph(middleware, model, tools, checkpointer=None, route=tools_condition):
    graph = StateGraph(MessagesState)
    graph.add_node("model", middleware.model_node(model))
    graph.add_node("tools", middleware.tool_node(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", route, ["tools", END])
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer)


# This framework refuses an id that any agent of the run has used.
CALL_IDS = itertools.count()


def openai_model(script):
    def step(turn):
        if isinstance(turn, str):
            output = [assistant_message(turn)]
        else:
            output = [function_call(name, args, call_id=f"call_{next(CALL_IDS)}") for name, args in turn]
        return ModelStep(output=output, usage=agents.Usage(requests=1, input_tokens=11, output_tokens=3))

    return ScriptedModel(map(step, script))


def pydantic_model(script, seen):
    turns = iter(script)

    def answer(messages, info):
        seen.append(repr(messages))
        turn = next(turns)
        parts = [TextPart(turn)] if isinstance(turn, str) else [ToolCallPart(*call) for call in turn]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=11, output_tokens=3))

    return FunctionModel(answer)


# Each of these runs the script, and gives what the model was shown at each turn.


def run_langchain(agent, tools, script, **options):
    model = chat_model(script)
    middleware = [WatchbillMiddleware(agent, **options)] if agent else []
    create_agent(model, list(map(tool, tools)), middleware=middleware).invoke({"messages": "Go."})
    return list(map(repr, model.seen))


def run_langchain_async(agent, tools, script, **options):
    model = chat_model(script)
    graph = create_agent(model, list(map(tool, tools)), middleware=[WatchbillMiddleware(agent, **options)])
    asyncio.run(graph.ainvoke({"messages": "Go."}))
    return list(map(repr, model.seen))


def run_langgraph(agent, tools, script, **options):
    model = chat_model(script)
    own_graph(WatchbillMiddleware(agent, **options), model, tools).invoke({"messages": "Go."})
    return list(map(repr, model.seen))


def run_openai_agents(agent, tools, script, **options):
    model = openai_model(script)
    assistant = agents.Agent(
        "clerk", instructions="Help.", model=model, tools=list(map(agents.function_tool, tools))
    )
    asyncio.run(agents.Runner.run(supervise(assistant, agent, **options), "Go."))
    return [repr((call.system_instructions, call.input)) for call in model.calls]


def run_pydantic_ai(agent, tools, script, more=(), **options):
    seen = []
    capabilities = [WatchbillCapability(agent, **options)] if agent else []
    assistant = pydantic_ai.Agent(
        pydantic_model(script, seen), name="clerk", tools=tools, capabilities=[*capabilities, *more]
    )
    asyncio.run(assistant.run("Go."))
    return seen
