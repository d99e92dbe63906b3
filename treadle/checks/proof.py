"""Proves that a test writer's checks fail before the work: twice, and for want of the feature."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from treadle.checks.idle_tests import fault_in_the_command, names_its_failures, names_of_tests, only_look
from treadle.checks.protection.command_tree import CommandTree, command_tree_of, reading_text
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.rules import is_test
from treadle.checks.red import fault_in_the_failure
from treadle.checks.runner import try_written
from treadle.checks.written_tests import added_by
from treadle.core.results import CheckResult
from treadle.git.store import Store
from treadle.prd.criteria import name_from
from treadle.prd.schema import Criterion, Prd, Task
from treadle.protocol.text import plain
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import journal_of

MOST_CHECKS = 5
_FAILURES_NEEDED = 2


class Proof(Value):
    fault: str = ""
    """Why the tests are not taken, in a sentence for their writer."""
    results: tuple[CheckResult, ...] = ()
    criteria: tuple[Criterion, ...] = ()
    """Those that were proved. Beside one that runs tests, a linter or a look at a file is just left out."""
    tests: tuple[str, ...] = ()
    """Those that failed, or where they could not be loaded, those that were added."""
    defines: tuple[str, ...] = ()


def criteria_from(commands: Sequence[str], prd: Prd) -> tuple[Criterion, ...]:
    """A model gives the commands alone. Time limits and reports are those of the user's own checks."""
    timeout = max(criterion.timeout for criterion in prd.acceptance_criteria)

    def criterion_for(command: str) -> Criterion:
        for own in prd.acceptance_criteria:
            if own.run == command and not own.holdout:
                return own.but(name=name_from(command))
        reports = [own.junit for own in prd.acceptance_criteria if own.junit and not own.holdout]
        junit = next((path for path in reports if posixpath.basename(path) in command), None)
        return Criterion(name=name_from(command), run=command, timeout=timeout, junit=junit)

    return tuple(map(criterion_for, dict.fromkeys(commands)))


@dataclass(frozen=True)
class Prover:
    folder: RunFolder
    iteration: int
    task: Task
    """With the checks to prove."""
    commit: str
    """Adds the tests."""
    summary: str
    failing_before: Collection[str]
    """Tests that fail without them."""

    async def prove(self) -> Proof:
        added = await added_by(Store(self.folder), self.commit)
        if len(self.task.acceptance_criteria) > MOST_CHECKS:
            return Proof(fault=f"There are more than {MOST_CHECKS} checks. One command can run many tests.")
        texts = {path: b"".join(lines).decode(errors="replace") for path, lines in added.items()}
        if only_look(texts):
            return Proof(fault="The tests only look for files or words. A test must run the project's code.")
        commands = {one: await self._commands_of(one) for one in self.task.acceptance_criteria}
        faults = {one: await self._fault_in_the_form(one, commands[one], added) for one in commands}
        if not (criteria := tuple(one for one in commands if not faults[one])):
            return Proof(fault=" ".join(f"The check `{one.name}` {fault}." for one, fault in faults.items()))
        results: list[CheckResult] = []
        for position, criterion in enumerate(criteria):
            for turn in range(_FAILURES_NEEDED):
                run = partial(self._run, criterion, commands[criterion], turn)
                proof = await journal_of(self.folder, self.iteration).once(
                    f"proof/{position}/{turn}", Proof, run
                )
                if proof.fault:
                    return proof.but(fault=f"The check `{criterion.name}` {proof.fault}.")
            results += proof.results
        ran = (result for result in results if result.tests is None or result.tests.failed)
        failed = [test for result in ran for test in result.failures if test not in self.failing_before]
        defines = tuple(name for text in texts.values() for name in names_of_tests(plain(text)))
        return Proof(
            results=tuple(results),
            criteria=criteria,
            tests=tuple(dict.fromkeys(failed or defines)),
            defines=defines,
        )

    async def _text(self) -> str:
        store = Store(self.folder)
        changes = await store.changes(f"{self.commit}^", self.commit)
        return b"\n".join([await store.content(change.new) for change in changes]).decode(errors="replace")

    async def _commands_of(self, criterion: Criterion) -> CommandTree:
        store, workdir = Store(self.folder), frozen_run(self.folder).prd.workdir
        read = reading_text(partial(store.read, self.commit))
        return await command_tree_of(criterion.run, await store.entries(self.commit), read, workdir=workdir)

    async def _fault_in_the_form(
        self, criterion: Criterion, commands: CommandTree, files: Collection[str]
    ) -> str:
        own = [one.run for one in frozen_run(self.folder).prd.acceptance_criteria]
        rules = (await protection_of(self.folder)).rules
        # What a check runs as its judge is protected, and a model must not lock the source away.
        judges = await Store(self.folder).entries_at(self.commit, commands.judges)
        source = [p for p in judges if p.endswith(".py") and not (is_test(p) or rules.protects(p))]
        locked = f"runs {source[0]}, which is not a test" if source else ""
        return fault_in_the_command(criterion.run, files, own) or locked

    async def _run(self, criterion: Criterion, commands: CommandTree, turn: int) -> Proof:
        result, check_run = await try_written(self.folder, self.commit, criterion, self.iteration, turn)
        results = (result.but(task_id=self.task.id),)
        if check_run is None:
            return Proof(fault="cannot run, because `setup` fails", results=results)
        failures, loaded = check_run.census.failures, frozen_run(self.folder).loaded
        fault = fault_in_the_failure(
            result.exit_code,
            check_run.finished.output,
            failures,
            by_a_runner=any(map(names_its_failures, commands.calls)),
            task=" ".join([loaded.prd.goal, loaded.body, self.task.title, self.task.description]),
            summary=self.summary,
            tests=await self._text(),
        )
        if not fault and result.failures and set(result.failures) <= set(self.failing_before):
            fault = "fails only in tests that failed before yours were added"
        if turn and result.exit_code == 0:
            fault = "failed once and then passed, so it is flaky"
        return Proof(fault=fault, results=results)
