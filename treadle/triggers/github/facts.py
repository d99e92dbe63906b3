"""What one look finds, on GitHub and of the run, and what the watcher remembers between looks."""

import re
from datetime import datetime
from typing import Literal

from treadle.protocol.halts import Reason
from treadle.protocol.status import Status
from treadle.protocol.value import Value

# At the very start, so that a person who quotes a comment does not pass for the watcher.
_MARKER = re.compile(r"<!-- treadle:(\S+) -->")


def marked(key: str, text: str) -> str:
    return f"<!-- treadle:{key} -->\n{text}"


class Comment(Value):
    id: int
    kind: Literal["comment", "review", "line"] = "comment"
    """In a conversation, the text of a review, or on a line of the diff."""
    author: str
    body: str
    url: str = ""
    trusted: bool = False
    """Its author has write access."""
    by_this_login: bool = False
    thread: int | None = None
    """The first comment on the same line, which may be this one."""
    path: str = ""
    line: int | None = None
    hunk: str = ""

    @property
    def marker(self) -> str | None:
        """A stranger cannot forge one."""
        found = _MARKER.match(self.body) if self.trusted or self.by_this_login else None
        return found[1] if found else None

    @property
    def is_a_maintainers(self) -> bool:
        return self.trusted and self.marker is None


class Labelling(Value):
    """The last time that an issue was given the label."""

    id: int
    by: str
    time: datetime
    closed_since: bool = False
    renamed_since: bool = False


class Failure(Value):
    """Of a check in CI."""

    name: str
    said: str = ""
    job: int | None = None
    """Of GitHub Actions, which has its log."""


class Pull(Value):
    number: int
    state: Literal["open", "closed", "merged"] = "open"
    head: str
    conflicts: bool = False
    comments: tuple[Comment, ...] = ()
    failures: tuple[Failure, ...] = ()
    """Empty while any check is still going."""


class Outcome(Value):
    """Of a task."""

    done: bool
    changed: bool
    words: str


class Run(Value):
    status: Status
    halted_at: datetime | None = None
    resumed_by: frozenset[str] = frozenset()
    pull: int | None = None
    delivered: bool = False
    """Its last halt brought the pull request up to date, or found nothing to merge."""
    questions: tuple[str, ...] = ()
    outcomes: dict[str, Outcome] = {}
    """By the task's title."""
    room_for_notes: int = 0
    """In tokens."""

    @property
    def halt(self) -> Reason | None:
        return self.status.reason if self.status.state == "halted" else None

    @property
    def is_stuck(self) -> bool:
        """Words can get a run past these. A cap, a kill or an approval is for whoever runs the watcher."""
        return self.halt in (Reason.BLOCKED, Reason.NO_PROGRESS, Reason.DRIFT)

    @property
    def takes_replies(self) -> bool:
        return self.is_stuck or self.halt is Reason.ACCEPTED or self.status.state == "running"


class Request(Value):
    """One thing that a round is to deal with."""

    key: str
    kind: Literal["comment", "failure", "conflict"]
    by: str = ""
    task: str = ""
    """Its first line is the title. A conflict needs none: `ready` makes that the agent's next job."""
    subject: str = ""
    """What a reply calls it, in Markdown."""
    thread: int | None = None
    job: int | None = None

    @property
    def title(self) -> str:
        return self.task.partition("\n")[0]


class Order(Value):
    """A resume. It is stored before it is sent, and the run's log shows by its actor whether it arrived."""

    actor: str
    requests: tuple[Request, ...] = ()
    notes: tuple[str, ...] = ()
    ready: bool = False


class Case(Value):
    """One labelling of one issue, and all that came of it."""

    issue: int
    labelling: int
    by: str
    run_id: str
    started: bool = False
    ended: str = ""
    """Why nothing more is done for it."""
    filed: bool = False
    """It has ended, its run has halted, and the issue says so."""
    comment: int | None = None
    """The one that is kept up to date."""
    heard: int | None = None
    """While a reply is awaited, the last comment on the issue that is not one."""
    answered: frozenset[str] = frozenset()
    remark: str = ""
    order: Order | None = None
    orders: int = 0
    redeliveries: int = 0
    rounds: int = 0
    in_hand: tuple[Request, ...] = ()
    taken: frozenset[str] = frozenset()
    """The keys of the requests that have had a round."""
    said: frozenset[str] = frozenset()
    """The markers of the replies that were posted."""
    pushed: tuple[str, ...] = ()
