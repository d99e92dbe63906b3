"""What the pages show from a run's folder: its diffs, transcripts and holdouts' output."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request

from treadle.activities.work import landing_in
from treadle.agents.transcripts import turns_of
from treadle.client.control import Control
from treadle.client.statuses import folder_here
from treadle.git.command import GitFailed
from treadle.git.diffs import patches_of
from treadle.git.store import Store
from treadle.git.trees import OBJECT_ID
from treadle.protocol.text import last_lines
from treadle.reporting.iterations import IterationRow
from treadle.reporting.story import Story, tell
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal, journals_of
from treadle.web.changes import (
    DIFF_PAGE,
    REPORT,
    RUN_PAGE,
    Changes,
    Diff,
    Room,
    changes_of,
    diff_of,
    diffs_by_task,
    draw,
    span_of,
)
from treadle.web.pages import render_report
from treadle.web.patches import CONTEXT, Patch

Values = dict[str, object]
Page = Callable[[Request], Awaitable[Values]]

_REMEMBERED = 16
_PASSAGES = 200
_LONGEST_LINE = 100_000
_OF_THE_HOLDOUTS = 200_000


class Evidence:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._changes: dict[object, Changes] = {}

    def pages(self) -> dict[str, tuple[str, Page]]:
        """For each path below a run's, its template and what finds the values for that."""
        return {
            "task": ("task_page.html", self._task),
            "changes": ("changes_page.html", self._whole_diff),
            "file": ("file_page.html", self._file),
            "iterations/{number:int}": ("iteration_page.html", self._iteration),
            "iterations/{number:int}/holdouts": ("holdouts_page.html", self._holdouts),
        }

    async def changes(self, story: Story, room: Room = RUN_PAGE) -> Changes | None:
        """None where the run's commits are not on this machine."""
        folder, span = folder_here(story.status), span_of(story)
        if not (folder and span):
            return None
        key = (folder, span, tuple(task.id for task in story.task_rows), room)
        changes = self._changes.pop(key, None)
        with suppress(GitFailed):
            changes = changes or await changes_of(Store(folder), span, story, room)
        if changes and room is RUN_PAGE:
            self._changes = dict(list(self._changes.items())[-_REMEMBERED:]) | {key: changes}
        return changes

    async def report(self, run_id: str, *, transcripts: bool = False) -> str:
        story = await self._story(run_id)
        folder = await self._control.require_folder(run_id) if transcripts else None
        turns = {row.number: turns_of(folder, row.number) for row in story.iterations} if folder else {}
        return await asyncio.to_thread(render_report, story, await self.changes(story, REPORT), turns)

    async def _task(self, request: Request) -> Values:
        story, name = await self._story(request.path_params["id"]), request.query_params.get("id")
        if (task := story.task(name)) is None:
            raise HTTPException(404, "The run has no such task.")
        diff, folder = Diff(), folder_here(story.status)
        if folder and (span := span_of(story)):
            diff = (await diffs_by_task(Store(folder), span, story)).get(task.id, diff)
            await draw(Store(folder), [diff], DIFF_PAGE)
        return {"story": story, "task": task, "diff": diff}

    async def _whole_diff(self, request: Request) -> Values:
        story, diff = await self._story(request.path_params["id"]), Diff()
        store = Store(await self._control.require_folder(story.status.loop_id))
        if span := span_of(story):
            await draw(store, [diff := await diff_of(store, span)], DIFF_PAGE)
        return {"story": story, "diff": diff}

    async def _file(self, request: Request) -> Values:
        story, asked = await self._story(request.path_params["id"]), request.query_params
        store = Store(await self._control.require_folder(story.status.loop_id))
        span = asked.get("old", ""), asked.get("new", "")
        files = (await diff_of(store, span)).files if all(map(OBJECT_ID.fullmatch, span)) else ()
        file = next((one for one in files if os.fsencode(one.diff.path).hex() == asked.get("file")), None)
        if file is None:
            raise HTTPException(404, "The run has no such change.")
        text = (await patches_of(store, [file.diff], CONTEXT))[file.diff]
        patch, page = await asyncio.to_thread(Patch, file.diff.path, text), asked.get("page", "1")
        if page not in map(str, range(1, max(patch.pages, 1) + 1)):
            raise HTTPException(404, f"The pages of this change are 1 to {max(patch.pages, 1)}.")
        lines = await asyncio.to_thread(patch.page, int(page) - 1, coloured=True, longest=_LONGEST_LINE)
        return {"story": story, "file": file, "lines": lines, "page": int(page), "pages": patch.pages}

    async def _iteration(self, request: Request) -> Values:
        story, number = await self._story(request.path_params["id"]), request.path_params["number"]
        if (row := next((row for row in story.iterations if row.number == number), None)) is None:
            raise HTTPException(404, f"The run has no iteration {number}.")
        folder = folder_here(story.status)
        return {
            "story": story,
            "iteration": row,
            "turns": await asyncio.to_thread(turns_of, folder, number) if folder else None,
            "latest": None if "all" in request.query_params else _PASSAGES,
            "diff": await _work_of(folder, row) if folder else Diff(),
        }

    async def _holdouts(self, request: Request) -> Values:
        """A page of its own, so that saving or printing any other takes none of it along."""
        story, number = await self._story(request.path_params["id"]), request.path_params["number"]
        log = (await self._control.require_folder(story.status.loop_id)).holdouts_log(
            min(number, story.status.iter + 1)
        )
        if not log.exists():
            raise HTTPException(404, f"No holdout ran in iteration {number}.")
        return {
            "story": story,
            "number": number,
            "output": last_lines(log.read_text("utf-8"), _OF_THE_HOLDOUTS),
        }

    async def _story(self, run_id: str) -> Story:
        return await asyncio.to_thread(tell, *await self._control.account(run_id))


async def _work_of(folder: RunFolder, row: IterationRow) -> Diff:
    """Also where it did not land: work that was taken back, or waits beside the branch."""
    if not (row.done and row.done.diff.files):
        return Diff()
    store = Store(folder)
    landings = (landing_in(Journal(shared.directory)) for shared in journals_of(folder, row.number))
    commit = row.done.commit or next((one.commit for one in landings if one and one.ref), None)
    with suppress(GitFailed):
        if commit:
            parent = (await store.git("rev-parse", f"{commit}^")).stdout.decode().strip()
            await draw(store, [diff := await diff_of(store, (parent, commit))], RUN_PAGE)
            return diff
    return Diff()
