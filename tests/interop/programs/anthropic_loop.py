"""A tool loop on Anthropic's SDK."""

import anthropic
import shop

shop.start_tracing()
client = anthropic.Anthropic()
tools = [{"name": "refund", "input_schema": shop.REFUND_SCHEMA}]
messages = [{"role": "user", "content": shop.QUESTION}]
while True:
    reply = client.messages.create(
        model="claude-opus-4-5", max_tokens=1024, system=shop.UNNAMED, tools=tools, messages=messages
    )
    if reply.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": shop.refund(**call.input)}
        for call in reply.content
    ]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
