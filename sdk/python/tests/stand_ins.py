"""Small HTTP servers on loopback: models, and a proxy that can fail."""

import contextlib
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Loopback:
    """`answer` gives a status and a body, or None to hang up."""

    def __init__(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if answer := outer.answer(self, body):
                    with contextlib.suppress(OSError):
                        self.send_response(answer[0])
                        self.send_header("Content-Type", "application/json")
                        self.send_header("Content-Length", str(len(answer[1])))
                        self.end_headers()
                        self.wfile.write(answer[1])

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.http.shutdown()
        self.http.server_close()


class ScriptedModel(Loopback):
    """An OpenAI-compatible model. A turn is a text, or a tool's name and arguments."""

    def __init__(self):
        super().__init__()
        self.will()

    def will(self, *turns):
        self.turns, self.requests = deque(turns), []

    def answer(self, request, body):
        self.requests.append(json.loads(body))
        if not self.turns:
            return 400, b'{"error": {"message": "The script has run out."}}'
        turn = self.turns.popleft()
        message = {"role": "assistant", "content": turn}
        if not isinstance(turn, str):
            function = {"name": turn[0], "arguments": json.dumps(turn[1])}
            message |= {
                "content": None,
                "tool_calls": [{"id": "call_0", "type": "function", "function": function}],
            }
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "stop" if isinstance(turn, str) else "tool_calls",
        }
        usage = {"prompt_tokens": len(body) // 3, "completion_tokens": 5}
        return 200, json.dumps({"choices": [choice], "usage": usage}).encode()


class DatedModel(Loopback):
    """Says "Done." in either of OpenAI's APIs, as a dated release of the model that was asked for."""

    def answer(self, request, body):
        asked = json.loads(body)
        answer = {"id": "answer", "model": f"{asked['model']}-2030-01-01"}
        if request.path.endswith("/responses"):
            text = {"type": "output_text", "text": "Done.", "annotations": []}
            message = {"id": "m", "type": "message", "role": "assistant", "status": "completed"}
            answer |= {"status": "completed", "output": [{**message, "content": [text]}]}
            answer["usage"] = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
            event = {"type": "response.completed", "sequence_number": 0, "response": answer}
        else:
            choice, message = {"index": 0, "finish_reason": "stop"}, {"role": "assistant", "content": "Done."}
            answer["usage"] = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
            event = {**answer, "choices": [{**choice, "delta": message}]}
            answer["choices"] = [{**choice, "message": message}]
        text = f"data: {json.dumps(event)}\n\n" if asked.get("stream") else json.dumps(answer)
        return 200, text.encode()


class Proxy(Loopback):
    """`faults` maps a part of a path to what its next requests meet: a status and a body, "hang", or "lose"."""

    def __init__(self, target):
        super().__init__()
        self.upstream = httpx.Client(base_url=target, timeout=60, trust_env=False)
        self.faults, self.seen, self.closing = {}, [], threading.Event()
        self.rewrite = lambda path, body: body

    def answer(self, request, body):
        fault = next(
            (next(each, None) for part, each in list(self.faults.items()) if part in request.path), None
        )
        self.seen.append((request.command, request.path, body))
        if fault == "hang":
            self.closing.wait()
            return None
        if isinstance(fault, tuple):
            return fault
        headers = {key: request.headers[key] for key in ("Authorization", "Content-Type")}
        try:
            response = self.upstream.request(request.command, request.path, content=body, headers=headers)
        except httpx.TransportError:
            return None
        return (
            None if fault == "lose" else (response.status_code, self.rewrite(request.path, response.content))
        )

    def close(self):
        self.closing.set()
        super().close()
