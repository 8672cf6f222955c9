"""An MCP server on the official SDK, over streamable HTTP. Usage: mcp_server.py PORT"""

import sys

from mcp.server import MCPServer

server = MCPServer("ledger")
entries = []


@server.tool()
def book(amount: int) -> str:
    """Books an amount, and gives the balance."""
    if amount < 0:
        raise ValueError("the amount is negative")
    entries.append(amount)
    return f"balance {sum(entries)}"


@server.resource("ledger://entries")
def all_entries() -> str:
    return repr(entries)


@server.prompt()
def audit(year: str) -> str:
    return f"Audit {year}."


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
