"""MCP servers: their configuration, and the links that reach them."""
