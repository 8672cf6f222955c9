"""The official MCP client, driven by lines of `[method, ...arguments]`. Usage: mcp_client.py URL TOKEN MODE

The line `["give_up"]` abandons the call under way. Each outcome is printed as a line of JSON. A server's
questions and its news of changed tools go to standard error, and each question is answered with a name.
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def perform(client, method, arguments):
    async def note(progress, total, message):
        print(message, file=sys.stderr, flush=True)

    options = {"progress_callback": note} if method == "call_tool" else {}
    try:
        result = await getattr(client, method)(*arguments, **options)
        outcome = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    except MCPError as error:
        outcome = {"error": str(error)}
    except asyncio.CancelledError:
        outcome = {"gave_up": True}
    print(json.dumps(outcome), flush=True)


async def answer(context, question):
    print(question.message, file=sys.stderr, flush=True)
    return ElicitResult(action="accept", content={"name": "Ada"})


async def hear(message):
    print(getattr(message, "method", ""), file=sys.stderr, flush=True)


async def follow_tools(client):
    async with client.listen(tools_list_changed=True) as changes:
        print("listening", file=sys.stderr, flush=True)
        async for _ in changes:
            print("tools/list_changed", file=sys.stderr, flush=True)


async def main(url, token, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=None) as http,
        Client(
            streamable_http_client(url, http_client=http),
            mode=mode,
            elicitation_callback=answer,
            message_handler=hear,
        ) as client,
    ):
        print(json.dumps({"version": client.protocol_version}), flush=True)
        task = None
        while line := await asyncio.to_thread(sys.stdin.readline):
            method, *arguments = json.loads(line)
            if method == "give_up":
                task.cancel()
            elif method == "listen":
                task = asyncio.create_task(follow_tools(client))
            else:
                task = asyncio.create_task(perform(client, method, arguments))


asyncio.run(main(*sys.argv[1:]))
