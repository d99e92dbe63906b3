"""The embedded Temporal server: one detached process for each `TREADLE_HOME`, on a SQLite file."""

import asyncio
import fcntl
import os
import random
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import AsyncFileLock

from treadle.errors import TreadleError
from treadle.host import database
from treadle.host.locks import is_held, start_of
from treadle.process.install import find_program
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import home

TRIES = 3
_ROOM_TO_START = 1 << 20
_LOOPBACK = "127.0.0.1"
# Below the ports that systems lend to outgoing connections, so ours are still free at a restart.
_PORTS = range(12_000, 32_000)
_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 5
_RELEASE_TIMEOUT_S = 3
# Without USER, it does not start for a user id that /etc/passwd lacks, as in many containers.
_ENVIRONMENT = {"PATH": os.defpath, "USER": "treadle", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
_SQLITE_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL")
# The stock values suit a large cluster. These cut the wait between two steps to a third.
DYNAMIC_CONFIG = (
    "history.transferProcessorMaxPollRPS=1000",
    'history.timerProcessorMaxTimeShift="20ms"',
    "system.enableActivityEagerExecution=true",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
)


class ServerInfo(Value):
    address: str
    ui_url: str
    pid: int


class _Record(Value):
    """The server last started. It outlives the process, so that the next one takes the same ports."""

    port: int
    ui_port: int
    pid: int = 0
    started_s: float = 0
    ready: bool = False
    holds_lock: bool = False
    """One that an earlier release started does not."""

    @property
    def info(self) -> ServerInfo:
        address, ui_url = f"{_LOOPBACK}:{self.port}", f"http://{_LOOPBACK}:{self.ui_port}"
        return ServerInfo(address=address, ui_url=ui_url, pid=self.pid)

    def is_alive(self) -> bool:
        return is_held(_life_lock()) if self.holds_lock else self.process() is not None

    def process(self) -> psutil.Process | None:
        """None once it has ended, and where it cannot be seen, as from another container."""
        with suppress(psutil.Error):
            if self._describes(process := psutil.Process(self.pid)):
                return process
        # Whoever launched it may have died before recording the pid, or have known it by another.
        return next(filter(self._describes, psutil.process_iter()), None) if is_held(_life_lock()) else None

    def _describes(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return f"--port={self.port}" in process.cmdline() and Path(process.cwd()) == _folder()
        return False


def running() -> ServerInfo | None:
    record = _record()
    return record.info if record and record.ready and record.is_alive() else None


async def ensure_running() -> ServerInfo:
    if info := running():
        return info
    program = await find_program("temporal")
    async with _lock():
        for _ in range(TRIES):
            if info := await _start(program):
                return info
            # One that was killed says nothing, and may well start the next time.
            if _last_words().startswith("Error"):
                break
        raise _did_not_start("it exited")


async def has_ended(info: ServerInfo) -> bool:
    """It is given a moment: one that is shutting down refuses calls before it exits."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_STOP_TIMEOUT_S):
            while running() == info:
                await asyncio.sleep(0.02)
    return running() != info


async def reset() -> Path | None:
    """End the server and set its database aside. Returns where that went."""
    async with _lock():
        if record := _record():
            await _end(record)
        return database.set_aside()


async def stop() -> bool:
    """End the server, and say whether there was one. Its database and its address are kept."""
    async with _lock():
        record = _record()
        if not (record and record.is_alive()):
            return False
        await _end(record)
        return True


def log_path() -> Path:
    return _folder() / "server.log"


async def _start(program: Path) -> ServerInfo | None:
    """None if it exits before it is ready."""
    record, is_first = _record(), not database.path().exists()
    if not (record and record.is_alive()):
        if record:
            await _await_release(record)
        record = _launch(program, record)
    # Also reached when whoever launched it died before it was ready.
    if info := record.info if record.ready else await _make_ready(record):
        return info
    # A database that was cut short as it was made holds no run, and would fail every later start.
    for file in database.files() if is_first else ():
        file.unlink()
    return None


async def _await_release(last: _Record) -> None:
    """A killed process looks dead before its last thread has let go of its ports."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_RELEASE_TIMEOUT_S):
            while not (_is_free(last.port) and _is_free(last.ui_port)):
                await asyncio.sleep(0.02)


def _launch(program: Path, last: _Record | None) -> _Record:
    if is_held(_life_lock()):
        raise TreadleError(
            f"A Temporal server is running in {_folder()}, but its record server.json is gone. "
            "End that `temporal server start-dev` process, then try again."
        )
    port = _free_port(last.port if last else None)
    ui_port = _free_port(last.ui_port if last else None, other_than=port)
    command = [
        *(str(program), "server", "start-dev", f"--db-filename={database.NAME}"),
        *(f"--ip={_LOOPBACK}", f"--port={port}", f"--ui-port={ui_port}"),
        *(f"--sqlite-pragma={pragma}" for pragma in _SQLITE_PRAGMAS),
        *(f"--dynamic-config-value={setting}" for setting in DYNAMIC_CONFIG),
    ]
    with suppress(FileNotFoundError):
        log_path().replace(log_path().with_suffix(".previous.log"))
    record = _Record(port=port, ui_port=ui_port, holds_lock=True)
    _save(record)
    with _life_lock().open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        record = record.but(pid=_detach(command, lock.fileno()))
    with suppress(psutil.NoSuchProcess):
        record = record.but(started_s=start_of(psutil.Process(record.pid)))
    _save(record)
    return record


def _detach(command: list[str], lock: int) -> int:
    """The shell exits at once, so the server is nobody's child, and it alone holds the inherited lock."""
    shell = subprocess.run(
        ["/bin/sh", "-c", '"$@" >"$0" 2>&1 & echo $!', log_path(), *command],
        cwd=_folder(),
        env={**_ENVIRONMENT, "HOME": str(_folder())},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        pass_fds=[lock],
        start_new_session=True,
        check=True,
    )
    return int(shell.stdout)


async def _make_ready(record: _Record) -> ServerInfo | None:
    # Imported here for speed: it loads while the server starts.
    from temporalio.client import Client
    from temporalio.service import RPCError

    from treadle.host.namespace import ensure_search_attributes, make_ours

    try:
        async with asyncio.timeout(_START_TIMEOUT_S):
            while record.is_alive():
                with suppress(RuntimeError, RPCError, psutil.Error):
                    if (process := record.process()) and _listens_on(process) >= {
                        record.port,
                        record.ui_port,
                    }:
                        client = await Client.connect(record.info.address)
                        await make_ours(client)
                        await ensure_search_attributes(client)
                        _save(record := record.but(ready=True, pid=process.pid))
                        return record.info
                await asyncio.sleep(0.03)
    except TimeoutError:
        await _end(record)
        raise _did_not_start(f"it gave no answer in {_START_TIMEOUT_S} s") from None
    return None


async def _end(record: _Record) -> None:
    """Killing it loses nothing: SQLite has synced all that the server acknowledged."""
    for send in (psutil.Process.terminate, psutil.Process.kill):
        with suppress(TimeoutError, psutil.NoSuchProcess):
            if process := record.process():
                send(process)
            async with asyncio.timeout(_STOP_TIMEOUT_S):
                while record.is_alive():
                    await asyncio.sleep(0.02)
    if record.is_alive():
        raise TreadleError(
            "The embedded Temporal server cannot be ended from here: it may be in another container. "
            "Type `treadle server stop` there."
        )


def _did_not_start(cause: str) -> TreadleError:
    said = f", saying: {one_line(words, 400)}" if (words := _last_words()) else ""
    remedy = (
        "Mend the cause"
        if shutil.disk_usage(_folder()).free > _ROOM_TO_START
        else "The disk is full. Try `treadle clean`"
    )
    return TreadleError(
        database.damage_report()
        or f"The embedded Temporal server did not start: {cause}{said}\n"
        f"Its log is {log_path()}. {remedy}, then type `treadle server start`."
    )


def _last_words() -> str:
    lines = log_path().read_text(errors="replace").splitlines() if log_path().exists() else []
    return ([line for line in lines if line.startswith("Error")] or lines or [""])[-1]


def _free_port(remembered: int | None, other_than: int | None = None) -> int:
    candidates = random.SystemRandom().sample(_PORTS, 100)
    for port in [remembered, *candidates]:
        if port and port != other_than and _is_free(port):
            return port
    raise TreadleError(f"No port is free on {_LOOPBACK}. Set TEMPORAL_ADDRESS to use a server elsewhere.")


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((_LOOPBACK, port)):
        return True
    return False


def _listens_on(process: psutil.Process) -> set[int]:
    """Asked of the process, since whatever answers on a port may be another home's server."""
    return {each.laddr.port for each in process.net_connections("tcp4") if each.status == psutil.CONN_LISTEN}


def _folder() -> Path:
    return home() / "server"


def _lock() -> AsyncFileLock:
    _folder().mkdir(mode=0o700, exist_ok=True)
    return AsyncFileLock(_folder() / "server.lock")


def _life_lock() -> Path:
    return _folder() / "alive.lock"


def _record() -> _Record | None:
    return load(_folder() / "server.json", _Record)


def _save(record: _Record) -> None:
    save(_folder() / "server.json", record)
