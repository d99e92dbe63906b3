"""What goes wrong with an MCP server."""


class ServerFault(Exception):
    """Its text completes "The MCP server docs …"."""
