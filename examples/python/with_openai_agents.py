"""Supervises an agent of the OpenAI Agents SDK. Its model is scripted, so it needs no API key."""

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

from watchbill import Agent
from watchbill.openai_agents import supervise


@agents.function_tool
def refund(order: int, amount: float) -> str:
    """Pays money back for an order."""
    return f"Refunded {amount:g} for order {order}."


call = function_call("refund", {"order": 1234, "amount": 20}, call_id="call_1")
model = ScriptedModel([[call], [assistant_message("Done.")]])
agents.set_tracing_disabled(True)

agent = Agent("billing")
assistant = agents.Agent(name="billing", model=model, tools=[refund])
assistant = supervise(assistant, agent)

for item in agents.Runner.run_sync(assistant, "Refund order 1234").new_items:
    if isinstance(item, agents.ToolCallOutputItem):
        print(item.output)
