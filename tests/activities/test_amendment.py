"""Tasks, notes and new PRDs, as the plan takes them."""

import pytest

from tests.core.judging import attempt, baseline, found, prd_of, state_of
from treadle.activities.amendment import amend
from treadle.core import acceptance
from treadle.core.judge import judge
from treadle.prd.loader import pack
from treadle.prd.schema import LoadedPrd
from treadle.protocol.request import Resumption
from treadle.protocol.standing import FINISH
from treadle.storage.frozen import Origin, freeze, frozen_run
from treadle.storage.handoffs import Handoffs


def started(folder, **keys):
    prd = prd_of(**keys)
    freeze(folder, LoadedPrd(prd=prd, path="prd.md"), Origin(location="/repo", local=True), "base")
    return state_of(prd, baseline(prd, found()))


async def amended(folder, state, prd=None, **asked):
    packed = pack(LoadedPrd(prd=prd, path="prd.md")) if prd else None
    return (await amend(folder, state, Resumption(packed_prd=packed, **asked), str(state.edition))).state


def titles(folder):
    return [task.title for task in frozen_run(folder).prd.tasks]


async def test_added_tasks_come_last_are_not_doubled_and_outlast_a_new_prd(folder):
    state = started(folder, tasks=[{"id": "a", "title": "A"}])
    state = await amended(folder, state, tasks=("B\nIn detail.", "C"))
    state = await amended(folder, state, tasks=("C",))
    assert titles(folder) == ["A", "B", "C"] and "In detail." in frozen_run(folder).prd.tasks[1].description

    state = state.but(standing=state.standing.but(tasks="oco"))
    state = await amended(
        folder, state, prd_of(tasks=[{"id": "z", "title": "Z"}, {"id": "own", "title": "C"}])
    )
    assert (titles(folder), state.standing.tasks) == (["Z", "C", "B"], "ooc")


@pytest.mark.parametrize(("passes", "status"), [(True, "done"), (False, "blocked")])
async def test_a_task_added_to_a_plan_of_one_waits_until_the_goal_is_reached_or_stuck(folder, passes, status):
    state = await amended(folder, started(folder), tasks=("Document it",))
    prd = frozen_run(folder).prd
    standing = acceptance.at_known_head(prd, state.standing)
    assert judge(prd, standing, attempt(), found()).standing.ready == standing.ready == (FINISH,)
    assert judge(prd, standing, attempt(status=status), found(passes)).standing.ready == (0,)


async def test_a_note_is_a_task_only_for_a_run_that_has_nothing_left_to_do(folder):
    state = await amended(folder, started(folder), notes=("Use tabs",))
    assert (titles(folder), Handoffs(folder).steering()) == ([], ["Use tabs"])
    await amended(folder, state.but(standing=state.standing.but(accepted=True)), notes=("Rename it",))
    assert titles(folder) == ["Rename it"]


@pytest.mark.parametrize(
    ("keys", "known"),
    [({"goal": "More."}, "base"), ({"setup": "make"}, ""), ({"acceptance_criteria": ["y"]}, "")],
)
async def test_a_new_prd_calls_for_a_new_baseline_only_if_it_changes_the_checks(folder, keys, known):
    assert (await amended(folder, started(folder), prd_of(**keys))).standing.known_head == known
