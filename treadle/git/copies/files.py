"""A working copy's files: laying a tree out, and taking one back in."""

import asyncio
import contextlib
import os
import stat
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from treadle.errors import TreadleError
from treadle.git.command import GitFailed
from treadle.git.copies import cleanup
from treadle.git.copies.dot_git import Pack, add_branch, write_history
from treadle.git.copies.holdback.contents import Kept, hold_back
from treadle.git.copies.holdback.held_files import HeldFiles
from treadle.git.copies.holdback.screen import Screen
from treadle.git.copies.ignored_files import put_copied
from treadle.git.copies.index import Index
from treadle.git.copies.setup_output import (
    Rewrite,
    SetupOutput,
)
from treadle.git.copies.shared_setups import Share, SharedSetups
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.git.trees import Change, Entry
from treadle.process.sandbox.box import Box, View
from treadle.protocol.value import Value
from treadle.storage.copied import copied_of
from treadle.storage.deep_folders import remove
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

# The copy in which a shared setup is made, and the one whose place all that share it are seen in.
WORKSHOP, _SEEN_AS = "setup", "current"


class CopyLost(TreadleError):
    """The copy was deleted while in use. `reset` or `restore` makes it again."""


class CopyState(Value):
    commit: str
    tree: str
    """What the last `reset` or `restore` laid out."""
    packs: tuple[Pack, ...] = ()
    generated: SetupOutput = SetupOutput()
    setting_up: bool = False
    share: Share | None = None
    """None for a copy that is set up on its own, at its own path."""


