"""An upper bound on a request's input tokens.

A token is at least one byte, so a request's size is a true bound, but some four times too high. An agent's
next request is mostly its last one again, and for that the provider has given an exact count. So only what is
new is counted in bytes.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from treadle.protocol.spend import Usage

# Role markers and separators, which a chat template adds to each part.
_TOKENS_AROUND_A_PART = 16
_TYPICAL_BYTES_PER_TOKEN = 3
TOOL_USE_TOKENS = 1_000
"""A generous bound on the instructions for using tools, which a provider adds."""


@dataclass(frozen=True)
class Size:
    """The part of an input whose tokens are known or allowed for, and the bytes added to it."""

    tokens: int = 0
    bytes: int = 0
    unlikely: int = 0
    """Further tokens that are possible, and not expected."""
    repeated: int = 0
    """The part of `estimate` that an earlier request has sent too."""

    @property
    def bound(self) -> int:
        return self.tokens + self.bytes + self.unlikely

    @property
    def estimate(self) -> int:
        return self.tokens + self.bytes // _TYPICAL_BYTES_PER_TOKEN


@dataclass(frozen=True)
class Part:
    fingerprint: int
    size: Size

    @classmethod
    def of(cls, content: object, *, unseen: int = 0) -> "Part":
        """`unseen`: tokens that the text does not show, such as an image's."""
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
        return cls(hash(text), Size(_TOKENS_AROUND_A_PART + unseen, len(text)))


@dataclass(frozen=True)
class Input:
    model: str
    preamble: tuple[Part, ...]
    """System prompt, tools and settings."""
    messages: tuple[Part, ...]
    dormant: int = 0
    """A bound on what an earlier count may have left out though it was sent, such as a deferred tool."""


Count = tuple[Input, Usage]
"""An input that was sent, and what the provider made of it."""


def size_of(wanted: Input, count: Count | None) -> Size:
    known, again, preamble, messages = 0, 0, wanted.preamble, wanted.messages
    if count and (sent := count[0]).model == wanted.model:
        known = count[1].whole_input
        preamble = tuple((Counter(preamble) - Counter(sent.preamble)).elements())
        # The provider may drop old reasoning by its place in the conversation, so only a prefix is known.
        if messages[: len(sent.messages)] == sent.messages:
            messages = messages[len(sent.messages) :]
        else:
            again = _sum((Counter(messages) & Counter(sent.messages)).elements()).estimate
    new = _sum(preamble + messages)
    return Size(known + wanted.dormant + new.tokens, new.bytes, repeated=known + again)


def least_size_of(wanted: Input, counts: Iterable[Count]) -> Size:
    """Where it is not known which of several requests this one follows."""
    sizes = [size_of(wanted, count) for count in (None, *counts)]
    least = min(sizes, key=lambda size: size.bound)
    return replace(least, repeated=least.estimate - min(size.estimate - size.repeated for size in sizes))


def _sum(parts: Iterable[Part]) -> Size:
    sizes = [part.size for part in parts]
    return Size(sum(size.tokens for size in sizes), sum(size.bytes for size in sizes))
