"""The loop that looks at GitHub, asks `decide`, and does as it says."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout

from treadle.client.control import Control, explaining_outages
from treadle.errors import TreadleError
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.reporting.public import public
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import home
from treadle.storage.secrets import safe_line
from treadle.triggers.github import words
from treadle.triggers.github.api import Gone, RateLimited
from treadle.triggers.github.checkout import Checkout
from treadle.triggers.github.decide import Decision, Reply, Seen, decide, excuses, refusal
from treadle.triggers.github.facts import Case, Comment, Labelling, Run, marked
from treadle.triggers.github.repository import Listed, Repository
from treadle.triggers.github.requests import with_log
from treadle.triggers.github.runs import Runs

_STATUS = "status/"
# An issue's time is in whole seconds, and its lists may lag behind it.
_SETTLED = timedelta(seconds=30)
_MARKUP = re.compile(r"\*\*(?:treadle: )?|\\(?=\W)|\u200b")


class Options(Value):
    label: str
    pool: str | None = None
    no_pool: bool = False
    base: str | None = None
    max_rounds: int
    max_runs: int


@asynccontextmanager
async def watching(
    control: Control, options: Options, say: Callable[[str], None]
) -> AsyncIterator["Watcher"]:
    """Raises at once for all that would keep every issue from starting."""
    if not options.label or "," in options.label:
        raise TreadleError("Give --label the name of one label, with no comma in it.")
    checkout = await Checkout.around(Path.cwd())
    repository = await Repository.of(checkout.top, checkout.url, options.label)
    if not (base := options.base or repository.default_branch):
        raise TreadleError(f"{repository.name} has no branch yet. Push one first.")
    label = hashlib.sha256(options.label.casefold().encode()).hexdigest()[:8]
    folder = home() / "watch" / repository.host / repository.name.casefold() / label
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise TreadleError(
            f"Another `treadle watch` has {repository.name} and this label. Stop it first."
        ) from None
    with held:
        runs = Runs(control, checkout, base, options.pool, options.no_pool)
        _, caps, _ = await runs.settings("Resolve an issue.")
        pool = f"the pool {caps.pool}" if caps.pool else "no pool"
        say(f"Watching {repository.name} for the label {one_line(options.label)}, on {base}, with {pool}.")
        yield Watcher(repository, runs, folder, options, say)


class Watcher:
    def __init__(
        self, repository: Repository, runs: Runs, folder: Path, options: Options, say: Callable[[str], None]
    ) -> None:
        self._github, self._runs, self._folder = repository, runs, folder
        self._options, self._say = options, say
        cases = (load(path, Case) for path in folder.glob("*.json"))
        self._cases = {case.issue: case for case in cases if case}
        self._quiet: dict[int, tuple[Listed, Labelling, tuple[Comment, ...]]] = {}
        self._told: dict[tuple[int, bool], str] = {}
        self._busy: set[int] = set()
        self._failed: set[int] = set()
        self._wait = 0.0

    async def keep_looking(self, interval: float) -> NoReturn:
        while True:
            await self.look()
            await asyncio.sleep(max(interval, self._wait))

    async def look(self) -> bool:
        """Whether all went well. Kills come first, then new issues, and one's trouble holds up no other."""
        self._failed, self._wait = set(), 0
        with self._surviving(0):
            listed = {issue.number: issue for issue in await self._github.labelled()}
            unlisted = [case for case in self._cases.values() if case.issue not in listed and not case.filed]
            for case in unlisted:
                with self._surviving(case.issue):
                    await self._end(case, case.ended or await self._github.why_unlisted(case.issue))
            self._busy = {
                n for n in listed if n in self._cases and await self._runs.is_open(self._cases[n].run_id)
            }
            for issue in sorted(listed.values(), key=lambda issue: issue.number in self._cases):
                with self._surviving(issue.number):
                    await self._attend(issue)
            for case in (self._cases[case.issue] for case in unlisted):
                with self._surviving(case.issue):
                    await self._file(case)
        self._told = {key: text for key, text in self._told.items() if not key[1] or key[0] in self._failed}
        return not self._failed

    @contextmanager
    def _surviving(self, issue: int) -> Iterator[None]:
        try:
            with explaining_outages():
                yield
        except (TreadleError, OSError) as error:
            if isinstance(error, RateLimited):
                if issue:
                    raise
                self._wait = error.seconds
            self._failed.add(issue)
            self._tell(issue, f"warning: {error}", is_trouble=True)

    async def _end(self, case: Case, why: str) -> None:
        if why:
            self._keep(case.but(ended=why))
            if await self._runs.is_open(case.run_id):
                await self._runs.kill(case.run_id, why)

    async def _file(self, case: Case) -> None:
        if case.ended:
            with suppress(Gone):
                await self._advance(case, await self._github.comments(case.issue))
            self._keep(self._cases[case.issue].but(filed=not await self._runs.is_open(case.run_id)))

    async def _attend(self, issue: Listed) -> None:
        number, case = issue.number, self._cases.get(issue.number)
        if (read := await self._read(issue)) is None:
            return
        labelling, comments = read
        if case and not case.filed and (case.labelling != labelling.id or labelling.closed_since):
            await self._end(
                case, case.ended or (words.CLOSED if labelling.closed_since else words.RELABELLED)
            )
        if case is None or case.labelling != labelling.id:
            await self._open(number, labelling, comments)
        if (case := self._cases.get(number)) and case.labelling == labelling.id and not case.ended:
            await self._advance(case, comments)
        elif case and not case.filed:
            await self._file(case)

    async def _open(self, number: int, labelling: Labelling, comments: tuple[Comment, ...]) -> None:
        """The run's id comes from the labelling, and Temporal starts no id twice."""
        mark = hashlib.sha256(f"{self._github.host}/{labelling.id}".encode()).hexdigest()[:8]
        case = Case(issue=number, labelling=labelling.id, by=labelling.by, run_id=f"issue-{number}-{mark}")
        if not await self._github.may_write(labelling.by):
            self._tell(number, f"Ignored: {labelling.by}, who gave it the label, has no write access.")
        elif any(comment.marker == _STATUS + case.run_id for comment in comments):
            self._tell(number, "Left alone: a watcher with another TREADLE_HOME has taken it.")
        else:
            self._keep(case.but(comment=earlier.comment if (earlier := self._cases.get(number)) else None))

    async def _read(self, issue: Listed) -> tuple[Labelling, tuple[Comment, ...]] | None:
        if (known := self._quiet.pop(issue.number, None)) is None or known[0] != issue:
            is_settled = self._github.api.time - issue.updated_at > _SETTLED
            if (labelling := await self._github.labelling(issue.number)) is None:
                if issue.number not in self._cases:
                    self._tell(issue.number, "Waiting: its history does not show who gave it the label.")
                return None
            known = issue, labelling, await self._github.comments(issue.number)
            if not is_settled:
                return known[1:]
        self._quiet[issue.number] = known
        return known[1:]

    async def _advance(self, case: Case, comments: tuple[Comment, ...]) -> None:
        run = await self._runs.find(case.run_id)
        pull = await self._github.pull(run.pull) if run and run.pull else None
        seen, trouble = Seen(now=datetime.now(UTC), run=run, comments=comments, pull=pull), None
        decision = decide(case, seen, self._options.max_rounds)
        self._keep(decision.case)
        try:
            await self._act(decision, seen)
        except RateLimited:
            raise
        except TreadleError as error:
            trouble, decision = error, decision.but(replies=excuses(decision.case, self._public(str(error))))
        if pull:
            for reply in decision.replies:
                await self._reply(self._cases[case.issue], pull.number, reply)
        run = await self._runs.find(case.run_id) if decision.act else run
        await self._show(self._cases[case.issue], seen.but(run=run), self._public(str(trouble or "")))
        if trouble:
            raise trouble

    async def _act(self, decision: Decision, seen: Seen) -> None:
        case, run = decision.case, seen.run
        has_room = case.issue in self._busy or len(self._busy) < self._options.max_runs
        if decision.act == "start" and has_room:
            await self._start(case)
        elif decision.act == "host" and run:
            await self._runs.host(run.status)
        elif decision.act == "kill":
            await self._runs.kill(case.run_id, case.ended or "The pull request was closed.")
        elif decision.act == "resume" and has_room and run:
            await self._resume(case, run, seen)

    async def _start(self, case: Case) -> None:
        # The text first, so that any edit before it was read shows in the history.
        issue, edited = await self._github.text(case.issue)
        if (labelling := await self._github.labelling(case.issue)) is None or labelling.id != case.labelling:
            return
        if why := refusal(labelling, edited):
            self._keep(case.but(ended=why))
            return
        await self._runs.start(case, issue)
        self._busy.add(case.issue)
        self._keep(case.but(started=True))

    async def _resume(self, case: Case, run: Run, seen: Seen) -> None:
        assert case.order is not None
        requests = [request for request in case.order.requests if request.task]
        tasks = [with_log(one, await self._github.log(one.job)) if one.job else one.task for one in requests]
        await self._runs.resume(case, case.order, tasks, run, seen.pull)
        self._busy.add(case.issue)

    async def _reply(self, case: Case, pull: int, reply: Reply) -> None:
        body = marked(reply.marker, self._public(reply.text))
        try:
            await self._github.post(pull, body, reply.thread)
        except Gone:  # the comment was deleted meanwhile
            await self._github.post(pull, body)
        fault_point("watch-reply:done")
        self._keep(case.but(said=case.said | {reply.marker}))
        self._say(
            _line(case.issue, f"Replied on #{pull}. {_MARKUP.sub('', reply.text).removeprefix('treadle: ')}")
        )

    async def _show(self, case: Case, seen: Seen, trouble: str) -> None:
        text = self._public(words.standing(case, seen.run, seen.pull, self._options.max_rounds, trouble))
        self._tell(case.issue, f"{case.run_id}: " + _MARKUP.sub("", text.partition("\n")[0]))
        body = marked(_STATUS + case.run_id, text)
        ours = [one for one in seen.comments if one.by_this_login and (one.marker or "").startswith(_STATUS)]
        if ours and ours[0].body == body:
            return
        self._quiet.pop(case.issue, None)
        if comment := ours[0].id if ours else case.comment:
            with suppress(Gone):
                await self._github.edit(comment, body)
                return
        comment = await self._github.post(case.issue, body)
        fault_point("watch-comment:done")
        self._keep(case.but(comment=comment))

    def _public(self, text: str) -> str:
        return public(text, self._runs.checkout.top)

    def _keep(self, case: Case) -> None:
        if self._cases.get(case.issue) != case:
            save(self._folder / f"{case.issue}.json", case)
            self._cases[case.issue] = case

    def _tell(self, issue: int, text: str, *, is_trouble: bool = False) -> None:
        """Each thing once, for as long as it holds."""
        if self._told.get((issue, is_trouble)) != text:
            self._told[issue, is_trouble] = text
            self._say(_line(issue, text))


def _line(issue: int, text: str) -> str:
    return f"{datetime.now().astimezone():%H:%M:%S}  {f'#{issue}  ' if issue else ''}{safe_line(text, 600)}"
