"""The guard as an MCP server in front of other MCP servers. It needs the extra `mcp`."""
