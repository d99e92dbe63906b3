"""treadle's own git folder for one run: every snapshot and commit, and their way to the origin."""

import asyncio
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from treadle.errors import TreadleError
from treadle.git.command import GitFailed, git_version, lay_out_git_folder, line, records, showable
from treadle.git.lfs import Lfs
from treadle.git.old_merge import merge_in_a_scratch_tree
from treadle.git.remote import DeliveryFailed, Remote, is_behind
from treadle.git.submodules import Submodules
from treadle.git.tags import fetch_tags
from treadle.git.trees import OBJECT_ID, Entry, Trees
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import branch_of, ref_of
from treadle.storage.frozen import Origin

# These outrank the user's own settings, which are read when a remote needs their credentials.
_SETTINGS = f"""\
[core]
hooksPath = {os.devnull}
attributesFile = {os.devnull}
fsmonitor = false
logAllRefUpdates = false
fsync = objects
fsyncMethod = batch
[repack]
updateServerInfo = false
writeBitmaps = false
"""
# Later versions warn of this name, and earlier ones know no other.
_OLD_FSYNC = "[core]\nfsyncObjectFiles = true\n"
# Loose objects spread evenly over 256 folders, so this many in one means about 1,000 in all.
_LOOSE_SAMPLE = 4
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class Fenced(TreadleError):
    """Another host moved the run's lease: this one must do nothing more."""


class Merged(Value):
    tree: str
    conflicts: tuple[str, ...] = ()


class Published(Value):
    lease: str
    files: dict[str, bytes]
    head: str | None = None
    """The delivered branch, if there is one yet."""


class _Created(Value):
    """Written last, so a store without it is half made."""

    location: str
    base: str


