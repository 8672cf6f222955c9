"""An MCP server on release 1.6 of the official SDK, which exits on a method that it does not know."""

from mcp.server.fastmcp import Context, FastMCP

server = FastMCP("old")


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await context.session.send_tool_list_changed()
    return "grew"


server.run()
