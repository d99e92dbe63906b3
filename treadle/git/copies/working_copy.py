"""A working copy: the files that an agent or the checks work on."""

import asyncio
import contextlib
import dataclasses
import os
import stat
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from treadle.core.results import CheckResult
from treadle.errors import TreadleError
from treadle.git.command import GitFailed
from treadle.git.copies import cleanup
from treadle.git.copies.dot_git import Pack, add_branch, write_history
from treadle.git.copies.holdback.contents import hold_back
from treadle.git.copies.holdback.screen import Screen
from treadle.git.copies.ignored_files import put_copied
from treadle.git.copies.index import Index
from treadle.git.copies.setup_output import Rewrite, SetupOutput, editable, is_manifest, list_generated
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.git.trees import Change, Entry
from treadle.process.sandbox.box import Box
from treadle.process.spawn import Command, shell, spawn
from treadle.protocol.drops import Drop
from treadle.protocol.events import Step
from treadle.protocol.value import Value
from treadle.storage.copied import copied_of
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

SETUP_TIMEOUT_SECONDS = 30 * 60


class CopyLost(TreadleError):
    """The copy was deleted while in use. `reset` or `restore` makes it again."""


class _Held(Value):
    drops: tuple[Drop, ...] = ()


class _State(Value):
    commit: str
    tree: str
    """What the last `reset` or `restore` laid out."""
    packs: tuple[Pack, ...] = ()
    generated: SetupOutput = SetupOutput()
    setting_up: bool = False


