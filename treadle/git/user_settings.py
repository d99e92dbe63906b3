"""Reading those of the user's git settings that decide what is committed, and how. None names a program."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from treadle.git.command import git, line, records
from treadle.storage.folder import home
from treadle.storage.frozen import GitSettings


async def ask(path: Path, *args: str) -> CompletedProcess[bytes]:
    """The user's own git, in their repository."""
    # Without optional locks `status` does not refresh the user's index.
    read_only = ("--no-optional-locks", "-c", "core.fsmonitor=false")
    return await git(*read_only, *args, cwd=path, as_user=True, check=False)


async def read_settings(top: Path | None) -> GitSettings:
    """As they hold in the repository `top`. Without one, the global and system settings."""
    where = top or Path("/")
    listed = await ask(where, "config", "-z", "--list")
    # A key with no value is true.
    rows = (record.partition("\n") for record in records(listed))
    config = {key: value if has_value else "true" for key, has_value, value in rows}
    shared = await common_folder(top) if top else None

    def file_of(key: str, default: str) -> Path:
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
        return where / os.path.expanduser(config.get(key, folder / "git" / default))  # noqa: PTH111

    def is_on(key: str, default: bool = False) -> bool:
        return _is_true(config[key]) if key in config else default

    return GitSettings(
        excludes=_read(file_of("core.excludesfile", "ignore"), shared and shared / "info/exclude"),
        attributes=_read(await _system_attributes(where), file_of("core.attributesfile", "attributes")),
        overriding_attributes=_read(shared and shared / "info/attributes"),
        autocrlf=is_on("core.autocrlf"),
        crlf=config.get("core.eol", "").lower() == "crlf",
        file_mode=is_on("core.filemode", True),
        ignore_case=is_on("core.ignorecase") or ignores_case(home()),
        precompose_unicode=is_on("core.precomposeunicode", sys.platform == "darwin"),
        # An extension is a further filter, which may be what encrypts the files.
        lfs=bool(shutil.which("git-lfs")) and not any(key.startswith("lfs.extension.") for key in config),
    )


def ignores_case(folder: Path) -> bool:
    """Of its file system. A URL has no setting to say so, and a checkout may lie on another."""
    with tempfile.NamedTemporaryFile(prefix="case-", dir=folder) as file:
        return Path(folder, Path(file.name).name.upper()).exists()


async def common_folder(repository: Path) -> Path | None:
    """The git folder that all of its worktrees share."""
    found = line(await ask(repository, "rev-parse", "--git-common-dir"))
    return repository / found if found else None


async def _system_attributes(where: Path) -> Path | None:
    if _is_true(os.environ.get("GIT_ATTR_NOSYSTEM", "")):
        return None
    # git says where they are from 2.42 on.
    return Path(line(await ask(where, "var", "GIT_ATTR_SYSTEM")) or "/etc/gitattributes")


def _is_true(value: str) -> bool:
    return value.lower() not in ("false", "no", "off", "0", "")


def _read(*files: Path | None) -> str:
    """One after another, so that the later ones win."""
    present = [file for file in files if file and os.access(file, os.R_OK) and file.is_file()]
    rows = [row for file in present for row in file.read_text("utf-8-sig", "replace").split("\n")]
    return "".join(f"{row}\n" for row in rows if row and not row.startswith("#"))
