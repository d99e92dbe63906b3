"""The text editor. It runs as a program of its own, so that the sandbox binds it as it binds any command.

It reads one JSON request from standard input and may import only the standard library. Files are handled as
bytes, so all that an edit does not touch stays as it was.
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

MAX_BYTES = 20 * 2**20
_CONTEXT_LINES = 3
_MASK = b"[redacted]"


class Refusal(Exception):
    pass


def view(path: Path, span: list[int] | None, limit: int) -> str:
    if path.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir() if entry.name != ".git")
        return "\n".join(names) or "The folder is empty."
    content = _read(path)
    if b"\0" in content[:8192]:
        raise Refusal(f"{path} is binary, or UTF-16, and no PNG, JPEG, GIF or WebP. Use bash to look at it.")
    lines = _lines(content)
    first, last = span or (1, -1)
    if not lines:
        return "The file is empty."
    if not 1 <= first <= len(lines) or (last != -1 and last < first):
        raise Refusal(f"view_range must lie within lines 1 to {len(lines)}.")
    return _numbered(lines, first, len(lines) if last == -1 else last, limit)


def show(path: Path, wanted: dict[str, Any]) -> str | None:
    """Copy an image to where treadle looks for it. None for any other file."""
    copy = Path(os.environ["TMPDIR"], wanted["copy"])
    copy.unlink(missing_ok=True)
    content = _read(path) if path.is_file() else b""
    if not re.match(wanted["signature"].encode(), content):
        return None
    if len(content) > wanted["largest"]:
        raise Refusal(f"{path} is over {wanted['largest']:,} bytes. Make a smaller copy, and view that.")
    copy.write_bytes(content)
    return f"An image of {len(content):,} bytes."


def create(path: Path, text: str) -> str:
    content = _read(path) if path.exists() else b""
    _refuse_new_masks(content, text.encode())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_encoded(text, _line_ending(content)))
    return f"Wrote {len(_lines(text.encode()))} lines."


def replace(path: Path, old: str, new: str, limit: int) -> str:
    content = _read(path)
    # The model is shown no carriage returns, so a line end in `old` stands for either kind.
    pattern = re.compile(rb"\r?\n".join(map(re.escape, old.replace("\r\n", "\n").encode().split(b"\n"))))
    match = pattern.search(content)
    if match is None:
        raise Refusal("old_str was not found. It must match exactly, with its white space.")
    line = content.count(b"\n", 0, match.start()) + 1
    if again := pattern.search(content, match.start() + 1 + match[0].startswith(b"\r\n")):
        other = content.count(b"\n", 0, again.start()) + 1
        raise Refusal(
            f"old_str occurs more than once: at lines {line} and {other}. Give more of its context."
        )
    ending = _line_ending(match[0] if b"\n" in match[0] else content)
    edited = content[: match.start()] + _encoded(new, ending) + content[match.end() :]
    _refuse_new_masks(content, edited)
    return _save(path, edited, line, line + new.count("\n"), limit)


def insert(path: Path, after: int, text: str, limit: int) -> str:
    content = _read(path)
    mark = b"\xef\xbb\xbf" if content.startswith(b"\xef\xbb\xbf") else b""
    lines, ending = _lines(content.removeprefix(mark)), _line_ending(content)
    if not 0 <= after <= len(lines):
        raise Refusal(f"insert_line must be from 0 to {len(lines)}.")
    head, added = b"".join(lines[:after]), _encoded(text.removesuffix("\n") + "\n", ending)
    if head and not head.endswith(b"\n"):
        head += ending
    edited = mark + head + added + b"".join(lines[after:])
    _refuse_new_masks(content, edited)
    return _save(path, edited, after + 1, after + added.count(b"\n"), limit)


def _read(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise Refusal(f"{path} is not a regular file.")
    if path.stat().st_size > MAX_BYTES:
        raise Refusal(f"{path} is larger than {MAX_BYTES // 2**20} MiB. Use bash.")
    return path.read_bytes()


def _refuse_new_masks(before: bytes, after: bytes) -> None:
    if after.count(_MASK) > before.count(_MASK):
        raise Refusal(
            f"Nothing was written: the text adds {_MASK.decode()}, and saving that would lose the value it "
            "hides. Edit around that value with str_replace. If you mean these very characters, use bash."
        )


def _save(path: Path, content: bytes, first: int, last: int, limit: int) -> str:
    path.write_bytes(content)
    around = _numbered(_lines(content), max(1, first - _CONTEXT_LINES), last + _CONTEXT_LINES, limit // 10)
    return f"Edited. It now reads:\n{around}"


def _lines(content: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def _line_ending(content: bytes) -> bytes:
    return b"\r\n" if content.count(b"\r\n") * 2 > content.count(b"\n") else b"\n"


def _encoded(text: str, ending: bytes) -> bytes:
    return text.encode() if ending == b"\n" else re.sub(rb"\r?\n", ending, text.encode())


def _numbered(lines: list[bytes], first: int, last: int, limit: int) -> str:
    shown: list[bytes] = []
    for number, line in enumerate(lines[first - 1 : last], first):
        if shown and len(line) > limit:
            shown.append(b"[The file has %d lines. View the rest from line %d.]" % (len(lines), number))
            break
        shown.append(b"%d\t%s" % (number, line.rstrip(b"\r\n")))
        limit -= len(shown[-1]) + 1
    return b"\n".join(shown).decode("utf-8", "backslashreplace")


def _within(name: str, bounds: list[str] | None) -> Path:
    path = Path(name).resolve()
    if bounds is not None and not any(path.is_relative_to(Path(bound).resolve()) for bound in bounds):
        raise Refusal(f"{name} leads outside the working copy. For scratch files use {bounds[-1]}.")
    return path


def main() -> int:
    request = json.load(sys.stdin.buffer)
    try:
        path, limit = _within(request["path"], request["bounds"]), request["limit"]
        match request["command"]:
            case "view":
                print(show(path, request["image"]) or view(path, request["view_range"], limit))
            case "create":
                print(create(path, request["file_text"]))
            case "str_replace":
                print(replace(path, request["old_str"], request["new_str"] or "", limit))
            case "insert":
                print(insert(path, request["insert_line"], request["insert_text"], limit))
    except (Refusal, OSError, ValueError, RuntimeError) as error:
        print(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
