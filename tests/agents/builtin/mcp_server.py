"""An MCP server on the bare protocol, which starts at once. Its calls leave a line in $TMPDIR/calls."""

import json
import os
import subprocess
import sys
from pathlib import Path

SHELL = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [
    {"name": "run", "description": "Runs a command.", "inputSchema": SHELL},
    {"name": "look", "inputSchema": SHELL, "annotations": {"readOnlyHint": True}},
    {"name": "say.it/back", "inputSchema": {"type": "object", "anyOf": [{"properties": {"content": {}}}]}},
]


def answer(method, params):
    match method, params:
        case "initialize", {"protocolVersion": version}:
            info = {"name": "tiny", "version": "1"}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
        case "tools/list", {"cursor": "more"}:
            return {"result": {"tools": TOOLS[1:]}}
        case "tools/list", _:
            return {"result": {"tools": TOOLS[:1], "nextCursor": "more"}}
        case "tools/call", {"name": "say.it/back", "arguments": result}:
            return {"result": result}
        case "tools/call", {"name": name, "arguments": {"command": command}}:
            with Path(os.environ["TMPDIR"], "calls").open("a") as calls:
                print(name, file=calls)
            output = subprocess.getoutput(f"SERVER={os.getpid()}; {command}")
            return {"result": {"content": [{"type": "text", "text": output}]}}
    return {"error": {"code": -32601, "message": f"No {method} like that."}}


print("Listening.", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