class Store(Trees):
    async def create(self, origin: Origin) -> str:
        """Fetch the base's history, once. Returns the base commit."""
        if created := load(self.folder.store / "created.json", _Created):
            return created.base
        remote = Remote(origin.location, self.folder)
        base = origin.base if origin.local else await _resolve(origin)
        await asyncio.to_thread(shutil.rmtree, self.folder.store, ignore_errors=True)
        self.folder.create()
        settings = _SETTINGS + (_OLD_FSYNC if await git_version() < (2, 36) else "")
        lay_out_git_folder(self.folder.store, sha256=len(base or "") == 64, bare=True, settings=settings)
        if base:
            await remote.fetch(base, stoppable=True)
            await fetch_tags(remote, self.folder.store, base)
            await Submodules(self).fetch(base, Remote(origin.checkout, self.folder))
        else:
            base = await self.write_commit(
                await self.empty_tree(), [], "Start from an empty repository", _LONG_AGO
            )
        await self.keep("base", base)
        fault_point("store:fetched")
        save(self.folder.store / "created.json", _Created(location=origin.location, base=base))
        return base

    async def commit(self, tree: str, parent: str, message: str, when: datetime) -> str:
        """The same arguments give the same commit."""
        fault_point("commit:before")
        commit = await self.write_commit(tree, [parent], message, when)
        fault_point("commit:done")
        return commit

    async def keep(self, name: str, commit: str) -> None:
        """Point the store's own ref `refs/treadle/ID/name` at `commit`."""
        # Not through git, whose lock file would outlive a crash. git skips names that end in `.lock`.
        ref = self.folder.store / self._ref(name)
        ref.parent.mkdir(parents=True, exist_ok=True)
        draft = ref.with_name(f"{ref.name}.lock")
        with draft.open("w") as file:
            print(commit, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(ref)

    async def push(self, commit: str, *, also: Mapping[str, str] = {}) -> None:
        """Deliver `commit` as the branch, never by force, and `also` under `refs/treadle/ID/`."""
        others = {f"+{self._ref(name)}": other for name, other in also.items()}
        fault_point("push:before")
        if refused := await self._push(commit, others):
            raise self.remote.refusal(branch_of(self.folder.run_id), refused)
        fault_point("push:done")

    async def push_aside(self, refs: Mapping[str, str]) -> bool:
        """Deliver work that is not on the branch, under `refs/treadle/ID/`. False if that failed."""
        with suppress(DeliveryFailed):
            return not await self._push(None, {f"+{self._ref(name)}": one for name, one in refs.items()})
        return False

    async def fetch_kept(self, commit: str) -> bool:
        """Bring in work that another host pushed aside. False if its ref is gone."""
        with suppress(DeliveryFailed):
            await self.remote.fetch(commit)
            return True
        return False

    async def merge(self, head: str, commit: str) -> Merged:
        """A three-way merge. Where there are conflicts, the tree holds their markers."""
        if await git_version() < (2, 38):
            tree, conflicts, clean = await merge_in_a_scratch_tree(self, head, commit)
        else:
            options = ("--write-tree", "-z", "--name-only", "--no-messages")
            result = await self.git("merge-tree", *options, head, commit, check=False)
            if not records(result):
                raise GitFailed("merge-tree", result)
            (tree, *conflicts), clean = records(result), not result.returncode
        shown = [one_line(path, 500) for path in conflicts]
        # Some conflicts, such as a folder renamed two ways, belong to no one file.
        return Merged(tree=tree, conflicts=tuple(shown or ([] if clean else ["."])))

    async def merge_since(self, base: str, ours: str, theirs: str) -> Merged:
        """The same from a common start that the history does not show. All three may be trees."""
        # git before 2.40 has no --merge-base.
        start = await self.write_commit(await self.tree_of(base), [], "Start", _LONG_AGO)
        sides = [
            await self.write_commit(await self.tree_of(one), [start], "Side", _LONG_AGO)
            for one in (ours, theirs)
        ]
        return await self.merge(*sides)

    async def with_conflicts_as_in(self, side: str, merged: Merged) -> str:
        changes = await self.changes(side, merged.tree) if merged.conflicts else []
        edits = {path: old for path, old, _ in changes if one_line(path, 500) in merged.conflicts}
        return await self.edit(merged.tree, edits)

    async def publish(
        self, files: Mapping[str, bytes | Entry], *, expect: str | None, head: str | None
    ) -> str:
        """Move the lease from `expect` to a commit with `files` laid over its own, and the branch to
        `head`, both or neither. Hosts must differ in `files`: equal calls count as one repeated."""
        ref = self._ref("lease")
        tree = await self.edit(expect or await self.empty_tree(), files)
        lease = await self.write_commit(tree, [expect] if expect else [], f"Lease {head or ''}", _LONG_AGO)
        fault_point("publish:before")
        if refused := await self._push(head, {ref: lease}, expecting={ref: expect or ""}):
            holder = (await self.remote.tips(ref)).get(ref)
            if holder not in (expect, lease):
                raise Fenced(f"Another host has taken over the run {self.folder.run_id}.")
            if holder != lease:
                raise self.remote.refusal(branch_of(self.folder.run_id), refused)
        fault_point("publish:done")
        return lease

    async def fetch_published(self) -> Published | None:
        """What was last published, by any host. Its lease and the delivered branch are fetched."""
        tips = await self.remote.tips(self._ref("lease"), self._branch)
        if (lease := tips.get(self._ref("lease"))) is None:
            return None
        await self.remote.fetch(*tips.values())
        if head := tips.get(self._branch):
            await Submodules(self).fetch(head, self.remote)
            await self.keep("delivered", head)
        files = {path: await self.read(lease, path) or b"" for path in await self.entries(lease)}
        return Published(lease=lease, files=files, head=head)

    async def pack_if_loose(self) -> None:
        """Keep the number of files small. Nothing is dropped: an open journal may name any snapshot."""
        if len(list(self.folder.store.glob("objects/17/*"))) >= _LOOSE_SAMPLE:
            # A geometric repack takes unreachable objects too. Of two at once one may fail, harmlessly.
            await self.git("repack", "-d", "-q", "--geometric=2", check=False)

    async def write_commit(self, tree: str, parents: list[str], message: str, when: datetime) -> str:
        await self.pack_if_loose()
        date = f"@{int(when.timestamp())} +0000"
        made = await self.git(
            *("commit-tree", tree, *(word for parent in parents for word in ("-p", parent))),
            stdin=message.replace("\0", "").strip().encode(errors="replace") + b"\n",
            env={"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date},
        )
        self._remember(line(made), tree)
        return line(made)

    async def _push(
        self, head: str | None, others: Mapping[str, str], expecting: Mapping[str, str] = {}
    ) -> str | None:
        """Returns git's words if it refused. A branch that has `head` and more counts as delivered."""
        await Lfs(self).send(self.remote, [*filter(None, [head]), *others.values()])
        if head:
            is_first = not (self.folder.store / self._ref("delivered")).exists()
            refs = {self._branch: head, **others}
            refused = await self.remote.push(refs, expecting=expecting, negotiate=is_first)
            if refused is None and is_first:
                await self.keep("delivered", head)
            if refused is None or not is_behind(refused):
                return refused
            tip = await self.fetch_branch()
            if not (tip and await self.contains(tip, head)):
                return refused
        return await self.remote.push(others, expecting=expecting) if others else None

    async def fetch_branch(self) -> str | None:
        if tip := (await self.remote.tips(self._branch)).get(self._branch):
            await self.remote.fetch(tip)
            await self.keep("delivered", tip)
        return tip

    async def contains(self, commit: str, ancestor: str) -> bool:
        return not (await self.git("merge-base", "--is-ancestor", ancestor, commit, check=False)).returncode

    def _ref(self, name: str) -> str:
        return ref_of(self.folder.run_id, name)

    @property
    def _branch(self) -> str:
        return f"refs/heads/{branch_of(self.folder.run_id)}"

    @cached_property
    def remote(self) -> Remote:
        created = _Created.model_validate_json((self.folder.store / "created.json").read_bytes())
        return Remote(created.location, self.folder, patient=True)


def resolve(name: str, tips: Mapping[str, str]) -> str | None:
    if OBJECT_ID.fullmatch(name):
        return name
    refs = (name, f"refs/{name}", f"refs/tags/{name}", f"refs/heads/{name}")
    return next(filter(None, (tips.get(f"{ref}^{{}}") or tips.get(ref) for ref in refs)), None)


def has_branches(tips: Mapping[str, str]) -> bool:
    """Other than treadle's."""
    return any(re.match(r"refs/heads/(?!treadle/)", ref) for ref in tips)


async def _resolve(origin: Origin) -> str | None:
    """The commit that a URL's base names; None for an empty repository."""
    name = origin.base or "HEAD"
    tips = {} if resolve(name, {}) else await Remote(origin.location).tips()
    if commit := resolve(name, tips):
        return commit
    if origin.base or has_branches(tips):
        raise TreadleError(
            f"{showable(origin.location)} has no {showable(name)}. "
            "Give --base a branch, a tag or a whole commit id."
        )
    return None
