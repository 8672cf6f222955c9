"""Supervises a Pydantic AI agent. Its test model calls every tool, so it needs no API key."""

import pydantic_ai
from pydantic_ai.models.test import TestModel

from watchbill import Agent
from watchbill.pydantic_ai import WatchbillCapability

agent = Agent("billing")
assistant = pydantic_ai.Agent(TestModel(), capabilities=[WatchbillCapability(agent)])


@assistant.tool_plain
def refund(order: int, amount: float) -> str:
    """Pays money back for an order."""
    return f"Refunded {amount:g} for order {order}."


print(assistant.run_sync("Refund an order").output)
