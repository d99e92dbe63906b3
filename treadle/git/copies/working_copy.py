"""A working copy: the files that an agent or the checks work on, with what `setup` makes for them."""

import asyncio
import contextlib
import dataclasses
import os
import stat
from functools import partial

from treadle.core.results import CheckResult
from treadle.git.copies import cleanup
from treadle.git.copies.downloads import give_downloads, keep_downloads
from treadle.git.copies.files import WORKSHOP, CopyFiles, CopyState
from treadle.git.copies.setup_output import (
    Rewrite,
    SetupOutput,
    editable,
    is_manifest,
    list_generated,
    may_be_run,
)
from treadle.git.copies.shared_setups import Share, SharedSetup, Way
from treadle.git.mentions import may_read
from treadle.git.trees import Entry
from treadle.process.sandbox.levels import level_of
from treadle.process.spawn import Command, shell, spawn
from treadle.protocol.events import Step
from treadle.storage.copied import copied_of
from treadle.storage.deep_folders import names_in, remove
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.frozen import frozen_run

SETUP_TIMEOUT_SECONDS = 30 * 60


class WorkingCopy(CopyFiles):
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
        if self._phase == "agent" and state.generated.tree and await level_of(self.box.settings):
            # Whatever the agent left on PATH or in its home would run with setup's network.
            await self.remove()
            await self.reset(state.commit, state.tree)
            state = self._state()
        return await self._set_up_alone(state, way, command, iteration)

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

    async def _shared_setup(
        self, state: CopyState, way: Way, command: str, iteration: int, *, make: bool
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
            workshop = WorkingCopy(self._folder, WORKSHOP, "confirm" if confirms else "check")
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

    async def _take(self, state: CopyState, share: Share | None, output: SetupOutput) -> CopyState:
        """Swap what an earlier setup left for a share of another."""
        save(self._state_file, state.but(setting_up=True, share=share))
        for path in sorted(state.generated.paths):
            if cleanup.mode_of(self.root, path.rstrip("/")) and (
                path[-1] == "/" or not cleanup.is_folder(self.root / path)
            ):
                await asyncio.to_thread(remove, self.root / path)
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
        if self._name != WORKSHOP:
            await self._shared.drop_unused(self._setups_in_use())
        return state

    async def _set_up_alone(
        self, state: CopyState, way: Way | None, command: str, iteration: int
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
        is_new = not (state.share or state.generated.tree or names_in(self._home))
        if has_own_cache := is_new and await level_of(box.settings):
            await give_downloads(self._folder, self._home)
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
            if has_own_cache and state.tree == await self._store.tree_of(
                frozen_run(self._folder).base_commit
            ):
                await keep_downloads(self._folder, self._home)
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

    def _is_usable(self, share: Share, way: Way | None) -> bool:
        return share.way == way and self._shared.holds(share)

    def _setups_in_use(self) -> set[str | None]:
        files = [
            file
            for file in self._state_file.parent.glob("*.json")
            if (self._folder.copies / file.stem).exists()
        ]
        return {state.share.setup for file in files if (state := load(file, CopyState)) and state.share}

    async def _is_set_up(self, state: CopyState) -> bool:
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

    async def _find_output(self, state: CopyState, before: str, command: str | None) -> SetupOutput:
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
