"""How files and blobs turn into each other: by the repository's attributes and the user's frozen settings.

Git LFS is the only driver that is defined, so no other that an agent names in a `.gitattributes` can run.
"""

import hashlib
import os
import re
import shlex
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from treadle.git.command import UNCONVERTED, config_of, nul_ended, quoted, records
from treadle.git.submodules import Submodules
from treadle.git.trees import EXECUTABLE, FILE, Identity, Trees
from treadle.storage.files import write_if_changed
from treadle.storage.frozen import GitSettings, frozen_run

LFS = "lfs"

_ENTRY = re.compile(rb"(?<![^\0])(\d{6}) blob (\w+)\t((?:[^\0]*/)?\.gitattributes)\0")
_ASKED = ("filter", "working-tree-encoding", "ident", "eol", "text")
_REMEMBERED = 1_000


class Conversion(NamedTuple):
    """What a checkout does to a blob."""

    filter: str | None
    encoding: str | None
    ident: bool
    crlf: bool


class Attributes(NamedTuple):
    """The `.gitattributes` files of a tree."""

    rows: tuple[str, ...]
    """As an index takes them."""
    filters: frozenset[str]
    """Those that they or the user's own attributes name."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(nul_ended(self.rows)).hexdigest()


_attributes_of: dict[tuple[Identity, str], Attributes] = {}


def is_attributes(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


def filters_in(attributes: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?<=\s)filter=(\S+)", re.sub(r"(?m)^\s*#.*", "", attributes)))


class Conversions:
    def __init__(self, store: Trees) -> None:
        self._store = store
        self._path = store.folder.store / "conversions"

    @property
    def settings(self) -> GitSettings:
        return frozen_run(self._store.folder).origin.settings

    def environment(self, *, encodings: bool = True) -> dict[str, str]:
        """Has git convert files. The store's own settings, under which it converts none, stay for merges."""
        store, path = self._store.folder.store, self._path / ("all" if encodings else "no-encodings")
        # git-lfs would read the copy's `.lfsconfig`, which can name a server. Here it has no file or remote.
        lfs = (
            f"cd {shlex.quote(str(path / 'refs'))} && unset GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE "
            f"GIT_OBJECT_DIRECTORY && GIT_DIR={shlex.quote(str(path))} exec git-lfs filter-process"
        )
        sha256 = "sha256" in (store / "config").read_text()
        settings = f"[include]\npath = {quoted(store / 'config')}\n[core]\nbare = false\n"
        settings += f"[lfs]\nrepositoryformatversion = 0\nstorage = {quoted(store / 'lfs')}\n"
        files = self.files(path, lfs)
        files["config"] = config_of(sha256=sha256, bare=False) + settings + files["config"]
        files["info/attributes"] += "" if encodings else "* !working-tree-encoding\n"
        for name in ("objects", "refs", "info"):
            (path / name).mkdir(parents=True, exist_ok=True)
        for name, text in {"HEAD": "ref: refs/heads/main\n", **files}.items():
            write_if_changed(path / name, os.fsencode(text))
        return {"GIT_COMMON_DIR": str(path), "GIT_OBJECT_DIRECTORY": str(store / "objects")}

    def files(self, git_folder: Path, lfs: str = "git-lfs filter-process") -> dict[str, str]:
        """What a git folder needs to convert this way. `config` is to be added to its own."""
        own = self.settings
        config = (
            # `input` commits what `true` does, and leaves scripts in a copy fit to run.
            f"[core]\nautocrlf = {'input' if own.autocrlf else 'false'}\nsafecrlf = false\n"
            f"eol = {'crlf' if own.crlf else 'lf'}\nfileMode = {own.file_mode}\n"
            f"ignoreCase = {own.ignore_case}\nprecomposeUnicode = {own.precompose_unicode}\n"
            f"excludesFile = {os.devnull}\nattributesFile = {quoted(git_folder / 'info/global-attributes')}\n"
        )
        if own.lfs:
            config += f'[filter "lfs"]\nprocess = {quoted(lfs)}\n[lfs]\nskipDownloadErrors = true\n'
        # A repository's attributes do not reach into its submodules.
        inner = (re.sub(r"([\\*?\[])", r"\\\1", path) for path in sorted(Submodules(self._store).paths))
        unconverted = "".join(f"{quoted(f'/{path}/**')} {UNCONVERTED}\n" for path in inner)
        return {
            "config": config,
            "info/global-attributes": own.attributes,
            "info/attributes": f"{own.overriding_attributes}* !diff !merge\n{unconverted}",
        }

    async def attributes(self, tree: str) -> Attributes:
        key = (self._store.identity, await self._store.tree_of(tree))
        if known := _attributes_of.get(key):
            return known
        listed = (await self._store.git("ls-tree", "-r", "-z", tree)).stdout
        found = [[os.fsdecode(part) for part in row] for row in _ENTRY.findall(listed)]
        blobs = {path: oid for mode, oid, path in found if mode in (FILE, EXECUTABLE)}
        texts = [os.fsdecode(content) async for _, content in self._store.blobs(blobs.values())]
        texts += [self.settings.attributes, self.settings.overriding_attributes]
        rows = tuple(f"{FILE} {oid}\t{path}" for path, oid in blobs.items())
        if len(_attributes_of) >= _REMEMBERED:
            _attributes_of.clear()
        return _attributes_of.setdefault(key, Attributes(rows, filters_in("\n".join(texts))))

    async def uses_lfs(self, tree: str) -> bool:
        return self.settings.lfs and LFS in (await self.attributes(tree)).filters

    async def of(self, paths: Collection[str], under: Attributes) -> dict[str, Conversion]:
        environment = self.environment()
        index = self._path / f"{under.fingerprint}.index"
        if under.rows and not index.exists():
            draft = self._path / uuid.uuid4().hex
            where = {"GIT_INDEX_FILE": str(draft)}
            await self._store.git(
                "update-index", "-z", "--index-info", stdin=nul_ended(under.rows), env=where
            )
            draft.replace(index)
        environment |= {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": "/"}
        options = ("--cached", "-z", "--stdin", *_ASKED)
        said = await self._store.git("check-attr", *options, stdin=nul_ended(paths), env=environment)
        values = [None if value in ("unspecified", "unset") else value for value in records(said)[2::3]]
        is_text = self.settings.crlf and not self.settings.autocrlf
        rows = zip(paths, *(values[column :: len(_ASKED)] for column in range(len(_ASKED))), strict=True)
        return {
            path: Conversion(driver, encoding, bool(ident), eol == "crlf" if eol else bool(text) and is_text)
            for path, driver, encoding, ident, eol, text in rows
        }

    async def altered(self, old: str, new: str) -> dict[str, tuple[Conversion, Conversion]]:
        """The files of `new` that the attributes of `old` would check out otherwise: how then, and now."""
        before, after = await self.attributes(old), await self.attributes(new)
        if before == after:
            return {}
        paths = await self._store.entries(new)
        then, now = await self.of(paths, before), await self.of(paths, after)
        return {path: (then[path], now[path]) for path in paths if then[path] != now[path]}
