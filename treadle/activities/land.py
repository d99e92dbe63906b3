"""Landing an iteration: merge, check, review, judge, confirm, deliver."""

import asyncio
from dataclasses import dataclass

from treadle.activities.digest import digest
from treadle.activities.lanes import Landing, Start, Work, commit_work, harvest
from treadle.activities.prepare import CONFIRMATION_FAILED
from treadle.activities.reporting import leave_handoff, report_landing
from treadle.agents.session import note_of
from treadle.core import acceptance, plan
from treadle.core.calls import Land, Landed
from treadle.core.judge import Attempt, Verdict, closes, judge, judge_conflict
from treadle.core.measure import measure_of
from treadle.core.results import Inspection
from treadle.core.standing import FINISH
from treadle.core.text import plain, shorten
from treadle.prd.ticks import tick
from treadle.workspace.checkpoint import iteration_spend, save_checkpoint
from treadle.workspace.checks import inspect
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.journal import journal_of
from treadle.workspace.lease import deliver
from treadle.workspace.notebook import Notebook
from treadle.workspace.secrets import redact
from treadle.workspace.stop import raise_if_stopped
from treadle.workspace.store import Store


async def land_iteration(folder: RunFolder, call: Land) -> Landed:
    """The judgement is made once. What follows it can be repeated to no further effect."""
    lane, before = call.lane, call.state
    raise_if_stopped(folder)
    work = await harvest(folder, lane)
    key = "landing/reviewed" if call.review else "landing/checked"
    landing = await journal_of(folder, lane.iteration).once(key, Landing, _Lander(folder, call, work).land)
    spend = iteration_spend(folder, lane.iteration)
    if landing.standing is None:
        return Landed(spend=spend)

    ledger = before.ledger.settle(lane.iteration, spend, call.ending.short_of)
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

    async def land(self) -> Landing:
        prd, lane, standing = self.prd, self.lane, self.standing
        objection = self._objection()
        changed = self.work.tree != await self.store.tree_of(lane.base)
        attempt = Attempt(
            task=lane.task,
            ending=self.call.ending,
            note=self.work.note,
            changed=changed,
            unseen=changed and Notebook(self.folder).first_sight(self.work.tree, lane.iteration),
            held_back=self.call.state.ledger.held_back_by_a_cap(lane.iteration, self.call.ending.short_of),
            sent_back=objection is not None,
        )
        unresolved = await self._left_conflict_markers()
        if unresolved or (tree := await self._merge(changed)) is None:
            commit = await commit_work(self.folder, lane, self.work, self.work.tree, lane.base)
            verdict = judge_conflict(prd, standing, attempt, commit, again=unresolved)
            return await self._finish(verdict, commit, None)

        # The tick belongs in the commit that is checked, so guess, and check again if the guess was wrong.
        own_checks = bool(self.task and self.task.acceptance_criteria)
        guess = not attempt.sent_back and (own_checks or attempt.note.status == "done")
        inspection = await self._check(tree, closing=guess)
        if (closed := closes(prd, standing, attempt, inspection)) != guess and self.frozen.loaded.task_file:
            inspection = await self._check(tree, closing=closed)
            closed = closes(prd, standing, attempt, inspection)

        verdict = judge(prd, standing, attempt, inspection)
        if objection:
            verdict = verdict.but(remarks=(*verdict.remarks, f"The reviewer sent the work back: {objection}"))
        commit, notice = (
            inspection.commit,
            f"The reviewer sent the work back: {objection}" if objection else "",
        )
        if closed and verdict.result != "reverted":
            if prd.review and self.call.review is None:
                if standing.effort(lane.task).times_sent_back < prd.review.max_rounds:
                    return Landing(commit=commit)
                notice = "The reviewer has used its rounds, so the checks alone judged this iteration."
            if acceptance.looks_done(verdict.standing):
                verdict, inspection = await self._confirm(verdict)
        return (await self._finish(verdict, commit, inspection)).but(notice=notice)

    def _objection(self) -> str | None:
        """Only a clear approval lets the work through."""
        if self.call.review is None:
            return None
        note = note_of(journal_of(self.folder, self.lane.iteration, "review"))
        words = note.summary or f"it gave no verdict. {self.call.review.detail}"
        return None if note.status == "done" else shorten(redact(plain(words)).strip(), 3_000)

    async def _left_conflict_markers(self) -> bool:
        start = journal_of(self.folder, self.lane.iteration).get("start", Start)
        for path in start.conflicts if start else ():
            if b"\n<<<<<<< " in b"\n" + (await self.store.read(self.work.tree, path) or b""):
                return True
        return False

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

    async def _check(self, tree: str, *, closing: bool) -> Inspection:
        ticked = await self._with_ticks(tree, closing)
        commit = await commit_work(self.folder, self.lane, self.work, ticked, self.standing.head)
        tasks = [self.task] if self.task else []
        return await inspect(self.folder, commit, iteration=self.lane.iteration, key=commit, tasks=tasks)

    async def _with_ticks(self, tree: str, closing: bool) -> str:
        path = self.frozen.loaded.task_file and self.frozen.in_repo(self.frozen.loaded.task_file)
        if not path or (content := await self.store.read(tree, path)) is None:
            return tree
        done = {
            task.id: plan.is_closed(self.standing.tasks, index) or (closing and index == self.lane.task)
            for index, task in enumerate(self.prd.tasks)
        }
        ticked = await asyncio.to_thread(tick, content, path, done)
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
        return verdict.but(remarks=(*verdict.remarks, CONFIRMATION_FAILED)), inspection

    async def _finish(self, verdict: Verdict, commit: str, inspection: Inspection | None) -> Landing:
        standing, aside = verdict.standing, verdict.result in ("reverted", "conflict")
        ref = f"{verdict.result}/{self.lane.iteration}" if aside else None
        await self.store.keep(ref or "head", commit)
        Notebook(self.folder).first_sight(await self.store.tree_of(commit), self.lane.iteration)
        failing = None if aside or inspection is None else [c for c in inspection.checks if not c.passed]
        standing = leave_handoff(self.folder, standing, self.lane, self.work, verdict.remarks, failing)
        measure = standing.measure
        if verdict.result == "reverted" and inspection:
            measure = measure_of(self.prd, inspection, standing.tasks)
        return Landing(commit=commit, standing=standing, result=verdict.result, measure=measure, ref=ref)
