"""Passes the model's replies through the proxy, in each API, whole and streamed. Usage: proxy.py

scripts/real-model starts the servers, applies proxy.yaml, and sets WATCHBILL_URL and WATCHBILL_TOKEN.
"""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

Json = dict[str, Any]

AGENT = "clerk"
ALLOWED_AMOUNT, DENIED_AMOUNT = 20, 900
DENIAL = "Watchbill denied the call of refund: The refund is too large."
OUTPUT_TOKENS = 48
TOOL = {"name": "refund", "description": "Refunds an amount."}
PARAMETERS = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}


@dataclass
class Reply:
    """What a client makes of a reply."""

    text: str = ""
    arguments: list[str] = field(default_factory=list)
    usage: Json = field(default_factory=dict)
    error: Json | None = None

    def tokens(self) -> tuple[int, int]:
        """Anthropic's API counts cached input apart from the rest."""
        inputs = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        outputs = ("completion_tokens", "output_tokens")
        return sum(self.usage.get(key, 0) for key in inputs), sum(self.usage.get(key, 0) for key in outputs)


def ask_chat(words: str, stream: bool) -> Json:
    return {
        "messages": [{"role": "user", "content": words}],
        "tools": [{"type": "function", "function": {**TOOL, "parameters": PARAMETERS}}],
        "max_tokens": OUTPUT_TOKENS,
        **({"stream_options": {"include_usage": True}} if stream else {}),
    }


def read_chat(event: Json, reply: Reply) -> None:
    reply.usage |= event.get("usage") or {}
    for choice in event["choices"]:
        message = choice.get("message") or choice["delta"]
        reply.text += message.get("content") or ""
        for call in message.get("tool_calls") or []:
            if call.get("id"):
                reply.arguments.append("")
            reply.arguments[-1] += call["function"].get("arguments", "")


def ask_responses(words: str, stream: bool) -> Json:
    tool = {"type": "function", **TOOL, "parameters": PARAMETERS}
    return {"input": words, "tools": [tool], "max_output_tokens": OUTPUT_TOKENS}


def read_responses(event: Json, reply: Reply) -> None:
    reply.usage |= event.get("response", event).get("usage") or {}
    is_item = event.get("type") == "response.output_item.done"
    for item in [event["item"]] if is_item else event.get("output", []):
        if item["type"] == "function_call":
            reply.arguments.append(item["arguments"])
        elif item["type"] == "message":
            reply.text += "".join(part["text"] for part in item["content"])


def ask_messages(words: str, stream: bool) -> Json:
    return {
        "messages": [{"role": "user", "content": words}],
        "tools": [{**TOOL, "input_schema": PARAMETERS}],
        "max_tokens": OUTPUT_TOKENS,
    }


def read_messages(event: Json, reply: Reply) -> None:
    reply.usage |= event.get("message", event).get("usage") or {}
    for part in [*event.get("content", []), event.get("content_block", {}), event.get("delta", {})]:
        reply.text += part.get("text", "")
        if part.get("type") == "tool_use":
            reply.arguments.append(json.dumps(part["input"]) if part.get("input") else "")
        elif "partial_json" in part:
            reply.arguments[-1] += part["partial_json"]


@dataclass(frozen=True)
class Api:
    path: str
    ask: Callable[[str, bool], Json]
    read: Callable[[Json, Reply], None]


APIS = [
    Api("openai/v1/chat/completions", ask_chat, read_chat),
    Api("openai/v1/responses", ask_responses, read_responses),
    Api("anthropic/v1/messages", ask_messages, read_messages),
]


def send(path: str, token: str, body: Json | None = None) -> str:
    request = Request(
        f"{os.environ['WATCHBILL_URL']}/{path}",
        None if body is None else json.dumps(body).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return str(response.read().decode())
    except HTTPError as error:
        sys.exit(f"Failed: /{path} answered {error.code}: {error.read().decode()}")


def manage(path: str, body: Json | None = None) -> Any:
    return json.loads(send(f"api/v1/{path}", os.environ["WATCHBILL_TOKEN"], body))


def counted_tokens() -> tuple[int, int]:
    agent = manage(f"agents/{AGENT}")
    return agent["input_tokens"], agent["output_tokens"]


def events_of(stream: str) -> list[Json]:
    lines = (line.removeprefix("data:").strip() for line in stream.split("\n") if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"]


def ask_for_refund(api: Api, token: str, stream: bool, amount: int) -> Reply:
    body = {"model": "local", "stream": stream, **api.ask(f"Refund an amount of {amount}.", stream)}
    answer = send(f"proxy/{api.path}", token, body)
    reply = Reply()
    for event in events_of(answer) if stream else [json.loads(answer)]:
        if event.get("error"):
            reply.error = event["error"]
        else:
            api.read(event, reply)
    return reply


def find_fault(reply: Reply, amount: int, counted: tuple[int, int]) -> str | None:
    if reply.error:
        return "the reply ended with an error"
    calls = [json.loads(arguments) for arguments in reply.arguments]
    if amount == ALLOWED_AMOUNT and calls != [{"amount": amount}]:
        return "the allowed call did not arrive"
    if amount == DENIED_AMOUNT and (calls or DENIAL not in reply.text):
        return "no denial stood in the call's place"
    if counted != reply.tokens() or 0 in counted:
        return f"{counted} tokens were counted"
    return None


def main() -> None:
    token = manage("tokens", {"name": AGENT, "role": "AGENT", "agent": AGENT})["token"]
    has_failed = False
    for api, stream, amount in product(APIS, (False, True), (ALLOWED_AMOUNT, DENIED_AMOUNT)):
        before = counted_tokens()
        reply = ask_for_refund(api, token, stream, amount)
        after = counted_tokens()
        fault = find_fault(reply, amount, (after[0] - before[0], after[1] - before[1]))
        outcome = f"{fault}, in {reply}" if fault else "ok, {} tokens in and {} out".format(*reply.tokens())
        print(f"{api.path}, {'streamed' if stream else 'whole'}, a refund of {amount}: {outcome}")
        has_failed |= fault is not None
    if has_failed:
        sys.exit("Failed: not every reply came through the proxy as it should.")
    print("Passed: the proxy allowed the small refunds, denied the large ones, and counted their tokens.")


if __name__ == "__main__":
    main()
