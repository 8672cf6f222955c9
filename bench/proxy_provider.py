"""A scripted provider of chat completions, on the port that its argument names.

Every reply has the same text and then calls `refund`. The first part of the path chooses its manner:

- `/whole` does not stream, and does not parse the request, so a long one costs only its reading.
- `/brief` streams the first text at once, and the rest after a pause. A proxy that buffers is late by that pause.
- `/open` streams the first text at once, and the rest when `/finish` is posted to.
"""

import asyncio
import json
import re
import sys
import uuid
from contextlib import suppress

from workload import Json

MODEL = "gpt-4o-mini"
FIRST_TEXT, LATER_TEXT = "I have found the order.", " It is paid, so I can refund it."
TEXT = FIRST_TEXT + LATER_TEXT
USAGE = {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}
PAUSE_SECONDS = 0.02
MOST_SECONDS_OPEN = 120


def reply(kind: str, name: str, **rest: object) -> Json:
    return {"id": f"chatcmpl-{name}", "object": kind, "created": 1_700_000_000, "model": MODEL, **rest}


def completion(name: str, calls: list[Json] | None = None) -> Json:
    message = {"role": "assistant", "content": TEXT, **({"tool_calls": calls} if calls else {})}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return reply("chat.completion", name, choices=[choice], usage=USAGE)


def refund(name: str, arguments: str) -> Json:
    return {"id": f"call_{name}", "type": "function", "function": {"name": "refund", "arguments": arguments}}


def send_whole(writer: asyncio.StreamWriter, body: Json) -> None:
    text = json.dumps(body).encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(text)
    writer.write(head + text)


async def send_stream(writer: asyncio.StreamWriter, request: Json, finish: asyncio.Event | None) -> None:
    """It refunds the amount that ends the last message."""
    name, amount = uuid.uuid4().hex, request["messages"][-1]["content"].split()[-1]

    def event(data: str) -> bytes:
        return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + len("data: \n\n"), data.encode())

    def chunk(**rest: object) -> bytes:
        return event(json.dumps(reply("chat.completion.chunk", name, **rest)))

    def delta(finish_reason: str | None = None, **change: object) -> bytes:
        return chunk(choices=[{"index": 0, "delta": change, "finish_reason": finish_reason}])

    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    writer.write(head + delta(role="assistant", content="") + delta(content=FIRST_TEXT))
    await (asyncio.wait_for(finish.wait(), MOST_SECONDS_OPEN) if finish else asyncio.sleep(PAUSE_SECONDS))
    writer.write(delta(content=LATER_TEXT) + delta(tool_calls=[{"index": 0, **refund(name, "")}]))
    for piece in ('{"amount": ', f"{amount}}}"):
        writer.write(delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]))
    writer.write(delta("tool_calls") + chunk(choices=[], usage=USAGE) + event("[DONE]") + b"0\r\n\r\n")


async def serve(port: int) -> None:
    finish = asyncio.Event()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?im)^content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                manner = head.split()[1].split(b"/")[1]
                if manner == b"finish":
                    finish.set()
                    send_whole(writer, {})
                elif manner == b"whole":
                    name = uuid.uuid4().hex
                    send_whole(writer, completion(name, [refund(name, '{"amount": 1}')]))
                else:
                    await send_stream(writer, json.loads(body), finish if manner == b"open" else None)
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", port, limit=2**22)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
