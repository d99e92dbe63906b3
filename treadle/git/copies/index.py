"""treadle's own view of a copy's files: an index and a HEAD that the agent cannot reach."""

import asyncio
import hashlib
import os
import re
import stat
from collections.abc import Collection
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired

from treadle.git.command import GitFailed, git, line, nul_ended, records, showable
from treadle.git.conversions import Conversions, is_attributes
from treadle.git.copies import cleanup
from treadle.git.copies.holdback.screen import Row, Screen
from treadle.git.lfs import Lfs
from treadle.git.store import Store
from treadle.git.trees import EXECUTABLE, FILE, Entry, entry_of
from treadle.process.untrusted_files import read_untrusted
from treadle.protocol.drops import Drop
from treadle.storage.files import write_if_changed

_PATIENCE_SECONDS = 1
_LISTING_TIMEOUT_SECONDS = 600
_STATUS = (
    "status",
    "--porcelain=v2",
    "-z",
    "--untracked-files=all",
    "--no-renames",
    "--ignore-submodules=all",
)
_UNCONVERTED = re.compile(rb"fatal: (BOM is .*|failed to encode .*|encoding .*|.* filter 'lfs' failed)")
_LARGEST_COMPARED = 32 << 20
# The indexes that this process has made or checked: the machine has not gone down since.
_trusted: set[Path] = set()


