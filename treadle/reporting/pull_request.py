"""`deliver: pull-request`: one pull request a run, through the user's own `gh`."""

import asyncio
import json
import re
import shutil
from collections.abc import Awaitable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired
from urllib.parse import urlsplit

from treadle.core.plan import TaskLine, closed_status
from treadle.errors import TreadleError
from treadle.git.command import complaint, git, line
from treadle.git.gh import run_gh, without_login
from treadle.git.patience import patiently
from treadle.protocol.events import LoopHalt, TaskChanged
from treadle.protocol.halts import Reason
from treadle.protocol.ready import ReadyBranch, ready_branch_of, short_name
from treadle.protocol.tasks import TaskStatus
from treadle.protocol.value import Value
from treadle.reporting.markdown import render_markdown
from treadle.reporting.public import public
from treadle.storage.event_log import EventReader
from treadle.storage.fault_points import fault_point
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import FrozenRun, Origin, frozen_run
from treadle.storage.journal import Journal
from treadle.storage.secrets import redact, safe_line

_TIMEOUT_SECONDS = 120
_AFTER_KILL_SECONDS = 10
_URL = re.compile(r"https?://\S+/pull/\d+")


class _Opened(Value):
    url: str
    draft: bool


class _Pushed(Value):
    commit: str


async def open_pull_request(folder: RunFolder, halt: LoopHalt) -> str | None:
    """The pull request's address, or None where the PRD asks for none or the branch has nothing new.

    A later halt of the same run brings the same pull request up to date.
    """
    frozen = frozen_run(folder)
    if frozen.prd.deliver != "pull-request" or halt.commit in (None, frozen.base_commit):
        return None
    if superseding := Journal(folder.iteration(0)).all("pull_request/ready/", _Opened):
        return [*superseding.values()][-1].url
    delivery = _delivery(folder, halt)
    where = await (
        delivery.publish(frozen.base_commit) if frozen.origin.local else delivery.locate(frozen.origin)
    )
    return await _open(folder, delivery, "pull_request", where)


async def open_for_the_ready_branch(
    folder: RunFolder, halt: LoopHalt, ready: ReadyBranch, *, closes: int | None = None
) -> str:
    """It takes the place of the one from the run's own branch. Once it is merged, later work gets another."""
    frozen, journal = frozen_run(folder), Journal(folder.iteration(0))
    delivery = _delivery(folder, halt.but(branch=ready_branch_of(halt.branch), commit=ready.commit))
    onto = ready.onto.split("/", 3)[3] if ready.onto.startswith("refs/remotes/") else short_name(ready.onto)
    if frozen.origin.local:
        ours = [pushed.commit for pushed in journal.all("pushed/", _Pushed).values()]
        if not ready.shared:
            journal.put(f"pushed/{ready.commit}", _Pushed(commit=ready.commit))
        where = await delivery.publish(frozen.base_commit, onto=onto, replacing=ours)
    else:
        where = await delivery.locate(frozen.origin.but(base=None if ready.onto == "HEAD" else onto))
    opening = f"Closes #{closes}.\n\n" if closes else ""
    url = await _open(folder, delivery, f"pull_request/ready/{ready.shipped}", where, opening)
    if (first := journal.get("pull_request", _Opened)) and not journal.get("pull_request-closed", _Opened):
        # People may have merged or closed it already.
        with suppress(TreadleError):
            await delivery.gh("pr", "close", first.url, "--comment", f"Continued in {url}")
        journal.put("pull_request-closed", first)
    return url


def _delivery(folder: RunFolder, halt: LoopHalt) -> "_Delivery":
    origin = frozen_run(folder).origin
    halt = halt.but(loop_id=folder.run_id, state="halted", time=datetime.now(UTC))
    delivery = _Delivery(halt, Path(origin.location) if origin.local else folder.path)
    if shutil.which("gh") is None:
        raise delivery.failure("gh is not on PATH", "Install it from https://cli.github.com and sign in")
    return delivery


async def _open(
    folder: RunFolder, delivery: "_Delivery", key: str, where: list[str], opening: str = ""
) -> str:
    frozen, journal = frozen_run(folder), Journal(folder.iteration(0))
    accepted = delivery.halt.reason == Reason.ACCEPTED
    body = opening + public(await asyncio.to_thread(_body, folder, frozen, delivery.halt), delivery.cwd)
    if (opened := journal.get(key, _Opened)) is None:
        title = safe_line(public(frozen.prd.goal, delivery.cwd), 120)
        url, new = await delivery.create(title, body, where if accepted else [*where, "--draft"])
        fault_point("pull_request:done")
        journal.put(key, opened := _Opened(url=url, draft=not (new and accepted)))
        if new:
            return url
    await delivery.describe(opened.url, body)
    if accepted and opened.draft:
        await delivery.gh("pr", "ready", opened.url)
        journal.put(key, _Opened(url=opened.url, draft=False))
    elif not (accepted or opened.draft):
        journal.put(key, opened.but(draft=True))
        # It may be merged or closed by now.
        with suppress(TreadleError):
            await delivery.gh("pr", "ready", opened.url, "--undo")
    return opened.url


def _body(folder: RunFolder, frozen: FrozenRun, halt: LoopHalt) -> str:
    events = list(EventReader(folder).read())
    statuses: dict[str, TaskStatus] = {task.id: closed_status(task) for task in frozen.prd.tasks if task.done}
    statuses |= {event.task_id: event.status for event in events if isinstance(event, TaskChanged)}
    tasks = [
        TaskLine(id=t.id, title=redact(t.title), status=statuses.get(t.id, "open")) for t in frozen.prd.tasks
    ]
    # The halt has not been through `emit` yet, and the text is about to be published.
    clean = {name: redact(getattr(halt, name)) for name in ("goal", "detail", "last_summary")}
    return render_markdown(halt.but(**clean), [*events, halt.but(**clean)], tasks)


