"""Takes in a command's output, however much there is, in bounded memory."""

from collections.abc import Callable

from treadle.protocol.text import plain
from treadle.storage.secrets import redact

LONGEST_LINE = 4 * 1024 * 1024
_LONGEST_SECRET = 8192


class Excerpt:
    """The start and the end of the output, in at most `limit` characters."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = 2 * limit + 4 * _LONGEST_SECRET
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._kept - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._kept]

    def text(self) -> str:
        if self._size <= 2 * self._kept:
            head = tail = _safe(self._head + self._tail)
            if len(head) <= self._limit:
                return head
        else:
            # A secret that straddles the gap is no longer recognised, so the text beside the gap goes.
            head, tail = _safe(self._head)[:-_LONGEST_SECRET], _safe(self._tail)[_LONGEST_SECRET:]
        gap = f"\n[… cut from {self._size:,} bytes …]\n"
        half = max(1, (self._limit - len(gap)) // 2)
        return (head[:half] + gap + tail[-half:])[-self._limit :]


def _safe(output: bytearray) -> str:
    return redact(plain(output.decode(errors="replace")))


class Lines:
    """Hands on each line as it is finished, without its line end and cut to `LONGEST_LINE` bytes."""

    def __init__(self, on_line: Callable[[str], object]) -> None:
        self._on_line = on_line
        self._line = bytearray()

    def add(self, data: bytes) -> None:
        first, newline, others = data.partition(b"\n")
        self._extend(first)
        if newline:
            self._hand_on()
            whole, newline, rest = others.rpartition(b"\n")
            for line in whole.decode(errors="replace").split("\n") if newline else ():
                self._on_line(line.removesuffix("\r"))
            self._extend(rest)

    def close(self) -> None:
        if self._line:
            self._hand_on()

    def _extend(self, part: bytes) -> None:
        self._line += part[: LONGEST_LINE - len(self._line)]

    def _hand_on(self) -> None:
        line, self._line = self._line, bytearray()
        self._on_line(line.decode(errors="replace").removesuffix("\r"))