class Index:
    """To git this is a linked worktree of the store. It holds no gitlink, so git enters no other `.git`."""

    def __init__(self, store: Store, path: Path, root: Path) -> None:
        self._store = store
        self._path = path
        self._root = root
        self._conversions = Conversions(store)
        self.file = path / "index"

    def attach(self, commit: str, excluded: bytes) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        store = os.fsencode(os.path.relpath(self._store.folder.store, self._path))
        write_if_changed(self._path / "commondir", store)
        write_if_changed(self._path / "HEAD", f"{commit}\n".encode())
        write_if_changed(self._path / "exclude", excluded)

    async def check_out(self, tree: str) -> None:
        """Make the tracked files those of `tree`, whatever was done to them."""
        if self.file not in _trusted:
            await self.distrust()
        if await self._conversions.uses_lfs(tree):
            await Lfs(self._store).fetch(tree)
        await self._git("read-tree", "--reset", "-u", tree)
        attributes, noted = (await self._conversions.attributes(tree)).fingerprint, self._path / "attributes"
        if (before := noted.read_text() if noted.exists() else None) != attributes:
            if before is not None:
                # git leaves a file whose blob is the same, though a new clone would convert it otherwise.
                await self._git("read-tree", tree)
                await self._git("checkout-index", "--all", "--force", "--index")
            noted.write_text(attributes)

    async def distrust(self) -> None:
        """Read every file again. git goes by size and time, which a power cut can leave as they were."""
        if self.file.exists() and self._root.is_dir():
            await self._git("read-tree", line(await self._git("write-tree")))
            await self._git("update-index", "-q", "--refresh")
        _trusted.add(self.file)

    async def untracked(self) -> list[str]:
        """Ignored or not. A folder with nothing tracked in it is one path."""
        return [
            path.rstrip("/") for path in records(await self._git("ls-files", "-z", "--others", "--directory"))
        ]

    async def ignored(self) -> set[str]:
        listed = records(await self._git(*_STATUS, "--ignored=matching"))
        return {record[2:].rstrip("/") for record in listed if record[0] == "!"}

    async def capture(
        self, generated: Collection[str], reports: Collection[str], screen: Screen | None = None
    ) -> str:
        """The tree of the files as they are, less those ignored, caches, `generated` and `reports`.

        What `screen` holds back stays as it was last staged.
        """
        commit = (self._path / "HEAD").read_text().strip()
        seen: set[str] = set()
        rows = await self._status()
        if any(row.path.endswith(".gitignore") and row.edited != "." for row in rows):
            await self._drop_newly_ignored(commit)
            rows = await self._status()
        if screen and any(is_attributes(row.path) and row.edited != "." for row in rows):
            # What an earlier snapshot took in was converted by the attributes of its time.
            await self._unstage([row for row in rows if row.staged in "AMT" and screen.is_work(row.path)])
            rows = await self._status()
        while rows:
            rows = [row for row in rows if row.path not in reports or row.edited == "D"]
            rows, repositories = await asyncio.to_thread(self._work_among, rows, generated)
            changed = await asyncio.to_thread(
                self._modes, await screen.sift(rows, self._filters_of) if screen else rows
            )
            refused = await self._stage(changed)
            if screen:
                screen.held |= {path: Drop(path=path, why=why) for path, why in refused.items()}
            # git lists nothing in a nested repository, nor in a folder that took a file's place.
            unseen = {*repositories, *(path for path, mode in changed.items() if stat.S_ISDIR(mode))} - seen
            # Nor, where it ignores case, a file whose old spelling it still tracks.
            gone = {row.path for row in rows if row.edited == "D" and self._conversions.settings.ignore_case}
            if not unseen and gone <= seen:
                return line(await self._git("write-tree"))
            seen |= unseen | gone
            await self._look_into(unseen)
            rows = await self._status()
        return await self._store.tree_of(commit)

    async def _status(self) -> list[Row]:
        return [_row(record) for record in records(await self._git(*_STATUS))]

    async def _filters_of(self, paths: list[str]) -> list[str]:
        return records(await self._git("check-attr", "-z", "--stdin", "filter", stdin=nul_ended(paths)))[2::3]

    def _work_among(self, rows: list[Row], generated: Collection[str]) -> tuple[list[Row], list[str]]:
        """The rows that count, and the nested repositories."""
        whole = {path.rstrip("/") for path in generated if path.endswith("/")}
        new = [row.path for row in rows if row.edited == "?" and row.path not in generated]
        new = cleanup.without_caches(self._root, [path for path in new if not cleanup.is_within(path, whole)])
        work = {}
        for row in rows:
            if row.staged == "D" and _is_trackable(cleanup.mode_of(self._root, row.path)):
                # A tracked file that matches .gitignore, once deleted, would never be seen again.
                work[row.path] = row._replace(staged=".", edited="M")
            elif row.edited in "MT" and (cleanup.is_volatile(row.path) or self._is_as_indexed(row)):
                work[row.path] = row._replace(edited=".")
            elif row.edited != "?":
                work[row.path] = row
        work |= {path: Row(path) for path in new if path[-1] != "/" and path not in work}
        return [*work.values()], [path[:-1] for path in new if path[-1] == "/"]

    def _is_as_indexed(self, row: Row) -> bool:
        """git calls an untouched file modified if it was committed unconverted, as with CRLF under `text`."""
        if not row.indexed or row.indexed.mode != row.mode:
            return False
        content = read_untrusted(Path(row.path), self._root, _LARGEST_COMPARED)
        if content is None or row.mode not in (FILE, EXECUTABLE):
            return False
        algorithm = "sha256" if len(row.indexed.oid) == 64 else "sha1"
        return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest() == row.indexed.oid

    def _modes(self, rows: list[Row]) -> dict[str, int]:
        """The paths to stage, each with its present mode."""
        changed = {row.path: cleanup.mode_of(self._root, row.path) for row in rows if row.edited != "."}
        cleanup.void_bytecode(self._root, changed)
        return changed

    async def _stage(self, modes: dict[str, int]) -> dict[str, str]:
        await self._untrack([path for path, mode in modes.items() if not _is_trackable(mode)])
        return await self._add([path for path, mode in modes.items() if _is_trackable(mode)])

    async def _add(self, paths: list[str]) -> dict[str, str]:
        """Returns those that git cannot convert, and why. It stops at the first: hence the halves."""
        if not paths:
            return {}
        try:
            await self._git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_ended(paths))
        except GitFailed as error:
            if not (found := _UNCONVERTED.search(error.stderr)):
                raise
            if half := len(paths) // 2:
                return await self._add(paths[:half]) | await self._add(paths[half:])
            said = showable(os.fsdecode(found[1]))
            return {paths[0]: f"git cannot convert it as its attributes ask: {said}; mend it or them"}
        return {}

    async def _unstage(self, rows: list[Row]) -> None:
        entries = {row.path: row.committed or (row.indexed and Entry("0", row.indexed.oid)) for row in rows}
        listed = [f"{entry.mode} {entry.oid}\t{path}" for path, entry in entries.items() if entry]
        await self._git("update-index", "-z", "--index-info", stdin=nul_ended(listed))

    async def _untrack(self, paths: Collection[str]) -> None:
        if paths:
            await self._git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_ended(paths))

    async def _look_into(self, folders: Collection[str]) -> None:
        """git takes a folder for a plain one once it tracks a file in it. The next round drops these."""
        blob = await self._store.write_blob(b"")
        rows = [f"{FILE} {blob}\t{folder}/.treadle-placeholder" for folder in folders]
        await self._git("update-index", "-z", "--index-info", stdin=nul_ended(rows))

    async def _drop_newly_ignored(self, commit: str) -> None:
        """A file that an earlier snapshot took in must not outlast the rule that now ignores it."""
        ignored = records(await self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))
        await self._untrack({*ignored} - (await self._store.entries_at(commit, ignored)).keys())

    async def _git(self, *args: str, stdin: bytes = b"") -> CompletedProcess[bytes]:
        result = await self._run(args, stdin)
        if b"Permission denied" in result.stderr or not os.access(self._root, os.X_OK):
            await asyncio.to_thread(cleanup.grant_access, self._root)
            result = await self._run(args, stdin)
        if b"no valid working-tree-encoding" in result.stderr:
            result = await self._run(args, stdin, encodings=False)
        if result.returncode:
            raise GitFailed(f"{args[0]} in {self._root}", result)
        return result

    async def _run(
        self, args: tuple[str, ...], stdin: bytes, encodings: bool = True
    ) -> CompletedProcess[bytes]:
        # A copy does one thing at a time, so any lock was left by a crash.
        (self._path / "index.lock").unlink(missing_ok=True)
        env = {"GIT_DIR": str(self._path), "GIT_WORK_TREE": str(self._root)}
        env |= self._conversions.environment(encodings=encodings)
        settings = ["-c", f"core.excludesFile={self._path / 'exclude'}"]
        if args[0] == "update-index" and self._conversions.settings.lfs:
            # Else git would store the file itself, should git-lfs fail.
            settings += ["-c", "filter.lfs.required=true"]
        watch = asyncio.create_task(self._unblock())
        timeout = _LISTING_TIMEOUT_SECONDS if args[0] in ("status", "ls-files") else None
        try:
            return await git(*settings, *args, env=env, stdin=stdin, check=False, timeout=timeout)
        except TimeoutExpired:
            return CompletedProcess(
                args, 1, b"", b"it did not finish in %d seconds" % _LISTING_TIMEOUT_SECONDS
            )
        finally:
            watch.cancel()

    async def _unblock(self) -> None:
        await asyncio.sleep(_PATIENCE_SECONDS)
        await asyncio.to_thread(cleanup.unblock_git, self._root)


def _row(record: str) -> Row:
    if record[0] == "?":
        return Row(record[2:])
    _, columns, _, committed_mode, indexed_mode, mode, committed, indexed, path = record.split(" ", 8)
    return Row(
        path,
        columns[0],
        columns[1],
        entry_of(committed_mode, committed),
        entry_of(indexed_mode, indexed),
        mode,
    )


def _is_trackable(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