@dataclass(frozen=True)
class _Delivery:
    halt: LoopHalt
    cwd: Path

    async def publish(
        self, base_commit: str, *, onto: str = "", replacing: Collection[str] = ()
    ) -> list[str]:
        """Push the branch from the user's repository. Returns the flags that tell gh where it is.

        It is forced only over one of the commits in `replacing`.
        """
        remotes = (await self._git("remote")).split()
        if "origin" not in remotes and len(remotes) != 1:
            raise self.failure(
                f"{self.cwd} has no remote named origin", "Add it with `git remote add origin URL`"
            )
        remote = "origin" if "origin" in remotes else remotes[0]
        ref = f"refs/heads/{self.halt.branch}"
        tips = await self._tips(remote, ref, f"refs/heads/{onto}") if onto else {}
        force = [f"--force-with-lease={ref}:{tips[ref]}"] if tips.get(ref) in replacing else []
        if ref in tips and not force and not await self._has(ref, tips[ref]):
            name = self.halt.branch
            raise TreadleError(
                f"{name} on {remote} has commits that the run did not make, and was left as it is. "
                f"Take them with `git fetch {remote} +{name}:{name}`, "
                f"then run `treadle ready {self.halt.loop_id}` again."
            )
        await self._git("push", "--quiet", "--no-follow-tags", *force, "--", remote, f"{ref}:{ref}")
        if f"refs/heads/{onto}" in tips:
            base = ["--base", onto]
        else:
            base = await self._base_among(f"refs/remotes/{remote}/", base_commit)
        if len(remotes) == 1:
            return base
        # Left to choose among remotes, gh might take one that lacks the branch.
        return ["--repo", without_login(await self._git("remote", "get-url", "--push", "--", remote)), *base]

    async def _tips(self, remote: str, *refs: str) -> dict[str, str]:
        rows = (await self._git("ls-remote", "--", remote, *refs)).splitlines()
        return {ref: commit for commit, ref in (row.split("\t") for row in rows)}

    async def _has(self, ref: str, commit: str) -> bool:
        asked = await git("merge-base", "--is-ancestor", commit, ref, cwd=self.cwd, as_user=True, check=False)
        return not asked.returncode

    async def _base_among(self, refs: str, commit: str) -> list[str]:
        """The branch that the run started from, if only one can be meant. Otherwise gh takes the default."""
        names = await self._git("for-each-ref", "--format=%(refname:lstrip=3)", f"--contains={commit}", refs)
        branches = [name for name in names.split() if name != "HEAD" and not name.startswith("treadle/")]
        return ["--base", branches[0]] if len(branches) == 1 else []

    async def locate(self, origin: Origin) -> list[str]:
        """The same flags for a run on a URL, which has pushed by itself."""
        flags = ["--repo", without_login(origin.location)]
        if origin.base and await self._git("ls-remote", "--", origin.location, f"refs/heads/{origin.base}"):
            flags += ["--base", origin.base]
        return flags

    async def create(self, title: str, body: str, flags: list[str]) -> tuple[str, bool]:
        """The address, and whether it is new: an attempt that crashed may have opened it already."""
        flags = ["--head", self.halt.branch, "--title", title, "--body-file", "-", *flags]
        done = await self.gh("pr", "create", *flags, stdin=body)
        if url := _URL.search((done.stderr if done.returncode else done.stdout).decode(errors="replace")):
            return url[0], not done.returncode
        raise self.failure("`gh pr create` gave no address", "See whether `gh pr list` shows it")

    async def describe(self, url: str, body: str) -> None:
        """Before gh 2.82, `gh pr edit` asks for classic projects, which GitHub now refuses."""
        address = urlsplit(url)
        *_, owner, name, _, number = address.path.split("/")
        flags = ("--hostname", address.netloc, "--method", "PATCH", "--input", "-")
        await self.gh("api", f"repos/{owner}/{name}/pulls/{number}", *flags, stdin=json.dumps({"body": body}))

    async def gh(self, *args: str, stdin: str = "") -> CompletedProcess[bytes]:
        name = f"gh {' '.join(args[:2])}"
        running = run_gh(*args, cwd=self.cwd, stdin=stdin.encode(), timeout=self._timeout)
        done = await self._in_time(name, running)
        if done.returncode and b"already exists:" not in done.stderr:
            raise self.failure(f"`{name}` said: {complaint(done)}", "Check `gh auth status`")
        return done

    async def _git(self, *args: str) -> str:
        name = f"git {args[0]}"
        talk = partial(git, *args, cwd=self.cwd, as_user=True, check=False, timeout=self._timeout)
        done = await self._in_time(name, patiently(RunFolder.of(self.halt.loop_id), talk))
        if done.returncode:
            raise self.failure(
                f"`{name}` said: {complaint(done)}", "Check that you can push to the repository"
            )
        return line(done)

    @property
    def _timeout(self) -> int:
        return _AFTER_KILL_SECONDS if self.halt.reason == Reason.KILLED else _TIMEOUT_SECONDS

    async def _in_time(
        self, name: str, running: Awaitable[CompletedProcess[bytes]]
    ) -> CompletedProcess[bytes]:
        try:
            return await running
        except TimeoutExpired:
            raise self.failure(f"`{name}` took more than {self._timeout} s", "Check the network") from None

    def failure(self, cause: str, remedy: str) -> TreadleError:
        return TreadleError(
            f"The pull request could not be delivered: {cause.rstrip('.')}. {remedy}, then run "
            f"`treadle resume {self.halt.loop_id}`. The work is on {self.halt.branch}."
        )
