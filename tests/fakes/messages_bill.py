"""How the fake Messages API counts tokens, caches prompts and charges. It shares nothing with treadle."""

import hashlib
import json
import math
import time
from decimal import Decimal

# USD per million tokens of input, output and cache reads. The first prefix that matches applies.
PRICES = {
    "claude-sonnet-5-5": ("2", "10", "0.1"),
    "claude-sonnet-5": ("2", "10", "0.2"),
    "claude-opus-5-5": ("4", "20", "0.2"),
    "claude-opus": ("5", "25", "0.5"),
    "claude-haiku-5-5": ("0.1", "0.5", "0.01"),
    "claude-haiku-4-5": ("1", "5", "0.1"),
    "": ("3", "15", "0.3"),
}
TOOL_PROMPT_TOKENS = 346
PDF_TOKENS = 20_000  # far more than a small file's bytes, as its pages are read as images too
SHORTEST_CACHED = 1024
LOOKBACK_BLOCKS = 20
_LIFETIME = {"5m": 300, "1h": 3600}


def cost_of(model, usage):
    fresh, output, read = map(Decimal, next(p for name, p in PRICES.items() if model.startswith(name)))
    written = usage["cache_creation"]
    millionths = (
        usage["input_tokens"] * fresh
        + written["ephemeral_5m_input_tokens"] * fresh * Decimal("1.25")
        + written["ephemeral_1h_input_tokens"] * fresh * 2
        + usage["cache_read_input_tokens"] * read
        + usage["output_tokens"] * output
    )
    # The priority tier's price is a matter of contract. This one is made up.
    tier = 2 if usage["service_tier"] == "priority" else 1
    return millionths * tier * Decimal("1.1" if usage["inference_geo"] == "us" else 1) / 1_000_000


class Tokenizer:
    def __init__(self, bytes_per_token):
        self._bytes_per_token = bytes_per_token
        self._expiry = {}

    def forget(self):
        self._expiry.clear()

    def tokens(self, block):
        content = _content(block)
        return math.ceil(len(content) / self._bytes_per_token) + PDF_TOKENS * content.count(
            b'"application/pdf"'
        )

    def running_totals(self, request):
        totals, total = [], TOOL_PROMPT_TOKENS if request.tools else 0
        for _, block in request.blocks:
            total += self.tokens(block)
            totals.append(total)
        return totals

    def input_usage(self, request):
        """Entries are written only at breakpoints, and looked for up to 20 blocks back from each."""
        totals, prefixes, now = self.running_totals(request), _prefixes(request), time.monotonic()
        marks = {
            i: c.get("ttl", "5m") for i, c in request.breakpoints.items() if totals[i] >= SHORTEST_CACHED
        }
        reachable = {i for mark in marks for i in range(max(0, mark - LOOKBACK_BLOCKS + 1), mark + 1)}
        read = max((totals[i] for i in reachable if self._expiry.get(prefixes[i], 0) > now), default=0)
        for_an_hour = max([read, *(totals[i] for i, ttl in marks.items() if ttl == "1h")])
        cached = max([read, *(totals[i] for i in marks)])
        self._expiry.update({prefixes[i]: now + _LIFETIME[ttl] for i, ttl in marks.items()})
        return {
            "input_tokens": totals[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": cached - for_an_hour,
                "ephemeral_1h_input_tokens": for_an_hour - read,
            },
        }


def _content(block):
    fields = {name: value for name, value in block.items() if name not in {"cache_control", "signature"}}
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def _prefixes(request):
    """A digest of the prompt up to each block. A change to these settings invalidates the messages."""
    settings = json.dumps([request.body.get("thinking"), request.body.get("tool_choice")]).encode()
    digest, prefixes = hashlib.sha256(request.model.encode()), []
    for role, block in request.blocks:
        digest.update(role.encode() + _content(block) + (b"" if role in {"tools", "system"} else settings))
        prefixes.append(digest.digest())
    return prefixes
