"""A provider on loopback that speaks all three formats. Its first reply makes calls, and later ones answer."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import replies
import streams

PREAMBLE = "I’ll see to that."
ANSWER = replies.ANSWER
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
CALLS = ("function", "function_call", "custom_tool_call", "tool_use")
RESULTS = ("function_call_output", "custom_tool_call_output", "tool_result")


def chat(reply):
    whole = replies.chat(reply)
    del whole["provider"], whole["usage"]["cost"]
    if reply.calls:
        whole["choices"][0]["message"]["content"] = PREAMBLE
    return whole


def responses(reply):
    whole = replies.responses(reply)
    del whole["usage"]["cost"]
    if reply.calls:
        thought = {"type": "reasoning", "id": reply.id("rs_"), "summary": [], "encrypted_content": "c2VhbGVk"}
        text = {"type": "output_text", "text": PREAMBLE, "annotations": []}
        said = {"type": "message", "id": reply.id("msg_"), "role": "assistant", "status": "completed"}
        whole["output"] = [thought, said | {"content": [text]}, *map(as_custom_if_text, whole["output"])]
    return whole


def as_custom_if_text(call):
    """A custom tool takes free text in place of arguments."""
    text = json.loads(call["arguments"])
    if not isinstance(text, str):
        return call
    kept = {key: call[key] for key in ("call_id", "name", "status")}
    return {"type": "custom_tool_call", "id": f"ctc_{call['call_id']}", "input": text} | kept


def messages(reply):
    whole = replies.messages(reply)
    if reply.calls:
        whole["content"].insert(0, {"type": "text", "text": PREAMBLE})
    return whole


FORMATS = {
    "/v1/chat/completions": (chat, streams.chat),
    "/v1/responses": (responses, streams.responses),
    "/v1/messages": (messages, streams.messages),
}


@dataclass
class Request:
    path: str
    headers: dict
    text: str

    @cached_property
    def body(self):
        return json.loads(self.text)

    @property
    def parts(self):
        """Each turn, and each block or call inside it."""
        for turn in self.body.get("messages") or self.body["input"]:
            yield turn
            yield from turn.get("tool_calls") or []
            yield from turn["content"] if isinstance(turn.get("content"), list) else []

    @property
    def answered(self):
        """The ids of the calls whose results it holds."""
        return [
            part.get("tool_call_id") or part.get("tool_use_id") or part["call_id"]
            for part in self.parts
            if part.get("role") == "tool" or part.get("type") in RESULTS
        ]

    def fault(self, stored):
        """Why a real provider would refuse it, if it would."""
        parts = list(self.parts)
        for part in list(parts):
            if part.get("type") == "item_reference":
                if part["id"] not in stored:
                    return f"Item with id '{part['id']}' not found."
                parts.append(stored[part["id"]])
        called = [part.get("call_id") or part["id"] for part in parts if part.get("type") in CALLS]
        if sorted(called) != sorted(self.answered):
            return f"The calls {called} do not match the results {self.answered}."
        return None


@dataclass
class Script:
    calls: list
    requests: list = field(default_factory=list)


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.numbers = itertools.count(1)
        self.scripts, self.stored, self.strays = {}, {}, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def expect(self, prompt, calls):
        self.scripts[prompt] = Script(calls)
        return self.scripts[prompt]

    def answer(self, request, write):
        [script] = [script for prompt, script in list(self.scripts.items()) if prompt in request.text]
        script.requests.append(request)
        reply = replies.Reply(
            next(self.numbers),
            request.body["model"],
            script.calls if len(script.requests) == 1 else [],
            input=INPUT_TOKENS,
            output=OUTPUT_TOKENS,
            cached=200,
            cache_write=0,
            reasoning=20,
            cost=None,
        )
        whole = write(reply)
        self.stored |= {item["id"]: item for item in whole.get("output", [])}
        return whole


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        formats = FORMATS.get(self.path.partition("?")[0])
        if not formats:
            return self.refuse()
        write, stream = formats
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, self.rfile.read(int(headers["content-length"])).decode())
        if fault := request.fault(self.server.stored):
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": fault}}
            return self.send("application/json", [json.dumps(error)], 400)
        whole = self.server.answer(request, write)
        if request.body.get("stream"):
            self.send("text/event-stream; charset=utf-8", stream(whole, request.body))
        else:
            self.send("application/json", [json.dumps(whole, ensure_ascii=False, indent=2)])

    def send(self, content_type, parts, status=200):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in map(str.encode, [*parts, ""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def refuse(self):
        """This is the clients' HTTP proxy too, so that one that calls home is stopped and noticed."""
        self.server.strays.append(f"{self.command} {self.path}")
        self.send_error(404)

    do_CONNECT = do_GET = do_HEAD = refuse

    def log_message(self, *_):
        pass
