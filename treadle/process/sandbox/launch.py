"""Turns a command and its box into the process to start: under bubblewrap, or under the reaper."""

import contextlib
import json
import os
import re
import signal
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from treadle.process.sandbox.box import ISOLATION, Box, bubblewrap
from treadle.process.sandbox.checkout import remembered
from treadle.process.sandbox.environment import environment
from treadle.process.sandbox.hints import environment_hints, file_hints, network_hints
from treadle.process.sandbox.mounts import Mounts
from treadle.process.sandbox.network import Network, entries_of
from treadle.process.sandbox.proxy import Proxy
from treadle.process.sandbox.registries import registries
from treadle.process.sandbox.toolchains import installs
from treadle.process.supervise import Launch, signal_group
from treadle.process.watchdog import PYTHON, SCRIPTS, script_command

_LONGEST_ARGUMENT = 30_000  # characters; Linux allows 128 KiB
_PYENV_HOOK = "pyenv.d/exec/pip-rehash.bash"
# Process 1 of the sandbox. It stays, to reap orphans and since signals do not act on process 1 as usual.
_INIT = ("/bin/sh", "-c", '"$@"; exit', "sh")


class _Resources(contextlib.AsyncExitStack):
    """What is held open while a command runs, and which of it the command inherits."""

    def __init__(self) -> None:
        super().__init__()
        self.inherited: list[int] = []

    def inherit(self, descriptor: int) -> int:
        self.inherited.append(descriptor)
        return descriptor

    def file_holding(self, text: str) -> int:
        file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(text.encode(errors="replace"))
        file.seek(0)
        return self.inherit(file.fileno())

    def pipe(self) -> tuple[BinaryIO, BinaryIO]:
        reader, writer = os.pipe()
        return self.enter_context(os.fdopen(reader, "rb", 0)), self.enter_context(os.fdopen(writer, "wb", 0))


@contextlib.asynccontextmanager
async def launch(box: Box, argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Launch]:
    program = await bubblewrap(box.settings)
    for folder in (box.scratch, box.home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with _Resources() as resources:
        if len(argv[-1]) > _LONGEST_ARGUMENT and (Path(argv[0]).name, *argv[-2:-1]) == ("bash", "-c"):
            argv = [*argv[:-1], f'eval "$(cat <&{resources.file_holding(argv[-1])})"']
        if program:
            yield await _enclosed(program, box, argv, env, resources)
        else:
            yield _reaped(box, argv, env, resources)


def _reaped(box: Box, argv: Sequence[str], env: Mapping[str, str], resources: _Resources) -> Launch:
    lifeline, our_end = resources.pipe()
    variables = {**environment(box, None, sandboxed=False), **env}
    return Launch(
        [*script_command("reaper"), str(resources.inherit(lifeline.fileno())), *argv],
        variables,
        box.start,
        end=lambda pid: our_end.close(),
        descriptors=resources.inherited,
        reaper=True,
        hints=lambda output: environment_hints(box, variables, output),
    )


async def _enclosed(
    program: Path, box: Box, argv: Sequence[str], env: Mapping[str, str], resources: _Resources
) -> Launch:
    network, mounts = _network_of(box), Mounts.of(box)
    variables = {
        name: box.seen(text) for name, text in {**environment(box, network, sandboxed=True), **env}.items()
    }
    files = {path: resources.file_holding(text) for path, text in _files_for(box, network).items()}
    info, their_end = resources.pipe()
    os.set_blocking(info.fileno(), False)
    options = [*ISOLATION, *mounts.arguments(files), "--chdir", box.seen(str(box.start))]
    options += ["--info-fd", str(resources.inherit(their_end.fileno()))]
    inside = [*_INIT, *argv]
    proxy = network and Proxy(network)
    if network is None:
        options.append("--share-net")
    elif proxy and (doors := network.doors()):
        channel = resources.inherit(await resources.enter_async_context(proxy.serving()))
        addresses = ",".join(f"{host}:{port}" for host, port in doors)
        inside = [*PYTHON, "-c", (SCRIPTS / "listen.py").read_text(), str(channel), addresses, *inside]
        if any(port < 1024 for _, port in doors):  # only the sandbox's own root can open these
            options += ["--uid", "0", "--gid", "0", "--cap-add", "CAP_NET_BIND_SERVICE"]

    def end(pid: int) -> None:
        # Killed from within, bubblewrap exits only when every process is gone.
        if first := re.search(rb'"child-pid": (\d+)', info.read(4096) or b""):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(first[1]), signal.SIGKILL)
        else:
            signal_group(pid, signal.SIGKILL)

    def hints(output: str) -> Iterable[str]:
        yield from network_hints(box, proxy.refused, output) if proxy else ()
        yield from file_hints(mounts, output)
        yield from environment_hints(box, variables, output)

    return Launch([str(program), *options, *inside], variables, None, end, resources.inherited, hints=hints)


def _network_of(box: Box) -> Network | None:
    entries = entries_of(box)
    if entries is None:
        return None
    return Network.of((*entries, *(registries().local if box.setup and "*" in entries else ())))


@remembered
def _files_for(box: Box, network: Network | None) -> dict[Path, str]:
    home, files = box.home.resolve(), {}
    if network is None or box.setup or network.needs_proxy:
        files = {home / name: text for name, text in registries().files.items()}
        # This hook would fail every `pip install`, by trying to write pyenv's read-only shims.
        if (pyenv := installs().get("PYENV_ROOT")) and (pyenv / _PYENV_HOOK).exists():
            files[(pyenv / _PYENV_HOOK).resolve()] = ""
    if box.view:
        # Left to itself, pnpm puts its store in the project whenever the home is another mount.
        store = json.dumps(box.seen(str(box.home / ".local/share/pnpm/store")), ensure_ascii=False)
        files[home / ".config/pnpm/rc"] = f"store-dir={store}\n"
        files[home / ".config/pnpm/config.yaml"] = f"storeDir: {store}\n"
    # What `pip install --user` installed stays importable, though HOME is another folder.
    for packages in Path.home().glob(".local/lib/python*/site-packages"):
        listing = home / packages.relative_to(Path.home()) / "user.pth"
        files[listing] = f"import site; site.addsitedir({str(packages)!r})\n"
    if network and (addresses := network.addresses()):
        names = "".join(f"{address} {name}\n" for name, address in addresses.items())
        files[Path("/etc/hosts").resolve()] = f"127.0.0.1 localhost {os.uname().nodename}\n{names}"
    return files
