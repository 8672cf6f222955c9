"""The official MCP client, driven by lines of `[method, ...arguments]`. Usage: mcp_client.py URL TOKEN MODE

The line `["give_up"]` abandons the call under way. Each outcome is printed as a line of JSON.
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client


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


async def main(url, token, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=None) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        print(json.dumps({"version": client.protocol_version}), flush=True)
        task = None
        while line := await asyncio.to_thread(sys.stdin.readline):
            method, *arguments = json.loads(line)
            if method == "give_up":
                task.cancel()
            else:
                task = asyncio.create_task(perform(client, method, arguments))


asyncio.run(main(*sys.argv[1:]))
