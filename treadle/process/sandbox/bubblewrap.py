"""Starts a command under bubblewrap, with mounts, processes and a network of its own."""

import contextlib
import json
import os
import re
import signal
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.checkout import remembered
from treadle.process.sandbox.environment import environment
from treadle.process.sandbox.hints import environment_hints, file_hints, network_hints
from treadle.process.sandbox.home_files import home_files, may_install
from treadle.process.sandbox.mounts import Mounts
from treadle.process.sandbox.network import Network, network_of
from treadle.process.sandbox.paths import Paths
from treadle.process.sandbox.proxy import Proxy
from treadle.process.sandbox.resources import Resources
from treadle.process.sandbox.toolchains import installs
from treadle.process.supervise import Launch, signal_group
from treadle.process.watchdog import PYTHON, SCRIPTS

# No capability and no namespace is shared. The command's own shell is process 1, so bubblewrap exits
# only when the kernel has ended every other process.
ISOLATION = ("--unshare-all", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")
_PYENV_HOOK = "pyenv.d/exec/pip-rehash.bash"
# Process 1 of the sandbox. It stays, to reap orphans and since signals do not act on process 1 as usual.
_INIT = ("/bin/sh", "-c", '"$@"; exit', "sh")


@dataclass(frozen=True)
class Bubblewrap:
    program: Path
    name = "bubblewrap"

    async def launch(self, box: Box, argv: Sequence[str], env: Mapping[str, str], held: Resources) -> Launch:
        network, mounts = network_of(box), Mounts(Paths.of(box))
        variables = {
            name: box.seen(text)
            for name, text in {**environment(box, network, sandboxed=True), **env}.items()
        }
        files = {path: held.file_holding(text) for path, text in _files_for(box, network).items()}
        info, their_end = held.pipe()
        os.set_blocking(info.fileno(), False)
        options = [*ISOLATION, *mounts.arguments(files), "--chdir", box.seen(str(box.start))]
        options += ["--info-fd", str(held.inherit(their_end.fileno()))]
        inside = [*_INIT, *argv]
        proxy = network and Proxy(network)
        if network is None:
            options.append("--share-net")
        elif proxy and (doors := network.doors()):
            channel = held.inherit(await held.enter_async_context(proxy.serving()))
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
            yield from file_hints(mounts.paths, output)
            yield from environment_hints(box, variables, output)

        return Launch(
            [str(self.program), *options, *inside], variables, None, end, held.inherited, hints=hints
        )


@remembered
def _files_for(box: Box, network: Network | None) -> dict[Path, str]:
    home = box.home.resolve()
    files = {home / path: text for path, text in home_files(box, network).items()}
    # This hook would fail every `pip install`, by trying to write pyenv's read-only shims.
    if (
        may_install(box, network)
        and (pyenv := installs().get("PYENV_ROOT"))
        and (pyenv / _PYENV_HOOK).exists()
    ):
        files[(pyenv / _PYENV_HOOK).resolve()] = ""
    if box.view:
        # Left to itself, pnpm puts its store in the project whenever the home is another mount.
        store = json.dumps(box.seen(str(box.home / ".local/share/pnpm/store")), ensure_ascii=False)
        files[home / ".config/pnpm/rc"] = f"store-dir={store}\n"
        files[home / ".config/pnpm/config.yaml"] = f"storeDir: {store}\n"
    if network and (addresses := network.addresses()):
        names = "".join(f"{address} {name}\n" for name, address in addresses.items())
        files[Path("/etc/hosts").resolve()] = f"127.0.0.1 localhost {os.uname().nodename}\n{names}"
    return files
