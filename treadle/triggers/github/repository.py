"""Reading a repository's issues and pull requests, and commenting on them. Nothing merges or approves."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

from treadle.client.sentence import Issue
from treadle.errors import TreadleError, warn_once
from treadle.git.command import complaint
from treadle.git.gh import gh
from treadle.protocol.value import Value
from treadle.triggers.github.api import Api, Forbidden, Gone, RateLimited
from treadle.triggers.github.facts import Comment, Failure, Labelling, Pull

# REST does not say when a body was edited.
_TEXT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { title body lastEditedAt } }
}"""
_STRANGER_SECONDS = 300
_FAILED = ("failure", "timed_out", "error")


class Listed(Value):
    number: int
    updated_at: datetime
    comments: int


class Repository:
    def __init__(self, url: str, default_branch: str, label: str) -> None:
        address = urlsplit(url)
        self.host, self.name = address.netloc, address.path.strip("/")
        self.default_branch, self.api = default_branch, Api(self.host)
        self._label, self._path, self._login = label, f"repos/{self.name}", ""
        self._writers: set[str] = set()
        self._strangers: dict[str, float] = {}

    @classmethod
    async def of(cls, checkout: Path, url: str | None, label: str) -> Self:
        """With no `url`, that of the checkout's only remote."""
        fields = "url,defaultBranchRef,viewerPermission"
        done = await gh("repo", "view", "--json", fields, *(["--", url] if url else []), cwd=checkout)
        if done.returncode:
            raise TreadleError(f"gh cannot read the repository: {complaint(done)}\nSee `gh auth status`.")
        found = json.loads(done.stdout)
        self = cls(found["url"], (found["defaultBranchRef"] or {}).get("name", ""), label)
        self._login = (await self.api.ask("query { viewer { login } }"))["viewer"]["login"]
        if found["viewerPermission"] in ("READ", "TRIAGE"):
            raise TreadleError(f"{self._login} cannot push to {self.name}. Sign in as someone who can.")
        return self

    async def labelled(self) -> list[Listed]:
        """The open ones, oldest first. It opens a look, so who may write is asked anew."""
        self._writers.clear()
        query = {"labels": self._label, "state": "open", "sort": "created", "direction": "asc"}
        found = await self.api.all(f"{self._path}/issues", **query)
        return [Listed.model_validate(issue) for issue in found if "pull_request" not in issue]

    async def why_unlisted(self, number: int) -> str:
        """Empty where it only slipped between two pages, or the list lags behind."""
        try:
            issue = await self.api.get(f"{self._path}/issues/{number}")
        except Gone:
            return "The issue is gone."
        if not issue["repository_url"].casefold().endswith(self._path.casefold()):
            return "The issue was moved."
        if issue["state"] != "open":
            return "The issue was closed."
        return "" if any(map(self._is_the_label, issue["labels"])) else "The label was taken off."

    async def labelling(self, number: int) -> Labelling | None:
        events = await self.api.all(f"{self._path}/issues/{number}/events")
        for index, event in reversed(list(enumerate(events))):
            if event["event"] in ("labeled", "unlabeled") and self._is_the_label(event["label"]):
                since = {later["event"] for later in events[index:]}
                found = Labelling(id=event["id"], by=_login(event["actor"]), time=event["created_at"])
                found = found.but(closed_since="closed" in since, renamed_since="renamed" in since)
                return found if event["event"] == "labeled" else None
        return None

    async def text(self, number: int) -> tuple[Issue, datetime | None]:
        """And when its body was last edited."""
        owner, name = self.name.split("/")
        found = (await self.api.ask(_TEXT, owner=owner, name=name, number=number))["repository"]["issue"]
        edited = found["lastEditedAt"] and datetime.fromisoformat(found["lastEditedAt"])
        return Issue(number=number, title=found["title"], body=found["body"]), edited

    async def may_write(self, login: str) -> bool:
        if login and login not in self._writers and self._strangers.get(login, 0) < time.monotonic():
            permission = "none"
            with suppress(Gone):
                found = await self.api.get(f"{self._path}/collaborators/{quote(login)}/permission")
                permission = found["permission"]
            if permission in ("admin", "write"):
                self._writers.add(login)
            else:
                self._strangers[login] = time.monotonic() + _STRANGER_SECONDS
        return login in self._writers

    async def comments(self, number: int) -> tuple[Comment, ...]:
        return tuple(
            [await self._comment(c) for c in await self.api.all(f"{self._path}/issues/{number}/comments")]
        )

    async def pull(self, number: int) -> Pull:
        path = f"{self._path}/pulls/{number}"
        found = await self.api.get(path)
        pull = Pull(number=number, head=found["head"]["sha"], conflicts=found["mergeable"] is False)
        if found["state"] != "open":
            return pull.but(state="merged" if found["merged"] else "closed")
        # Reviews first, so that one which is submitted between the two reads is not taken in part.
        reviews = [one for one in await self.api.all(f"{path}/reviews") if one["state"] != "PENDING"]
        submitted = {None, *(review["id"] for review in reviews)}
        comments = [
            (await self._comment(review)).but(kind="review")
            for review in reviews
            if review["state"] in ("CHANGES_REQUESTED", "COMMENTED") and review["body"]
        ]
        for one in await self.api.all(f"{path}/comments"):
            # A shared login sees the drafts of its own review.
            if one["pull_request_review_id"] in submitted:
                place = {"path": one["path"], "line": one.get("line"), "hunk": one["diff_hunk"]}
                thread = one.get("in_reply_to_id") or one["id"]
                comments.append((await self._comment(one)).but(kind="line", thread=thread, **place))
        comments += await self.comments(number)
        return pull.but(comments=tuple(comments), failures=await self._failures(pull.head))

    async def log(self, job: int) -> str:
        """Empty where it has expired, or the token may not read it."""
        try:
            return await self.api.text(f"{self._path}/actions/jobs/{job}/logs")
        except RateLimited:
            raise
        except TreadleError:
            return ""

    async def post(self, number: int, body: str, thread: int | None = None) -> int:
        where = f"pulls/{number}/comments/{thread}/replies" if thread else f"issues/{number}/comments"
        return int((await self.api.send("POST", f"{self._path}/{where}", body=body))["id"])

    async def edit(self, comment: int, body: str) -> None:
        await self.api.send("PATCH", f"{self._path}/issues/comments/{comment}", body=body)

    async def _failures(self, commit: str) -> tuple[Failure, ...]:
        runs = await self._results(f"{commit}/check-runs", "check_runs")
        statuses = await self._results(f"{commit}/status", "statuses")
        if any(run["status"] != "completed" for run in runs):
            return ()
        failures = [
            Failure(
                name=run["name"],
                said=_joined([run["output"][part] for part in ("title", "summary", "text")]),
                job=run["id"] if (run["app"] or {}).get("slug") == "github-actions" else None,
            )
            for run in runs
            if run["conclusion"] in _FAILED
        ]
        failed = (status for status in statuses if status["state"] in _FAILED)
        return (*failures, *(Failure(name=one["context"], said=one["description"] or "") for one in failed))

    async def _results(self, path: str, kind: str) -> list[Any]:
        """Each kind takes a permission of its own, and a review must be answered without it."""
        try:
            return await self.api.all(f"{self._path}/commits/{path}", kind)
        except Forbidden:
            warn_once(
                f"gh may not read the {kind.replace('_', ' ')} of {self.name}, so those that fail are not "
                "followed up. Check `gh auth status`."
            )
            return []

    async def _comment(self, found: dict[str, Any]) -> Comment:
        author = _login(found["user"])
        return Comment(
            id=found["id"],
            author=author,
            body=found.get("body") or "",
            url=found["html_url"],
            trusted=await self.may_write(author),
            by_this_login=author.removesuffix("[bot]") == self._login.removesuffix("[bot]"),
        )

    def _is_the_label(self, label: dict[str, Any] | str) -> bool:
        return (label if isinstance(label, str) else label["name"]).casefold() == self._label.casefold()


def _login(user: dict[str, Any] | None) -> str:
    """Empty for an account that was deleted."""
    return user["login"] if user else ""


def _joined(parts: Sequence[str | None]) -> str:
    return "\n".join(filter(None, parts))
