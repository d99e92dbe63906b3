"""An HTTP server on loopback that records what is posted to it."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """Refuses the first `refusals` requests. While `answering` is clear, requests hang and are lost."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts = []
        self.refusals = 0
        self.attempts = 0
        self.answering = threading.Event()
        self.answering.set()
        self.address = f"127.0.0.1:{self.server_port}"
        self.apprise_url = f"json://{self.address}/hook"

    @property
    def alerts(self):
        return [json.loads(body) for _, _, body in self.posts]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        hook.attempts += 1
        refused = hook.attempts <= hook.refusals or not hook.answering.is_set()
        if not refused:
            hook.posts.append((self.path, self.headers, body))
        hook.answering.wait()
        with contextlib.suppress(ConnectionError):
            self.send_response(500 if refused else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass
