"""Bedrock and Vertex in front of the fake Messages API: their addresses, sign-ins, bodies and framing.

The signatures are checked by the clouds' published algorithms, and not with their libraries.
"""

import base64
import hashlib
import hmac
import io
import json
import re
import struct
import zlib
from urllib.parse import parse_qs, quote, unquote

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.fakes.messages import FakeMessages, _events, _Handler, http_error

AWS_SECRET, AWS_SESSION, GOOGLE_TOKEN = "dummy-aws-secret", "dummy-aws-session", "dummy-google-token"
BEDROCK_KEY = "dummy-bedrock-key"
# Of what Claude Code sends through a gateway, those that it also sends when it calls the cloud itself.
BETAS = {
    "bedrock": {"interleaved-thinking-2025-05-14"},
    "vertex": {"interleaved-thinking-2025-05-14", "claude-code-20250219", "effort-2025-11-24"},
}


class _Refused(Exception):
    pass


def _require(condition, status, message):
    if not condition:
        raise _Refused(status, message)


class _Front(_Handler):
    def do_POST(self):
        raw, connection = self.rfile.read(int(self.headers["content-length"])), self.rfile
        try:
            if self.path == "/token":
                return self._json(200, self.server.fake.token_for(parse_qs(raw.decode())["assertion"][0]))
            body, self.counting = self.unwrapped(raw)
            _require("x-api-key" not in self.headers, 400, "Anthropic's key is not for a cloud")
            _require(body.pop("anthropic_version", None), 400, "anthropic_version: Field required")
            _require("service_tier" not in body, 400, "service_tier: Extra inputs are not permitted")
            betas = set(filter(None, self.headers.get("anthropic-beta", "").split(",")))
            _require(betas <= BETAS[self.server.fake.name], 400, f"invalid beta flag: {betas}")
        except _Refused as refused:
            return self._error(http_error(refused.args[0], "error", message=refused.args[1]))
        self.path = "/v1/messages" + "/count_tokens" * self.counting
        self.rfile = io.BytesIO(inner := json.dumps(body).encode())
        self.headers.replace_header("content-length", str(len(inner)))
        self.headers["anthropic-version"] = "2023-06-01"
        try:
            return super().do_POST()
        finally:
            self.rfile = connection


