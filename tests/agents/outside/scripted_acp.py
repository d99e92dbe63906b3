"""An ACP agent with no model, written on the bare protocol. Its argument lists what it does, in JSON.

It appends each prompt, and each answer that it gets, to `heard.jsonl`.
"""

import json
import subprocess
import sys
from pathlib import Path

ACTS = json.loads(sys.argv[1])
KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in KINDS]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(heard):
    with Path("heard.jsonl").open("a") as file:
        print(json.dumps(heard), file=file)


def call(method, **params):
    send(id="mine", method=method, params={"sessionId": "s", **params})
    answer = json.loads(sys.stdin.readline())
    note(
        answer.get("error", {}).get("code") or (answer["result"] and answer["result"]["outcome"]["optionId"])
    )


def take_turn():
    while ACTS:
        match ACTS.pop(0):
            case {"update": update}:
                send(method="session/update", params={"sessionId": "s", "update": update})
            case {"ask": tool_call}:
                call("session/request_permission", toolCall=tool_call, options=OPTIONS)
            case {"call": method, **params}:
                call(method, **params)
            case {"run": command}:
                subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL)
            case {"exit": words}:
                sys.exit(words)
            case answer:
                return answer
    return {"result": {"stopReason": "end_turn"}}


print("Welcome!", flush=True)
for request in map(json.loads, sys.stdin):
    if request["method"] == "session/prompt":
        note(request["params"]["prompt"][0]["text"])
        send(id=request["id"], **take_turn())
    else:
        models = {"id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": "own"}
        opened = {"sessionId": "s", "configOptions": [models | {"options": []}]}
        send(id=request["id"], result={"protocolVersion": 1} if request["method"] == "initialize" else opened)
