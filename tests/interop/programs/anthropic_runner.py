"""The tool runner of Anthropic's SDK."""

import anthropic
import shop

shop.start_tracing()
anthropic.Anthropic().beta.messages.tool_runner(
    model="claude-opus-4-5",
    max_tokens=1024,
    system=shop.UNNAMED,
    tools=[anthropic.beta_tool(shop.refund)],
    messages=[{"role": "user", "content": shop.QUESTION}],
).until_done()
