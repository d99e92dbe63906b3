import asyncio
from functools import partial

import pytest

from tests.checking import PYTEST, Run, prd_with
from tests.runs import frozen_folder
from tests.support import write_files
from treadle.checks.runner import run_checks
from treadle.prd.schema import Criterion, Task
from treadle.protocol.halts import Halt
from treadle.storage.event_log import EventReader
from treadle.storage.stop_marker import Stopped, clear_stop, request_stop

FILES = {"answer": "no\n"}
SECRET = "the-hidden-answer"


@pytest.fixture
def start(folder, tmp_path):
    return partial(Run.start, folder, tmp_path / "a repo")


@pytest.fixture
def tally(tmp_path):
    """A command that counts its runs in a file, and the sandbox settings that let it."""
    (tmp_path / "tally").mkdir()
    file = tmp_path / "tally/runs"
    return f"echo x >> {file}", {"write": [str(file.parent)]}, lambda: len(file.read_text().split())


def events(folder, kind):
    return [event for event in EventReader(folder).read() if event.event == kind]


def task(id, command):
    return Task(id=id, title=id, acceptance_criteria=[Criterion(name=f"{id}'s check", run=command)])


async def test_checks_run_on_the_commit_under_a_strict_shell(start, folder):
    run = await start(FILES, "grep yes answer", "false | cat", "false; true", "echo $TREADLE_PHASE")
    found = await run.after({"answer": "yes\n"})
    assert [check.passed for check in found.checks] == [True, False, False, True]
    assert found.checks[3].output == "check"
    assert [(e.name, e.passed) for e in events(folder, "acceptance_check")] == [
        (check.name, check.passed) for check in found.checks
    ]


async def test_a_check_past_its_time_limit_fails_and_says_so(start):
    run = await start(FILES, {"run": "sleep 600", "timeout": 0.2})
    (check,) = (await run.baseline()).checks
    assert (check.passed, check.exit_code) == (False, None)
    assert "0.2 s" in check.problem


async def test_long_output_is_trimmed_to_its_failure_and_its_end(start):
    run = await start(FILES, "seq 5000; echo 'ValueError: the cause'; seq 5000; echo summary; exit 1")
    (check,) = (await run.baseline()).checks
    assert len(check.output) <= 4000
    assert "ValueError: the cause" in check.output
    assert check.output.endswith("summary")


async def test_asking_again_repeats_no_check_and_no_event(start, folder, tally):
    count, sandbox, runs = tally
    run = await start(FILES, count, sandbox=sandbox, progress={"run": f"{count}; echo 1"})
    first, second = await asyncio.gather(*(run_checks(folder, run.base, iteration=1, key="k") for _ in "ab"))
    assert first == second
    assert runs() == 2
    assert len(events(folder, "acceptance_check")) == 1


@pytest.mark.parametrize("phase", ["check", "confirm"])
async def test_an_interrupted_inspection_goes_on_with_what_its_checks_built(start, folder, tmp_path, phase):
    (gate := tmp_path / "gate").mkdir()
    waits = f"touch {gate}/waiting; until test -e {gate}/open; do sleep 0.02; done; test -e built"
    run = await start(FILES, "touch built", waits, sandbox={"write": [str(gate)]})
    inspecting = partial(run_checks, folder, run.base, iteration=1, key="k", phase=phase)
    interrupted = asyncio.create_task(inspecting())
    while not (gate / "waiting").exists() and not interrupted.done():
        await asyncio.sleep(0.02)
    request_stop(folder, Halt(reason="killed"))
    with pytest.raises(Stopped):
        await interrupted
    clear_stop(folder)
    (gate / "open").touch()
    assert (await inspecting()).passed


