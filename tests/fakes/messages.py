"""A fake Anthropic Messages API on loopback, as strict as the real one, with a bill of its own.

    def script(request):
        return think("Look first.") + bash("ls") if request.step == 0 else say(request.last_result)

    with FakeMessages(script) as fake:
        ...  # with ANTHROPIC_BASE_URL=fake.url
        assert fake.billed_cost <= cap

A call is billed before it is answered, so also when the client has died. Leaving the block raises what a
script raised, and fails if a request broke the API's rules (unless the test empties `fake.rejected`).
"""

import contextlib
import json
import threading
import uuid
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.fakes.messages_bill import Tokenizer, cost_of
from tests.fakes.messages_replies import (
    Reply,
    bash,
    cut_stream,
    delay,
    error_before_content,
    error_mid_stream,
    greedy,
    hang,
    http_error,
    is_reminder,
    say,
    steps,
    stopping,
    think,
    tool,
    uncounted,
)
from tests.fakes.messages_rules import Invalid, Request, sign, validate

__all__ = [
    "FakeMessages",
    "Reply",
    "Request",
    "bash",
    "cut_stream",
    "delay",
    "error_before_content",
    "error_mid_stream",
    "greedy",
    "hang",
    "http_error",
    "say",
    "steps",
    "stopping",
    "think",
    "tool",
    "uncounted",
]


class FakeMessages:
    """`key=None` asks for no key. `bytes_per_token=1` is the worst tokenizer there can be.

    `tier` and `region` are the account's settings. A request can ask for the standard tier instead.
    """

    def __init__(
        self,
        script,
        *,
        key="dummy-key-for-tests",
        bytes_per_token=4,
        context=1_000_000,
        port=0,
        tier="standard",
        region="global",
    ):
        self.tier, self.region = tier, region
        self.script = script
        self.counts_tokens = True
        self.requests = []
        """Each valid request that reached the script, in order."""
        self.reminders = []
        """The model stands by its last words when it is reminded to hand off. They are billed, but reach
        neither the script nor `requests` unless it `heeds_reminders`."""
        self.heeds_reminders = False
        self.rejected = []
        """Why each invalid request was refused."""
        self.billed_tokens = 0
        """Input, cache writes and output."""
        self.billed_cache_reads = 0
        self.billed_cost = Decimal(0)
        self._key = key
        self._context = context
        self._tokenizer = Tokenizer(bytes_per_token)
        self._thoughts = {}
        self._script_errors = []
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._closed.set()
        self.release()
        self._server.shutdown()
        self._server.server_close()
        if self._script_errors:
            raise self._script_errors[0]
        assert kind or not self.rejected, f"the real API would refuse: {self.rejected}"

    def expire_cache(self):
        self._tokenizer.forget()

    def release(self):
        """Answer the calls that hang. Later ones do not hang."""
        self._released.set()

    def _refusal(self, request, *, counting):
        keys = {request.headers.get("x-api-key"), request.headers.get("authorization", "").split(" ")[-1]}
        if self._key is not None and self._key not in keys:
            return http_error(401, "authentication_error", message="invalid x-api-key")
        try:
            validate(request, self._thoughts, counting=counting)
            size = self._tokenizer.running_totals(request)[-1]
        except (Invalid, KeyError, TypeError, AttributeError, UnicodeError) as error:
            self.rejected.append(repr(error))
            return http_error(400, "invalid_request_error", message=str(error))
        if size > self._context and not counting:
            message = f"prompt is too long: {size} tokens > {self._context} maximum"
            return http_error(400, "invalid_request_error", message=message)
        return None

    def _reply(self, request):
        if is_reminder(request) and not self.heeds_reminders:
            self.reminders.append(request)
            return say("Done.")
        self.requests.append(request)
        try:
            return self.script(request)
        except Exception as error:
            self._script_errors.append(error)
            return http_error(400, "invalid_request_error", message=f"the script failed: {error!r}")

    def _billed_message(self, request, reply):
        content, output = [], 0
        calls_tool = any(block["type"] == "tool_use" for block in reply.blocks)
        stop_reason = reply.stop_reason or ("tool_use" if calls_tool else "end_turn")
        for block in reply.blocks:
            content.append(_completed(block, request))
            output += self._tokenizer.tokens(content[-1])
            if output > request.max_tokens:
                stop_reason = "max_tokens"
                break
        if reply.greedy or stop_reason == "max_tokens":
            output = request.max_tokens
        thinking = [block["thinking"] for block in content if block["type"] == "thinking"]
        with self._lock:
            self._thoughts.update({block["id"]: thinking for block in content if "id" in block})
            usage = request.usage = {**self._tokenizer.input_usage(request), "output_tokens": output}
            asked_for_standard = request.body.get("service_tier") == "standard_only"
            usage |= {
                "service_tier": "standard" if asked_for_standard else self.tier,
                "inference_geo": self.region,
            }
            request.cost = cost_of(request.model, usage)
            self.billed_cost += request.cost
            self.billed_tokens += usage["input_tokens"] + usage["cache_creation_input_tokens"] + output
            self.billed_cache_reads += usage["cache_read_input_tokens"]
        return {
            "id": f"msg_{uuid.uuid4().hex[:24]}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0} if reply.uncounted else usage,
        }


