"""Give Claude thousands of MCP tools without filling its context."""
