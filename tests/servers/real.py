"""A server built on the `mcp` package. Run as a script, it speaks stdio."""

import anyio
from mcp.server.mcpserver import Context, MCPServer


def build(**options):
    """The server, with `calls`, a list of what its tools have done."""
    server = MCPServer("real", instructions="Arithmetic for tests.", log_level="ERROR", **options)
    server.calls = []

    @server.tool()
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        server.calls.append("add")
        return a + b

    @server.tool()
    async def header(name: str, context: Context) -> str:
        """Show a header of this request."""
        return (context.headers or {}).get(name, "")

    @server.tool()
    async def big(size: int) -> str:
        """Answer with so many characters."""
        return "x" * size

    @server.tool()
    async def hang() -> str:
        """Wait until cancelled."""
        server.calls.append("hang")
        try:
            await anyio.sleep_forever()
        finally:
            server.calls.append("cancelled")

    @server.tool()
    async def unlock(name: str, context: Context) -> str:
        """Add a tool and announce it."""
        server.add_tool(lambda: "unlocked", name=name, description=f"The {name} tool.")
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()
        return "done"

    @server.resource("memo://greeting")
    def greeting() -> str:
        return "Hello."

    return server


if __name__ == "__main__":
    build().run()
