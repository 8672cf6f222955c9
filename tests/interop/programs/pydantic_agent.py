"""A Pydantic AI agent, on OpenRouter, which says what each call cost."""

import shop
from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openrouter import OpenRouterProvider

shop.start_tracing()
Agent.instrument_all()
model = OpenRouterModel("openai/gpt-5", provider=OpenRouterProvider(openai_client=AsyncOpenAI()))
agent = Agent(model, name="support", instructions=shop.SUPPORT, tools=[shop.refund])
agent.run_sync(shop.QUESTION, conversation_id=shop.CONVERSATION)
