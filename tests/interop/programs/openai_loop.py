"""A tool loop on OpenAI's chat completions."""

import json

import openai
import shop

shop.start_tracing()
client = openai.OpenAI()
tools = [{"type": "function", "function": {"name": "refund", "parameters": shop.REFUND_SCHEMA}}]
messages = [{"role": "system", "content": shop.UNNAMED}, {"role": "user", "content": shop.QUESTION}]
while True:
    reply = client.chat.completions.create(model="gpt-5", tools=tools, messages=messages).choices[0].message
    if not reply.tool_calls:
        break
    messages.append(reply.to_dict())
    for call in reply.tool_calls:
        result = shop.refund(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
