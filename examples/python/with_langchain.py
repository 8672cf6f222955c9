"""Supervises a LangChain agent. Its model is scripted, so it needs no API key."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage

from watchbill import Agent
from watchbill.langchain import WatchbillMiddleware


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> "ScriptedModel":
        return self


def refund(order: int, amount: float) -> str:
    """Pays money back for an order."""
    return f"Refunded {amount:g} for order {order}."


call = {"name": "refund", "args": {"order": 1234, "amount": 20}, "id": "call_1"}
model = ScriptedModel(responses=[AIMessage("", tool_calls=[call]), AIMessage("Done.")])

agent = Agent("billing")
assistant = create_agent(model, [refund], middleware=[WatchbillMiddleware(agent)])

result = assistant.invoke({"messages": [{"role": "user", "content": "Refund order 1234"}]})
print(result["messages"][-2].text)
