"""Collects the JUnit reports that one run of a check writes."""

import asyncio
import contextlib
import glob
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from treadle.checks.census import Census
from treadle.checks.junit import MAX_BYTES, read_reports
from treadle.checks.protection.command_tree import CommandTree
from treadle.checks.shell.commands import SimpleCommand
from treadle.prd.schema import Criterion
from treadle.process.sandbox.box import Box
from treadle.process.untrusted_files import read_untrusted
from treadle.storage.deep_folders import discard, matching

# pytest expands variables in the report's path. This one is set only inside a test, so a pytest that a
# test starts writes elsewhere, and its failures are not taken for the suite's.
_PIPE = "report$PYTEST_CURRENT_TEST"
_ANNOUNCEMENT = re.compile(r"^-* ?generated xml file: .*PYTEST_CURRENT_TEST.*\n?", re.MULTILINE)
_NO_TESTS_RUN = {"--collect-only", "--co", "--version", "-V", "--help", "-h", "--fixtures", "--markers"}
_JUNIT_OPTIONS = ("--junitxml", "--junit-xml")


def report_files(criterion: Criterion, commands: CommandTree, workdir: str) -> list[str]:
    """Patterns for the reports that the check writes of its own accord, from the repository's root."""
    own = [
        os.path.normpath(Path(call.folder, path))
        for call in commands.calls
        if call.program == "pytest" and (path := call.option(*_JUNIT_OPTIONS))
    ]
    patterns = [str(Path(glob.escape(workdir), criterion.junit)), *own] if criterion.junit else own
    return [p for p in patterns if Path(p).parts and not Path(p).is_absolute() and ".." not in Path(p).parts]


def certain_reports(commands: CommandTree) -> int:
    """How many reports the check must have given if it exits 0."""
    if commands.sets_options or any(map(_cannot_report, commands.calls)):
        return 0
    return sum(c.sure and c.program == "pytest" and not c.option(*_JUNIT_OPTIONS) for c in commands.calls)


def _cannot_report(call: SimpleCommand) -> bool:
    return call.program == "pytest" and any(w in _NO_TESTS_RUN or "no:junitxml" in w for w in call.words)


class Reports:
    """Entered around a check. Every pytest under it, however started, writes into one named pipe.

    A pipe, since each further pytest would overwrite a file; and options, since a plugin would have to be
    importable in an environment that is not ours.
    """

    def __init__(self, box: Box, criterion: Criterion, commands: CommandTree) -> None:
        self._box = box
        self._patterns = report_files(criterion, commands, box.workdir)
        self._asks_pytest = not any(map(_cannot_report, commands.calls))
        self._piped = bytearray()
        self._cleanup = contextlib.ExitStack()
        self.env: dict[str, str] = {}

    def __enter__(self) -> "Reports":
        for stale in self._files():
            stale.unlink()
        if self._asks_pytest:
            pipe = self._open_pipe()
            own = os.environ.get("PYTEST_ADDOPTS", "") if "PYTEST_ADDOPTS" in self._box.settings.env else ""
            # xunit1 names each test's file. Going on past a collection error lets the other files count.
            options = [f"--junitxml={pipe}", "-ojunit_family=xunit1", "--continue-on-collection-errors"]
            self.env["PYTEST_ADDOPTS"] = f"{own} {shlex.join(options)}".strip()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    async def census(self) -> Census:
        """After the `with` block."""
        if not self._piped and not self._patterns:
            return Census()
        return await asyncio.to_thread(self._read)

    def _read(self) -> Census:
        if len(self._piped) > MAX_BYTES:
            return read_reports([bytes(self._piped)])
        piped = [part for part in re.split(rb"(?=<\?xml )", self._piped) if part]
        try:
            return read_reports(self._documents(piped))
        except OSError as error:
            return Census(fault=str(error))

    def _documents(self, piped: Sequence[bytes]) -> Iterator[bytes]:
        yield from piped
        for path in self._files():
            if (content := read_untrusted(path, self._box.root, MAX_BYTES)) is None:
                raise OSError(f"{path.name} is not a regular file of at most {MAX_BYTES // 2**20} MiB")
            yield content

    def _files(self) -> list[Path]:
        root = self._box.root.resolve()
        found = {
            p
            for pattern in self._patterns
            for p in matching(root, pattern)
            if p.is_symlink() or not p.is_dir()
        }
        # Through a linked folder, removing a stale report would remove any file of the user's.
        return sorted(path for path in found if path.parent.resolve().is_relative_to(root))

    def _open_pipe(self) -> Path:
        directory = Path(tempfile.mkdtemp(prefix=".treadle-", dir=self._box.scratch))
        self._cleanup.callback(discard, directory)
        os.mkfifo(pipe := directory / _PIPE)
        # Open for writing too, so that the pipe does not end between one pytest and the next.
        descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        self._cleanup.callback(os.close, descriptor)
        loop = asyncio.get_running_loop()
        loop.add_reader(descriptor, self._take, descriptor)
        self._cleanup.callback(loop.remove_reader, descriptor)
        self._cleanup.callback(self._take, descriptor)
        return pipe

    def _take(self, descriptor: int) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(descriptor, 2**20)
            if len(self._piped) <= MAX_BYTES:
                self._piped += data


def without_announcement(output: str) -> str:
    """Drops pytest's line about the pipe, which is none of the agent's concern."""
    return _ANNOUNCEMENT.sub("", output)
