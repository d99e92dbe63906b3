"""A working copy: the files that an agent or the checks work on."""

import asyncio
import contextlib
import dataclasses
import os
import stat
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Literal

from treadle.core.results import CheckResult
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
    editable,
    is_manifest,
    list_generated,
    may_be_run,
)
from treadle.git.copies.shared_setups import Share, SharedSetup, SharedSetups, Way
from treadle.git.mentions import may_read
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.git.trees import Change, Entry
from treadle.process.sandbox.box import Box, View, bubblewrap
from treadle.process.spawn import Command, shell, spawn
from treadle.protocol.events import Step
from treadle.protocol.value import Value
from treadle.storage.copied import copied_of
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

SETUP_TIMEOUT_SECONDS = 30 * 60
# The copy in which a shared setup is made, and the one whose place all that share it are seen in.
_WORKSHOP, _SEEN_AS = "setup", "current"


class CopyLost(TreadleError):
    """The copy was deleted while in use. `reset` or `restore` makes it again."""


class _State(Value):
    commit: str
    tree: str
    """What the last `reset` or `restore` laid out."""
    packs: tuple[Pack, ...] = ()
    generated: SetupOutput = SetupOutput()
    setting_up: bool = False
    share: Share | None = None
    """None for a copy that is set up on its own, at its own path."""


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
        # The workshop's root and home are one mount, which must not take in the index.
        self._files = self._path / "files" if name == _WORKSHOP else self._path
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
        hidden = [run.origin.location] if run.origin.local else []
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

    async def set_up(self, iteration: int, *, finished: bool = False) -> CheckResult | None:
        """Get what `setup` makes, if this copy lacks it. Returns its result if it failed.

        Other copies get what is made of a commit, or of `finished` work, but not of an agent's draft.
        """
        command = frozen_run(self._folder).prd.setup
        if command is None:
            return None
        state = self._state()
        if not self._is_whole(state):
            await self.reset(state.commit, state.tree)
        elif await self._is_set_up(state):
            return None
        state = self._state().but(tree=await self.snapshot())
        way = await self._shared.way()
        runs = partial(may_be_run, command=command)
        if way and await may_read(self._store, state.tree, command, "TREADLE_PHASE", runs):
            way = None
        # Only holdouts give the confirmation a second copy to share with.
        if way and (self._phase != "confirm" or any(c.holdout for c in frozen_run(self._folder).criteria)):
            is_draft = not finished and state.tree != await self._store.tree_of(state.commit)
            # What cannot be moved or copied is made in place.
            with contextlib.suppress(OSError):
                found = await self._shared_setup(state, way, command, iteration, make=not is_draft)
                if isinstance(found, SharedSetup):
                    await self._take(state, found.share, found.output)
                    return None
                # An agent that has nothing yet is better off with what a failed setup leaves.
                if found and (self._phase != "agent" or state.generated.tree):
                    return found
        if self._phase == "agent" and state.generated.tree and await bubblewrap(self.box.settings):
            # Whatever the agent left on PATH or in its home would run with setup's network.
            await self.remove()
            await self.reset(state.commit, state.tree)
            state = self._state()
        return await self._set_up_alone(state, way, command, iteration)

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
        await asyncio.to_thread(cleanup.remove, self._path)

    async def _shared_setup(
        self, state: _State, way: Way, command: str, iteration: int, *, make: bool
    ) -> SharedSetup | CheckResult | None:
        confirms = state.commit if self._phase == "confirm" else None
        prd = frozen_run(self._folder).prd

        async def find() -> SharedSetup | None:
            for setup in self._shared.all():
                fits = setup.output.is_of(prd) and (setup.share.way, setup.confirms) == (way, confirms)
                if fits and await self._carried(setup.output, state.tree) and self._shared.holds(setup.share):
                    return setup
            return None

        if (found := await find()) or not make:
            return found
        async with self._shared.turn:
            if found := await find():
                return found
            workshop = WorkingCopy(self._folder, _WORKSHOP, "confirm" if confirms else "check")
            await workshop.remove()
            await workshop.reset(state.commit, state.tree)
            failed = await workshop._set_up_alone(workshop._state(), way, command, iteration)
            made, base = workshop._state(), await self._store.tree_of(frozen_run(self._folder).base_commit)
            try:
                return failed or await self._shared.add(
                    workshop._files,
                    made.share or Share(way=way),
                    made.generated,
                    of_base=state.tree == base,
                    confirms=confirms,
                )
            finally:
                await workshop.remove()

    async def _take(self, state: _State, share: Share | None, output: SetupOutput) -> _State:
        """Swap what an earlier setup left for a share of another."""
        save(self._state_file, state.but(setting_up=True, share=share))
        for path in sorted(state.generated.paths):
            if cleanup.mode_of(self.root, path.rstrip("/")) and (
                path[-1] == "/" or not cleanup.is_folder(self.root / path)
            ):
                await asyncio.to_thread(cleanup.remove, self.root / path)
        await self._shared.give(share, output.paths, self._files)
        if output.tree:
            # A build tool would take what was built from other sources for up to date.
            for change in await self._store.changes(output.tree, state.tree):
                if stat.S_ISREG(cleanup.mode_of(self.root, change.path)):
                    os.utime(self.root / change.path)
            output = await self._carried(output, state.tree) or output
        state = state.but(share=share, generated=output)
        self._index.attach(state.commit, self._excluded(output))
        await self._lay_out(state.tree, output.rewrites)
        save(self._state_file, state)
        if self._name != _WORKSHOP:
            await self._shared.drop_unused(self._setups_in_use())
        return state

    async def _set_up_alone(
        self, state: _State, way: Way | None, command: str, iteration: int
    ) -> CheckResult | None:
        emit(
            self._folder,
            f"setup/{iteration}/{self._name}/{state.tree}",
            Step(iter=iteration, text="Running setup"),
        )
        # It goes on from what an earlier setup left, if that is still seen where it was made.
        if state.share and not self._is_usable(state.share, way):
            state = await self._take(state, None, SetupOutput())
        if way and not state.generated.tree:
            try:
                state = await self._take(state, self._shared.cache(way), SetupOutput())
            except OSError:
                state = await self._take(state, Share(way=way), SetupOutput())
        # What a crash leaves of a setup cannot be told from the agent's work, so it costs the copy.
        save(self._state_file, state.but(setting_up=True))
        before = await self._lay_out(state.tree, ())
        box = dataclasses.replace(self.box, setup=True)
        finished = await spawn(self._folder, box, Command(shell(command), timeout=SETUP_TIMEOUT_SECONDS))
        fault_point("setup:done")
        for folder in (self.root, self._home):
            # In the workshop, setup could have put a link in its place.
            if not cleanup.is_folder(folder):
                cleanup.empty(folder)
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

    def _view(self) -> View | None:
        if not (state := load(self._state_file, _State)) or not state.share:
            return None
        return View(
            path=self._folder.copies.resolve() / _SEEN_AS,
            work=self._path / "overlay",
            beneath=tuple(self._shared.path / name for name in state.share.lent),
            joined=self._name == _WORKSHOP and not state.share.lent,
        )

    def _is_usable(self, share: Share, way: Way | None) -> bool:
        return share.way == way and self._shared.holds(share)

    def _setups_in_use(self) -> set[str | None]:
        files = [
            file
            for file in self._state_file.parent.glob("*.json")
            if (self._folder.copies / file.stem).exists()
        ]
        return {state.share.setup for file in files if (state := load(file, _State)) and state.share}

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
        return Screen(self._store, self.root, state.tree, links, made)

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
            for step in reversed([path, *cleanup.parents(path)]):
                if not cleanup.is_folder(self.root / step):
                    cleanup.empty(self.root / step)
        put_copied(self._folder, self.root)
        return laid

    async def _is_set_up(self, state: _State) -> bool:
        generated = state.generated
        if not generated.is_of(frozen_run(self._folder).prd) or not await asyncio.to_thread(
            generated.is_intact, self.root
        ):
            return False
        if state.share and not self._is_usable(state.share, await self._shared.way()):
            return False
        if generated.tree != state.tree:
            if not (carried := await self._carried(generated, state.tree)):
                return False
            save(self._state_file, state.but(generated=carried))
        return True

    async def _carried(self, output: SetupOutput, tree: str) -> SetupOutput | None:
        return await asyncio.to_thread(output.carried_to, tree, await self._store.changes(output.tree, tree))

    async def _find_output(self, state: _State, before: str, command: str | None) -> SetupOutput:
        """Find out what setup did to the files, whose tree was `before`."""
        self._index.attach(state.commit, self._excluded(SetupOutput()))
        ignored = await self._index.ignored()
        if state.share and state.share.lent:
            # Of a lent folder only the copy's own changes can be seen from here.
            ignored |= {path[:-1] for path in state.generated.paths if path[-1] == "/"}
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
            workdir=frozen_run(self._folder).prd.workdir,
            tree=state.tree,
            paths=frozenset(paths),
            rewrites=tuple(
                Rewrite(path=path, committed=old, generated=new)
                for path, old, new in changes
                if not cleanup.is_within(path, links)
            ),
            home=frozenset(path.name for path in self._home.iterdir()),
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
