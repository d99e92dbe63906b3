"""A fake of OpenAI's Responses and Chat Completions APIs on loopback, with a bill of its own.

It takes the same scripts as the fake Messages API. `bash` calls whichever shell tool the client offers.
"""

import contextlib
import hashlib
import json
import math
import re
import threading
import uuid
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.fakes.messages_replies import Reply, http_error, is_reminder, say
from tests.fakes.messages_rules import Invalid
from tests.fakes.openai_rules import validate

MODEL = "gpt-6.2-sol"
# USD per million tokens of fresh input, cached input and output, whatever the model.
FRESH, CACHED, OUTPUT = Decimal(2), Decimal("0.1"), Decimal(10)
LONGEST_OUTPUT = 128_000
_IMAGE = re.compile(r"data:image/\w+;base64,[\w+/=]+")


def plan_used_up(resets_at):
    return Reply(
        status=429, error={"type": "usage_limit_reached", "message": "Used up.", "resets_at": resets_at}
    )


class Request:
    def __init__(self, path, body, headers):
        self.body = body
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.is_chat = path.endswith("/chat/completions")
        self.model = body["model"]
        turns = body["messages"] if self.is_chat else body["input"]
        self.turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
        limits = (body.get(name) for name in ("max_output_tokens", "max_completion_tokens", "max_tokens"))
        self.max_tokens = next(filter(None, limits), LONGEST_OUTPUT)

    @property
    def step(self):
        """The number of answers so far."""
        answered = [
            turn.get("role") == "assistant" or turn.get("type", "").endswith(("_call", "reasoning"))
            for turn in self.turns
        ]
        return sum(now and not before for before, now in zip([False, *answered], answered, strict=False))

    @property
    def prompt(self):
        return "\n".join(_text(turn["content"]) for turn in self.turns if turn.get("role") == "user")

    @property
    def last_result(self):
        results = [turn for turn in self.turns if turn.get("role") == "tool" or "output" in turn]
        return _text(results[-1].get("output") or results[-1].get("content")) if results else ""

    @property
    def last_text(self):
        """What the request says after its tool results."""
        return _text(self.turns[-1]["content"]) if self.turns and self.turns[-1].get("role") == "user" else ""

    @property
    def tools(self):
        listed = [tool for holder in (self.body, *self.turns) for tool in holder.get("tools") or []]
        flat = [inner for tool in listed for inner in tool.get("tools", [tool])]
        return [tool.get("function", tool).get("name") for tool in flat]

    @property
    def text(self):
        """All that counts as input."""
        parts = (self.body.get("instructions"), self.body.get("tools"), *self.turns)
        text = "".join(json.dumps(part, ensure_ascii=False, separators=(",", ":")) for part in parts if part)
        return _IMAGE.sub("." * 1_000, text)


