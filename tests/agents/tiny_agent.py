"""The least that makes a `command` a real agent: it calls the model, and runs the commands it gets back."""

import json
import os
import subprocess
import sys
from urllib.request import Request, urlopen


def ask(messages):
    tools = [{"name": "bash", "input_schema": {"type": "object"}}]
    body = {"model": "claude-sonnet-5-5", "max_tokens": 32_000, "tools": tools, "messages": messages}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    request = Request(f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", json.dumps(body).encode(), headers)
    with urlopen(request) as response:
        return json.load(response)["content"]


def result_of(call):
    output = subprocess.getoutput(call["input"].get("command", "false"))
    return {"type": "tool_result", "tool_use_id": call["id"], "content": output}


def main():
    messages = [{"role": "user", "content": sys.stdin.read()}]
    while True:
        content = ask(messages)
        results = [result_of(block) for block in content if block["type"] == "tool_use"]
        if not results:
            return print(content[-1]["text"])
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    main()
