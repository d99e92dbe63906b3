"""Planning and test-writing: whose turn a task needs next, and how their answers join the PRD."""

from collections.abc import Container
from typing import Literal

from treadle.prd.schema import Criterion, LoadedPrd, Task
from treadle.protocol.keys import RoleName
from treadle.protocol.preparation import Evidence, Preparation, WrittenTests
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.text import one_line
from treadle.protocol.value import Value

_NAMED = 10


class Addition(Value):
    """What one landing adds to the frozen PRD. Adding it twice does no more."""

    tasks: tuple[Task, ...] = ()
    """Each takes the place of the task with its id, or else comes last, so that no task's index moves."""
    preparation: Preparation = Preparation()

    def to(self, loaded: LoadedPrd) -> LoadedPrd:
        old, new = loaded.preparation, self.preparation
        preparation = Preparation(
            planned=old.planned or new.planned,
            assumptions=tuple(dict.fromkeys([*old.assumptions, *new.assumptions])),
            tests=old.tests | new.tests,
            parts=old.parts | new.parts,
        )
        tasks = {task.id: task for task in (*loaded.prd.tasks, *self.tasks)}
        added = (*loaded.added, *list(tasks)[len(loaded.prd.tasks) :])
        return loaded.but(
            prd=loaded.prd.but(tasks=tuple(tasks.values())), added=added, preparation=preparation
        )


def is_unplanned(loaded: LoadedPrd) -> bool:
    """A PRD's own tasks take the place of a plan. Follow-ups do not."""
    has_tasks = len(loaded.prd.tasks) > len(loaded.added)
    return bool(loaded.prd.plan) and not (loaded.preparation.planned or has_tasks)


def role_due(loaded: LoadedPrd, standing: Standing, index: int) -> RoleName:
    """The role that opens the task's next iteration."""
    prd, effort = loaded.prd, standing.effort(index)
    if index == FINISH:
        return "plan" if standing.unplanned else "work"
    if effort.to_split and prd.plan:
        return "plan"
    task = prd.tasks[index]
    untried = prd.test_first and not task.acceptance_criteria and task.id not in loaded.preparation.tests
    return "test" if untried or (effort.dispute and pending_tests(loaded, task)) else "work"


def pending_tests(loaded: LoadedPrd, task: Task | None) -> WrittenTests | None:
    written = loaded.preparation.tests.get(task.id) if task else None
    return written if written and written.pending else None


def is_model_tested(loaded: LoadedPrd, task: Task | None) -> bool:
    return bool(task and task.acceptance_criteria and task.id in loaded.preparation.tests)


def landed_tests(loaded: LoadedPrd, task: Task | None, commit: str) -> Addition | None:
    """A task that was split has the tests of its last part."""
    if not (task and is_model_tested(loaded, task)):
        return None
    index, written = whole_of(loaded, task), loaded.preparation.tests[task.id].but(green=commit)
    sharing = [task] if index is None else [task, loaded.prd.tasks[index]]
    return Addition(preparation=Preparation(tests={one.id: written for one in sharing}))


def unrevised(loaded: LoadedPrd, task_ids: Container[str | None]) -> Addition:
    """These tasks' tests as they were first written, once a person has denied the revision."""
    tests = {
        name: written.revises.but(green=written.green, dispute=written.dispute)
        for name, written in loaded.preparation.tests.items()
        if written.revises and name in task_ids
    }
    return Addition(preparation=Preparation(tests=tests))


def may_split(loaded: LoadedPrd, task: Task | None) -> bool:
    """Once: neither a task that was split nor its parts are split again."""
    split = {name for whole, parts in loaded.preparation.parts.items() for name in (whole, *parts)}
    return bool(loaded.prd.plan) and task is not None and task.id not in split


def whole_of(loaded: LoadedPrd, task: Task | None) -> int | None:
    """The index of the task that closes with this one."""
    wholes = [whole for whole, parts in loaded.preparation.parts.items() if task and parts[-1] == task.id]
    return next((n for n, other in enumerate(loaded.prd.tasks) if other.id in wholes), None)


def split(loaded: LoadedPrd, whole: Task, parts: tuple[Task, ...], assumptions: tuple[str, ...]) -> Addition:
    """The last part waits for the others, and inherits the checks."""
    shared = whole.model_dump(include={"priority", "group", "stage"})
    shared |= {"agent": whole.agent, "attempts": whole.attempts}
    *others, last = (part.but(**shared) for part in parts)
    last = last.but(
        depends_on=tuple(part.id for part in others), acceptance_criteria=whole.acceptance_criteria
    )
    written = loaded.preparation.tests.get(whole.id)
    preparation = Preparation(
        assumptions=assumptions,
        tests={last.id: written} if written else {},
        parts={whole.id: tuple(part.id for part in parts)},
    )
    waiting = whole.but(depends_on=(*whole.depends_on, last.id))
    return Addition(tasks=(waiting, *others, last), preparation=preparation)


def carried_over(old: LoadedPrd, new: LoadedPrd) -> LoadedPrd:
    """In an amended PRD, a task keeps its written tests unless it gets another title, or checks."""
    before, olds = old.preparation, {task.id: task for task in old.prd.tasks}
    stays = {task.id: task for task in new.prd.tasks if task.id in olds and olds[task.id].title == task.title}
    parts = {whole: names for whole, names in before.parts.items() if {whole, *names} <= stays.keys()}
    orphans = {name for whole, names in before.parts.items() if whole not in parts for name in names}
    heirs = {names[-1]: whole for whole, names in parts.items()}

    def own_checks(name: str) -> tuple[Criterion, ...]:
        """A last part's are those of its whole, and what a test writer gave is not the user's."""
        source = heirs.get(name, name)
        checks = stays[source].acceptance_criteria
        return () if source in before.tests and checks == olds[source].acceptance_criteria else checks

    tests = {
        name: one
        for name, one in before.tests.items()
        if name in stays.keys() - orphans and not own_checks(name)
    }

    def carried(task: Task) -> Task:
        if task.id in stays:
            checks = olds[task.id].acceptance_criteria if task.id in tests else own_checks(task.id)
            task = task.but(acceptance_criteria=checks)
        return task.but(depends_on=tuple(dict.fromkeys([*task.depends_on, *parts.get(task.id, ())[-1:]])))

    tasks = tuple(carried(task) for task in new.prd.tasks if task.id not in orphans)
    added = tuple(name for name in new.added if name not in orphans)
    return new.but(
        prd=new.prd.but(tasks=tasks), added=added, preparation=before.but(tests=tests, parts=parts)
    )


def checks_by(loaded: LoadedPrd, task: Task) -> Literal["user", "model"] | None:
    return "model" if is_model_tested(loaded, task) else "user" if task.acceptance_criteria else None


def evidence_for(loaded: LoadedPrd, task: Task, commit: str) -> Evidence:
    """Of a task that closed at `commit`."""
    written = loaded.preparation.tests.get(task.id)
    if not task.acceptance_criteria:
        return Evidence(task_id=task.id, why_untested=one_line(written.summary, 300) if written else "")
    checks = tuple(criterion.name for criterion in task.acceptance_criteria[:_NAMED])
    if written is None:
        return Evidence(task_id=task.id, checks=checks, green=commit)
    return Evidence(
        task_id=task.id,
        checks=checks,
        files=tuple(one_line(path) for path in written.files[:_NAMED]),
        tests=written.tests,
        author=written.author,
        red=written.commit,
        green=written.green or commit,
    )
