"""An agent of Google's ADK."""

import asyncio

import shop
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner

shop.start_tracing()
agent = Agent(name="support", model="gemini-2.5-flash", instruction=shop.SUPPORT, tools=[shop.refund])
runner = InMemoryRunner(agent, app_name="shop")
asyncio.run(runner.run_debug(shop.QUESTION, session_id=shop.CONVERSATION, quiet=True))
