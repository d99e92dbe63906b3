"""What a run's planner and test writers have added to its PRD, and what that shows of each task."""

from treadle.protocol.value import Value


class WrittenTests(Value):
    """A test writer's answer for one task. With no `commit`, the task has none, and `summary` says why."""

    summary: str
    author: str = ""
    commit: str = ""
    """Adds the tests to its parent. The task's checks fail on it."""
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """The first few that failed there."""
    defines: tuple[str, ...] = ()
    """The names of the tests, as their files spell them."""
    green: str = ""
    """The commit that brought them to the branch."""
    dispute: str = ""
    """The coder's, once a second test writer has answered it."""
    revises: "WrittenTests | None" = None
    """What was disputed, where the answer changed it."""

    @property
    def pending(self) -> bool:
        """They stay off the branch until they pass, so that they fail no other task's work."""
        return bool(self.commit) and not self.green


class Preparation(Value):
    planned: bool = False
    assumptions: tuple[str, ...] = ()
    tests: dict[str, WrittenTests] = {}
    """By task."""
    parts: dict[str, tuple[str, ...]] = {}
    """The smaller tasks that a stalled one was split into. It closes with the last."""


class Evidence(Value):
    """Why one can believe that a closed task is done."""

    task_id: str
    checks: tuple[str, ...] = ()
    """None for a task that is only claimed."""
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    author: str = ""
    """The agent that wrote the tests. Empty where the checks are the user's."""
    red: str | None = None
    green: str | None = None
    why_untested: str = ""
