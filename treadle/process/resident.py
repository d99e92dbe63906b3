"""A sandbox that stays, so that a server which one command starts is there for the next.

To `spawn` it is one command, so it ends as any does: on a stop, at its timeout and with the worker.
"""

import asyncio
import base64
import contextlib
import json
import sys
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle.process import quiet
from treadle.process.bash import sound_bash
from treadle.process.capture import Excerpt
from treadle.process.sandbox.box import Box
from treadle.process.spawn import Command, Finished, hint_for, spawn
from treadle.process.supervise import Launch, wait_at_most
from treadle.process.suspensions import waking_slices
from treadle.process.watchdog import PYTHON, SCRIPTS
from treadle.storage.folder import RunFolder

# Its text comes on standard input, where no `pkill -f` can find a word of it.
_LOAD = "exec(eval(open(0, 'rb', 0, closefd=False).readline()))"
_GRACE_SECONDS = 5


@dataclass
class _Call:
    excerpt: Excerpt
    over: asyncio.Event = field(default_factory=asyncio.Event)
    exit_code: int | None = None
    group: int | None = None


@dataclass(frozen=True)
class Kept:
    """A server, shortly after its start."""

    so_far: Finished
    group: int | None
    """Its process group, as later commands see it. None if it has already failed."""


class Resident:
    """It runs one command at a time."""

    def __init__(self, folder: RunFolder, box: Box, timeout: float) -> None:
        self.id = uuid.uuid4().hex
        self.box = box
        self._folder = folder
        self._orders: asyncio.Queue[bytes] = asyncio.Queue()
        self._call = _Call(Excerpt(0))
        self._started: tuple[int, Launch] | None = None
        self._life = asyncio.create_task(self._live(folder, timeout))
        self._life.add_done_callback(self._ended)

    @property
    def alive(self) -> bool:
        return not self._life.done()

    async def run(self, command: Command) -> Finished:
        """As `spawn` would, but that a daemon which leaves its process group lives on."""
        return await self._carry_out(command, command.timeout, log=None)

    async def keep(self, command: Command, log: str) -> Kept:
        """Start a server whose output goes to `log` in $TMPDIR, and watch it for the command's timeout."""
        so_far = await self._carry_out(command, command.timeout + 4 * _GRACE_SECONDS, log)
        return Kept(so_far, self._call.group if so_far.exit_code is None and self.alive else None)

    async def end(self) -> None:
        self._life.cancel()
        await asyncio.wait([self._life])

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Nothing in it runs meanwhile, so its files can be read as safely as if it had ended."""
        async with quiet.paused(self._folder, self._started[:1] if self._started and self.alive else ()):
            try:
                yield
            except asyncio.CancelledError:
                await self.end()
                raise

    async def _live(self, folder: RunFolder, timeout: float) -> Finished:
        needs = (Path(sys.base_prefix), *(await sound_bash()).needs)
        command = Command(
            [*PYTHON, "-X", "utf8", "-c", _LOAD],
            timeout,
            self._input(),
            output_limit=1_000,
            on_start=self._began,
        )
        return await spawn(folder, replace(self.box, read=(*self.box.read, *needs)), command, self._hear)

    async def _input(self) -> AsyncIterator[bytes]:
        yield f"{(SCRIPTS / 'resident.py').read_text(encoding='utf-8')!a}\n".encode()
        while True:
            yield await self._orders.get()

    def _began(self, pid: int, how: Launch) -> None:
        self._started = pid, how

    def _ended(self, life: "asyncio.Task[Finished]") -> None:
        if not life.cancelled():
            life.exception()  # A stop between two calls is met by the next step.
        self._call.over.set()

    def _hear(self, line: str) -> None:
        # A command can write here too, and so mislead no one but itself.
        with contextlib.suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"output": str(data)}:
                    self._call.excerpt.add(base64.b64decode(data))
                case {"group": int(group)}:
                    self._call.group = group
                case {"exit": int() | None as code}:
                    self._call.exit_code = code
                    self._call.over.set()

    async def _carry_out(self, command: Command, timeout: float, log: str | None) -> Finished:
        assert isinstance(command.stdin, bytes)
        argv = (await sound_bash()).running(command.argv) if command.argv[0] == "bash" else command.argv
        started, call = time.monotonic(), _Call(Excerpt(command.output_limit))
        self._call = call
        order: dict[str, object] = {"argv": argv, "env": dict(command.env), "log": log}
        order |= {"stdin": base64.b64encode(command.stdin).decode(), "wait": command.timeout}
        self._orders.put_nowait(f"{json.dumps(order)}\n".encode())
        try:
            if not (in_time := await self._over_within(timeout)):
                self._orders.put_nowait(b"null\n")
                if not await self._over_within(_GRACE_SECONDS):
                    await self.end()
        except asyncio.CancelledError:
            await self.end()
            raise
        exit_code = call.exit_code if in_time else None
        if in_time and not self.alive and not self._life.cancelled():
            exit_code = self._life.result().exit_code or 137
        output = call.excerpt.text()
        hint = (
            hint_for(self._started[1], exit_code, output) if self._started and (exit_code or not log) else ""
        )
        return Finished(exit_code, output, time.monotonic() - started, hint)

    async def _over_within(self, seconds: float) -> bool:
        for part in waking_slices(seconds, lambda: quiet.must_wait(self._folder)):
            if self._call.over.is_set() or not self.alive:
                break
            await wait_at_most(part, self._call.over)
        return self._call.over.is_set() or not self.alive
