"""Five turns of one Strands agent."""

import shop
from strands import Agent, tool
from strands.models.openai import OpenAIModel

shop.start_tracing()
agent = Agent(
    name="support",
    model=OpenAIModel(model_id="gpt-5"),
    system_prompt=shop.SUPPORT,
    tools=[tool(shop.refund)],
    trace_attributes={"session.id": shop.CONVERSATION},
    callback_handler=None,
)
for words in ["Hello.", "Refund A-1.", "Refund A-2.", "Refund A-3.", "Thank you."]:
    agent(words)
