"""The tools that the conversation answers itself. Their text is what teaches a model to search."""

import msgspec

from toolcrib_actors.log.events import Json
from toolcrib_actors.log.turns import CALL_TOOL
from toolcrib_actors.tools.entry import BUILT_IN, Entry

MAX_RESULTS = 50


def _entry(name: str, description: str, required: list[str], /, **properties: Json) -> Entry:
    schema = {"type": "object", "properties": properties, "required": required}
    return Entry(
        server=BUILT_IN,
        name=name,
        alias=name,
        description=description,
        schema=msgspec.json.encode(schema),
    )


SEARCH = _entry(
    "ToolSearch",
    "Finds and loads tools. Most tools are not loaded yet, and can't be called until they are, so "
    "search before you conclude that something can't be done.\n"
    "Ask for one capability per query, as an action and its object, with the product if you know "
    "it: `create jira issue`. Leave out the task's particulars, and write in the language of the "
    "tools' names. For several capabilities, make several searches at once.\n"
    "`select:a,b` loads tools by name. `+word` requires a word. `server:name` searches one "
    "server, and alone lists its tools.",
    ["query"],
    query={"type": "string"},
    max_results={"type": "number", "description": "How many tools to load at most."},
)

CALL = _entry(
    CALL_TOOL,
    "Runs a tool that ToolSearch has loaded.",
    ["name", "input"],
    name={"type": "string", "description": "The tool's full name."},
    input={"type": "object", "description": "Arguments that fit the tool's input_schema."},
)

LIST_RESOURCES = _entry(
    "ListMcpResourcesTool",
    "Lists the resources, such as files and documents, that MCP servers offer.",
    [],
    server={"type": "string", "description": "A server's name. Leave out for all servers."},
)

READ_RESOURCE = _entry(
    "ReadMcpResourceTool",
    "Reads one resource from an MCP server, by its URI.",
    ["server", "uri"],
    server={"type": "string"},
    uri={"type": "string"},
)

ON_DEMAND = (LIST_RESOURCES, READ_RESOURCE)
