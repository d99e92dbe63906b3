"""Files that survive a crash: whole-file replacement, and append-only lines."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)


def save(path: Path, value: BaseModel) -> None:
    replace_file(path, value.model_dump_json().encode())


def replace_file(path: Path, content: bytes) -> None:
    """A reader finds the old content or the new, never a part."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_if_changed(path: Path, content: bytes) -> None:
    """Overwriting a file makes ext4 flush it, which costs more than reading it."""
    if not path.exists() or path.read_bytes() != content:
        path.write_bytes(content)


def write_through(path: Path) -> None:
    """Bring to the disk what something else has written."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def load(path: Path, kind: type[M]) -> M | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None


def append_line(path: Path, line: str, *, sync: bool = True) -> None:
    """Add a line, first cutting off one that a crash or a full disk left unfinished."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a+b") as file:
        size = file.tell()
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            file.truncate(sum(map(len, read_lines(path))))
        file.write(line.encode() + b"\n")
        file.flush()
        if sync:
            os.fsync(file.fileno())


def has_shrunk(path: Path, offset: int) -> bool:
    """Whether lines that were read up to `offset` are gone, as when a run's folder was deleted."""
    try:
        return path.stat().st_size < offset
    except FileNotFoundError:
        return offset > 0


def read_lines(path: Path, offset: int = 0) -> Iterator[bytes]:
    """The finished lines from `offset` on, with their line ends."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        file.seek(offset)
        yield from (line for line in file if line.endswith(b"\n"))
