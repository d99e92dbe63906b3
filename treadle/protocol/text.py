"""Making text from agents and checks safe to show."""

import re
import unicodedata
from collections.abc import Callable, Iterable

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\-_])")
# Control characters but tab and newline, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Blank, though Unicode calls them letters, marks or symbols; and the bracket that starts a code.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2039\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_TAGS = re.compile("[\U000e0000-\U000e0fff]")
_MAY_BE_UNSEEN = re.compile(r"[^\t\n -~]|[ \t]$", re.MULTILINE)


def visible(text: str) -> str:
    """Nothing is dropped: what a reader could not see, or a terminal would obey, is written as its code."""

    def code(found: re.Match[str]) -> str:
        unseen = unicodedata.category(found[0])[0] in "CZ" or _BLANK.match(found[0])
        return f"\u2039U+{ord(found[0]):04X}\u203a" if unseen else found[0]

    return _MAY_BE_UNSEEN.sub(code, text)


def seen(text: str) -> str:
    """Without the characters that take up no room on a page, in which other text can be spelt."""
    unseen = (char for char in set(text) if unicodedata.category(char) == "Cf" or _BLANK.match(char))
    return _TAGS.sub("", text.translate({ord(char): None for char in unseen if char != "\u2039"}))


def plain(text: str) -> str:
    """Text that a terminal only displays, and never obeys."""
    return _UNPRINTABLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str, limit: int = 200) -> str:
    return shorten(" ".join(plain(text[: limit * 20]).split()), limit)


def run_on(text: str, limit: int = 200) -> str:
    """In one line, with a full stop after a paragraph that has none, such as a commit's subject."""
    return one_line(re.sub(r"(?<=[\w)`])\r?\n\r?\n(?=\S)", ". ", text[: limit * 20]), limit)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def last_lines(output: str, limit: int) -> str:
    """As many as fit in `limit` characters, or the end of the very last."""
    output = output.strip()
    if len(output) <= limit:
        return output
    return output[-limit:].partition("\n")[2] or output[-limit:]


def count_tokens(text: str) -> int:
    """An estimate for prompt limits, never for money: four ASCII characters a token, any other one each."""
    ascii_length = len(text.encode("ascii", "ignore"))
    return -(-ascii_length // 4) + len(text) - ascii_length


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 20, show: Callable[[str], str] = one_line) -> str:
    """The first few, on one line."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(show, every[:most])) + more
