"""The settings that a command finds in its private home."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.network import Network
from treadle.process.sandbox.registries import registries


def may_install(box: Box, network: Network | None) -> bool:
    return network is None or box.setup or network.needs_proxy


def home_files(box: Box, network: Network | None) -> dict[Path, str]:
    """Their text, by their path within the home."""
    mirrors = registries().files if may_install(box, network) else {}
    files = {Path(name): text for name, text in mirrors.items()}
    # What `pip install --user` installed stays importable, though HOME is another folder.
    for packages in Path.home().glob(".local/lib/python*/site-packages"):
        listing = packages.relative_to(Path.home()) / "user.pth"
        files[listing] = f"import site; site.addsitedir({str(packages)!r})\n"
    return files


def write_into(home: Path, files: Mapping[Path, str]) -> None:
    """Where they cannot be mounted. A link that a command left on the way is removed, never followed."""
    for path, text in files.items():
        # Whatever else a command has put in the way, it alone goes without.
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            folder = os.open(home, os.O_DIRECTORY)
            opened.callback(os.close, folder)
            for name in path.parts[:-1]:
                with contextlib.suppress(OSError):  # a real folder stays
                    os.unlink(name, dir_fd=folder)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path.name, dir_fd=folder)
            descriptor = os.open(path.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
