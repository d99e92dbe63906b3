"""What an agent says at the end of an iteration. It is a claim: only the checks decide."""

from typing import Literal

from pydantic import ConfigDict

from treadle.protocol.value import Value


class Choice(Value):
    """A decision worth keeping. A later one on the same topic supersedes it."""

    topic: str
    decision: str


class AskedChange(Value):
    """An existing test file whose expectation the task changes."""

    path: str
    why: str


class Lesson(Value):
    """For the runs to come, with the file that it rests on."""

    fact: str = ""
    file: str = ""


class PlannedTask(Value):
    # All that a model may say of a task. Its agent and its checks are not among them.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    title: str = ""
    description: str = ""
    depends_on: tuple[str, ...] = ()


class Handoff(Value):
    status: Literal["done", "continue", "blocked"] = "continue"
    summary: str = ""
    failed: str = ""
    next: str = ""
    questions: tuple[str, ...] = ()
    decisions: tuple[Choice, ...] = ()
    test_changes: tuple[AskedChange, ...] = ()
    tasks: tuple[PlannedTask, ...] = ()
    assumptions: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    dispute: str = ""
    remember: tuple[Lesson, ...] = ()
    forget: tuple[int, ...] = ()
    """The numbers of remembered facts that proved wrong."""
