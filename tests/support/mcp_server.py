"""An MCP server on the official SDK, over streamable HTTP. Usage: mcp_server.py PORT [--asking]"""

import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("ledger")
entries = []


@server.tool()
def book(amount: int) -> str:
    """Books an amount, and gives the balance."""
    if amount < 0:
        raise ValueError("the amount is negative")
    entries.append(amount)
    return f"balance {sum(entries)}"


class Person(BaseModel):
    name: str


def who_signs() -> Elicit[Person]:
    return Elicit("Who signs?", Person)


async def sign(person: Annotated[Person, Resolve(who_signs)], context: Context) -> str:
    """Asks who signs, and then offers a new tool."""
    server.add_tool(lambda: "reopened", name="reopen")
    await context.notify_tools_changed()
    return f"signed by {person.name}"


if "--asking" in sys.argv:
    server.add_tool(sign)


@server.resource("ledger://entries")
def all_entries() -> str:
    return repr(entries)


@server.prompt()
def audit(year: str) -> str:
    return f"Audit {year}."


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