class FakeOpenAi:
    """`key=None` asks for no key. `bytes_per_token=1` is the worst tokenizer there can be.

    `tier` is the project's setting, for a request that names none.
    """

    def __init__(self, script, *, key="dummy-key-for-tests", bytes_per_token=4, tier="default"):
        self.tier = tier
        self.script = script
        self.requests = []
        self.reminders, self.heeds_reminders = [], False
        self.rejected = []
        """Why each invalid request was refused."""
        self.billed_tokens = 0
        self.billed_cost = Decimal(0)
        self._key = key
        self._bytes_per_token = bytes_per_token
        self._cached = ""
        self._thoughts = {}
        self._script_errors = []
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()
        if self._script_errors:
            raise self._script_errors[0]
        assert kind or not self.rejected, f"the real API would refuse: {self.rejected}"

    def expire_cache(self):
        self._cached = ""

    def release(self):
        """Answer the calls that hang. Later ones do not hang."""
        self._released.set()

    def _reply(self, request):
        if self._key is not None and request.headers.get("authorization") != f"Bearer {self._key}":
            return http_error(401, "invalid_api_key", message="Incorrect API key provided.")
        if not request.is_chat and request.max_tokens < 16:
            return http_error(400, "integer_below_min_value", message="max_output_tokens: expected >= 16")
        try:
            validate(request, self._thoughts)
        except (Invalid, KeyError, ValueError) as error:
            self.rejected.append(repr(error))
            return http_error(400, "invalid_request_error", message=str(error))
        if is_reminder(request) and not self.heeds_reminders:
            self.reminders.append(request)
            return say("Done.")
        self.requests.append(request)
        try:
            return self.script(request)
        except Exception as error:
            self._script_errors.append(error)
            return http_error(400, "invalid_request_error", message=f"the script failed: {error!r}")

    def _bill(self, request, reply):
        """Whole input, cached input, input written to Claude's cache, and output.

        A request is cached as far as it repeats the last one.
        """
        wanted = LONGEST_OUTPUT if reply.greedy else self._tokens(json.dumps(reply.blocks))
        output, whole = min(wanted, request.max_tokens), self._tokens(request.text)
        output = 0 if reply.early else output
        request.cut_off = reply.stop_reason == "max_tokens" or (wanted > output and not reply.greedy)
        asked = request.body.get("service_tier", "auto")
        request.tier = self.tier if asked == "auto" else asked
        # As OpenRouter serves Claude: a write costs more, and the answer does not say for how long it is.
        mark = request.body.get("cache_control") if request.model.startswith("anthropic/") else None
        fresh = FRESH * (2 if mark.get("ttl") == "1h" else Decimal("1.25")) if mark else FRESH
        with self._lock:
            cached = self._tokens(self._cached) if request.text.startswith(self._cached) else 0
            cached, self._cached = (cached if cached >= 1024 else 0), request.text
            self.billed_tokens += whole - cached + output
            millionths = (whole - cached) * fresh + cached * CACHED + output * OUTPUT
            self.billed_cost += millionths * (2 if request.tier in {"priority", "fast"} else 1) / 1_000_000
        request.input_tokens = whole
        return whole, cached, whole - cached if mark else 0, output

    def _remember_thinking(self, whole):
        """The thinking that must come back with each tool call."""
        said = [choice["message"] for choice in whole.get("choices", [])]
        thinking = [
            one.get("reasoning_content") or one.get("encrypted_content") for one in said or whole["output"]
        ]
        calls = [call["id"] for one in said for call in one.get("tool_calls", [])]
        calls += [item["call_id"] for item in whole.get("output", []) if "call_id" in item]
        self._thoughts |= {call: list(filter(None, thinking)) for call in calls}

    def _tokens(self, text):
        return math.ceil(len(text.encode()) / self._bytes_per_token)


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _usage(counts, input_name, output_name):
    whole, cached, written, output = counts
    return {
        f"{input_name}_tokens": whole,
        f"{input_name}_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        f"{output_name}_tokens": output,
        f"{output_name}_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": whole + output,
    }