async def test_a_failed_setup_stands_for_all_the_checks_and_is_tried_again(start, folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    run = await start(FILES, "true", setup=f"cat {outside}/ready", sandbox={"read": [str(outside)]})
    failed = await run_checks(folder, run.base, iteration=0, key="baseline")
    assert failed.setup_failed
    assert [(check.name, check.passed) for check in failed.checks] == [("setup", False)]
    (outside / "ready").touch()
    assert (await run_checks(folder, run.base, iteration=0, key="baseline")).passed


async def test_confirmation_has_a_fresh_setup_and_takes_no_number(start):
    wears_down = 'echo $TREADLE_PHASE; echo x >> made/uses; test "$(wc -l < made/uses)" = 1'
    run = await start(FILES, wears_down, setup="mkdir made; touch made/uses", progress={"run": "echo 1"})
    for _ in range(2):
        confirmed = await run.baseline(phase="confirm")
        assert (confirmed.passed, confirmed.checks[0].output, confirmed.number) == (True, "confirm", None)


async def test_tasks_that_share_a_command_share_one_run_of_it(start, tally):
    count, sandbox, runs = tally
    tasks = [task("a", count), task("b", "false"), task("c", count)]
    run = await start(FILES, "true", sandbox=sandbox, tasks=tasks)
    found = await run.after({"answer": "yes"}, tasks=tasks)
    assert [(c.task_id, c.name, c.passed) for c in found.checks[1:]] == [
        ("a", "a's check", True),
        ("b", "b's check", False),
        ("c", "c's check", True),
    ]
    assert runs() == 1


async def test_a_task_that_names_the_runs_command_is_answered_by_the_runs_check(start, tally):
    count, sandbox, runs = tally
    tasks = [task("a", count)]
    run = await start(FILES, {"run": count, "timeout": 900}, sandbox=sandbox, tasks=tasks)
    await run.baseline()
    found = await run.after({"answer": "yes"}, tasks=tasks)
    assert [(check.name, check.passed) for check in found.checks] == [("check 0", True), ("a's check", True)]
    assert runs() == 2


@pytest.mark.parametrize(("own", "builds"), [("grep yes answer", 1), ("grep yes built", 2)])
async def test_looking_back_at_a_task_runs_the_earlier_checks_only_if_it_needs_them(
    start, tally, own, builds
):
    count, sandbox, runs = tally
    tasks = [task("a", own)]
    run = await start(FILES, f"{count}; cp answer built", sandbox=sandbox, tasks=tasks)
    await run.baseline(tasks=tasks)
    assert (await run.after({"answer": "yes"}, tasks=tasks, phase="confirm")).passed
    assert runs() == 1 + builds


@pytest.mark.parametrize(
    ("command", "number", "problem"),
    [
        ("echo counting; echo 1,234; echo; echo 'a warning' >&2", 1234, ""),
        ("grep -c TODO answer", 0, ""),
        ("grep TODO answer | wc -l", 0, ""),
        ("cat missing | wc -l", None, "exited with 1"),
        ("echo nan", None, "finite number"),
    ],
)
async def test_the_progress_number_is_the_last_line_of_a_command_that_worked(start, command, number, problem):
    found = await (await start(FILES, "true", progress={"run": command})).baseline()
    assert found.number == number
    assert problem in found.number_problem
    assert bool(problem) == bool(found.number_problem)


async def test_the_progress_number_is_the_median_of_its_samples(start):
    progress = {"run": "head -1 samples; tail -n +2 samples > rest; mv rest samples", "samples": 3}
    run = await start({"samples": "900\n1\n7\n"}, "true", progress=progress)
    assert (await run.baseline()).number == 7


async def test_nothing_of_a_holdout_reaches_results_events_or_other_checks(start, folder, tmp_path):
    write_files(tmp_path / "hidden", {"test_x.py": f"def test_it():\n    assert '{SECRET}' == ''\n"})
    places = '. made "$HOME" "$TMPDIR"'
    spills = f'for to in {places}; do cp "$TREADLE_HOLDOUT"/*.py $to; done; {PYTEST} "$TREADLE_HOLDOUT"'
    searches = f'echo "holdout=$TREADLE_HOLDOUT"; grep -rhs hidden-ans {places} || true'
    holdout = {"run": spills, "holdout": str(tmp_path / "hidden")}
    run = await start(FILES, holdout, searches, setup="mkdir made; touch made/x")
    for found in (await run.baseline(), await run.after({"answer": "yes"})):
        hidden, search = found.checks
        assert (hidden.passed, hidden.holdout, hidden.output, hidden.problem) == (False, True, "", "")
        assert hidden.tests.failed == 1
        assert search.output == "holdout="
    assert SECRET not in folder.events.read_text()
    assert SECRET in (folder.iteration(1) / "holdouts.log").read_text()


async def test_a_holdout_is_frozen_until_an_amendment_which_gets_a_new_census(start, folder, tmp_path):
    write_files(tmp_path / "hidden", {"test_x.py": "def test_old():\n    assert False\n"})
    holdout = {"run": f'{PYTEST} "$TREADLE_HOLDOUT"', "holdout": str(tmp_path / "hidden")}
    run = await start(FILES, holdout)
    write_files(tmp_path / "hidden", {"test_x.py": "def test_new():\n    pass\n"})
    assert not (await run.baseline()).passed
    await frozen_folder(folder, tmp_path / "a repo", prd_with(holdout))
    assert (await run.after({"answer": "yes"})).passed


async def test_a_run_warns_of_a_holdout_that_is_committed(start, folder, tmp_path):
    run = await start({"hidden/cases": SECRET}, {"run": "false", "holdout": str(tmp_path / "a repo/hidden")})
    await run.baseline()
    (notice,) = events(folder, "notice")
    assert "the agent can read it" in notice.text


async def test_the_confirmation_tells_of_a_lock_file_that_a_changed_manifest_left_stale(start, folder):
    run = await start({"package.json": "{}", "yarn.lock": ""}, "true", setup="cp package.json yarn.lock")
    await run.baseline(phase="confirm")
    assert events(folder, "notice") == []
    await run.after({"package.json": "{ }"}, phase="confirm")
    assert "had to rewrite yarn.lock" in events(folder, "notice")[0].text
