"""A stand-in for a model provider, so that the proxy can be tried with no key: python3 model.py HOST:PORT

It answers a message such as "Refund 20" with a call of the tool `refund`.
"""

import json
import re
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def answer(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return {"finish_reason": "stop", "message": {"role": "assistant", "content": ""}}
    amount = re.search(r"\d+(\.\d+)?", str(message["content"]))
    if not amount:
        return {"finish_reason": "stop", "message": {"role": "assistant", "content": "How much?"}}
    function = {"name": "refund", "arguments": json.dumps({"order": 1234, "amount": float(amount[0])})}
    call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    return {"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "model": request["model"],
            "choices": [{"index": 0, **answer(request["messages"][-1])}],
            "usage": {"prompt_tokens": 80, "completion_tokens": 20, "total_tokens": 100},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests out of the terminal that the agent prints to."""


host, port = sys.argv[1].rsplit(":", 1)
ThreadingHTTPServer((host, int(port)), Provider).serve_forever()
