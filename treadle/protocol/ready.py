"""What a run knows of its ready branch: the clean history that people merge."""

import re

from treadle.protocol.value import Value


class Author(Value):
    """From the git settings of whoever asks."""

    name: str
    email: str


class ReadyRequest(Value):
    onto: str | None = None
    """A ref or a commit. The default is the run's base branch."""
    squash: bool = False
    pull_request: bool = False
    closes: int | None = None
    """The issue that merging the pull request closes."""
    author: Author | None = None
    sign: bool = False


class Earlier(Value):
    """How things stood before a merge, which is given up if its conflicts are outdated."""

    base: str
    shipped: str


class ReadyBranch(Value):
    wanted: ReadyRequest | None = None
    """It lasts through any halt, until the branch is written."""
    onto: str = ""
    """What the last `ready` built on, or else the base branch. Empty where the run knows of none."""
    left: tuple[str, ...] = ()
    """Earlier bases that the present one does not descend from."""
    earlier: Earlier | None = None

    commit: str = ""
    """The tip, as last written or adopted."""
    base: str = ""
    head: str = ""
    """The run's base and head when it was written."""
    shared: bool = False
    """People have committed to it, so it is only ever added to."""
    shipped: str = ""
    """The last of the run's heads whose work has reached the base."""


def ready_branch_of(branch: str) -> str:
    return f"{branch}-ready"


def short_name(ref: str) -> str:
    if ref == "HEAD":
        return "the default branch"
    if re.fullmatch(r"[0-9a-f]{40,64}", ref):
        return ref[:8]
    return ref.split("/", 2)[-1] if ref.startswith("refs/") else ref
