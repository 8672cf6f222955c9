"""A whole reply, as the events that its provider would stream it in."""

import json


def pieces(text):
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def named(event):
    return f"event: {event['type']}\ndata: {compact(event)}\n\n"


def chat(whole, request):
    [choice] = whole["choices"]
    deltas = [{"role": "assistant", "content": "", "refusal": None}]
    deltas += [{"content": piece} for piece in pieces(choice["message"]["content"])]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        parts = [call | {"function": call["function"] | {"arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index} | part]} for part in parts]

    # Usage comes only if it is asked for, and then in a chunk with no choices.
    wants_usage = request.get("stream_options", {}).get("include_usage")
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    head |= {"usage": None} if wants_usage else {}
    endings = [(delta, None) for delta in deltas] + [({}, choice["finish_reason"])]
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]}
        for delta, reason in endings
    ]
    if wants_usage:
        chunks.append(head | {"choices": [], "usage": whole["usage"]})
    return [f"data: {data}\n\n" for data in [*map(compact, chunks), "[DONE]"]]


def responses(whole, _request):
    begun = whole | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(whole["output"]):
        empty, filling = item_events(item)
        place = {"output_index": index}
        events.append(("output_item.added", place | {"item": item | empty}))
        events += [(kind, place | {"item_id": item["id"]} | fields) for kind, fields in filling]
        events.append(("output_item.done", place | {"item": item}))
    events.append(("completed", {"response": whole}))
    return [
        named({"type": f"response.{kind}", "sequence_number": number} | fields)
        for number, (kind, fields) in enumerate(events)
    ]


def item_events(item):
    """How the item differs when it is added, and the events that fill it."""
    if item["type"] == "reasoning":
        return {}, []
    if item["type"] == "message":
        [part], first = item["content"], {"content_index": 0}
        return {"status": "in_progress", "content": []}, [
            ("content_part.added", first | {"part": part | {"text": ""}}),
            *[
                ("output_text.delta", first | {"delta": each, "logprobs": []})
                for each in pieces(part["text"])
            ],
            ("output_text.done", first | {"text": part["text"], "logprobs": []}),
            ("content_part.done", first | {"part": part}),
        ]
    field = "arguments" if item["type"] == "function_call" else "input"
    kind = f"{item['type']}_{field}"
    return {"status": "in_progress", field: ""}, [
        *[(f"{kind}.delta", {"delta": piece}) for piece in pieces(item[field])],
        (f"{kind}.done", {field: item[field]}),
    ]


def messages(whole, _request):
    usage = whole["usage"]
    begun = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        else:
            empty, parts = {"input": {}}, ["", *pieces(compact(block["input"]))]
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return list(map(named, events))