class CopyFiles:
    """All its state is on disk, so any object of the same name goes on where the last one stopped.

    Its files differ from the tree they stand for in two ways, which `snapshot` undoes: submodules
    are spelt out, and files that setup rewrote stay rewritten.
    """

    def __init__(self, folder: RunFolder, name: str, phase: Literal["agent", "check", "confirm"]) -> None:
        self._folder = folder
        self._name = name
        self._phase = phase
        self._path = folder.copies / name
        # The workshop's root and home are one mount, which must not take in the index.
        self._files = self._path / "files" if name == WORKSHOP else self._path
        self.root = self._files / "repo"
        self._home = self._files / "home"
        self._shared = SharedSetups(folder)
        self._store = Store(folder)
        self._submodules = Submodules(self._store)
        self._index = Index(self._store, self._path / "git", self.root)
        # Beside the store, so that `restore` knows the commit even of a copy that was deleted.
        self._state_file = folder.store / "copies" / f"{name}.json"
        self.held = HeldFiles(self._state_file.with_suffix(".held"), self.root, folder.copies / "held-aside")

    @property
    def box(self) -> Box:
        run = frozen_run(self._folder)
        hidden = list(filter(None, (run.origin.location, run.origin.cut_from))) if run.origin.local else []
        hidden += {criterion.holdout: None for criterion in run.criteria if criterion.holdout}
        return Box(
            settings=run.prd.sandbox,
            root=self.root,
            scratch=self._path / "tmp",
            home=self._home,
            view=self._view(),
            phase=self._phase,
            hidden=tuple(map(Path, hidden)),
            workdir=run.prd.workdir,
        )

    @property
    def commit(self) -> str:
        """What the last `reset` started from."""
        return self._state().commit

    async def reset(self, commit: str, tree: str | None = None) -> None:
        """Make the files those of `commit`, or of `tree` as uncommitted work on it.

        What setup made and build caches stay; every other untracked file goes.
        """
        tree = tree or await self._store.tree_of(commit)
        self.held.note()
        await self._store.pack_if_loose()
        if (state := load(self._state_file, CopyState)) and self._is_whole(state):
            # Whatever is broken, a new copy mends it or reports it.
            with contextlib.suppress(GitFailed, PermissionError):
                await self._reset(state.but(commit=commit, tree=tree))
                return
        await self.remove()
        state = CopyState(commit=commit, tree=tree)
        save(self._state_file, state)
        self.root.mkdir(parents=True)
        await self._reset(state)

    async def snapshot(self) -> str:
        """The files as a tree in the store, without ignored files, caches and what setup generated.

        Nor has it what no ref may hold: `held` lists that.
        """
        kept = await self._capture()
        self.held.note(kept.drops, kept.held)
        return kept.tree

    async def _capture(self) -> Kept:
        state = self._state()
        if state.setting_up:
            return Kept(state.tree)
        if not self._is_whole(state):
            raise self._lost()
        links = await self._submodules.links(state.tree)
        screen = self._screen(state, links)
        tree = await self._index.capture(state.generated.paths, self._kept_out, screen)
        rewrites = state.generated.rewrites
        edits: dict[str, Entry | None] = {}
        if rewrites:
            paths = [rewrite.path for rewrite in rewrites]
            now, laid = (
                await self._store.entries_at(tree, paths),
                await self._store.entries_at(state.tree, paths),
            )
            edits = {
                rewrite.path: rewrite.committed
                for rewrite in rewrites
                if (laid.get(rewrite.path), now.get(rewrite.path)) == (rewrite.committed, rewrite.generated)
            }
        tree = await self._store.edit(tree, edits | links) if edits or links else tree
        return await hold_back(self._store, state.commit, state.tree, tree, screen.held)

    async def differences(self, tree: str) -> list[str]:
        """The files that are not as in a snapshot, judged by their content."""
        if not self._is_whole(self._state()):
            raise self._lost()
        await self._index.distrust()
        return [change.path for change in await self._store.changes(tree, (await self._capture()).tree)]

    async def restore(self, tree: str) -> None:
        """Roll the files back to a snapshot. Ignored and held files, scratch and the agent's `.git` stay."""
        state = self._state()
        if self._is_whole(state):
            with contextlib.suppress(GitFailed, PermissionError):
                async with self.held.aside():
                    await self._restore(state, tree)
                return
        await self.reset(state.commit, tree)

    async def add_branch(self, name: str, commit: str) -> None:
        """For the agent to read. Only straight after a `reset`, while its `.git` is as treadle wrote it."""
        await add_branch(self._store, self.root / ".git", name, commit, self._state().commit)

    async def remove(self) -> None:
        # First, so that a copy which is half removed is not taken for a whole one.
        self._index.file.unlink(missing_ok=True)
        await asyncio.to_thread(remove, self._path)

    def _view(self) -> View | None:
        if not (state := load(self._state_file, CopyState)) or not state.share:
            return None
        return View(
            path=self._folder.copies.resolve() / _SEEN_AS,
            work=self._path / "overlay",
            beneath=tuple(self._shared.path / name for name in state.share.lent),
            joined=self._name == WORKSHOP and not state.share.lent,
        )

    async def _reset(self, state: CopyState) -> None:
        generated = state.generated
        excluded = self._excluded(generated)
        self._index.attach(state.commit, excluded)
        await asyncio.to_thread(self._sweep, await self._index.untracked(), generated)
        laid = await self._lay_out(state.tree, generated.rewrites)
        fault_point("copy:laid-out")
        index = self._index.file
        if laid != await self._store.tree_of(state.commit):
            index = index.with_name("committed-index")
            index.with_suffix(".lock").unlink(missing_ok=True)
            await self._store.git("read-tree", state.commit, env={"GIT_INDEX_FILE": str(index)})
        packs = await write_history(
            self._store, self.root / ".git", state.commit, state.packs, index, excluded
        )
        state = state.but(packs=packs)
        if state != load(self._state_file, CopyState):
            save(self._state_file, state)

    async def _restore(self, state: CopyState, tree: str) -> None:
        # Files that are new since the snapshot go only if the index knows of them.
        screen = self._screen(state, await self._submodules.links(state.tree))
        now = await self._index.capture(state.generated.paths, self._kept_out, screen)
        changes = await self._store.changes(now, await self._lay_out(tree, state.generated.rewrites))
        await asyncio.to_thread(self._tidy_after, changes)
        if tree != state.tree:
            save(self._state_file, state.but(tree=tree))

    def _screen(self, state: CopyState, links: Collection[str]) -> Screen:
        made = {rewrite.path for rewrite in state.generated.rewrites}
        return Screen(self._store, self.root, state.tree, links, made)

    def _tidy_after(self, changes: list[Change]) -> None:
        cleanup.void_bytecode(self.root, [change.path for change in changes])
        # git only warns of a file that it could not remove; a killed git of the agent's leaves its lock.
        for path in (*(change.path for change in changes if change.new is None), ".git/index.lock"):
            if stat.S_ISREG(cleanup.mode_of(self.root, path)):
                remove(self.root / path)

    def _sweep(self, untracked: list[str], generated: SetupOutput) -> None:
        is_agents = self._phase == "agent"
        kept = cleanup.sweep(self.root, untracked, generated.paths, keep_environments=is_agents)
        cleanup.sweep_unlisted(self.root, kept)
        cleanup.empty(self._path / "tmp")
        if not (is_agents and cleanup.is_folder(self._home)):
            cleanup.empty(self._home, keeping={*generated.home, *cleanup.HOME_CACHES})

    async def _lay_out(self, tree: str, rewrites: tuple[Rewrite, ...]) -> str:
        """Check `tree` out. Returns the tree that the files then have."""
        found = await self._store.entries_at(tree, [rewrite.path for rewrite in rewrites])
        edits = {
            rewrite.path: rewrite.generated
            for rewrite in rewrites
            if found.get(rewrite.path) == rewrite.committed
        }
        if links := await self._submodules.links(tree):
            edits |= self._submodules.files(links)
        laid = await self._store.edit(tree, edits) if edits else tree
        await self._index.check_out(laid)
        for path in links:
            # git expects a folder even for a submodule that it has no files of.
            cleanup.make_folders(self.root, path)
        put_copied(self._folder, self.root)
        return laid

    @property
    def _reports(self) -> set[str]:
        run = frozen_run(self._folder)
        return {os.path.normpath(f"{run.prd.workdir}/{check.junit}") for check in run.criteria if check.junit}

    @property
    def _kept_out(self) -> set[str]:
        """Files that no snapshot takes in, even against a `!pattern` in a .gitignore."""
        return {*self._reports, *copied_of(self._folder).paths}

    def _excluded(self, generated: SetupOutput) -> bytes:
        """What is never delivered, as gitignore lines."""
        made = [
            path for path in generated.paths if path[-1] == "/" or not cleanup.is_folder(self.root / path)
        ]
        lines = [
            frozen_run(self._folder).origin.settings.excludes,
            *cleanup.NEVER_DELIVERED,
            *(f"/{report}" for report in sorted(self._reports)),
            *map(cleanup.ignore_pattern, [*made, *copied_of(self._folder).paths]),
        ]
        return os.fsencode("\n".join(lines) + "\n")

    def _is_whole(self, state: CopyState) -> bool:
        return not state.setting_up and cleanup.is_folder(self.root) and self._index.file.exists()

    def _state(self) -> CopyState:
        if state := load(self._state_file, CopyState):
            return state
        raise self._lost()

    def _lost(self) -> CopyLost:
        remedy = f"`treadle resume {self._folder.run_id}` makes it again"
        return CopyLost(f"The working copy {self.root} was deleted while in use. {remedy}.")
