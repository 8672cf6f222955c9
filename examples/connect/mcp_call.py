"""Calls a tool through the gateway with the official MCP client. Usage: mcp_call.py SERVER TOOL JSON"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


async def main(server: str, tool: str, arguments: str) -> int:
    url = f"{os.environ.get('WATCHBILL_URL', 'http://127.0.0.1:7420')}/mcp/gateway/{server}"
    headers = {"Authorization": f"Bearer {os.environ['WATCHBILL_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        result = await client.call_tool(tool, json.loads(arguments))
    print(*(block.text for block in result.content if isinstance(block, TextContent)), sep="\n")
    return int(result.is_error)


if len(sys.argv) != 4:
    sys.exit(__doc__)
sys.exit(asyncio.run(main(*sys.argv[1:])))
