"""LangChain's agent. Takes the model, and `unnamed` to give the agent no name."""

import sys

import shop
from langchain.agents import create_agent

shop.start_tracing()
name, prompt = (None, shop.UNNAMED) if "unnamed" in sys.argv else ("support", shop.SUPPORT)
agent = create_agent(sys.argv[1], [shop.refund], system_prompt=prompt, name=name)
agent.invoke({"messages": [("user", shop.QUESTION)]}, {"configurable": {"thread_id": shop.CONVERSATION}})
