"""Reading a file that a person wrote, and pointing at a mistake in it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from treadle.errors import TreadleError

MIB = 2**20


class Mistake(Exception):
    """Something wrong in a text. `mistakes_in` adds the file's name."""

    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line

    def located(self, name: str) -> str:
        return f"{name}:{self.line}: {self}" if self.line else f"{name}: {self}"


@contextmanager
def mistakes_in(name: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise TreadleError(mistake.located(name)) from None


def read_source(path: Path, limit: int) -> str:
    """The file's text, with every line end as a newline."""
    try:
        if not path.is_file():
            raise Mistake(None, "this is not a file." if path.exists() else "there is no such file.")
        if path.stat().st_size > limit:
            raise Mistake(None, f"the file is too large: the limit is {limit // MIB} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Mistake(None, f"cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Mistake(line, "the file is not in UTF-8. Save it with that encoding.") from None


def beside(folder: Path, written: str, kind: Literal["file", "folder"], *, key: str, line: int) -> Path:
    """A path that a PRD in `folder` gives under `key`, made absolute. It must exist."""
    path = Path.home() / written[2:] if written.startswith("~/") else folder / written
    with suppress(OSError):
        if path.is_file() if kind == "file" else path.is_dir():
            return path.resolve()
    raise Mistake(line, f"`{key}`: there is no {kind} {str(path)[:500]!r}. A path is relative to the PRD.")
