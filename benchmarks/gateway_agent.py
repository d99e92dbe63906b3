"""An outside agent that times its own model calls: `gateway_agent.py CALLS KILOBYTES`.

It prints the median seconds to a stream's first line and to its end.
"""

import json
import os
import sys
import time
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

if __name__ == "__main__":
    calls, kilobytes = map(int, sys.argv[1:])
    connection = HTTPConnection(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    headers = {
        "x-api-key": os.environ["ANTHROPIC_API_KEY"],
        "anthropic-version": "2023-06-01",
        "content-type": "application/json",
    }
    messages = [{"role": "user", "content": "word " * 200 * kilobytes}]
    request = {"model": "claude-sonnet-5-5", "max_tokens": 100, "stream": True, "messages": messages}
    body, firsts, ends = json.dumps(request).encode(), [], []
    for _ in range(calls):
        start = time.perf_counter()
        connection.request("POST", "/v1/messages", body, headers)
        response = connection.getresponse()
        first = response.readline()
        firsts.append(time.perf_counter() - start)
        rest = response.read()
        ends.append(time.perf_counter() - start)
        assert b"message_stop" in rest, first + rest
        # A real agent does something between two calls.
        time.sleep(0.02)
    print(median(firsts), median(ends))