def _arguments(block, request, reply):
    text = block["input"].get("raw_arguments") or json.dumps(block["input"])
    return text[: len(text) // 2] if request.cut_off and block is reply.blocks[-1] else text


def _output_item(block, request, reply):
    if block["type"] == "thinking":
        sealed = hashlib.sha256(block["thinking"].encode()).hexdigest()
        summary = [{"type": "summary_text", "text": block["thinking"]}]
        return {"type": "reasoning", "id": _id("rs"), "summary": summary, "encrypted_content": sealed}
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        return {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    name, arguments, ids = block["name"], block["input"], {"id": _id("fc"), "call_id": _id("call")}
    if name == "bash" and name not in request.tools:
        name, arguments = "exec_command", {"cmd": arguments["command"], "yield_time_ms": 30_000}
    if name not in request.tools and "exec" in request.tools:
        # Codex offers its newer models one tool, which runs JavaScript that calls the others.
        code = f"text(await tools.{name}({json.dumps(arguments)}))"
        return {"type": "custom_tool_call", "name": "exec", "input": code, **ids}
    text = _arguments(block, request, reply) if name == block["name"] else json.dumps(arguments)
    return {"type": "function_call", "name": name, "arguments": text, **ids}


def _response(request, reply, counts):
    """The whole response, and the same as a stream."""
    output = [_output_item(block, request, reply) for block in reply.blocks]
    begun = {"id": _id("resp"), "object": "response", "model": request.model, "status": "in_progress"}
    whole = {**begun, "status": "completed", "output": output, "usage": _usage(counts, "input", "output")}
    whole["service_tier"] = request.tier
    if request.cut_off or reply.stop_reason == "refusal":
        reason = "max_output_tokens" if request.cut_off else "content_filter"
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return whole, [
        {"type": "response.created", "response": {**begun, "output": [], "usage": None, "error": None}},
        *({"type": "response.output_item.done", "output_index": i, "item": x} for i, x in enumerate(output)),
        {"type": f"response.{whole['status']}", "response": whole},
    ]


def _deltas(message):
    """A call's arguments come in two pieces, and only the first has its id and name."""
    yield {name: value for name, value in message.items() if name != "tool_calls"}
    for call in message.get("tool_calls", []):
        text = call["function"]["arguments"]
        yield {"tool_calls": [{**call, "function": {**call["function"], "arguments": text[:5]}}]}
        yield {"tool_calls": [{"index": call["index"], "function": {"arguments": text[5:]}}]}


def _completion(request, reply, counts):
    calls = [
        {
            "index": index,
            "id": _id("call"),
            "type": "function",
            "function": {"name": block["name"], "arguments": _arguments(block, request, reply)},
        }
        for index, block in enumerate(block for block in reply.blocks if block["type"] == "tool_use")
    ]
    message = {"role": "assistant", "content": _text(reply.blocks).strip() or None}
    message |= {"tool_calls": calls} if calls else {}
    thinking = "".join(block.get("thinking", "") for block in reply.blocks)
    message |= {"reasoning_content": thinking} if thinking else {}
    reason = "content_filter" if reply.stop_reason == "refusal" else "tool_calls" if calls else "stop"
    finish = {"index": 0, "finish_reason": "length" if request.cut_off else reason}
    base, usage = (
        {"id": _id("chatcmpl"), "created": 1, "model": request.model, "service_tier": request.tier},
        _usage(counts, "prompt", "completion"),
    )
    whole = {**base, "object": "chat.completion", "choices": [{**finish, "message": message}], "usage": usage}
    chunk = {**base, "object": "chat.completion.chunk"}
    events = [
        *(
            {**chunk, "choices": [{"index": 0, "delta": one, "finish_reason": None}]}
            for one in _deltas(message)
        ),
        {**chunk, "choices": [{**finish, "delta": {}}]},
    ]
    if request.body.get("stream_options", {}).get("include_usage") and not reply.uncounted:
        events.append({**chunk, "choices": [], "usage": usage})
    return whole, [*events, "[DONE]"]


def _has_content(event):
    delta = event["choices"][0]["delta"] if "choices" in event else {}
    return "item" in event or any(value for name, value in delta.items() if name != "role")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        # 426 is how a server tells Codex that it has no WebSocket.
        self._json(426 if "upgrade" in self.headers else 404, {"error": {"message": "Not here."}})

    def do_POST(self):
        fake, raw = self.server.fake, self.rfile.read(int(self.headers.get("content-length", 0)))
        if not self.path.endswith(("/responses", "/chat/completions")):
            return self.do_GET()
        request = Request(self.path, json.loads(raw), self.headers)
        reply = fake._reply(request)
        if reply.status != 200:
            return self._json(reply.status, {"error": {"code": reply.error["type"], **reply.error}}, reply)
        whole, events = (_completion if request.is_chat else _response)(
            request, reply, fake._bill(request, reply)
        )
        fake._remember_thinking(whole)
        streaming = request.body.get("stream")
        if reply.hang == "before" or (reply.hang and not streaming):
            fake._released.wait()
        if streaming:
            return self._stream(events, reply)
        self.close_connection = reply.cut
        return None if reply.cut else self._json(200, whole)

    def _stream(self, events, reply):
        if reply.cut:
            opening = int("response" in events[0])
            begun = next(n for n, event in enumerate(events) if _has_content(event)) if not reply.early else 0
            events = [
                *events[: max(opening, begun) + (not reply.early)],
                *([{"type": "error", "error": reply.error}] if reply.error else []),
            ]
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            chunk = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if reply.hang:
                self.server.fake._released.wait()
        self.wfile.write(b"0\r\n\r\n")

    def _json(self, status, value, reply=None):
        body = json.dumps(value).encode()
        wait = {"retry-after": reply.retry_after} if reply and reply.retry_after is not None else {}
        if resets := reply and reply.error.get("resets_at"):
            wait |= {"x-codex-primary-used-percent": 100, "x-codex-primary-reset-at": resets}
        self._head(status, {"content-type": "application/json", "content-length": len(body), **wait})
        self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
