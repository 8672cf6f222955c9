"""An agent that knows nothing of Watchbill.

Set OPENAI_BASE_URL to the proxy, such as http://127.0.0.1:7420/proxy/openai/v1, and OPENAI_API_KEY to an
AGENT token.
"""

import json
import sys
from typing import Any

from openai import OpenAI

REFUND: Any = {
    "type": "function",
    "function": {
        "name": "refund",
        "description": "Pays money back for an order.",
        "parameters": {
            "type": "object",
            "properties": {"order": {"type": "integer"}, "amount": {"type": "number"}},
            "required": ["order", "amount"],
        },
    },
}


def refund(order: int, amount: float) -> str:
    return f"Refunded {amount:g} for order {order}."


client = OpenAI()
messages: list[Any] = [{"role": "user", "content": " ".join(sys.argv[1:]) or "Refund 900 for order 1234."}]
while True:
    reply = (
        client.chat.completions.create(model="gpt-5", messages=messages, tools=[REFUND]).choices[0].message
    )
    messages.append(reply)
    if reply.content:
        print(reply.content)
    if not reply.tool_calls:
        break
    for call in reply.tool_calls:
        assert call.type == "function"
        result = refund(**json.loads(call.function.arguments))
        print(result)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
