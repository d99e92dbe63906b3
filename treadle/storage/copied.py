"""The files of `copy`, as the run froze them. They stay in its folder: no commit or lease holds them."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from treadle.protocol.value import Value
from treadle.storage.files import load
from treadle.storage.folder import RunFolder
from treadle.storage.secrets import mask_too

# A larger file is data, not settings.
_LARGEST_READ = 256 * 1024
_SETTING = re.compile(
    r"""(?:export\s+|-\s+)?["']?(//[^\s=]+(?=\s*=)|[\w.@/-]+)["']?\s*(?:=|:(?!//))\s*(.*)"""
)
_QUOTED = re.compile(r"""(?:"([\w.-]+)"\s*:\s*)?(?:"((?>(?:[^"\\]|\\.)*))"|'([^']*)'|`([^`]*)`)(?!\s*:)""")


class Copied(Value):
    patterns: tuple[str, ...] = ()
    edition: int = 0
    paths: tuple[str, ...] = ()
    """From the top of the repository."""
    public: frozenset[str] = frozenset()
    """Values that committed files hold too. Masking those would only keep an agent from reading the code."""


def index_file(folder: RunFolder) -> Path:
    return folder.copied / "index.json"


def frozen_file(folder: RunFolder, path: str) -> Path:
    return folder.copied / "files" / path


def copied_of(folder: RunFolder) -> Copied:
    """From the first call on, this process masks their values."""
    try:
        found = index_file(folder).stat()
    except FileNotFoundError:
        return Copied()
    return _read(folder, (found.st_ino, found.st_ctime_ns))


@lru_cache(maxsize=64)
def _read(folder: RunFolder, _stamp: tuple[int, int]) -> Copied:
    copied = load(index_file(folder), Copied) or Copied()
    for path in copied.paths:
        settings = settings_in(frozen_file(folder, path))
        mask_too((name, value) for name, value in settings if value not in copied.public)
    return copied


def settings_in(file: Path) -> Iterator[tuple[str, str]]:
    """Names and values, as dotenv, INI, TOML, YAML and JSON write them. A key's own lines have no name.

    Readers of these formats differ on quotes, escapes and comments, so every reading is given.
    """
    if not file.is_file() or file.stat().st_size > _LARGEST_READ or b"\0" in (content := file.read_bytes()):
        return
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        setting = _SETTING.fullmatch(line := line.strip().lstrip("#; "))
        name, rest = setting.groups() if setting else ("", line)
        for quoted in _QUOTED.finditer(rest):
            value = quoted[2] or quoted[3] or quoted[4] or ""
            yield from ((quoted[1] or name, part) for part in {value, *_unescaped(value).splitlines()})
        bare = re.split(r"\s[#;]", rest)[0].strip().strip("\"',").strip()
        if setting:
            yield from ((name, value) for value in {bare, bare.partition("#")[0]})
        if re.fullmatch(r"[^\s\[{][^\s=]*=*[\"']?", line) and not line.endswith(":"):
            yield "", line.strip("\"',")


def _unescaped(value: str) -> str:
    try:
        return str(json.loads(f'"{value}"'))
    except ValueError:
        return value
