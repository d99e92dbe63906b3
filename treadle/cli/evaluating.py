"""What `eval` does: check, say the cap, follow the evaluation, and hand over its result."""

import asyncio
import os
import sys
from functools import partial
from pathlib import Path

from treadle.cli.eval_view import EvaluationView
from treadle.cli.hang_up import outlive_the_terminal
from treadle.cli.interrupts import on_interrupt
from treadle.cli.session import with_control
from treadle.client.control import Control
from treadle.client.kill_switch import local_actor, stop_here
from treadle.errors import TreadleError
from treadle.evaluation.evaluation import Asked, Evaluation
from treadle.evaluation.mining.tasks import Why
from treadle.evaluation.results import Result
from treadle.host.ownership import worker_log
from treadle.protocol.halts import Halt, Reason
from treadle.storage.files import replace_file

_NO_TASKS_EXIT_CODE = 1


def evaluate(asked: Asked, *, output: Path | None, save_to: Path | None, as_json: bool) -> int:
    for file in filter(None, (output, save_to)):
        if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            raise TreadleError(f"Cannot write {file}. Name a file in a folder that exists.")
    evaluation = asyncio.run(Evaluation.of(asked, Path.cwd()))
    outlive_the_terminal(worker_log(f"eval-{evaluation.folder.path.name}"))
    view = EvaluationView(evaluation, as_json=as_json)

    async def go(control: Control) -> Result:
        async with evaluation.alone():
            on_interrupt(partial(_stop, evaluation), view.close)
            with view:
                return await evaluation.run(control, view.say, view.show)

    result = with_control(go)
    if result.runs:
        from treadle.web.evaluation import render_evaluation

        page = (output or evaluation.folder.page).absolute()
        page.write_text(render_evaluation(result), encoding="utf-8")
        result = result.but(page=str(page))
    view.sum_up(result)
    if not (result.tasks or result.reason):
        print(f"error: Found no task in these commits. {_remedy(result)}", file=sys.stderr)
        return _NO_TASKS_EXIT_CODE
    # A worse result must not become the measure of the next one.
    replaces_a_better = (
        result.exit_code and save_to and asked.against and save_to.resolve() == asked.against.resolve()
    )
    if save_to and (result.reason or replaces_a_better):
        print(f"warning: {save_to} is left as it was.", file=sys.stderr)
    elif save_to:
        replace_file(save_to, f"{result.but(page=None).model_dump_json(indent=1)}\n".encode())
    return result.exit_code


def _remedy(result: Result) -> str:
    if any(group.why in (Why.SETUP_FAILS, Why.DOES_NOT_PASS) for group in result.unused):
        return "If `setup` or the checks are at fault, put the right ones in treadle.yaml."
    return "Look further back with --commits."


def _stop(evaluation: Evaluation, why: str) -> None:
    evaluation.stop(Halt(reason=Reason.KILLED, detail=why))
    for one in evaluation.runner.at_work if evaluation.runner else ():
        stop_here(one.folder, why, local_actor())
