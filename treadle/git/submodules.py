"""Submodules. A copy holds their files as plain ones; what is delivered keeps their gitlinks."""

import logging
import os
import posixpath
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, unquote

from pydantic import Field, PlainSerializer, PlainValidator

from treadle.git.command import line, quoted, records, showable
from treadle.git.remote import DeliveryFailed, Remote
from treadle.git.trees import GITLINK, TREE, Entry, Trees
from treadle.git.user_settings import ask
from treadle.protocol.value import Value
from treadle.storage.files import load, save

StoredPath = Annotated[
    str,
    PlainSerializer(lambda path: quote(os.fsencode(path)), when_used="json"),
    PlainValidator(
        lambda text, info: unquote(text, errors="surrogateescape") if info.mode == "json" else text
    ),
]
"""A path in a stored value. JSON cannot hold every byte that a file name can."""


class _Fetched(Value):
    paths: frozenset[StoredPath] = frozenset()
    """Wherever a commit of the run may have a gitlink."""
    names: frozenset[StoredPath] = frozenset()
    trees: dict[str, str] = Field(default_factory=dict)
    """The files of each submodule commit, those of its own submodules among them."""


class Submodules:
    def __init__(self, store: Trees) -> None:
        self._store = store
        self._record = store.folder.store / "submodules.json"

    async def fetch(self, commit: str, origin: Remote) -> None:
        """Bring in the submodules of `commit`. One that cannot be had stays an empty folder."""
        known = self._known()
        trees = dict(known.trees)
        if links := await self._fetch_into(trees, commit, origin):
            settings = await self._settings(commit)
            names = {_name_of(path, settings) for path in links}
            save(
                self._record, _Fetched(paths=known.paths.union(links), names=known.names | names, trees=trees)
            )

    @property
    def paths(self) -> frozenset[str]:
        return self._known().paths

    async def links(self, tree: str) -> dict[str, Entry]:
        found = await self._store.entries_at(tree, self.paths)
        return {path: entry for path, entry in found.items() if entry.mode == GITLINK}

    def files(self, links: dict[str, Entry]) -> dict[str, Entry | None]:
        """The edits that put files in the place of `links`."""
        return _files(links, self._known().trees)

    def git_settings(self) -> str:
        """For a copy's `.git`: `git submodule update` would fail on folders that have files already."""
        names = (name for name in self._known().names if name.isprintable())
        return "".join(f"[submodule {quoted(name)}]\nupdate = none\n" for name in names)

    def _known(self) -> _Fetched:
        return load(self._record, _Fetched) or _Fetched()

    async def _settings(self, commit: str) -> dict[str, str]:
        listed = await self._store.git("config", "-z", f"--blob={commit}:.gitmodules", "--list", check=False)
        return dict(record.partition("\n")[::2] for record in records(listed))

    async def _fetch_into(self, trees: dict[str, str], commit: str, parent: Remote) -> dict[str, Entry]:
        links = {
            path: entry
            for path, entry in (await self._store.entries(commit)).items()
            if entry.mode == GITLINK
        }
        for path, link in links.items():
            if link.oid not in trees and (source := await self._fetch_one(commit, path, link, parent)):
                nested = await self._fetch_into(trees, link.oid, source)
                trees[link.oid] = await self._store.edit(link.oid, _files(nested, trees))
        return links

    async def _fetch_one(self, commit: str, path: str, link: Entry, parent: Remote) -> Remote | None:
        failure = "it has no address"
        for location in await self._sources(commit, path, parent):
            source = Remote(location, self._store.folder)
            try:
                await source.fetch(link.oid, stoppable=True)
            except DeliveryFailed as error:
                failure = str(error)
            else:
                return source
        logging.getLogger(__name__).warning("The submodule %s is left empty: %s", showable(path), failure)
        return None

    async def _sources(self, commit: str, path: str, parent: Remote) -> list[str]:
        """The user's own checkout of the submodule, which needs no network, then its address."""
        settings = await self._settings(commit)
        section = f"submodule.{_name_of(path, settings)}"
        sources = []
        if parent.path and (parent.path / path / ".git").exists():
            sources.append(str(parent.path / path))
        if (url := settings.get(f"{section}.url")) and settings.get(f"{section}.update") != "none":
            if url.startswith(("./", "../")):
                sources.append(_joined(await _upstream(parent.path) or parent.location, url))
            # As in git, a repository from elsewhere may not name one on this machine.
            elif parent.path or not Remote(url).path:
                sources.append(url)
        return sources


def _name_of(path: str, settings: dict[str, str]) -> str:
    keys = (key for key, value in settings.items() if key.endswith(".path") and value == path)
    return next(keys, path).removeprefix("submodule.").removesuffix(".path")


def _files(links: dict[str, Entry], trees: dict[str, str]) -> dict[str, Entry | None]:
    return {path: Entry(TREE, trees[link.oid]) if link.oid in trees else None for path, link in links.items()}


async def _upstream(repository: Path | None) -> str:
    return line(await ask(repository, "config", "remote.origin.url")) if repository else ""


def _joined(base: str, relative: str) -> str:
    start, separator, path = base.rpartition("://" if "://" in base else ":")
    return start + separator + posixpath.normpath(posixpath.join(path, relative))
