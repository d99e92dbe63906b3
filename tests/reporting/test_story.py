from tests.fakes import history as h
from treadle.core.plan import TaskLine
from treadle.protocol import events as ev
from treadle.protocol.events import TestCounts
from treadle.protocol.halts import Reason
from treadle.protocol.standing import CheckMark
from treadle.protocol.status import Status
from treadle.reporting.story import tell


def test_failing_criteria_come_first_with_their_cause():
    marks = (CheckMark(name="types", passed=True), CheckMark(name="pytest -q", passed=False))
    failed = h.check(passed=False, tests=TestCounts(passed=7, failed=2, skipped=1))
    story = tell(h.halt(Reason.NO_PROGRESS, checks=marks), [h.baseline(), failed])
    assert [(c.name, c.passed_at_start, c.remark) for c in story.criteria] == [
        ("pytest -q", False, "7 of 9 tests passed, 1 skipped"),
        ("types", None, ""),
    ]


def test_a_check_of_work_that_was_taken_back_says_nothing_of_the_branch():
    events = [
        h.check(1),
        h.completed(1),
        h.check(2, passed=False, exit_code=1),
        h.completed(2, result="reverted"),
    ]
    (criterion,) = tell(h.halt(), events).criteria
    assert (criterion.passed, criterion.remark) == (True, "")


def test_a_status_that_was_cut_for_the_memo_loses_no_criterion():
    marks = tuple(CheckMark(name=f"check {n} " + "x" * 200, passed=n < 39) for n in range(40))
    halt = h.halt(Reason.COST_CAP, checks=marks)
    assert tell(halt.for_memo(), [halt]).checks_line == "39 of 40"


def test_tasks_that_need_a_person_come_first_with_the_reason():
    tasks = [TaskLine(id="a", title="A", status="verified"), TaskLine(id="b", title="B", status="set_aside")]
    aside = ev.TaskChanged(iter=1, task_id="b", title="B", status="set_aside", why="No key.")
    story = tell(h.halt(), [aside], tasks)
    assert story.tasks_line == "1 set aside, 1 verified"
    assert story.tasks["set_aside"][0].why == "No key."


def test_an_unfinished_iteration_is_at_work_only_while_the_run_is():
    events = [ev.IterStarted(iter=1, agent="x"), ev.Step(iter=1, text="pytest -q")]
    for state, word in [("running", "working"), ("orphaned", "cut short"), ("halted", "cut short")]:
        story = tell(Status(loop_id="r", state=state), events)
        assert story.result_of(story.iterations[0])[0] == word


def test_a_resumed_run_keeps_its_earlier_halt_as_history_only():
    events = [*h.whole_run(1, Reason.COST_CAP), ev.LoopResumed(actor="ann", changes=("max_cost_usd 20",))]
    story = tell(Status(loop_id="test-run"), events)
    assert (story.halted, story.diff) == (False, None)
    assert [entry.text for entry in story.happenings] == ["Out of money", "Resumed by ann: max_cost_usd 20"]


def test_the_measure_is_told_from_where_a_new_prd_changed_it():
    rows = h.baseline(900).but(progress_run="rows", direction="up")
    seconds = h.baseline(9).but(progress_run="seconds", direction="down")
    done = [h.completed(n, progress_metric=mark) for n, mark in enumerate((950, 8, 7), 1)]
    story = tell(h.halt(), [rows, done[0], seconds, done[1], seconds.but(progress_metric=8), done[2]])
    assert story.marks == {1: 9, 2: 8, 3: 7} and story.lower_is_better
