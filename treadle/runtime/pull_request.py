"""`deliver: pull-request`: one pull request a run, through the user's own `gh`."""

import asyncio
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from treadle.core.events import LoopHalt, TaskChanged, TaskStatus
from treadle.core.halts import Reason
from treadle.core.markdown_report import render_markdown
from treadle.core.plan import TaskLine
from treadle.core.text import one_line
from treadle.core.value import Value
from treadle.errors import TreadleError
from treadle.workspace.emit import EventReader
from treadle.workspace.faults import fault_point
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import FrozenRun, frozen_run
from treadle.workspace.journal import Journal
from treadle.workspace.secrets import redact
from treadle.workspace.spawn import run_own

_TIMEOUT_SECONDS = 120
_AFTER_KILL_SECONDS = 10
_URL = re.compile(r"https?://\S+/pull/\d+")
_LOGIN = re.compile(r"(?<=^https://)[^/]*@")


class _Opened(Value):
    url: str
    draft: bool


async def open_pull_request(folder: RunFolder, halt: LoopHalt) -> str | None:
    """The pull request's address, or None where the PRD asks for none or the branch has nothing new.

    A later halt of the same run brings the same pull request up to date.
    """
    frozen = frozen_run(folder)
    if frozen.prd.deliver != "pull-request" or halt.commit in (None, frozen.base_commit):
        return None
    halt = halt.model_copy(update={"loop_id": folder.run_id, "state": "halted"})
    accepted = halt.reason == Reason.ACCEPTED
    body = await asyncio.to_thread(_body, folder, frozen, halt)
    delivery = _Delivery(halt, Path(frozen.origin.location) if frozen.origin.local else folder.path)
    repo, base = await (delivery.publish() if frozen.origin.local else delivery.locate(frozen))

    journal = Journal(folder.iteration(0))
    if (opened := journal.get("pull_request", _Opened)) is None:
        title = redact(one_line(frozen.prd.goal, 120))
        url, new = await delivery.create(title, body, [*repo, *base, *([] if accepted else ["--draft"])])
        fault_point("pull_request:done")
        journal.put("pull_request", opened := _Opened(url=url, draft=not (new and accepted)))
        if new:
            return url
    await delivery.run("gh", "pr", "edit", opened.url, "--body-file", "-", stdin=body)
    if accepted and opened.draft:
        await delivery.run("gh", "pr", "ready", opened.url)
        journal.put("pull_request", _Opened(url=opened.url, draft=False))
    return opened.url


def _body(folder: RunFolder, frozen: FrozenRun, halt: LoopHalt) -> str:
    events = list(EventReader(folder).read())
    statuses: dict[str, TaskStatus] = {task.id: "claimed" for task in frozen.prd.tasks if task.done}
    statuses |= {event.task_id: event.status for event in events if isinstance(event, TaskChanged)}
    tasks = [TaskLine(id=t.id, title=t.title, status=statuses.get(t.id, "open")) for t in frozen.prd.tasks]
    # The halt has not been through `emit` yet, and the text is about to be published.
    clean = {name: redact(getattr(halt, name)) for name in ("goal", "detail", "last_summary")}
    return redact(render_markdown(halt.model_copy(update=clean), [*events, halt], tasks))


class _Refused(TreadleError):
    """Holds all that the program said."""

    said = ""


@dataclass(frozen=True)
class _Delivery:
    halt: LoopHalt
    cwd: Path

    async def publish(self) -> tuple[list[str], list[str]]:
        """Push the branch from the user's repository. Returns gh's flags for the repository and the base."""
        self._need_gh()
        remotes = (await self.run("git", "remote")).split()
        if "origin" not in remotes and len(remotes) != 1:
            raise self._failure(
                f"{self.cwd} has no remote named origin", "Add it: `git remote add origin URL`"
            )
        remote = "origin" if "origin" in remotes else remotes[0]
        ref = f"refs/heads/{self.halt.branch}"
        await self.run("git", "push", "--quiet", "--no-follow-tags", "--", remote, f"{ref}:{ref}")
        base = await self._base_branch(remote)
        if len(remotes) == 1:
            return [], base
        # Left to choose among remotes, gh might take one that lacks the branch.
        url = await self.run("git", "remote", "get-url", "--push", "--", remote)
        return ["--repo", _LOGIN.sub("", url.strip())], base

    async def _base_branch(self, remote: str) -> list[str]:
        """The branch that the run started from, where that is clearly not the default one."""
        query = ["--format=%(refname:lstrip=3)", f"--contains={self.halt.base_commit}"]
        names = (await self.run("git", "for-each-ref", *query, f"refs/remotes/{remote}/")).split()
        names = [name for name in names if not name.startswith("treadle/")]
        return ["--base", names[0]] if len(names) == 1 and names != ["HEAD"] else []

    async def locate(self, frozen: FrozenRun) -> tuple[list[str], list[str]]:
        """As `publish`, for a run that pushes to a URL by itself."""
        self._need_gh()
        url, base = frozen.origin.location, frozen.origin.base
        is_branch = base and await self.run("git", "ls-remote", "--", url, f"refs/heads/{base}")
        return ["--repo", _LOGIN.sub("", url)], ["--base", str(base)] if is_branch else []

    async def create(self, title: str, body: str, flags: list[str]) -> tuple[str, bool]:
        """The address, and whether it is new: an attempt that crashed may have opened it already."""
        flags = ["--head", self.halt.branch, "--title", title, "--body-file", "-", *flags]
        try:
            printed = await self.run("gh", "pr", "create", *flags, stdin=body)
        except _Refused as refusal:
            if "already exists" in refusal.said and (existing := _URL.search(refusal.said)):
                return existing[0], False
            raise
        if not (created := _URL.search(printed)):
            raise self._failure("`gh pr create` gave no address", "See whether `gh pr list` shows it")
        return created[0], True

    async def run(self, *argv: str, stdin: str = "") -> str:
        name = " ".join(argv[: 3 if argv[0] == "gh" else 2])
        timeout = _AFTER_KILL_SECONDS if self.halt.reason == Reason.KILLED else _TIMEOUT_SECONDS
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1"}
        try:
            done = await run_own(argv, cwd=self.cwd, env=env, stdin=stdin.encode(), timeout=timeout)
        except subprocess.TimeoutExpired:
            raise self._failure(f"`{name}` took more than {timeout} s", "Check the network") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            remedy = "Check `gh auth status` and that you may push to the repository"
            refusal = self._failure(f"`{name}` said: {one_line(redact(said), 400)}", remedy)
            refusal.said = said
            raise refusal
        return done.stdout.decode(errors="replace")

    def _need_gh(self) -> None:
        if shutil.which("gh") is None:
            raise self._failure(
                "gh is not on PATH", "Install it from https://cli.github.com, run `gh auth login`"
            )

    def _failure(self, cause: str, remedy: str) -> _Refused:
        return _Refused(
            f"The pull request could not be delivered: {cause.rstrip('.')}. The work is on {self.halt.branch}. "
            f"{remedy}, then run `treadle resume {self.halt.loop_id}`."
        )
