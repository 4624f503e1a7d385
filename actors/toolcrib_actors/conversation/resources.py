"""The on-demand built-in tools, which list and read MCP resources."""

import trio

from toolcrib_actors.catalog.snapshot import Server
from toolcrib_actors.catalog.view import View
from toolcrib_actors.connection import list_resources, read_resource
from toolcrib_actors.log.events import Json
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.output import Output
from toolcrib_actors.tools.runtime_tools import READ_RESOURCE


async def run(view: View, tool: Entry, given: Json) -> Output:
    offering = {
        server.spec.name: server
        for server in view.snapshot.servers.values()
        if server.listing.has_resources and server.spec.name in view.totals.servers
    }
    if "server" not in given:
        return await _list_all(list(offering.values()))
    if not (server := offering.get(given["server"])):
        return Output.error(f"These are the servers with resources: {', '.join(offering)}")
    if tool is READ_RESOURCE:
        return await read_resource(server.address, given["uri"])
    return await list_resources(server.address)


async def _list_all(servers: list[Server]) -> Output:
    lists: dict[Server, Output] = {}

    async def fetch(server: Server) -> None:
        lists[server] = await list_resources(server.address)

    async with trio.open_nursery() as parallel:
        for server in servers:
            parallel.start_soon(fetch, server)
    sections = ((Output.text(f"Server {it.spec.name}:"), lists[it]) for it in servers)
    return Output(tuple(block for parts in sections for part in parts for block in part.content))
