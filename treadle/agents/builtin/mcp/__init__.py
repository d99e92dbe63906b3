"""Tools from MCP servers, for the built-in agent."""
