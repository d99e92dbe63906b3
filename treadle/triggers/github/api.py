"""Calls to GitHub's API, through the user's own `gh`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any
from urllib.parse import urlencode

from treadle.errors import TreadleError
from treadle.git.command import complaint
from treadle.git.gh import gh
from treadle.protocol.text import one_line

_PAGE = 100
# What GitHub asks for where a limit names no time.
_LEAST_WAIT_SECONDS = 60
_MOST_KEPT = 2_000
_COLOURS = "--allow-escape-sequences"
_ANSWER = re.compile(rb"HTTP/\S+ (\d{3})[^\n]*\n(.*?)\r?\n\r?\n(.*)", re.DOTALL)


class Gone(TreadleError):
    """It was deleted, or never was."""


class Forbidden(TreadleError):
    """The token lacks a permission."""


class RateLimited(TreadleError):
    def __init__(self, seconds: float) -> None:
        self.seconds = max(seconds, 1)
        super().__init__(f"GitHub's rate limit is reached. It allows more in {self.seconds:.0f} s.")


class Api:
    """A call is never repeated here: a write whose answer was lost may have happened."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._kept: dict[str, tuple[str, bytes]] = {}
        self.time = datetime.fromtimestamp(0, UTC)
        """By GitHub's clock, at its last answer."""

    async def get(self, path: str) -> Any:
        return _parsed(await self._call("GET", path))

    async def all(self, path: str, under: str = "", **query: str) -> list[Any]:
        """By page number, since a full page that has not changed does not tell of a new one after it."""
        found: dict[int, Any] = {}
        for page in count(1):
            answer = await self.get(f"{path}?{urlencode({**query, 'per_page': _PAGE, 'page': page})}")
            items = answer[under] if under else answer
            found |= {item["id"]: item for item in items}
            if len(items) < _PAGE:
                break
        return [*found.values()]

    async def text(self, path: str) -> str:
        """A newer gh withholds a log with colours unless it gets a flag, which an older one refuses."""
        flags = [_COLOURS] if _COLOURS.encode() in (await gh("api", "--help")).stdout else []
        return (await self._call("GET", path, more=flags, keep=False)).decode(errors="replace")

    async def send(self, method: str, path: str, **fields: Any) -> Any:
        return _parsed(await self._call(method, path, json.dumps(fields).encode(), keep=False))

    async def ask(self, query: str, **variables: Any) -> Any:
        return (await self.send("POST", "graphql", query=query, variables=variables))["data"]

    async def _call(
        self, method: str, path: str, sent: bytes = b"", *, more: Sequence[str] = (), keep: bool = True
    ) -> bytes:
        """Asking whether a kept answer still holds does not count towards the rate limit."""
        flags = [
            "--hostname",
            self._host,
            "--method",
            method,
            "--include",
            *(["--input", "-"] if sent else []),
        ]
        kept = self._kept.get(path) if keep else None
        flags += ["--header", f"If-None-Match: {kept[0]}"] if kept else []
        done = await gh("api", *flags, *more, path, stdin=sent)
        if not (answer := _ANSWER.match(done.stdout)):
            raise TreadleError(f"gh cannot reach GitHub: {complaint(done)}")
        status, headers, body = int(answer[1]), BytesHeaderParser().parsebytes(answer[2]), answer[3]
        with suppress(ValueError):
            self.time = parsedate_to_datetime(headers.get("Date", ""))
        if status == 304 and kept:
            return kept[1]
        if not done.returncode:
            if keep and (tag := headers["ETag"]):
                self._kept = self._kept if len(self._kept) < _MOST_KEPT else {}
                self._kept[path] = tag, body
            return body
        said = one_line(complaint(done).removeprefix("gh: "), 300).rstrip(".")
        if status in (200, 403, 429):
            if headers.get("Retry-After", "").isdigit():
                raise RateLimited(int(headers["Retry-After"]))
            if headers["X-RateLimit-Remaining"] == "0" and headers.get("X-RateLimit-Reset", "").isdigit():
                raise RateLimited(int(headers["X-RateLimit-Reset"]) - self.time.timestamp())
            if status == 429 or "rate limit" in said.lower():
                raise RateLimited(_LEAST_WAIT_SECONDS)
        advice = " Check `gh auth status`." if status in (401, 403) else ""
        kind = {403: Forbidden, 404: Gone, 410: Gone}.get(status, TreadleError)
        raise kind(f"GitHub failed {method} {path.partition('?')[0]}: {said}.{advice}")


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        raise TreadleError("GitHub's answer is not JSON. Something may stand between it and gh.") from None