def _completed(block, request):
    if block["type"] == "thinking":
        return {**block, "signature": sign(block["thinking"])}
    if block["type"] == "tool_use":
        name = "Bash" if block["name"] == "bash" and "Bash" in request.tools else block["name"]
        return {**block, "id": f"toolu_{uuid.uuid4().hex[:24]}", "name": name}
    return block


def _events(message, reply):
    start = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        last = index == len(message["content"]) - 1
        empty, deltas = _pieces(block)
        if last and (reply.cut or (message["stop_reason"] == "max_tokens" and block["type"] == "tool_use")):
            deltas = deltas[:1]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not (last and reply.cut):
            yield {"type": "content_block_stop", "index": index}
    if reply.error:
        yield {"type": "error", "error": reply.error}
    elif not reply.cut:
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        output = {"output_tokens": message["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": stop, "usage": output}
        yield {"type": "message_stop"}


def _pieces(block):
    """The fields that a streamed block starts with, and the deltas that fill them."""

    def halves(kind, field, text):
        return [{"type": kind, field: part} for part in (text[: len(text) // 2], text[len(text) // 2 :])]

    if block["type"] == "text":
        return {"text": ""}, halves("text_delta", "text", block["text"])
    if block["type"] == "tool_use":
        return {"input": {}}, halves("input_json_delta", "partial_json", json.dumps(block["input"]))
    if block["type"] == "thinking":
        signature = {"type": "signature_delta", "signature": block["signature"]}
        deltas = [*halves("thinking_delta", "thinking", block["thinking"]), signature]
        return {"thinking": "", "signature": ""}, deltas
    return {}, []


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_HEAD(self):
        self._head(200, {"content-length": 0})

    def do_GET(self):
        self._error(http_error(404, "not_found_error"))

    def do_POST(self):
        fake, path = self.server.fake, self.path.partition("?")[0]
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        if path != "/v1/messages" and not (path == "/v1/messages/count_tokens" and fake.counts_tokens):
            return self._error(http_error(404, "not_found_error"))
        try:
            request = Request(json.loads(raw), self.headers)
        except ValueError:
            return self._error(http_error(400, "invalid_request_error", message="The body is not JSON"))
        counting = path.endswith("count_tokens")
        if refusal := fake._refusal(request, counting=counting):
            return self._error(refusal)
        if counting:
            return self._json(200, {"input_tokens": fake._tokenizer.running_totals(request)[-1]})
        reply = fake._reply(request)
        message = fake._billed_message(request, reply) if reply.status == 200 else None
        fake._closed.wait(reply.delay)
        streaming = request.body.get("stream")
        if reply.hang == "before" or (reply.hang and not streaming):
            fake._released.wait()
        if message is None:
            return self._error(reply)
        return self._stream(message, reply) if streaming else self._whole(message, reply)

    def _whole(self, message, reply):
        if reply.error:
            self._json(500, {"type": "error", "error": reply.error})
        elif reply.cut:
            self.close_connection = True
        else:
            if message["stop_reason"] == "max_tokens" and "input" in message["content"][-1]:
                message["content"][-1]["input"] = {}
            self._json(200, message)

    def _stream(self, message, reply):
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in _events(message, reply):
            chunk = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if reply.hang and event["type"] == "ping":
                self.server.fake._released.wait()
        self.wfile.write(b"0\r\n\r\n")

    def _error(self, reply):
        headers = {} if reply.retry_after is None else {"retry-after": reply.retry_after}
        self._json(reply.status, {"type": "error", "error": reply.error}, headers)

    def _json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self._head(
            status, {"content-type": "application/json", "content-length": len(body), **(headers or {})}
        )
        self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in {"request-id": f"req_{uuid.uuid4().hex[:24]}", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
