"""One scripted reply, in each provider's wire format."""

import json
from dataclasses import dataclass

ANSWER = "Your refunds are on their way."


@dataclass
class Reply:
    number: int
    model: str
    calls: list[tuple[str, dict]]
    # These two include the three below.
    input: int
    output: int
    cached: int
    cache_write: int
    reasoning: int
    cost: float | None

    def id(self, prefix):
        return f"{prefix}{self.number:04}"

    def calls_with_ids(self, prefix):
        return [(f"{self.id(prefix)}_{at}", name, args) for at, (name, args) in enumerate(self.calls)]


def chat(reply):
    message = {"role": "assistant", "content": None if reply.calls else ANSWER}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for call_id, name, args in reply.calls_with_ids("call_")
        ]
    return {
        "id": reply.id("chatcmpl-"),
        "object": "chat.completion",
        "provider": "OpenAI",
        "created": 1_760_000_000,
        "model": reply.model,
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": reply.input,
            "completion_tokens": reply.output,
            "total_tokens": reply.input + reply.output,
            "prompt_tokens_details": {"cached_tokens": reply.cached, "cache_write_tokens": reply.cache_write},
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning},
            "cost": reply.cost,
        },
    }


def chat_chunks(reply):
    whole = chat(reply) | {"object": "chat.completion.chunk"}
    usage, [choice] = whole.pop("usage"), whole.pop("choices")
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        call["index"] = index
    return [
        whole | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        whole | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        whole | {"choices": [], "usage": usage},
    ]


def responses(reply):
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{call}",
            "call_id": call,
            "name": name,
            "arguments": json.dumps(args),
        }
        for call, name, args in reply.calls_with_ids("call_")
    ]
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    answer = {"type": "message", "id": reply.id("msg_"), "role": "assistant", "content": [text]}
    return {
        "id": reply.id("resp_"),
        "object": "response",
        "created_at": 1_760_000_000,
        "status": "completed",
        "model": reply.model,
        "output": [item | {"status": "completed"} for item in calls or [answer]],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input,
            "output_tokens": reply.output,
            "total_tokens": reply.input + reply.output,
            "input_tokens_details": {"cached_tokens": reply.cached, "cache_write_tokens": reply.cache_write},
            "output_tokens_details": {"reasoning_tokens": reply.reasoning},
            "cost": reply.cost,
        },
    }


def messages(reply):
    calls = [
        {"type": "tool_use", "id": call_id, "name": name, "input": args}
        for call_id, name, args in reply.calls_with_ids("toolu_")
    ]
    return {
        "id": reply.id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": calls or [{"type": "text", "text": ANSWER}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            # Anthropic counts the cache apart from the input.
            "input_tokens": reply.input - reply.cached - reply.cache_write,
            "cache_read_input_tokens": reply.cached,
            "cache_creation_input_tokens": reply.cache_write,
            "output_tokens": reply.output,
            "output_tokens_details": {"thinking_tokens": reply.reasoning},
        },
    }


def gemini(reply):
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls]
    content = {"role": "model", "parts": parts or [{"text": ANSWER}]}
    return {
        "responseId": reply.id("gemini-reply-"),
        "modelVersion": reply.model,
        "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": reply.input,
            "cachedContentTokenCount": reply.cached,
            # Gemini counts thoughts apart from the output.
            "candidatesTokenCount": reply.output - reply.reasoning,
            "thoughtsTokenCount": reply.reasoning,
            "totalTokenCount": reply.input + reply.output,
        },
    }
