"""What is held open while a command runs, and which of it the command inherits."""

import contextlib
import os
import tempfile
from typing import BinaryIO


class Resources(contextlib.AsyncExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.inherited: list[int] = []

    def inherit(self, descriptor: int) -> int:
        self.inherited.append(descriptor)
        return descriptor

    def file_holding(self, content: str | bytes) -> int:
        file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
        file.seek(0)
        return self.inherit(file.fileno())

    def pipe(self) -> tuple[BinaryIO, BinaryIO]:
        reader, writer = os.pipe()
        return self.enter_context(os.fdopen(reader, "rb", 0)), self.enter_context(os.fdopen(writer, "wb", 0))