class WorkingCopy:
    """All its state is on disk, so any object of the same name goes on where the last one stopped.

    Its files differ from the tree they stand for in two ways, which `snapshot` undoes: submodules
    are spelt out, and files that setup rewrote stay rewritten.
    """

    def __init__(self, folder: RunFolder, name: str, phase: Literal["agent", "check", "confirm"]) -> None:
        self._folder = folder
        self._name = name
        self._phase = phase
        self._path = folder.copies / name
        self.root = self._path / "repo"
        self._store = Store(folder)
        self._submodules = Submodules(self._store)
        self._index = Index(self._store, self._path / "git", self.root)
        # Beside the store, so that `restore` knows the commit even of a copy that was deleted.
        self._state_file = folder.store / "copies" / f"{name}.json"
        self._held_file = folder.store / "copies" / f"{name}.held"

    @property
    def box(self) -> Box:
        run = frozen_run(self._folder)
        hidden = [run.origin.location] if run.origin.local else []
        hidden += {criterion.holdout: None for criterion in run.criteria if criterion.holdout}
        return Box(
            settings=run.prd.sandbox,
            root=self.root,
            scratch=self._path / "tmp",
            home=self._path / "home",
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
        self._note_held(())
        await self._store.pack_if_loose()
        if (state := load(self._state_file, _State)) and self._is_whole(state):
            # Whatever is broken, a new copy mends it or reports it.
            with contextlib.suppress(GitFailed, PermissionError):
                await self._reset(state.but(commit=commit, tree=tree))
                return
        await self.remove()
        state = _State(commit=commit, tree=tree)
        save(self._state_file, state)
        self.root.mkdir(parents=True)
        await self._reset(state)

    async def set_up(self, iteration: int) -> CheckResult | None:
        """Run `setup` if this copy needs it. Returns its result if it failed."""
        command = frozen_run(self._folder).prd.setup
        if command is None:
            return None
        state = self._state()
        if not self._is_whole(state):
            await self.reset(state.commit, state.tree)
        elif await self._is_set_up(state, command):
            return None
        state = self._state().but(tree=await self.snapshot())
        emit(
            self._folder,
            f"setup/{iteration}/{self._name}/{state.tree}",
            Step(iter=iteration, text="Running setup"),
        )
        # What a crash leaves of a setup cannot be told from the agent's work, so it costs the copy.
        save(self._state_file, state.but(setting_up=True))
        before = await self._lay_out(state.tree, ())
        box = dataclasses.replace(self.box, setup=True)
        finished = await spawn(self._folder, box, Command(shell(command), timeout=SETUP_TIMEOUT_SECONDS))
        fault_point("setup:done")
        generated = await self._find_output(state, before, command if finished.exit_code == 0 else None)
        self._index.attach(state.commit, self._excluded(generated))
        save(self._state_file, state.but(generated=generated))
        if finished.exit_code == 0:
            return None
        timed_out = f"It was stopped after {SETUP_TIMEOUT_SECONDS // 60} minutes."
        return CheckResult(
            name="setup",
            passed=False,
            exit_code=finished.exit_code,
            duration_s=finished.duration_s,
            output=finished.output,
            problem=timed_out if finished.exit_code is None else finished.hint,
        )

    async def snapshot(self) -> str:
        """The files as a tree in the store, without ignored files, caches and what setup generated."""
        state = self._state()
        if state.setting_up:
            return state.tree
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
        kept = await hold_back(self._store, state.commit, state.tree, tree, screen.held)
        self._note_held(kept.drops)
        return kept.tree

    def held_back(self) -> tuple[Drop, ...]:
        """The changes that the last snapshot since the last `reset` left out, though git would take them."""
        return (load(self._held_file, _Held) or _Held()).drops

    async def differences(self, tree: str) -> list[str]:
        """The files that are not as in a snapshot, judged by their content."""
        if not self._is_whole(self._state()):
            raise self._lost()
        await self._index.distrust()
        return [change.path for change in await self._store.changes(tree, await self.snapshot())]

    def fresh_locks(self) -> dict[str, Entry | None]:
        """The committed lock files that setup rewrote, as it left them."""
        generated = self._state().generated
        locks = generated.rewritten_locks()
        return {rewrite.path: rewrite.generated for rewrite in generated.rewrites if rewrite.path in locks}

    async def stale_locks(self, base: str) -> list[str]:
        """Committed lock files that setup rewrote, where a manifest has changed since `base`."""
        state = self._state()
        locks = state.generated.rewritten_locks()
        changes = await self._store.changes(base, state.tree) if locks else []
        return locks if any(is_manifest(change.path) for change in changes) else []

    async def restore(self, tree: str) -> None:
        """Roll the files back to a snapshot. Ignored files, scratch and the agent's `.git` stay."""
        state = self._state()
        if self._is_whole(state):
            with contextlib.suppress(GitFailed, PermissionError):
                await self._restore(state, tree)
                return
        await self.reset(state.commit, tree)

    async def add_branch(self, name: str, commit: str) -> None:
        """For the agent to read. Only straight after a `reset`, while its `.git` is as treadle wrote it."""
        await add_branch(self._store, self.root / ".git", name, commit, self._state().commit)

    async def remove(self) -> None:
        # First, so that a copy which is half removed is not taken for a whole one.
        self._index.file.unlink(missing_ok=True)
        await asyncio.to_thread(cleanup.remove, self._path)

    async def _reset(self, state: _State) -> None:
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
        if state != load(self._state_file, _State):
            save(self._state_file, state)

    async def _restore(self, state: _State, tree: str) -> None:
        # Files that are new since the snapshot go only if the index knows of them.
        screen = self._screen(state, await self._submodules.links(state.tree))
        now = await self._index.capture(state.generated.paths, self._kept_out, screen)
        changes = await self._store.changes(now, await self._lay_out(tree, state.generated.rewrites))
        await asyncio.to_thread(self._tidy_after, changes)
        if tree != state.tree:
            save(self._state_file, state.but(tree=tree))

    def _screen(self, state: _State, links: Collection[str]) -> Screen:
        made = {rewrite.path for rewrite in state.generated.rewrites}
        return Screen(self._store, self.root, state.commit, links, made)

    def _note_held(self, drops: tuple[Drop, ...]) -> None:
        if drops != self.held_back():
            save(self._held_file, _Held(drops=drops))

    def _tidy_after(self, changes: list[Change]) -> None:
        cleanup.void_bytecode(self.root, [change.path for change in changes])
        # git only warns of a file that it could not remove; a killed git of the agent's leaves its lock.
        for path in (*(change.path for change in changes if change.new is None), ".git/index.lock"):
            if stat.S_ISREG(cleanup.mode_of(self.root, path)):
                cleanup.remove(self.root / path)

    def _sweep(self, untracked: list[str], generated: SetupOutput) -> None:
        is_agents = self._phase == "agent"
        kept = cleanup.sweep(self.root, untracked, generated.paths, keep_environments=is_agents)
        cleanup.sweep_unlisted(self.root, kept)
        cleanup.empty(self._path / "tmp")
        if not (is_agents and cleanup.is_folder(self._path / "home")):
            cleanup.empty(self._path / "home", keeping={*generated.home, *cleanup.HOME_CACHES})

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
            for step in reversed([path, *cleanup.parents(path)]):
                if not cleanup.is_folder(self.root / step):
                    cleanup.empty(self.root / step)
        put_copied(self._folder, self.root)
        return laid

    async def _is_set_up(self, state: _State, command: str) -> bool:
        generated = state.generated
        if generated.command != command or not await asyncio.to_thread(generated.is_intact, self.root):
            return False
        if generated.tree != state.tree:
            changes = await self._store.changes(generated.tree, state.tree)
            paths, workdir = [change.path for change in changes], frozen_run(self._folder).prd.workdir
            if await asyncio.to_thread(generated.is_outdated_by, paths, workdir):
                return False
            generated = generated.but(tree=state.tree)
            save(self._state_file, state.but(generated=generated))
        return True

    async def _find_output(self, state: _State, before: str, command: str | None) -> SetupOutput:
        """Find out what setup did to the files, whose tree was `before`."""
        self._index.attach(state.commit, self._excluded(SetupOutput()))
        ignored = await self._index.ignored()
        paths = await asyncio.to_thread(list_generated, self.root, await self._index.untracked(), ignored)
        paths -= {*copied_of(self._folder).paths}
        # Those that an agent may take over are tracked, so that a change to one shows.
        paths -= await asyncio.to_thread(editable, self.root, paths - ignored)
        changes = await self._store.changes(
            before, await self._index.capture(paths, copied_of(self._folder).paths)
        )
        links = await self._submodules.links(state.tree)
        return SetupOutput(
            command=command,
            tree=state.tree,
            paths=frozenset(paths),
            rewrites=tuple(
                Rewrite(path=path, committed=old, generated=new)
                for path, old, new in changes
                if not cleanup.is_within(path, links)
            ),
            home=frozenset(path.name for path in (self._path / "home").iterdir()),
        )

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

    def _is_whole(self, state: _State) -> bool:
        return not state.setting_up and cleanup.is_folder(self.root) and self._index.file.exists()

    def _state(self) -> _State:
        if state := load(self._state_file, _State):
            return state
        raise self._lost()

    def _lost(self) -> CopyLost:
        remedy = f"`treadle resume {self._folder.run_id}` makes it again"
        return CopyLost(f"The working copy {self.root} was deleted while in use. {remedy}.")