class _BedrockFront(_Front):
    def unwrapped(self, raw):
        self._check_signature(raw)
        model, action = map(unquote, re.fullmatch(r"/model/([^/]+)/([\w-]+)", self.path).groups())
        body, counting = json.loads(raw), action == "count-tokens"
        if counting:
            body = json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))
        _require(not body.keys() & {"model", "stream"}, 400, "Extra inputs are not permitted")
        routing = "" if counting else r"(?:global|eu)\."
        known = re.fullmatch(routing + r"anthropic\.(claude-[\w-]+)", model)
        _require(known, 400, "The provided model identifier is invalid.")
        self.server.fake.models.append(model)
        self.server.fake.region = "global" if model.startswith("global.") else "us"
        if betas := body.pop("anthropic_beta", None):
            self.headers["anthropic-beta"] = ",".join(betas)
        return body | {"model": known[1], "stream": action.endswith("stream")}, counting

    def _check_signature(self, raw):
        if (given := self.headers.get("authorization", "")) == f"Bearer {BEDROCK_KEY}":
            return
        pattern = r"AWS4-HMAC-SHA256 Credential=dummy-id/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        _require(parts := re.fullmatch(pattern, given), 403, "Missing Authentication Token")
        scope, signed, signature = parts.groups()
        headers = "".join(f"{name}:{' '.join(self.headers[name].split())}\n" for name in signed.split(";"))
        canonical = "\n".join(["POST", quote(self.path), "", headers, signed, _sha256(raw)])
        date, key = self.headers["x-amz-date"], f"AWS4{AWS_SECRET}".encode()
        text = "\n".join(["AWS4-HMAC-SHA256", date, scope, _sha256(canonical.encode())])
        for part in (date[:8], "eu-west-1", "bedrock", "aws4_request", text):
            key = hmac.digest(key, part.encode(), "sha256")
        sound = key.hex() == signature and self.headers["x-amz-security-token"] == AWS_SESSION
        _require(sound, 403, "The request signature we calculated does not match the signature you provided.")

    def _stream(self, message, reply):
        frames = b"".join(map(_frame, _events(message, reply)))
        self._head(200, {"content-type": "application/vnd.amazon.eventstream", "content-length": len(frames)})
        self.wfile.write(frames)

    def _json(self, status, value, headers=None):
        if "input_tokens" in value:
            value = {"inputTokens": value["input_tokens"]}
        super()._json(status, {"Message": value["error"]["message"]} if "error" in value else value, headers)


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _frame(event):
    """One message of AWS's event stream: two lengths and their checksum, headers, payload, checksum."""
    if event["type"] == "error":
        named = {":message-type": "exception", ":exception-type": "modelStreamErrorException"}
        payload = {"message": event["error"]["message"]}
    else:
        named = {":message-type": "event", ":event-type": "chunk"}
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in named.items()
    )
    body = headers + json.dumps(payload).encode()
    lengths = struct.pack(">II", len(body) + 16, len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + body
    return frame + struct.pack(">I", zlib.crc32(frame))


class _VertexFront(_Front):
    def unwrapped(self, raw):
        _require(self.headers["authorization"] == f"Bearer {GOOGLE_TOKEN}", 401, "Invalid credentials.")
        pattern = r"/v1/projects/shop/locations/([\w-]+)/publishers/anthropic/models/([\w@-]+):(\w+)"
        _require(parts := re.fullmatch(pattern, self.path), 404, "Publisher Model was not found.")
        (region, model, action), body = parts.groups(), json.loads(raw)
        if model == "count-tokens":
            return body, True
        _require("model" not in body, 400, "model: Extra inputs are not permitted")
        _require(action == ("streamRawPredict" if body.get("stream") else "rawPredict"), 400, "Wrong method.")
        self.server.fake.models.append(model)
        self.server.fake.region = "global" if region == "global" else "us"
        return body | {"model": model}, False

    def _error(self, reply):
        self._json(reply.status, [{"error": {"code": reply.status, "message": reply.error["message"]}}])


class FakeCloud(FakeMessages):
    """A region bills a tenth more. `models` has each call's model, as the cloud spells it."""

    def __init__(self, name, script):
        super().__init__(script, key=None)
        self.name, self.models = name, []
        self._server.RequestHandlerClass = {"bedrock": _BedrockFront, "vertex": _VertexFront}[name]

    def environment(self, folder):
        """Dummy credentials, so that no library looks for others."""
        variables = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        if self.name == "bedrock":
            return variables | {
                "ANTHROPIC_BEDROCK_BASE_URL": self.url,
                "AWS_REGION": "eu-west-1",
                "AWS_ACCESS_KEY_ID": "dummy-id",
                "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
                "AWS_SESSION_TOKEN": AWS_SESSION,
            }
        self._account_key = rsa.generate_private_key(65537, 1024)
        pem = self._account_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"type": "service_account", "project_id": "shop", "client_email": "agent@shop.invalid"}
        file = folder / "service-account.json"
        file.write_text(json.dumps(account | {"private_key": pem.decode(), "token_uri": f"{self.url}/token"}))
        return variables | {
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
            "CLOUD_ML_REGION": "europe-west1",
            "GOOGLE_APPLICATION_CREDENTIALS": str(file),
        }

    def token_for(self, assertion):
        signed, _, signature = assertion.rpartition(".")
        self._account_key.public_key().verify(
            base64.urlsafe_b64decode(f"{signature}=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
        )
        return {"access_token": GOOGLE_TOKEN, "expires_in": 3600}
