"""Landing an iteration: merge, check, review, judge, confirm, deliver."""

import asyncio
from dataclasses import dataclass
from functools import cached_property

from treadle.activities.digest import digest
from treadle.activities.lanes import Landing, Work, commit_work, files_with_markers, harvest, with_fresh_locks
from treadle.activities.prepare import CONFIRMATION_FAILED
from treadle.activities.reporting import leave_handoff, report_landing
from treadle.agents.preflight import describe_agent
from treadle.agents.session import note_of
from treadle.core import acceptance, plan
from treadle.core.assignment import Assignment
from treadle.core.calls import Land, Landed
from treadle.core.ending import How
from treadle.core.events import Notice
from treadle.core.judge import Attempt, Verdict, agent_for, closes, judge, judge_conflict
from treadle.core.measure import measure_of
from treadle.core.results import Inspection
from treadle.core.standing import FINISH
from treadle.core.text import one_line, plain, shorten
from treadle.errors import TreadleError
from treadle.prd.ticks import tick
from treadle.workspace.checkpoint import iteration_spend, save_checkpoint
from treadle.workspace.checks import inspect
from treadle.workspace.emit import emit
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.journal import journal_of
from treadle.workspace.lease import deliver
from treadle.workspace.notebook import Notebook
from treadle.workspace.secrets import redact
from treadle.workspace.stop import raise_if_stopped
from treadle.workspace.store import Store

_ROUNDS_USED = "The reviewer has used its rounds without approving, so the checks alone judged this work."


async def land_iteration(folder: RunFolder, call: Land) -> Landed:
    """The judgement is made once. What follows it can be repeated to no further effect."""
    lane, before = call.lane, call.state
    raise_if_stopped(folder)
    work = await with_fresh_locks(folder, lane, await harvest(folder, lane))
    key = "landing/reviewed" if call.review else "landing/checked"
    landing = await journal_of(folder, lane.iteration).once(key, Landing, _Lander(folder, call, work).land)
    spend = iteration_spend(folder, lane.iteration)
    if landing.standing is None:
        return Landed(spend=spend)

    ledger = before.ledger.settle(lane.iteration, spend, (call.review or call.ending).short_of)
    after = before.but(standing=landing.standing, ledger=ledger)
    if after.published or landing.ref or after.standing.head != before.standing.head:
        await deliver(folder, after, {landing.ref: landing.commit} if landing.ref else {})
    report_landing(folder, before, after, lane, work, landing, call.ending)
    events, logged = digest(folder, before.logged)
    save_checkpoint(folder, after.but(logged=logged))
    return Landed(spend=spend, standing=after.standing, logged=logged, events=events)


