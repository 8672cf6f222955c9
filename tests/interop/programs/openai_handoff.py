"""OpenAI Agents: support hands over to billing."""

import agents
import shop

# The default processor uploads traces to OpenAI.
agents.set_trace_processors([])
shop.start_tracing()
tools = [agents.function_tool(shop.refund)]
billing = agents.Agent(name="billing", instructions=shop.BILLING, model="gpt-5", tools=tools)
support = agents.Agent(
    name="support", instructions=shop.SUPPORT, model="gpt-5", tools=tools, handoffs=[billing]
)
agents.Runner.run_sync(support, shop.QUESTION, run_config=agents.RunConfig(group_id=shop.CONVERSATION))
