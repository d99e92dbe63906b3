import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.judging import attempt, baseline, found, prd_of
from treadle.core import acceptance
from treadle.core.judge import judge
from treadle.core.ladder import agent_for
from treadle.core.results import CheckResult
from treadle.protocol.ending import How

TASKS = [{"id": name, "title": name} for name in "ab"]
LADDER = {"agents": [{"model": "better"}, {"model": "best"}]}


def play(prd, start, *inspections, doing=None):
    standing, results = baseline(prd, start), []
    for inspection in inspections:
        verdict = judge(prd, standing, doing or attempt(), inspection)
        standing, results = verdict.standing, [*results, verdict.result]
    return standing, results


@pytest.mark.parametrize(
    ("best", "counts", "drifts"),
    [
        (100, [89, 89], True),
        (100, [90, 90], False),
        (100, [89, 95, 89], False),
        (3, [2, 2], False),
        (3, [1, 1], True),
    ],
)
def test_drift_is_past_the_tolerance_and_two_tests_twice_in_a_row(best, counts, drifts):
    standing, _ = play(prd_of(), found(tests=best), *(found(tests=n) for n in counts))
    assert bool(standing.drift) is drifts


def test_noise_is_neither_better_nor_worse_and_cannot_creep():
    prd = prd_of(progress={"run": "x", "noise": 0.05})
    standing, results = play(prd, found(number=100), *(found(number=n) for n in (96, 104, 108, 94)))
    assert results == ["no_progress", "no_progress", "worse", "progress"] and standing.best == 94


def test_a_new_tree_is_progress_only_where_nothing_finer_can_tell():
    assert play(prd_of(), found(), found())[1] == ["progress"]
    assert play(prd_of(), found(), found(), doing=attempt(unseen=False))[1] == ["no_progress"]
    assert play(prd_of(), found(tests=3), found(tests=3))[1] == ["no_progress"]


@given(
    st.lists(st.tuples(st.booleans(), st.none() | st.integers(-50, 50))), st.sampled_from(["keep", "revert"])
)
def test_broken_code_never_sets_the_best(outcomes, on_regression):
    prd = prd_of(progress="x", tasks=TASKS, on_regression=on_regression, stagnation={"iterations": 1_000})
    inspections = [found(passed, number=number) for passed, number in outcomes]
    standing, _ = play(prd, found(True, number=20), *inspections, doing=attempt(0))
    assert standing.best == min(
        [20, *(number for passed, number in outcomes if passed and number is not None)]
    )
    if on_regression == "revert":
        assert standing.measure == standing.best and not standing.drift


def test_reverted_iterations_leave_the_head_and_end_in_stagnation():
    standing, results = play(prd_of(on_regression="revert"), found(tests=9), *[found(tests=1)] * 3)
    assert results == ["reverted"] * 3 and standing.head == "base" and standing.stalled and not standing.ready


def test_a_task_that_broke_a_check_is_not_claimed_until_it_is_mended():
    prd, done = prd_of(tasks=TASKS), attempt(0, status="done")
    standing, _ = play(prd, found(True), found(False), found(False), doing=done)
    assert standing.tasks == "oo"
    assert judge(prd, standing, done, found(True)).standing.tasks == "co"


def test_only_its_own_checks_verify_a_task():
    prd = prd_of(tasks=[{"id": "a", "title": "a", "acceptance_criteria": ["x"]}])
    for passed, status, expected in [(False, "done", "o"), (True, "continue", "v")]:
        own = [CheckResult(name="x", passed=passed, task_id="a")]
        assert play(prd, found(), found(own=own), doing=attempt(0, status=status))[0].tasks == expected


def test_tasks_that_keep_breaking_each_other_are_set_aside():
    prd = prd_of(tasks=TASKS, stagnation={"iterations": 2})
    standing, seen = baseline(prd, found(True)), []
    broken = found(True, own=[CheckResult(name="x", passed=False, task_id="a")])
    for _ in range(3):
        standing = acceptance.confirmed(prd, standing.but(tasks="vv"), broken)
        seen.append(standing.tasks)
    assert seen == ["ov", "ov", "sv"] and not standing.accepted
    assert acceptance.with_a_clean_slate(standing).tasks == "ov"


@pytest.mark.parametrize(
    ("how", "own_agent", "models"),
    [
        (How.FINISHED, None, ["better", "cheap"]),
        (How.PROVIDER_FAILED, None, ["better", "better"]),
        (How.PROVIDER_FAILED, {"model": "own"}, ["better", "cheap"]),
    ],
)
def test_other_tasks_move_up_only_when_their_own_agent_lost_its_provider(how, own_agent, models):
    tasks = [TASKS[0] | {"agent": own_agent}, TASKS[1]]
    prd = prd_of(tasks=tasks, agent={"model": "cheap"}, escalation=LADDER, stagnation={"iterations": 1})
    standing, _ = play(prd, found(), found(), doing=attempt(0, how=how, changed=False))
    assert [agent_for(prd, standing, task).model for task in (0, 1)] == models


@pytest.mark.parametrize(("hows", "statuses"), [("FFF", "so"), ("FF", "oo"), ("FFLL", "oo"), ("FFHFF", "oo")])
def test_three_whole_turns_in_a_row_with_no_handoff_set_a_task_aside_however_they_progress(hows, statuses):
    prd = prd_of(tasks=TASKS, stagnation={"iterations": 50})
    standing = baseline(prd, found(tests=0))
    for count, letter in enumerate(hows, 1):
        doing = attempt(0, how=How.LIMIT if letter == "L" else How.FINISHED, silent=letter != "H")
        judgement = judge(prd, standing, doing, found(tests=count))
        assert ("left no handoff" in "".join(judgement.feedback)) is doing.silent
        standing = judgement.standing
    assert standing.tasks == statuses


@pytest.mark.parametrize(
    ("start", "facts", "statuses"),
    [
        (True, {}, "cc"),
        (True, {"nothing_to_show": True}, "co"),
        (False, {"nothing_to_show": True}, "cc"),
        (True, {"in_vain": True}, "oo"),
    ],
)
def test_a_task_may_change_no_file_unless_claims_would_be_all_that_the_run_has(start, facts, statuses):
    prd = prd_of(tasks=TASKS)
    standing = baseline(prd, found(start))
    for task in (0, 1):
        standing = judge(
            prd, standing, attempt(task, status="done", changed=False, **facts), found(True)
        ).standing
    assert standing.tasks == statuses


@pytest.mark.parametrize("on_regression", ["keep", "revert"])
def test_waiting_for_setup_is_neither_a_stall_nor_drift_but_only_twice(on_regression):
    prd = prd_of(stagnation={"iterations": 1}, drift={"patience": 1}, on_regression=on_regression)
    waits = attempt(awaits_setup=True)
    standing, _ = play(prd, found(tests=9), found(tests=1), found(tests=1), doing=waits)
    assert not standing.stalled and not standing.drift
    assert bool(standing.effort(waits.task).unmerged) is (on_regression == "revert")
    assert judge(prd, standing, waits, found(tests=1)).standing.stalled
