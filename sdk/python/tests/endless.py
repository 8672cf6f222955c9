"""Each framework, in each way of running it, with a model that calls the tool `look` for ever.

The OpenAI Agents SDK and Pydantic AI reach it through OpenAI's real client.
"""

import asyncio
import json

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from frameworks import ChatModel, own_graph
from stand_ins import Loopback
from watchbill.langchain import WatchbillMiddleware
from watchbill.openai_agents import supervise
from watchbill.pydantic_ai import WatchbillCapability

NAME = "gpt-4o-2024-08-06"
USAGE = {
    "model": NAME,
    "input_tokens": 1000,
    "output_tokens": 200,
    "cached_input_tokens": 600,
    "reasoning_tokens": 50,
}
# So that a run which is not stopped fails its test, and does not hang.
MOST_CALLS = 8


class EndlessModel(Loopback):
    def __init__(self):
        super().__init__()
        self.requests, self.finish_reason = [], "tool_calls"

    def client(self):
        return openai.AsyncOpenAI(base_url=self.url, api_key="none", max_retries=0)

    def answer(self, request, body):
        self.requests.append(body.decode())
        if len(self.requests) > MOST_CALLS:
            return 400, b'{"error": {"message": "Nothing stopped this run."}}'
        function = {"name": "look", "arguments": "{}"}
        call = {"index": 0, "id": f"call_{len(self.requests)}", "type": "function", "function": function}
        message = {"role": "assistant", "tool_calls": [call] if self.finish_reason == "tool_calls" else None}
        usage = {
            "prompt_tokens": 1000,
            "completion_tokens": 200,
            "total_tokens": 1200,
            "prompt_tokens_details": {"cached_tokens": 600},
            "completion_tokens_details": {"reasoning_tokens": 50},
        }
        choice = {"index": 0, "finish_reason": self.finish_reason}
        answer = {"id": "answer", "created": 1, "model": NAME, "usage": usage}
        if not json.loads(body).get("stream"):
            choices = [{**choice, "message": message}]
            return 200, json.dumps({**answer, "object": "chat.completion", "choices": choices}).encode()
        chunk = {**answer, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
        return 200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()

    def for_langchain(self):
        requests = self.requests

        class Model(ChatModel):
            def _generate(self, messages, *args, **kwargs):
                requests.append(repr(messages))
                assert len(requests) <= MOST_CALLS, "Nothing stopped this run."
                usage = {
                    "input_tokens": 1000,
                    "output_tokens": 200,
                    "total_tokens": 1200,
                    "input_token_details": {"cache_read": 600},
                    "output_token_details": {"reasoning": 50},
                }
                reply = AIMessage(
                    "",
                    tool_calls=[{"name": "look", "args": {}, "id": f"call_{len(requests)}"}],
                    usage_metadata=usage,
                    response_metadata={"model_name": NAME},
                )
                return ChatResult(generations=[ChatGeneration(message=reply)])

        return Model(responses=[])

    def for_openai_agents(self, **options):
        """The model is the run's, and the assistant names none."""
        provider = agents.OpenAIProvider(openai_client=self.client(), use_responses=False)
        return agents.RunConfig(model=NAME, model_provider=provider, **options)

    def for_pydantic_ai(self):
        return OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=self.client()))


async def drain(events):
    async for _ in events:
        pass


def _graph(agent, model, look, before=(), **options):
    middleware = [*before, WatchbillMiddleware(agent, **options)]
    return create_agent(model.for_langchain(), [look], middleware=middleware)


def langchain(agent, model, look, **options):
    _graph(agent, model, look, **options).invoke({"messages": "Go."})


def langchain_streamed(agent, model, look):
    asyncio.run(drain(_graph(agent, model, look).astream({"messages": "Go."}, stream_mode="messages")))


def langchain_with_retries(agent, model, look):
    retries = [ModelRetryMiddleware(), ModelFallbackMiddleware(model.for_langchain()), ToolRetryMiddleware()]
    langchain(agent, model, look, before=retries)


def langgraph(agent, model, look):
    list(own_graph(WatchbillMiddleware(agent), model.for_langchain(), [look]).stream({"messages": "Go."}))


def langgraph_async(agent, model, look):
    graph = own_graph(WatchbillMiddleware(agent), model.for_langchain(), [look])
    asyncio.run(graph.ainvoke({"messages": "Go."}))


def _assistant(agent, look, **options):
    return supervise(agents.Agent("clerk", tools=[agents.function_tool(look)]), agent, **options)


def openai_agents(agent, model, look, **options):
    asyncio.run(
        agents.Runner.run(_assistant(agent, look, **options), "Go.", run_config=model.for_openai_agents())
    )


def openai_agents_streamed(agent, model, look):
    async def main():
        run = agents.Runner.run_streamed(_assistant(agent, look), "Go.", run_config=model.for_openai_agents())
        await drain(run.stream_events())

    asyncio.run(main())


def openai_agents_with_retries(agent, model, look):
    retry = agents.ModelRetrySettings(
        max_retries=1, policy=lambda context: True, backoff={"initial_delay": 0}
    )
    config = model.for_openai_agents(model_settings=agents.ModelSettings(retry=retry))
    asyncio.run(agents.Runner.run(_assistant(agent, look), "Go.", run_config=config))


def _pydantic_agent(agent, model, look, more=(), **options):
    capabilities = [*more, WatchbillCapability(agent, **options)]
    return pydantic_ai.Agent(model.for_pydantic_ai(), tools=[look], capabilities=capabilities)


def pydantic(agent, model, look, **options):
    asyncio.run(_pydantic_agent(agent, model, look, **options).run("Go."))


def pydantic_streamed(agent, model, look):
    async def main():
        async with _pydantic_agent(agent, model, look).run_stream("Go.") as stream:
            await stream.get_output()

    asyncio.run(main())


def pydantic_with_retries(agent, model, look):
    pydantic(agent, model, look, more=[ModelFallback(model.for_pydantic_ai(), fallback_on=(Exception,))])


FRAMEWORKS = [langchain, openai_agents, pydantic]
WAYS = [
    *FRAMEWORKS,
    langchain_streamed,
    langchain_with_retries,
    langgraph,
    langgraph_async,
    openai_agents_streamed,
    openai_agents_with_retries,
    pydantic_streamed,
    pydantic_with_retries,
]
