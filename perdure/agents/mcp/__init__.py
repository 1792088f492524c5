"""Tools from MCP servers. `server` loads without the `mcp` package, and the other modules don't."""