@dataclass
class _Lander:
    folder: RunFolder
    call: Land
    work: Work

    def __post_init__(self) -> None:
        self.frozen, self.store = frozen_run(self.folder), Store(self.folder)
        self.prd, self.lane, self.standing = self.frozen.prd, self.call.lane, self.call.state.standing
        self.task = None if self.lane.task == FINISH else self.prd.tasks[self.lane.task]
        self.task_file = self.frozen.loaded.task_file and self.frozen.in_repo(self.frozen.loaded.task_file)
        self.remarks: list[str] = []
        self.notices: list[Notice] = []

    async def land(self) -> Landing:
        attempt = await self._attempt()
        markers = await self._markers_left()
        if markers or (tree := await self._merge(attempt.changed)) is None:
            return await self._hand_back(attempt, markers)
        inspection = await self._check_with_ticks(attempt, tree)
        verdict = judge(self.prd, self.standing, attempt, inspection)
        if verdict.closed and self.prd.review and self.call.review is None:
            if self.standing.effort(self.lane.task).times_sent_back < self.prd.review.max_rounds:
                return Landing(commit=inspection.commit)
            self.notices.append(Notice(text=_ROUNDS_USED))
        if verdict.closed and acceptance.looks_done(verdict.standing):
            verdict, inspection = await self._confirm(verdict)
        return await self._finish(attempt, verdict, inspection.commit, inspection)

    async def _attempt(self) -> Attempt:
        call, lane = self.call, self.lane
        changed = self.work.tree != await self.store.tree_of(lane.base)
        assignment = journal_of(self.folder, lane.iteration).get("assignment", Assignment)
        return Attempt(
            task=lane.task,
            ending=call.ending,
            note=self.work.note,
            changed=changed,
            unseen=changed and Notebook(self.folder).first_sight(self.work.tree, lane.iteration),
            held_back=call.state.ledger.held_back_by_a_cap(lane.iteration, call.ending.short_of),
            outranked=bool(assignment and assignment.agent != agent_for(self.prd, self.standing, lane.task)),
            sent_back=bool(self.objection),
        )

    @cached_property
    def objection(self) -> str:
        """Only a clear approval lets the work through."""
        if (ending := self.call.review) is None:
            return ""
        note = note_of(journal_of(self.folder, self.lane.iteration, "review"))
        if note.status == "done" and ending.how is not How.ERRORED:
            return ""
        if ending.how is How.FINISHED and note.summary:
            return f"The reviewer sent the work back: {shorten(redact(plain(note.summary)).strip(), 3_000)}"
        return f"The reviewer gave no verdict, so the work is not approved yet. {ending.detail}".strip()

    async def _markers_left(self) -> list[str]:
        if self.standing.effort(self.lane.task).unmerged is None:
            return []
        return await files_with_markers(self.store, self.lane.base, self.work.tree)

    async def _hand_back(self, attempt: Attempt, markers: list[str]) -> Landing:
        commit = await commit_work(self.folder, self.lane, self.work, self.work.tree, self.lane.base)
        verdict = judge_conflict(self.prd, self.standing, attempt, commit, again=bool(markers))
        if markers:
            paths = one_line(", ".join(markers), 2_000)
            verdict = verdict.telling(f"The work cannot land while conflict markers remain in: {paths}")
        return await self._finish(attempt, verdict, commit, None)

    async def _merge(self, changed: bool) -> str | None:
        """The work on top of the newest head, or None where they conflict."""
        head = self.standing.head
        if not changed:
            return await self.store.tree_of(head)
        if head == self.lane.base:
            return self.work.tree
        commit = await commit_work(self.folder, self.lane, self.work, self.work.tree, self.lane.base)
        merged = await self.store.merge(head, commit)
        return None if merged.conflicts else merged.tree

    async def _check_with_ticks(self, attempt: Attempt, tree: str) -> Inspection:
        """The tick belongs in the commit that is checked: so guess, and check again after a wrong guess."""
        own_checks = bool(self.task and self.task.acceptance_criteria)
        guess = not attempt.sent_back and (own_checks or attempt.note.status == "done")
        inspection = await self._check(tree, closing=guess)
        if self.task_file and self.task and closes(self.prd, self.standing, attempt, inspection) != guess:
            return await self._check(tree, closing=not guess)
        return inspection

    async def _check(self, tree: str, *, closing: bool) -> Inspection:
        ticked = await self._with_ticks(tree, closing)
        commit = await commit_work(self.folder, self.lane, self.work, ticked, self.standing.head)
        tasks = [self.task] if self.task else []
        return await inspect(self.folder, commit, iteration=self.lane.iteration, key=commit, tasks=tasks)

    async def _with_ticks(self, tree: str, closing: bool) -> str:
        path = self.task_file
        if not path or (content := await self.store.read(tree, path)) is None:
            return tree
        done = {
            task.id: plan.is_closed(self.standing.tasks, index) or (closing and index == self.lane.task)
            for index, task in enumerate(self.prd.tasks)
        }
        try:
            ticked = await asyncio.to_thread(tick, content, path, done)
        except TreadleError as error:
            # The run has its own frozen copy. The branch's may be older than that, or released and edited.
            text = f"The branch's task file was left unticked: {one_line(str(error), 500)}"
            emit(self.folder, "unticked", Notice(text=text))
            return tree
        return tree if ticked == content else await self.store.edit(tree, {path: ticked})

    async def _confirm(self, verdict: Verdict) -> tuple[Verdict, Inspection]:
        head, tasks = verdict.standing.head, acceptance.verified_tasks(self.prd, verdict.standing)
        inspection = await inspect(
            self.folder,
            head,
            iteration=self.lane.iteration,
            key=f"{head}-confirm",
            tasks=tasks,
            phase="confirm",
        )
        verdict = verdict.but(standing=acceptance.confirmed(self.prd, verdict.standing, inspection))
        if inspection.passed:
            return verdict.but(result="progress"), inspection
        self.remarks.append(CONFIRMATION_FAILED)
        names = one_line(", ".join(check.name for check in inspection.checks if not check.passed), 500)
        self.notices.append(Notice(text=f"The final confirmation, in a fresh copy, failed: {names}"))
        return verdict, inspection

    async def _finish(
        self, attempt: Attempt, verdict: Verdict, commit: str, inspection: Inspection | None
    ) -> Landing:
        verdict = self._explained(verdict)
        reverted = inspection if verdict.result == "reverted" else None
        ref = f"{verdict.result}/{self.lane.iteration}" if reverted or inspection is None else None
        await self.store.keep(ref or "head", commit)
        Notebook(self.folder).first_sight(await self.store.tree_of(commit), self.lane.iteration)
        standing = leave_handoff(
            self.folder,
            verdict.standing,
            self.lane,
            self.work,
            verdict.feedback,
            None if ref else inspection,
            remarks=self.remarks,
            taken_back=[check for check in reverted.checks if not check.passed] if reverted else (),
            fruitless=attempt.errored and not attempt.changed,
        )
        return Landing(
            commit=commit,
            standing=standing,
            result=verdict.result,
            measure=measure_of(self.prd, reverted, standing.tasks) if reverted else standing.measure,
            ref=ref,
            notices=tuple(self.notices),
        )

    def _explained(self, verdict: Verdict) -> Verdict:
        """Say what the checks do not show, to the next agent and to people."""
        if self.call.ending.how is not How.FINISHED:
            verdict = verdict.telling(f"The last iteration ended early. {self.call.ending.detail}".strip())
        if self.objection:
            verdict = verdict.telling(self.objection)
            self.notices.append(Notice(level="info", text=self.objection))
        if verdict.climbed:
            agent = describe_agent(agent_for(self.prd, verdict.standing, self.lane.task))
            self.notices.append(Notice(level="info", text=f"The work moves up the ladder, to {agent}."))
        return verdict
